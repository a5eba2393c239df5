"""The files that a start reads, and which of them someone has changed since the server read them."""

import posixpath
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from pathlib import PurePosixPath

from orchestrator_tools.context import Context, together
from orchestrator_tools.engines import hub
from orchestrator_tools.engines.shards import all_shards
from orchestrator_tools.errors import ToolError
from orchestrator_tools.host.values import PathChange, Watched
from orchestrator_tools.server import package, way_back
from orchestrator_tools.server.launch_edit import help_if_known
from orchestrator_tools.server.own_writes import CLOCK_TICK_S, OwnWrites
from orchestrator_tools.values.launch import Launch
from orchestrator_tools.values.server import Server

MODEL_FILES = (
    ".json",
    ".safetensors",
    ".bin",
    ".pt",
    ".pth",
    ".gguf",
    ".model",
    ".tiktoken",
    ".jinja",
    ".py",
)
MOST_NAMED = 3  # of the changed files in one folder
# Named by a digest of its source. Ranks and neighbours that start together each write the same one.
_COMPILED_ON_DEMAND = re.compile(r"(?i)(cache|triton|inductor).*[/-][0-9a-z]{32,}(/[^/]+|\.[^/]+)$")
_HOLDS_A_MODEL = re.compile(r"model(?!s-dir)|tokenizer|lora|speculative")
_OF_THE_SYSTEM = re.compile(r"(/usr)?/lib(64)?/(?!python)")  # these change at every security update
_VERBS = {"file": "was changed", "link": "is a link that was moved", "folder": "was replaced"}


@dataclass(frozen=True)
class Input:
    path: str
    role: str  # such as "--model" or "its program"
    endings: tuple[str, ...] = ()  # of a folder: which of its files are read
    depth: int | None = 1

    @property
    def watched(self) -> Watched:
        return Watched(self.path, list(self.endings), self.depth)


Found = dict[Input, list[PathChange] | None]
"""None for an input that could not be looked at."""


def of_launch(context: Context, launch: Launch) -> list[Input]:
    """As the server sees them: its program, and the files that its flags and variables name."""
    files = replace(context, host=launch.files(context.host))
    program, requirements = together(
        lambda: way_back.program_of(context, launch), lambda: package.requirement_files(context, launch)
    )
    inputs = [Input(path, "a package of the engine") for path in requirements]
    for word in filter(None, [program, *(word for word in launch.entry[1:] if "/" in word)]):
        inputs.append(Input(posixpath.join(launch.cwd or "/", word), "its program"))
    downloads = launch.adapter.traits.download_flag in launch.requested()
    for path, (flag, word) in way_back.named_paths(launch, help_if_known(context, launch)).items():
        folder, name = posixpath.split(path)
        if not _HOLDS_A_MODEL.search(flag):
            inputs.append(Input(path, flag))
        elif not downloads:  # or the server wrote it itself
            inputs += [Input(posixpath.join(folder, shard), flag, MODEL_FILES) for shard in all_shards(name)]
            inputs += _revisions_in_the_hub(files, launch, flag, word)
    for name, value in launch.serving_env().items():
        if way_back.names_an_input(name, value) and way_back.exists(files, value):
            inputs.append(Input(value, name))
    return inputs


def _revisions_in_the_hub(files: Context, launch: Launch, flag: str, name: str) -> list[Input]:
    """The file that says which revision `org/model` is. With only one, the server fetched that itself."""
    if not launch.adapter.traits.takes_hub_names or not re.fullmatch(r"\w[\w.-]*/[\w.-]+", name):
        return []
    requested, found = launch.requested(), []
    for folder in hub.model_folders(name, launch.env or {}, requested, launch.cwd or "/"):
        with suppress(ToolError):
            if len(files.host.walk(f"{folder}/snapshots", depth=1)[0]) > 1:
                ref = f"{folder}/refs/{requested.get('--revision', 'main')}"
                found.append(Input(ref, f"the revision of {flag}"))
    return found


def of_source(context: Context, launch: Launch) -> list[Input]:
    """As the host sees it."""
    root = package.source_root(context, launch)
    return [Input(root, "the engine's source", (".py", ".so"), depth=None)] if root else []


def look_on_host(context: Context, inputs: list[Input], since: float) -> Found:
    changes = context.host.changed_since([each.watched for each in inputs], since + CLOCK_TICK_S)
    return dict(zip(inputs, changes, strict=True))


