"""Flattens `extends`, `include`, `disable` and `examples` into one document.

Every value keeps the file and line that it was written on, so a mistake is named where it can be mended.
"""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NoReturn

from orchestrator.inputs.document import Document, Where
from orchestrator.inputs.text import read_text
from orchestrator.playbook import library
from orchestrator_tools.errors import UserError, did_you_mean

KEYS = ("extends", "include", "disable", "examples")
MOST_FILES = 64
_BY_NAME = ("symptom", "facts", "let", "comparisons")
_IN_ORDER = ("requires", "while_restarting", "notes")
_LEAVE_EXAMPLES_TRUE = {"id", "adapts", "claim", "remedy", "tier", "doctor"}


@dataclass(frozen=True)
class Written:
    """A value and its place. The members of a mapping or a list are `Written` too."""

    value: Any
    file: str
    line: int

    @classmethod
    def of(cls, document: Document, data: Any, where: Where = (), line: int = 1) -> "Written":
        line = document.lines.get(where, line)
        if isinstance(data, dict):
            data = {key: cls.of(document, item, (*where, key), line) for key, item in data.items()}
        elif isinstance(data, list):
            data = [cls.of(document, item, (*where, at), line) for at, item in enumerate(data)]
        return cls(data, document.name, line)

    def holding(self, value: Any) -> "Written":
        return replace(self, value=value)

    def fail(self, message: str) -> NoReturn:
        raise UserError(f"{self.file}:{self.line}: {message}")

    def members(self) -> dict[str, "Written"]:
        if not isinstance(self.value, dict | None):
            self.fail("this takes keys with values, in braces or on indented lines below it.")
        return dict(self.value or {})

    def items(self) -> list["Written"]:
        """One item may be written without its list."""
        if self.value is None:
            return []
        return list(self.value) if isinstance(self.value, list) else [self]

    def word(self) -> str:
        if isinstance(self.value, dict | list | None):
            self.fail("this takes one name.")
        return str(self.value)

    def plain(self, document: Document, where: Where = ()) -> Any:
        """The bare data. Its places go into `document`."""
        document.lines[where], document.files[where] = self.line, self.file
        if isinstance(self.value, dict):
            return {key: item.plain(document, (*where, key)) for key, item in self.value.items()}
        if isinstance(self.value, list):
            return [item.plain(document, (*where, at)) for at, item in enumerate(self.value)]
        return self.value


Sections = dict[str, Written]


def is_composed(document: Document) -> bool:
    return isinstance(document.data, dict) and any(key in document.data for key in KEYS)


def flatten(document: Document, path: Path, with_examples: bool) -> Document:
    """Files of examples are read only if asked for, since a run has no use for them."""
    root = Written.of(document, document.data)
    sections = _Reader().sections(root, [path], with_examples)
    if "extends" in root.value:
        sections = {"name": root.holding(path.stem)} | sections
    flat = Document(document.name)
    flat.data = root.holding(sections).plain(flat)
    return flat


class _Reader:
    def __init__(self) -> None:
        self.files_read = 0

    def sections(self, root: Written, chain: list[Path], with_examples: bool) -> Sections:
        """One file, laid over all that it takes in. `chain` is the files that led here, and then this one."""
        own = root.members()
        extends, include, disable, examples = (own.pop(key, root.holding(None)) for key in KEYS)
        inherited: Sections = {}
        if extends.value is not None:
            # A parent's examples hold for its own thresholds, which this file may change.
            inherited = self._taken_in(extends, chain, library.available(), with_examples=False)
            inherited.pop("name", None)
            _drop_examples(inherited)
        parts: Sections = {}
        for reference in include.items():
            part = self._taken_in(reference, chain, library.files_in(library.SHARED), with_examples)
            part = {key: value for key, value in part.items() if key not in ("name", "description")}
            parts = _laid_over(parts, part, new_first=False)
        inherited = _laid_over(inherited, parts)

        own_ids = _by_id(own)
        disabled = {reference.word(): reference for reference in disable.items()}
        known = _by_id(inherited) | own_ids
        for id, reference in disabled.items():
            if id not in known:
                reference.fail(f"there is no hypothesis {id!r} to disable.{did_you_mean(id, known)}")
        flat = _laid_over(inherited, own)
        if disabled:
            kept = [entry for id, entry in _by_id(flat).items() if id not in disabled]
            flat["hypotheses"] = flat["hypotheses"].holding(kept)
        if with_examples and examples.value is not None:
            _add_examples(flat, _read(_find(examples, chain[-1], {}), examples))
        return flat

    def _taken_in(
        self, reference: Written, chain: list[Path], by_name: dict[str, Path], with_examples: bool
    ) -> Sections:
        path = _find(reference, chain[-1], by_name)
        if any(path.samefile(earlier) for earlier in chain):
            circle = " -> ".join(each.name for each in [*chain, path])
            reference.fail(f"these files take each other in, in a cycle: {circle}. Remove one of the links.")
        self.files_read += 1
        if self.files_read > MOST_FILES:
            reference.fail(f"this passes the limit of {MOST_FILES} files in one playbook.")
        return self.sections(_read(path, reference), [*chain, path], with_examples)


