"""How an engine's own profiler is switched on and asked for a trace."""

import secrets
from abc import ABC, abstractmethod
from typing import Any

START, STOP = "/start_profile", "/stop_profile"
OUR_FOLDERS = "/tmp/orchestrator-profile-"  # the server writes them, and may not be able to reach our own


def new_folder() -> str:
    return OUR_FOLDERS + secrets.token_hex(8)


class Profiling(ABC):
    """`flags` are the launch's, under their main, dotted names."""

    needs_stop: bool = False  # also after it has taken the steps that it was asked for

    def key(self, flags: dict[str, Any]) -> str | None:
        """The one that its routes want, if that is not the server's usual key."""
        return None

    def folder(self, flags: dict[str, Any]) -> str | None:
        """Where the launch sends every trace. None if a request says where."""
        return None

    @abstractmethod
    def start(self, folder: str, name: str, steps: int | None, stacks: bool) -> dict[str, Any]:
        """The body for `START`. The files that it leads to begin with `name`."""
