"""Reading files. Only regular files are opened: a FIFO or a device could block for ever."""

from __future__ import annotations

import codecs
import hashlib
import os
import stat as modes
from base64 import b64encode
from concurrent.futures import ThreadPoolExecutor
from typing import Any, BinaryIO

from .base import OperationError, as_text, cancel_flag, existing, nearest_existing, resolve, shown

BLOCK = 1 << 20
CHEAP_TO_COUNT = 64 << 20


def open_regular(path: str) -> BinaryIO:
    mode = os.stat(path).st_mode
    if not modes.S_ISREG(mode):
        kind = "a folder" if modes.S_ISDIR(mode) else "a pipe, socket or device"
        raise OperationError(f"{path} is {kind}, not a regular file.")
    return open(os.open(path, os.O_RDONLY | os.O_NONBLOCK), "rb")


def describe(path: str) -> dict[str, Any]:
    """A link is described by what it points to; a broken one is `other`."""
    try:
        status = os.stat(path)
    except OSError:
        status = os.lstat(path)
    kinds = {modes.S_IFREG: "file", modes.S_IFDIR: "directory"}
    return {
        "path": shown(path),
        "real_path": shown(os.path.realpath(path)),
        "kind": kinds.get(modes.S_IFMT(status.st_mode), "other"),
        "size": status.st_size,
        "mode": modes.S_IMODE(status.st_mode),
        "modified": status.st_mtime,
        "changed": status.st_ctime,
        "links": status.st_nlink,
        "writable": os.access(path, os.W_OK),
    }


def stat(path: str) -> dict[str, Any] | None:
    try:
        return describe(resolve(path))
    except (FileNotFoundError, NotADirectoryError):
        return None


def read(path: str, offset: int, length: int) -> str:
    with open_regular(existing(path)) as file:
        if offset:
            file.seek(offset if offset > 0 else max(0, os.fstat(file.fileno()).st_size + offset))
        return b64encode(file.read(length) or b"").decode()


def read_lines(path: str, start: int, end: int, limit: int) -> tuple[list[str], int | None]:
    lines: list[str] = []
    with open_regular(existing(path)) as file:
        count = _skip_lines(file, start - 1)
        while count < end and limit > 0 and (line := file.readline(limit)):
            cut = not line.endswith(b"\n") and _skip_lines(file, 1)
            count += 1
            limit -= len(line)
            if count == 1 and line.startswith(codecs.BOM_UTF8):
                line = line[len(codecs.BOM_UTF8) :]
            if not (cut and lines):  # half a line is better than nothing, and worse than stopping
                lines.append(as_text(line.rstrip(b"\r\n")))
        if os.fstat(file.fileno()).st_size - file.tell() > CHEAP_TO_COUNT:
            return lines, None
        return lines, count + _skip_lines(file, CHEAP_TO_COUNT)


def _skip_lines(file: BinaryIO, wanted: int) -> int:
    """Move past up to `wanted` lines, a block at a time, and say how many there were."""
    passed, unfinished = 0, False
    while passed < wanted and not cancel_flag().is_set() and (block := file.read(BLOCK)):
        found = block.count(b"\n")
        if passed + found >= wanted:
            file.seek(-len(block.split(b"\n", wanted - passed)[-1]), os.SEEK_CUR)
            return wanted
        passed += found
        unfinished = not block.endswith(b"\n")
    return passed + unfinished


def digest(path: str) -> str | None:
    try:
        file = open_regular(path)
    except (FileNotFoundError, NotADirectoryError):
        return None
    with file:
        total = hashlib.sha256()
        while block := file.read(BLOCK):
            if cancel_flag().is_set():
                raise OperationError("Cancelled.")
            total.update(block)
        return total.hexdigest()


def digests(paths: list[str]) -> list[str | None]:
    return [digest(resolve(path)) for path in paths]


def sample(wanted: list[tuple[str, list[int], int]]) -> list[str]:
    """Each piece may be a seek on a slow or distant disk, so several are read at once."""

    def of_pieces(path: str, starts: list[int], length: int) -> str:
        with open_regular(existing(path)) as file:
            return hashlib.sha256(b"".join(os.pread(file.fileno(), length, at) for at in starts)).hexdigest()

    with ThreadPoolExecutor(16) as pool:
        return list(pool.map(lambda each: of_pieces(*each), wanted))


def free_bytes(path: str) -> int:
    disk = os.statvfs(nearest_existing(resolve(path)))
    return disk.f_bavail * disk.f_frsize
