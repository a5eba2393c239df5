"""Keeps two lanes off one file, and every change to a server out of a measurement of it."""

from threading import Condition, Event

from orchestrator_tools.errors import InterruptedStepError

EVERYTHING = "*"


class Locks:
    def __init__(self) -> None:
        self._held: dict[str, tuple[str, set[str]]] = {}  # by lane: its server, and what it holds there
        self._freed = Condition()

    def acquire(self, lane: str, server: str, names: list[str], stop: Event) -> bool:
        """Replace what this lane holds. Returns whether it had to wait."""
        waited = False
        with self._freed:
            self.release(lane)  # a lane that holds nothing while it waits cannot deadlock
            while any(at == server and _overlap(set(names), held) for at, held in self._held.values()):
                if stop.is_set():
                    raise InterruptedStepError("Stopped while waiting for another task.")
                self._freed.wait(0.1)
                waited = True
            self._held[lane] = server, set(names)
        return waited

    def release(self, lane: str) -> None:
        with self._freed:
            self._held.pop(lane, None)
            self._freed.notify_all()


def _overlap(ours: set[str], theirs: set[str]) -> bool:
    if EVERYTHING in ours | theirs:
        return True
    return any(f"{a}/".startswith(f"{b}/") or f"{b}/".startswith(f"{a}/") for a in ours for b in theirs)
