"""Where playbooks are kept: those that are shipped, and a folder of the team's own."""

import os
from pathlib import Path

from orchestrator_tools.errors import UserError, did_you_mean

SHIPPED = Path(__file__).parents[1] / "playbooks"
SHARED = SHIPPED / "shared"
SETTING = "ORCHESTRATOR_PLAYBOOKS"
SUFFIXES = (".yaml", ".yml")


def files_in(folder: Path) -> dict[str, Path]:
    paths = sorted(folder.glob("[!.]*"))
    return {path.stem: path for path in paths if path.suffix in SUFFIXES and path.is_file()}


def shipped() -> dict[str, Path]:
    return files_in(SHIPPED)


def team_folder() -> Path:
    chosen = os.environ.get(SETTING)
    if not chosen:
        return Path("playbooks")
    folder = Path(chosen).expanduser()
    if not folder.is_dir():
        raise UserError(f"{SETTING} names {folder}, which is not a folder. Correct it, or unset it.")
    return folder


def the_teams() -> dict[str, Path]:
    folder = team_folder()
    return {} if folder.resolve() == SHIPPED.resolve() else files_in(folder)


def available() -> dict[str, Path]:
    """By name. A shipped name always means the shipped playbook, whatever folder the user is in."""
    ours = shipped()
    return ours | {name: path for name, path in the_teams().items() if name not in ours}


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