def _find(reference: Written, origin: Path, by_name: dict[str, Path]) -> Path:
    """A file beside the one that names it, or else a shipped one."""
    name = reference.word()
    candidates = [
        folder / Path(name + suffix).expanduser()
        for folder in (origin.parent, library.SHIPPED)
        for suffix in ("", *library.SUFFIXES)
    ]
    candidates += [path for known, path in by_name.items() if name in (known, path.name)]
    found = [path for path in candidates if path.is_file()]
    if not found:
        hint = did_you_mean(Path(name).stem, by_name)
        reference.fail(f"there is no {name!r} beside this file, and none is shipped.{hint}")
    # A file may have the name of the shipped one that it extends.
    return next((path for path in found if not path.samefile(origin)), origin)


def _read(path: Path, reference: Written) -> Written:
    try:
        text = read_text(path)
    except UserError as error:
        reference.fail(str(error))
    document = Document.parse(text, str(path))
    return Written.of(document, document.data)


def _laid_over(below: Sections, above: Sections, new_first: bool = True) -> Sections:
    merged = dict(below)
    for key, new in above.items():
        old = below.get(key)
        if old is None:
            merged[key] = new
        elif new.value is None:
            continue
        elif key == "hypotheses":
            merged[key] = new.holding(_hypotheses(_by_id(below), _by_id(above), new_first))
        elif key == "vars":
            merged[key] = new.holding(_variables(old.members(), new.members()))
        elif key in _BY_NAME:
            merged[key] = new.holding(old.members() | new.members())
        elif key in _IN_ORDER:
            unseen = [item for item in new.items() if item not in old.items()]  # a part may come in twice
            merged[key] = new.holding(old.items() + unseen)
        else:
            merged[key] = new
    return merged


def _variables(old: Sections, new: Sections) -> Sections:
    """A new default keeps the variable's help and type."""

    def keys(variable: Written) -> Sections:
        return variable.members() if isinstance(variable.value, dict) else {"default": variable}

    changed = {name: new[name].holding(keys(old[name]) | keys(new[name])) for name in new if name in old}
    return old | new | changed


def _by_id(sections: Sections) -> dict[str, Written]:
    entries: dict[str, Written] = {}
    for entry in sections["hypotheses"].items() if "hypotheses" in sections else []:
        keys = entry.members()
        if "id" not in keys:
            entry.fail("`id` is missing. Add it here.")
        id = keys["id"].word()
        if id in entries:
            keys["id"].fail(f"the id {id!r} is taken. Choose another.")
        entries[id] = entry
    return entries


def _hypotheses(old: dict[str, Written], new: dict[str, Written], new_first: bool) -> list[Written]:
    """Among equals the earlier is tried first, and a file's own are likelier than those that it takes in."""
    inherited, added = dict(old), []
    for id, entry in new.items():
        keys = entry.members()
        adapts = keys.pop("adapts", None)
        base = adapts.word() if adapts else id
        only_amends = adapts is not None or "claim" not in keys
        if only_amends and base not in old:
            problem = "" if adapts else "`claim` is missing, and "
            entry.fail(f"{problem}there is no hypothesis {base!r} to change.{did_you_mean(base, old)}")
        if only_amends:
            kept = old[base].members()
            if not keys.keys() <= _LEAVE_EXAMPLES_TRUE:
                kept.pop("examples", None)
            if "when" in keys:
                kept.pop("skipped_because", None)  # it words the condition that is replaced
            entry = entry.holding(kept | keys)
        if base in old:
            inherited[base] = entry
        else:
            added.append(entry)
    return [*added, *inherited.values()] if new_first else [*inherited.values(), *added]


def _drop_examples(sections: Sections) -> None:
    for entry in _by_id(sections).values():
        entry.value.pop("examples", None)


def _add_examples(sections: Sections, file: Written) -> None:
    """The file lists examples by hypothesis. Its own `given` lies under that of each."""
    listed, hypotheses = file.members(), _by_id(sections)
    common = listed.pop("given", file.holding(None))
    for id, examples in listed.items():
        if id not in hypotheses:
            examples.fail(f"there is no hypothesis {id!r}.{did_you_mean(id, hypotheses)}")
        keys = hypotheses[id].value
        complete = keys["examples"].items() if "examples" in keys else []
        for example in examples.items():
            given = example.members().get("given", example.holding(None))
            under = {name: value for name, value in common.members().items() if name not in given.members()}
            complete.append(
                example.holding(example.members() | {"given": given.holding(under | given.members())})
            )
        keys["examples"] = examples.holding(complete)
