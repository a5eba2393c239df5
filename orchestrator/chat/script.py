"""A conversation with no prompt: one turn from `-m`, or a turn for each line of piped input."""

import sys
from collections.abc import Iterator
from contextlib import suppress
from threading import Thread
from typing import TYPE_CHECKING, Any

from orchestrator.chat.commands import Commands
from orchestrator.chat.turns import Turns
from orchestrator.chat.view import ChatView
from orchestrator.ledger.state import State
from orchestrator.planners import answers
from orchestrator.session import watching
from orchestrator.session.asking import TerminalApprovals, at_terminal
from orchestrator.session.options import BAD_INPUT, COULD_NOT_FINISH, SYMPTOM_REMAINS
from orchestrator.session.session import Session
from orchestrator.transcript import actions as a
from orchestrator.transcript import events as e
from orchestrator.transcript import store
from orchestrator.views import output
from orchestrator.views.summary import Summary
from orchestrator_tools.errors import ToolError, UserError

if TYPE_CHECKING:
    from orchestrator.planners.model.client import Client


def run(session: Session, client: "Client | None", message: str | None, as_json: bool) -> int:
    view = ChatView(session, client, output.console(stderr=as_json), output.console(stderr=True))
    turns, began = Turns(session), session.state.seq
    if at_terminal():
        session.world.ask = TerminalApprovals(view.story)
    if session.lab:
        view.story.show(session.state.started, session.state)
    mistakes: list[str] = []
    with watching.stopping_on_signals(session):
        turns.start()
        # On a thread of its own, so that a signal does not have to wait for the next line.
        Thread(target=_feed, args=[turns, Commands(turns, view), message, mistakes], daemon=True).start()
        turns.join()
        summary = session.write_report()
    told = _told(session.state, began)
    failed = not all(each["ok"] and each["result"].get("exit_code", 0) == 0 for each in told["results"])
    status = max(
        watching.exit_status(summary),
        SYMPTOM_REMAINS if failed else 0,
        BAD_INPUT if mistakes else 0,
        COULD_NOT_FINISH if told["errors"] else 0,
    )
    told["errors"] += mistakes
    with suppress(OSError):  # the reader may have gone
        _close(session, summary, told | {"ok": not (failed or told["errors"])} if as_json else None)
    return status


def _feed(turns: Turns, commands: Commands, message: str | None, mistakes: list[str]) -> None:
    """A line that cannot be acted on ends it, since the next may count on it."""
    try:
        turns.settle()
        for line in [message] if message else _piped_lines():
            if not turns.over:
                commands.take(line)
                turns.settle()
            if turns.over or turns.leaving:
                break
    except (UserError, ToolError) as error:
        mistakes.append(output.REDACTOR.redact(str(error)))
        output.fail(str(error))
    finally:
        turns.leave()


def _piped_lines() -> Iterator[str]:
    if sys.stdin is not None:
        # Not through sys.stdin: Python cannot exit while a thread is waiting on that.
        with open(sys.stdin.fileno(), encoding="utf-8", errors="replace", closefd=False) as piped:
            yield from piped


def _told(state: State, began: int) -> dict[str, Any]:
    """What came of this process's turns: the model's words, the user's own calls, and a turn's failure."""
    main = state.lanes[e.MAIN]
    events = [event for event in main.events if event.seq > began]
    said = [event.message.get("content") for event in events if isinstance(event, e.Replied)]
    steps = [event.step for event in events if isinstance(event, e.Decided)]
    asked = [each for each in main.exchanges.values() if each.request.by_user and each.seq > began]
    return {
        "reply": "\n\n".join(str(words) for words in said if words),
        "results": [
            {"name": each.request.name, **answers.answer(state, each)}
            for each in asked
            if each.request.name != "conclude"
        ],
        "errors": [step.reason for step in steps if isinstance(step, a.Pause) and step.reason],
    }


def _close(session: Session, summary: Summary, told: dict[str, Any] | None) -> None:
    if told is None and (summary.outcome or summary.left_changed or summary.notes):
        watching.finish(session, summary, as_json=False)
        return
    watching.explain_trouble(session)
    if told is None:
        output.say(f"Report and transcript: {session.folder}")
    else:
        transcript = str((session.folder / store.TRANSCRIPT).absolute())
        output.print_json(
            {"transcript": transcript, **summary.model_dump(include=watching.JSON_KEYS), **told}
        )
