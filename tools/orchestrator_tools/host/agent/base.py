"""What every operation shares: its error, its job, and the treatment of paths and text."""

from __future__ import annotations

import os
import re
import threading
from contextlib import contextmanager
from typing import Iterator

NEARBY_NAMES = 12

# Held while the host is half-changed. An agent that is told to leave waits for it.
changing = threading.RLock()

_current = threading.local()


class OperationError(Exception):
    """A failure in plain words. It becomes a ToolError on the other side of the pipe."""


@contextmanager
def cancellable(flag: threading.Event) -> Iterator[None]:
    """Make `flag` what `cancel_flag` returns on this thread."""
    _current.flag = flag
    try:
        yield
    finally:
        del _current.flag


def cancel_flag() -> threading.Event:
    """Set once the client no longer wants the answer that this thread is working on."""
    flag: threading.Event = _current.flag
    return flag


def as_text(data: bytes) -> str:
    return data.decode("utf-8", "backslashreplace")


def shown(name: str) -> str:
    """A name from the system as valid Unicode: a stray byte becomes `\\xff`."""
    return as_text(name.encode("utf-8", "surrogateescape"))


def resolve(path: str) -> str:
    """An absolute path. A name that `shown` escaped leads back to its file."""
    path = os.path.expanduser(path)
    if ".." in path.split("/"):  # `link/..` is not where tidying the text would put it
        before, _, after = (path + "/").rpartition("../")
        path = os.path.realpath(before + "..") + "/" + after if before[-1:] in "/" else path
    path = os.path.abspath(path)
    if "\\x" in path and not os.path.lexists(path):
        raw = re.sub(r"\\x([89a-f][0-9a-f])", lambda found: chr(0xDC00 + int(found[1], 16)), path)
        if os.path.lexists(raw):
            return raw
    return path


def existing(path: str) -> str:
    """`resolve`, but a missing path is answered with what does exist nearby."""
    path = resolve(path)
    try:
        os.stat(path)
    except (FileNotFoundError, NotADirectoryError):
        raise OperationError(_describe_missing(path)) from None
    return path


def nearest_existing(path: str) -> str:
    while not os.path.exists(path):
        path = os.path.dirname(path)
    return path


def _describe_missing(path: str) -> str:
    from difflib import SequenceMatcher

    if os.path.islink(path):
        return f"{path} is a link to {os.readlink(path)}, which does not exist."
    folder = nearest_existing(path)
    if not os.path.isdir(folder):
        return f"{path} does not exist: {folder} is not a folder."
    wanted = os.path.relpath(path, folder).split("/")[0].lower()
    try:
        names = sorted(os.listdir(folder))[:5000]
    except OSError:
        return f"{path} does not exist, and {folder} cannot be listed."
    names.sort(key=lambda name: -SequenceMatcher(None, wanted, name.lower()).ratio())
    listed = [name + "/" * os.path.isdir(os.path.join(folder, name)) for name in names[:NEARBY_NAMES]]
    if len(names) > NEARBY_NAMES:
        listed.append("and more")
    return f"{path} does not exist. {folder} holds: {', '.join(listed) or 'nothing'}."
