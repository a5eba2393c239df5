"""Where playbooks are kept: those that are shipped, and a folder of the team's own."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from orchestrator.inputs.document import Document
from orchestrator.inputs.text import read_text
from orchestrator_tools.errors import UserError, did_you_mean

SHIPPED = Path(__file__).parents[1] / "playbooks"
SHARED = SHIPPED / "shared"
DOCTORS = SHIPPED / "doctor"
SETTING = "ORCHESTRATOR_PLAYBOOKS"
SUFFIXES = (".yaml", ".yml")
_recorded_folders: list[Path] = []


def files_in(folder: Path) -> dict[str, Path]:
    paths = sorted(folder.glob("[!.]*"))
    return {path.stem: path for path in paths if path.suffix in SUFFIXES and path.is_file()}


def shipped() -> dict[str, Path]:
    return files_in(SHIPPED)


@contextmanager
def as_recorded(texts: dict[str, str]) -> Iterator[None]:
    """While a run is checked, the team's playbooks are those that it holds, wherever it is checked."""
    with TemporaryDirectory() as folder:
        for name, text in texts.items():
            Path(folder, f"{Path(name).name}.yaml").write_text(text, encoding="utf-8")
        _recorded_folders.append(Path(folder))
        try:
            yield
        finally:
            _recorded_folders.pop()


def team_folder() -> Path:
    if _recorded_folders:
        return _recorded_folders[-1]
    chosen = os.environ.get(SETTING)
    if not chosen:
        return Path("playbooks")
    folder = Path(chosen).expanduser()
    if not folder.is_dir():
        raise UserError(f"{SETTING} names {folder}, which is not a folder. Correct it, or unset it.")
    return folder


def the_teams() -> dict[str, Path]:
    folder = team_folder()
    if folder.resolve() == SHIPPED.resolve():
        return {}
    return {name: path for name, path in files_in(folder).items() if _may_be_a_playbook(path)}


def _may_be_a_playbook(path: Path) -> bool:
    """Parts and examples may lie in the same folder. A file that cannot be read stays, to show its error."""
    try:
        data = _data(path)
    except UserError:
        return True
    return isinstance(data, dict) and not data.keys().isdisjoint({"symptom", "extends", "name"})


def _data(path: Path) -> Any:
    return _parsed(read_text(path), str(path))


@lru_cache(maxsize=64)
def _parsed(text: str, name: str) -> Any:
    return Document.parse(text, name).data


def available() -> dict[str, Path]:
    """By name. A shipped name always means the shipped playbook, whatever folder the user is in."""
    ours = shipped()
    return ours | {name: path for name, path in the_teams().items() if name not in ours}


def description(path: Path) -> str:
    try:
        data = _data(path)
    except UserError as error:
        return f"It cannot be read: {error}"
    extends = f"Extends {data['extends']}." if "extends" in data else ""
    return " ".join(str(data.get("description") or extends).split())


def locate(name: str) -> Path:
    """The file that a user means by a path or a name."""
    path = Path(name).expanduser()
    if path.is_file() or path.parent not in (Path(), Path("playbooks")):
        return path
    known = available()
    for candidate in (path.name, path.stem):
        if candidate in known:
            return known[candidate]
    hint = did_you_mean(path.stem, known)
    if not path.suffix or "mean" in hint:
        raise UserError(f"There is no playbook {name!r}.{hint}")
    return path
