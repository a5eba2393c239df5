"""What has happened to some paths since a moment, by the times that the kernel keeps.

It goes by ctime, which a rename or a `cp -p` moves and which nobody can set back.
"""

from __future__ import annotations

import os
import stat as modes
from contextlib import suppress
from typing import Any, Iterator

from . import scanner
from .base import shown

MOST_LINKS = 40
SAME_MOMENT_S = 0.02


def changed_since(paths: list[dict[str, Any]], moment: float) -> list[list[dict[str, Any]] | None]:
    """For each, what was changed on the way to it, in it and below it. None if it cannot be seen."""
    found: list[list[dict[str, Any]] | None] = []
    for each in paths:
        try:
            found.append(list(_changes(each["path"], each["endings"], each["depth"], moment)))
        except (FileNotFoundError, NotADirectoryError):
            found.append([{"path": shown(each["path"]), "kind": "absent", "at": 0}])
        except OSError:
            found.append(None)
    return found


def _changes(path: str, endings: list[str], depth: int | None, moment: float) -> Iterator[dict[str, Any]]:
    yield from _on_the_way(path, moment)
    if not (endings and os.path.isdir(path)):
        return
    for entry, _ in scanner.entries(path, depth, (".git", "__pycache__")):
        if entry.name.endswith(tuple(endings)) and os.path.exists(entry.path):
            is_old = not entry.is_symlink() and entry.stat().st_ctime <= moment
            if not is_old:
                yield from _on_the_way(entry.path, moment)


def _on_the_way(path: str, moment: float) -> Iterator[dict[str, Any]]:
    """Follows the path name by name as the kernel does, since any link or folder in it can be swapped."""
    here, names, links = "/", path.split("/"), 0
    while names and links < MOST_LINKS:
        folder, here = here, os.path.normpath(os.path.join(here, names.pop(0)))
        if here == folder:
            continue
        status = os.lstat(here)
        kind = _kind(status, folder)
        if kind is None and status.st_ctime > moment and _has_a_predecessor(here, names, moment):
            kind = "folder"
        if kind and status.st_ctime > moment:
            yield {"path": shown(here), "kind": kind, "at": status.st_ctime}
        if kind == "link":
            target = os.readlink(here)
            here, names, links = "/" if target[0] == "/" else folder, target.split("/") + names, links + 1


def _kind(status: os.stat_result, parent: str) -> str | None:
    if modes.S_ISLNK(status.st_mode):
        return "link"
    if modes.S_ISREG(status.st_mode):
        return "file"
    # A new entry moves both of a folder's times. Its own rename moves one, and changes its parent.
    was_moved = (
        status.st_ctime > status.st_mtime + SAME_MOMENT_S
        and os.stat(parent).st_mtime > status.st_ctime - SAME_MOMENT_S
    )
    return "folder" if modes.S_ISDIR(status.st_mode) and was_moved else None


def _has_a_predecessor(path: str, rest: list[str], moment: float) -> bool:
    """A new entry hides a folder's own rename. The one that made way for it, with the same files, tells."""
    parent = os.path.dirname(path)
    if not os.path.isdir(path) or os.stat(parent).st_mtime <= moment:
        return False
    for sibling in os.scandir(parent):
        with suppress(OSError):
            status = sibling.stat(follow_symlinks=False)
            if sibling.path != path and status.st_ctime > moment and _kind(status, parent) == "folder":
                alike = set(os.listdir(sibling.path)) & set(rest[:1] or os.listdir(path))
                if alike:
                    return True
    return False


def replaced_libraries(pid: int) -> list[str]:
    """Those that the process has loaded, and whose paths now hold other files."""
    try:
        with open(f"/proc/{pid}/maps", errors="replace") as file:
            paths = {line.split(None, 5)[-1].rstrip("\n") for line in file}
    except OSError:
        return []
    gone = (path[: -len(" (deleted)")] for path in paths if path.endswith(" (deleted)") and ".so" in path)
    return sorted(shown(path) for path in gone if os.path.exists(f"/proc/{pid}/root{path}"))
