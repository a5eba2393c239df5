"""Drives a run to its end in front of the user, and turns signals into an orderly stop."""

import os
import shlex
import signal
import sys
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from threading import Thread
from types import FrameType

from orchestrator.session.asking import TerminalApprovals, at_terminal
from orchestrator.session.options import BAD_INPUT, COULD_NOT_FINISH, SYMPTOM_GONE, SYMPTOM_REMAINS
from orchestrator.session.session import Session
from orchestrator.transcript import store
from orchestrator.transcript.events import MAIN, WELL
from orchestrator.views import copies, output, report
from orchestrator.views.server_state import server_words
from orchestrator.views.summary import Summary
from orchestrator.views.terminal import TerminalView
from orchestrator.views.text import plain
from orchestrator_tools.errors import UserError

SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
JSON_KEYS = {"run", "outcome", "metric", "before", "after", "restarts", "hypotheses", "left_changed"}
JSON_KEYS |= {"lab", "words", "workload", "before_tok_s", "after_tok_s"}
JSON_KEYS |= {"notes", "command", "not_loaded", "tokens", "server", "cases", "copies", "rounds", "builds"}
OF_A_CHECK_UP = {"fine": SYMPTOM_GONE, "fault": SYMPTOM_REMAINS, "not_checked": COULD_NOT_FINISH}


@contextmanager
def watched(session: Session, *, stderr: bool, live_board: bool = True) -> Iterator[TerminalView]:
    view = TerminalView(output.console(stderr=stderr), live_board=live_board)
    session.journal.watchers.append(view.show)
    session.notify, session.world.on_progress = view.notice, view.progress
    if at_terminal():
        asking_view = (
            view if view.console.is_terminal else TerminalView(output.console(stderr=True), live_board=False)
        )
        session.world.ask = TerminalApprovals(asking_view)
    with view:
        yield view
    session.notify = output.say


def undo_command(session: Session) -> str:
    return f"orchestrator undo {shlex.quote(str(session.folder.absolute()))}"


@contextmanager
def stopping_on_signals(
    session: Session, tidy_screen: Callable[[], object] = lambda: None, end: Callable[[], None] | None = None
) -> Iterator[None]:
    """The first signal puts the host back, by `end` or else by a stop. A second Ctrl-C leaves at once."""
    received: list[int] = []

    def stop(number: int, frame: FrameType | None) -> None:
        received.append(number)  # first, since the next signal can interrupt this handler
        is_first = len(received) == 1
        if not is_first and number == signal.SIGINT:
            try:
                tidy_screen()
                output.say(f"\nLeft at once. {server_words(session.state)}")
                output.say(f"To put the host back: {undo_command(session)}")
            finally:
                os._exit(COULD_NOT_FINISH)
        if number == signal.SIGHUP:
            _leave_dead_terminal()
        if is_first:
            name = "Ctrl-C" if number == signal.SIGINT else signal.Signals(number).name
            Thread(target=_stop, args=[session, name, end]).start()  # we may hold the journal's lock

    earlier = {number: signal.getsignal(number) for number in SIGNALS}
    for number in SIGNALS:
        if number != signal.SIGHUP or earlier[number] != signal.SIG_IGN:  # nohup means what it says
            signal.signal(number, stop)
    try:
        yield
    finally:
        for number, handler in earlier.items():
            signal.signal(number, handler)


def _stop(session: Session, cause: str, end: Callable[[], None] | None) -> None:
    with session.journal.changed:
        if not session.state.lanes[MAIN].ended:
            if end:
                end()
            else:
                session.runner.stop(f"Stopped by {cause}.")
            session.notify("Putting the host back. Ctrl-C now leaves at once.")


def _leave_dead_terminal() -> None:
    """Every write to a terminal that has hung up fails, and the way back must not."""
    for stream in (1, 2):
        try:
            os.write(stream, b"")
        except OSError:
            os.dup2(os.open(os.devnull, os.O_WRONLY), stream)


def drive(session: Session, view: TerminalView) -> Summary:
    with stopping_on_signals(session, view.console.show_cursor):
        worker = Thread(target=session.runner.drive, daemon=True)
        worker.start()
        while worker.is_alive():
            worker.join(0.2)
        return session.write_report()


def explain_trouble(session: Session) -> None:
    for error in session.runner.errors:
        if not isinstance(error, UserError):
            output.say(session.journal.redactor.redact("".join(traceback.format_exception(error))))
    if session.runner.errors and not session.state.lanes[MAIN].ended:
        output.fail(
            f"{session.runner.errors[-1]}\nThe host may still be changed. Run: {undo_command(session)}"
        )
    if session.journal.writer and session.journal.writer.unwritten:
        output.fail(f"The disk is full, so the transcript in {session.folder} lacks its end.")


def finish(session: Session, summary: Summary, as_json: bool) -> int:
    """Show how the run came out, and return the exit status."""
    conclusion = session.state.lanes[MAIN].conclusion
    bad_input = conclusion is not None and conclusion.failure == "bad_input" and not summary.undone
    with suppress(OSError):  # the terminal may have gone
        explain_trouble(session)
        if bad_input:
            output.fail(summary.words)
        if as_json:
            transcript = str((session.folder / store.TRANSCRIPT).absolute())
            output.print_json({"transcript": transcript, **summary.model_dump(include=JSON_KEYS)})
        elif not bad_input or summary.restarts:
            console = output.console()
            report.show_the_end(console, summary, session.folder)
            if fits := copies.room_found(session.state):
                again = shlex.join(["orchestrator", *sys.argv[1:], "--copies", str(fits)])
                console.print(plain(f"On copies: {session.journal.redactor.redact(again)}"), soft_wrap=True)
    return BAD_INPUT if bad_input else exit_status(summary)


def exit_status(summary: Summary) -> int:
    if not summary.ended_in_order:
        return COULD_NOT_FINISH
    if summary.undone:
        return SYMPTOM_REMAINS if summary.left_changed else SYMPTOM_GONE
    if summary.outcome == "stopped":
        return COULD_NOT_FINISH
    if summary.checkup and summary.outcome is None:
        return OF_A_CHECK_UP[summary.checkup.status]
    return SYMPTOM_GONE if summary.outcome in (None, *WELL) else SYMPTOM_REMAINS
