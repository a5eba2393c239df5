"""The lines that stand above the prompt: what is under way, and where the investigation is."""

import textwrap
import time

from prompt_toolkit.formatted_text import StyleAndTextTuples
from rich.cells import cell_len, set_cell_size

from orchestrator.chat import listings
from orchestrator.ledger.state import State
from orchestrator.session.session import Session
from orchestrator.transcript import events as e
from orchestrator.views.narration import activity
from orchestrator.views.text import duration, one_line, printable

MOST_UNFINISHED_LINES = 3


class Status:
    """Kept up by the lanes' threads, so that drawing it never waits for the journal."""

    def __init__(self, session: Session) -> None:
        self._summary = listings.status(session.state)
        self._doing: dict[str, tuple[str, float]] = {}
        self._latest: dict[str, str] = {}
        session.journal.watchers.append(self._follow)
        session.world.on_progress = self._latest.__setitem__

    def _follow(self, event: e.Event, state: State) -> None:
        self._summary = listings.status(state)
        lane = state.lanes[event.lane]
        doing = "Stopping" if isinstance(event, e.StopAsked) else activity(state, lane.id)
        if doing is None or (lane.joining and not lane.stopping):  # the task has a line of its own
            self._doing.pop(lane.id, None)
        elif isinstance(event, e.Decided | e.Intent | e.StopAsked):
            self._doing[lane.id] = (doing, time.monotonic())
            self._latest.pop(lane.id, None)

    def lines(self, width: int, unfinished_words: str, asking_lane: str | None) -> StyleAndTextTuples:
        tail = textwrap.wrap(printable(unfinished_words), max(1, width))[-MOST_UNFINISHED_LINES:]
        rows = [("", line) for line in tail]
        for lane, (doing, since) in list(self._doing.items()):
            name = "" if lane == e.MAIN else f"[{lane}] "
            doing = "Waiting for your answer" if lane == asking_lane else doing
            rows.append(("ansicyan", f"▶ {duration(time.monotonic() - since)}  {name}{one_line(doing)}"))
            if latest := self._latest.get(lane):
                rows.append(("ansibrightblack", f"  {one_line(latest, 300)}"))
        title = f"── {self._summary} "
        rows.append(("ansibrightblack", title + "─" * (width - cell_len(title))))
        return [(style, _fitted(printable(text), width) + "\n") for style, text in rows]


def _fitted(text: str, width: int) -> str:
    return text if cell_len(text) <= width else set_cell_size(text, width - 1) + "…"
