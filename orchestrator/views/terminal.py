"""A run in the terminal: its story scrolls, and under it stands the live board. Piped, it is plain lines."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from threading import RLock

from rich.console import Console, Group, RenderableType
from rich.live import Live
from rich.rule import Rule
from rich.table import Table
from rich.text import Text

from orchestrator.ledger.entries import Change
from orchestrator.ledger.state import State
from orchestrator.transcript.events import MAIN, Decided, Event, Intent
from orchestrator.views.narration import STATUS_STYLES, Line, activity, narrate
from orchestrator.views.reasons import claim_of, reason_of, standing_of
from orchestrator.views.text import cautions, diff_text, duration, one_line, plain, printable

ORDER = list(STATUS_STYLES)
MOST_BOARD_ROWS = 8
VERB_WIDTH = 12


def stamp(event: Event, state: State) -> str:
    minutes, seconds = divmod(max(0, int(event.time - state.started.time)), 60)
    return f"{minutes:>2}:{seconds:02} {'#' + str(event.seq):>4} "


def print_lines(console: Console, lines: list[Line], prefix: str = "", lane: str = MAIN) -> None:
    for line in lines:
        head = f"{printable(line.verb):<{VERB_WIDTH}} "
        text = printable(line.text if lane == MAIN else f"[{lane}] {line.text}")
        margin = "\n" + " " * (len(prefix) + len(head))
        if not console.is_terminal:
            console.file.write(prefix + head + text.replace("\n", margin) + "\n")
            continue
        wrapped = Text(text, line.style).wrap(console, max(20, console.width - len(margin) + 1))
        console.print(
            Text(prefix, "dim") + Text(head, line.style) + Text(margin).join(wrapped), soft_wrap=True
        )


def board(state: State, rows: int = MOST_BOARD_ROWS) -> RenderableType:
    """The hypotheses that are still in play, with their evidence."""
    ranked = sorted(state.case.hypotheses.values(), key=lambda each: (ORDER.index(each.status), each.tier))
    shown = [
        each for each in ranked if each.status not in ("ruled_out", "skipped") or rows > MOST_BOARD_ROWS
    ][:rows]
    table = Table.grid(padding=(0, 2), expand=True)
    for ratio in (None, None, 1):
        table.add_column(no_wrap=True, overflow="ellipsis", ratio=ratio)
    for each in shown:
        cited = " ".join(f"#{seq}" for seq in each.evidence[-3:])
        words = (standing_of(each), each.id, f"{cited} {reason_of(each) or claim_of(each)}".strip())
        table.add_row(*(plain(one_line(word, 300), STATUS_STYLES[each.status]) for word in words))
    rest = [each.status for each in ranked if each not in shown]
    totals = ", ".join(
        f"{rest.count(status)} {status.replace('_', ' ')}" for status in ORDER if status in rest
    )
    return Group(table, Text(f"and {totals}", "dim")) if totals else table


def approval(change: Change) -> RenderableType:
    preview = change.preview
    title = plain(preview.summary if change.lane == MAIN else f"[{change.lane}] {preview.summary}", "bold")
    diff = [diff_text(preview.diff)] if preview.diff else []
    return Group(
        Rule(style="yellow"), title, *diff, *(plain(f"! {words}", "yellow") for words in cautions(preview))
    )


class TerminalView:
    """Told of events by any thread."""

    def __init__(self, console: Console, *, live_board: bool = True) -> None:
        self.console = console
        self._lock = RLock()
        self._held: list[tuple[list[Line], str, str]] | None = None
        self._board: list[RenderableType] = []
        self._doing: dict[str, tuple[str, float]] = {}
        self._latest: dict[str, str] = {}
        self._wants_board = live_board and console.is_terminal
        self._live: Live | None = None

    def __enter__(self) -> "TerminalView":
        if self._wants_board:
            # A new one each time: a restarted Live erases as many lines as it last drew, an approval's too.
            self._live = Live(
                console=self.console, get_renderable=self._render, transient=True, refresh_per_second=4
            )
            self._live.start()
        return self

    def __exit__(self, *_: object) -> None:
        if self._live:
            self._live.stop()

    def show(self, event: Event, state: State) -> None:
        if lines := narrate(event, state):
            self._print(lines, stamp(event, state), event.lane)
        if self._wants_board:
            self._update(event, state)

    def notice(self, words: str) -> None:
        self._print([Line("note", words, "yellow")], " " * 11, MAIN)

    def progress(self, lane: str, line: str) -> None:
        self._latest[lane] = line

    @contextmanager
    def paused(self) -> Iterator[None]:
        """Keep the screen still for a question. Other lanes' lines wait."""
        with self._lock:
            self._held = []
            self.__exit__()
        try:
            yield
        finally:
            with self._lock:
                held, self._held = self._held, None
                for lines in held:
                    self._print(*lines)
                self.__enter__()

    def _print(self, lines: list[Line], prefix: str, lane: str) -> None:
        with self._lock:
            if self._held is not None:
                self._held.append((lines, prefix, lane))
                return
            try:
                print_lines(self.console, lines, prefix, lane)
                self.console.file.flush()
            except OSError:
                pass  # the terminal has gone, and the host must still be put back

    def _update(self, event: Event, state: State) -> None:
        title = (
            f"{'LAB · ' * bool(state.started.lab)}{state.started.where} · restarts: {state.subject.restarts}"
        )
        self._board = [Rule(plain(title), align="left", style="dim"), board(state)]
        if (doing := activity(state, event.lane)) is None:
            self._doing.pop(event.lane, None)
        elif isinstance(event, Decided | Intent):
            self._doing[event.lane] = (doing, time.monotonic())
            self._latest.pop(event.lane, None)

    def _render(self) -> RenderableType:
        rows = []
        for lane, (doing, since) in list(self._doing.items()):
            name = "" if lane == MAIN else f"[{lane}] "
            rows.append(plain(f"▶ {duration(time.monotonic() - since)}  {name}{one_line(doing)}", "cyan"))
            rows += [plain(f"  {one_line(latest, 300)}", "dim")] if (latest := self._latest.get(lane)) else []
        for row in rows:
            row.no_wrap, row.overflow = True, "ellipsis"
        return Group(*self._board, *rows)
