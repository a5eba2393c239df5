"""Logging and process helpers."""

import ctypes
import io
import logging
import os
import signal
import sys
from collections.abc import Callable
from typing import Any

PR_SET_PDEATHSIG = 1


def configure_logger(prefix: str = "") -> None:
    logging.basicConfig(
        level=logging.INFO,
        format=f"[%(asctime)s{prefix}] %(message)s",
        datefmt="%Y-%m-%d %H:%M:%S",
        force=True,
    )


def kill_itself_when_parent_died(parent: int) -> None:
    ctypes.CDLL(None).prctl(PR_SET_PDEATHSIG, signal.SIGKILL)
    if os.getppid() != parent:
        os._exit(1)


class WatchedFile(io.FileIO):
    def __init__(self, descriptor: int, on_write: Callable[[], None]) -> None:
        super().__init__(descriptor, "w", closefd=False)
        self.on_write = on_write

    def write(self, data: Any, /) -> int:
        self.on_write()
        return super().write(data)


def watch_output(on_line: Callable[[], None]) -> None:
    """Write whole lines, so that ranks do not garble each other, and tell `on_line` of each."""
    sys.stdout, sys.stderr = (
        io.TextIOWrapper(io.BufferedWriter(WatchedFile(descriptor, on_line)), "utf-8", line_buffering=True)
        for descriptor in (1, 2)
    )
