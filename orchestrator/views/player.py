"""What `replay` does with the clock, the keyboard and the disk."""

import gc
import os
import sys
import termios
import time
import tty
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

import typer

from orchestrator.transcript import store
from orchestrator.transcript.events import Event
from orchestrator.views import output, page
from orchestrator.views.bug_report import bug_report
from orchestrator.views.headlines import headline
from orchestrator.views.playback import Playback, working_seconds
from orchestrator.views.retelling import Focus, Pace, Retelling
from orchestrator.views.summary import summarize
from orchestrator.views.terminal import TerminalView
from orchestrator_tools.errors import UserError

POLL_S = 0.2


def play(
    folder: Path, focus: Focus, *, speed: float | None = None, step: bool = False, follow: bool = False
) -> None:
    if focus and not (follow and store.is_being_written(folder)):  # a live run may yet come to it
        whole = Playback(folder)
        whole.finish()
        focus.check(whole.state)
    playback = Playback(folder)
    view = TerminalView(output.console(), live_board=bool(speed or step or follow))
    with ExitStack() as stack:
        pace = stack.enter_context(_by_key()) if step else _by_clock(speed) if speed else None
        retelling = Retelling(view, playback.state, focus, pace)
        stack.enter_context(view)
        while follow and store.is_being_written(folder):
            retelling.tell(playback.advance())
            time.sleep(POLL_S)
        if pace is None:
            stack.enter_context(_no_collector())
        retelling.tell(playback.advance())
    _require_events(playback)
    retelling.close()
    _warn(playback)


def export(folder: Path, html: Path | None, as_json: bool) -> None:
    playback = Playback(folder)
    with _no_collector():
        content = page.render(playback) if html else b""
        playback.finish()
    _require_events(playback)
    if html:
        _write(html, content, folder)
    _warn(playback)
    summary = summarize(playback.state)
    if as_json:
        paths = {"transcript": folder / store.TRANSCRIPT} | ({"html": html} if html else {})
        found = {name: str(path.absolute()) for name, path in paths.items()}
        output.print_json(found | summary.model_dump() | {"damage": playback.damage()})
    else:
        output.say(f"Wrote {html}, of run {summary.run} on {summary.where}: {headline(summary)}")


def write_bug_report(folder: Path, file: Path) -> None:
    playback = Playback(folder)
    playback.finish()
    _require_events(playback)
    _write(file, output.REDACTOR.redact(bug_report(playback.state)).encode(), folder, "--bug-report")
    _warn(playback)
    output.say(f"Wrote {file}. Nothing was sent anywhere; read it before you share it.")


def _write(file: Path, content: bytes, folder: Path, flag: str = "--html") -> None:
    if file.exists() and file.samefile(folder / store.TRANSCRIPT):
        raise UserError(f"{file} is the transcript itself. Give {flag} another file.")
    try:
        file.write_bytes(content)
    except OSError as error:
        raise UserError(f"Cannot write {file} ({error.strerror}). Give {flag} another path.") from error


def _require_events(playback: Playback) -> None:
    if not playback.state.events:
        raise UserError(f"{playback.folder / store.TRANSCRIPT} holds no event that can be read.")


def _warn(playback: Playback) -> None:
    if damage := playback.damage():
        for words in [*damage, "The rest is shown, but its account of the host may be incomplete."]:
            output.say(f"warning: {words}")


@contextmanager
def _no_collector() -> Iterator[None]:
    """Every event is kept, so the collector would walk them again and again and free nothing."""
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()


def _by_clock(speed: float) -> Pace:
    latest: Event | None = None

    def wait(event: Event, visible: bool) -> None:
        nonlocal latest
        if latest is None or event.seq > latest.seq:  # evidence can be shown out of its turn
            time.sleep(working_seconds(latest, event) / speed)
            latest = event

    return wait


@contextmanager
def _by_key() -> Iterator[Pace]:
    if sys.stdin is None or not sys.stdin.isatty():
        raise UserError("--step reads keys, so it needs a terminal. Leave it out, or use --speed N.")
    keyboard, stepping = sys.stdin.fileno(), True

    def wait(event: Event, visible: bool) -> None:
        nonlocal stepping
        if stepping and visible and event.type != "started":
            key = os.read(keyboard, 1)
            if key in (b"q", b"\x04", b""):
                raise typer.Exit
            stepping = key != b"c"

    settings = termios.tcgetattr(keyboard)
    tty.setcbreak(keyboard)
    try:
        output.say("Enter or space shows the next step, c all the rest, and q quits.")
        yield wait
    finally:
        termios.tcsetattr(keyboard, termios.TCSAFLUSH, settings)