def look_with_sudo(context: Context, sudo: list[str], inputs: list[Input], since: float) -> Found:
    """On the host, and with `sudo` only where that is needed."""
    found = look_on_host(context, inputs, since)
    return found | look_through(context, sudo, [each for each in found if found[each] is None], since)


def is_there(changes: list[PathChange] | None) -> bool:
    return changes is not None and not any(change.kind == "absent" for change in changes)


def look_through(context: Context, prefix: Sequence[str], inputs: list[Input], since: float) -> Found:
    """With `ls` behind a prefix, for what only a container or root can see."""

    def listed(options: str, paths: list[str]) -> tuple[bool, list[PathChange]]:
        command = [*prefix, "ls", options, "--time-style=+%s.%N", "--", *paths]
        done = context.host.run(command, limit=16 << 20)
        return bool(done.stdout) or "No such file" in done.stderr, _changes_in(done.stdout, since)

    if not (prefix and inputs):
        return dict.fromkeys(inputs)
    ways = {each: [each.path, *map(str, PurePosixPath(each.path).parents)] for each in inputs}
    (can_look, links), (_, files) = together(
        lambda: listed("-ldnc", sorted({path for way in ways.values() for path in way})),
        lambda: listed("-lLnc", ["/dev/null", *(each.path for each in inputs)]),
    )
    if not can_look:
        return dict.fromkeys(inputs)
    found: Found = {}
    for each, way in ways.items():
        moved = [link for link in links if link.kind == "link" and link.path in way]
        found[each] = moved + [file for file in files if file.kind == "file" and _reads(each, file.path)]
    return found


def _reads(each: Input, path: str) -> bool:
    return path == each.path or (posixpath.dirname(path) == each.path and path.endswith(each.endings))


def _changes_in(listing: str, since: float) -> list[PathChange]:
    """Of `ls -ln`, which puts a folder's name above its entries."""
    changes, folder = [], "/"
    for line in listing.splitlines():
        row = line.split(None, 6)
        if line.startswith("/") and line.endswith(":"):
            folder = line.removesuffix(":")
        elif len(row) == 7 and line[0] in "-l" and row[5][0].isdigit() and float(row[5]) > since:
            path = posixpath.join(folder, row[6].partition(" -> ")[0])
            changes.append(PathChange(path, "link" if line[0] == "l" else "file", float(row[5])))
    return changes


def by_others(context: Context, server: Server, found: Found, since: float) -> Found:
    """Less our own edits, and what the server itself writes."""
    is_changed = any(change.kind != "absent" for changes in found.values() for change in changes or [])
    own = OwnWrites.since(context, since) if is_changed else OwnWrites([])
    detail = context.host.process_detail(server.visible.pid) if server.visible and is_changed else None
    outputs = {*server.launch.logs, *(detail.open_files if detail else [])}
    left: Found = {}
    for each, changes in found.items():
        if changes is None:
            left[each] = None
            continue
        theirs = [replace(c, at=own.last_change_by_others(c.path, c.at)) for c in changes]
        left[each] = [c for c in theirs if c.at > since + CLOCK_TICK_S and c.path not in outputs]
    return left


def in_words(found: Found) -> list[str]:
    words = []
    for each, changes in found.items():
        if changes is None:
            words.append(f"{each.path} ({each.role}) cannot be looked at, so it may have changed")
            continue
        distinct = list(dict.fromkeys(changes))
        for change in distinct[:MOST_NAMED]:
            words.append(f"{change.path} ({each.role}) {_VERBS[change.kind]} at {moment(change.at)}")
        if distinct[MOST_NAMED:]:
            words.append(f"{len(distinct) - MOST_NAMED} more files in {each.path} were changed")
    return words


def moment(seconds: float) -> str:
    return f"{datetime.fromtimestamp(seconds, UTC):%Y-%m-%d %H:%M:%S} UTC"


def replaced_code(context: Context, server: Server) -> list[str]:
    """A rebuild or an upgrade may leave the program itself as it was."""
    if server.visible is None:
        return []
    libraries = context.host.replaced_libraries(server.visible.pid)
    of_the_engine = server.launch.adapter.traits.libraries
    own = [
        path
        for path in libraries
        if posixpath.basename(path).startswith(of_the_engine)
        or not (_OF_THE_SYSTEM.match(path) or _COMPILED_ON_DEMAND.search(path))
    ]
    return [f"{path} (a library that it has loaded) was replaced" for path in own[:MOST_NAMED]]
