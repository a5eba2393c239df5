"""Notes when a run writes a file, so that any later restart can tell our edits from other people's."""

import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import partial

from pydantic import BaseModel

from orchestrator_tools.context import Context, together
from orchestrator_tools.contract import Writes
from orchestrator_tools.errors import ToolError

CUT_SHORT_S = 60  # a step that never reported its end is taken to have lasted this long
CLOCK_TICK_S = 0.02  # a file's times lag behind the clock by up to a tick


class Note(BaseModel):
    began: float
    ended: float | None = None
    anywhere: bool  # a shell command may write any file
    before: dict[str, float]  # when each file that it names had last changed; 0 for a new one
    after: dict[str, float] = {}

    def made(self, path: str, changed: float) -> bool:
        if path in self.after:
            return self.after[path] == changed
        ended = self.ended or self.began + CUT_SHORT_S
        is_named = any(f"{path}/".startswith(f"{named}/") for named in self.before | self.after)
        return (self.anywhere or is_named) and self.began - CLOCK_TICK_S <= changed <= ended


@contextmanager
def noted(context: Context, writes: Writes) -> Iterator[None]:
    """A note that cannot be saved never holds up the step. Its edit then counts as someone else's."""
    if not (writes.paths or writes.anywhere):
        yield
        return
    path = context.saved(f"wrote.{time.time_ns()}")
    note = Note(began=context.outer_host.now(), anywhere=writes.anywhere, before=_times(context, writes))
    with suppress(ToolError):
        context.outer_host.save(path, note.model_dump_json().encode())
    try:
        yield
    finally:
        with suppress(ToolError):
            note.after, note.ended = _times(context, writes), context.outer_host.now()
            context.outer_host.save(path, note.model_dump_json().encode())


def _times(context: Context, writes: Writes) -> dict[str, float]:
    def last_change(path: str) -> tuple[str, float]:
        with suppress(ToolError):
            if info := context.host.stat(path):
                return info.real_path, info.changed
        return path, 0

    return dict(together(*(partial(last_change, path) for path in writes.paths)))


@dataclass(frozen=True)
class OwnWrites:
    notes: list[Note]  # newest first

    @classmethod
    def since(cls, context: Context, moment: float) -> "OwnWrites":
        """Of all the runs on this host."""
        host = context.outer_host
        runs = f"{host.identity.state_dir}/runs"
        files = host.walk(runs, "wrote.*", depth=3, limit=100_000)[0] if host.stat(runs) else []
        recent = together(*(partial(host.read, each.path) for each in files if each.modified > moment))
        return cls(sorted(map(Note.model_validate_json, recent), key=lambda note: -note.began))

    def last_change_by_others(self, path: str, changed: float) -> float:
        """An edit of ours does not hide the one that someone made before it."""
        for note in self.notes:
            if note.made(path, changed):
                changed = note.before.get(path, 0)
        return changed
