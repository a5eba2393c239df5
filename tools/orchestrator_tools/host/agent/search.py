"""Finding files by name and by content."""

from __future__ import annotations

import json
import os
import sys
import time
from base64 import b64encode
from contextlib import suppress
from typing import Any

from . import commands, scanner
from .base import OperationError, cancel_flag, existing, shown
from .reading import describe, open_regular

SEARCH_S = 30  # after this, what was found so far is returned, marked as incomplete


def walk(path: str, pattern: str, depth: int | None, limit: int) -> tuple[list[dict[str, Any]], bool]:
    root = existing(path)
    if not os.path.isdir(root):
        return [describe(root)] if scanner.is_named(os.path.basename(root), pattern) else [], False
    deadline = time.monotonic() + SEARCH_S
    found: list[dict[str, Any]] = []
    for entry, relative in scanner.entries(root, depth, (".git",)):
        if time.monotonic() > deadline or cancel_flag().is_set():
            return found, True
        if scanner.is_named(relative, pattern):
            if len(found) >= limit:
                return found, True
            with suppress(OSError):  # deleted meanwhile
                found.append(describe(entry.path))
    return found, False


def grep(pattern: str, path: str, glob: str, limit: int, names_only: bool) -> tuple[list[Any], bool]:
    root = existing(path)
    if not os.path.isdir(root):
        open_regular(root).close()  # a file asked for by name is never skipped in silence
    request = {"pattern": pattern, "path": root, "glob": glob, "limit": limit, "names_only": names_only}
    loader: Any = scanner.__loader__
    done = commands.run(
        [sys.executable, "-I", "-S", "-Xutf8", "-c", loader.get_source(scanner.__name__)],
        cwd=None,
        env=None,
        stdin=b64encode(json.dumps({**request, "seconds": SEARCH_S}).encode()).decode(),
        timeout_s=SEARCH_S + 10,
        limit=1 << 28,
    )
    if done["code"] != 0:
        raise OperationError(
            f"The search of {root} did not finish. Narrow it. {done['stderr'][-300:]}".strip()
        )
    answer = json.loads(done["stdout"])
    if "error" in answer:
        raise OperationError(answer["error"])
    return [(shown(file), line, text) for file, line, text in answer["matches"]], answer["more"]
