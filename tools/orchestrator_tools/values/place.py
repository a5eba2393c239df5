"""Where a supervised server runs, and how its files are read when that is inside a container."""

import posixpath
import shlex
from base64 import b64decode
from collections.abc import Sequence
from dataclasses import replace
from pathlib import PurePosixPath

from pydantic import BaseModel

from orchestrator_tools.errors import InterruptedStepError, ToolError
from orchestrator_tools.host.client import Host
from orchestrator_tools.host.values import FileInfo


class Place(BaseModel):
    supervisor: str
    name: str  # as that supervisor's class takes it
    enter: list[str] = []  # runs a command in the container; empty if there is none
    is_up: bool = False  # whether `enter` leads into the server's own container
    from_spec: bool = False  # the launch lacks what the image and the Secrets add, since no process was seen
    image: str | None = None  # its id, under Docker and Compose
    image_name: str | None = None
    mounts: dict[str, str] = {}  # folders inside, and where the host has them
    ports: dict[int, int] = {}  # ports inside, and where they are published

    @property
    def is_on_the_host(self) -> bool:
        """Whether the host's processes, GPUs and load are the server's."""
        return self.supervisor != "kubernetes"

    def on_host(self, path: str) -> str | None:
        """None for a file that only the container has."""
        if not self.enter:
            return path
        path = posixpath.normpath(path)
        holding = [mount for mount in self.mounts if f"{path}/".startswith(f"{mount.rstrip('/')}/")]
        deepest = max(holding, key=len, default=None)
        return None if deepest is None else self.mounts[deepest] + path.removeprefix(deepest.rstrip("/"))


class Inside(Host):
    """Reads a container's files: on the host where a mount has them, and otherwise with its `ls` and `tail`.

    A path that the container lacks is looked for on the host, if `or_host` is set.
    """

    def __init__(self, host: Host, place: Place, *, or_host: bool = False) -> None:
        super().__init__(host._link, host._stop)
        self._place, self._or_host = place, or_host
        self._outside: dict[str, str | None] = {}

    def stat(self, path: str) -> FileInfo | None:
        if outside := self._find_outside(path):
            info = super().stat(outside)
            return info and replace(info, path=path)
        return next(iter(self._listing("-d", path)), None)

    def read(self, path: str, offset: int = 0, length: int = 16 << 20) -> bytes:
        if outside := self._find_outside(path):
            return super().read(outside, offset, length)
        if not self._listing("-d", path):
            raise ToolError(
                f"{path} cannot be read in the container{'' if self._place.is_up else ', which is down'}."
            )
        tail = [*self._place.enter, "tail", "-c", str(offset) if offset < 0 else f"+{offset + 1}", "--", path]
        done = self.run(
            f"{shlex.join(tail)} | head -c {length} | base64", limit=2 * length + 1024, timeout_s=300
        )
        return b64decode(done.stdout)

    def sample(self, wanted: Sequence[tuple[str, list[int], int]]) -> list[str | None]:
        """Only of what the host has too, since each piece would take a command in the container."""
        outside = [(self._find_outside(path) or "", starts, length) for path, starts, length in wanted]
        return super().sample(outside) if all(path for path, _, _ in outside) else [None] * len(wanted)

    def walk(
        self, path: str, pattern: str = "*", *, depth: int | None = None, limit: int = 1000
    ) -> tuple[list[FileInfo], bool]:
        if outside := self._find_outside(path):
            entries, more = super().walk(outside, pattern, depth=depth, limit=limit)
            return [replace(each, path=path + each.path.removeprefix(outside)) for each in entries], more
        entries = [each for each in self._listing("-A", path) if PurePosixPath(each.path).match(pattern)]
        return entries[:limit], len(entries) > limit

    def _find_outside(self, path: str) -> str | None:
        if path not in self._outside:
            mounted = self._place.on_host(path)
            if mounted and self._is_on_host(mounted):
                self._outside[path] = mounted
            else:
                only_outside = self._or_host and self._is_on_host(path) and not self._listing("-d", path)
                self._outside[path] = path if only_outside else None
        return self._outside[path]

    def _is_on_host(self, path: str) -> bool:
        try:
            return super().stat(path) is not None
        except InterruptedStepError:
            raise
        except ToolError:  # Docker's own folder is closed to all but root
            return False

    def _listing(self, option: str, path: str) -> list[FileInfo]:
        if not self._place.is_up:
            return []
        printed = self.run([*self._place.enter, "ls", "-lnL", option, "--", path]).stdout
        rows = [row for line in printed.splitlines() if len(row := line.split(None, 8)) == 9]
        return [_entry(posixpath.join(path, row[8]), row) for row in rows if row[4].isdigit()]


def _entry(path: str, row: list[str]) -> FileInfo:
    is_folder = row[0].startswith("d")
    return FileInfo(path, path, "directory" if is_folder else "file", int(row[4]), 0, 0, 0, 1, False)
