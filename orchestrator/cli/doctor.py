from dataclasses import replace
from typing import TYPE_CHECKING, Annotated, Any

import typer

from orchestrator.session.options import (
    COULD_NOT_FINISH,
    SYMPTOM_GONE,
    SYMPTOM_REMAINS,
    Json,
    MethodOptions,
    RunOptions,
    TargetOptions,
    grouped,
)
from orchestrator_tools.errors import ToolError, UserError

if TYPE_CHECKING:
    from orchestrator.session.session import Session
    from orchestrator.views.summary import Summary

VAR_HELP = "Your own load: prompts=FILE, questions=FILE, rate=N or concurrency=N."
ACCEPT_HELP = "Make today's speed the baseline, though it is slower."


@grouped
def doctor(
    target: TargetOptions,
    options: RunOptions,
    method: MethodOptions,
    url: Annotated[
        str | None, typer.Option("--url", metavar="URL", help="Look over HTTP, with no login.")
    ] = None,
    fix: Annotated[bool, typer.Option("--fix", help="Go on with the playbook for each fault.")] = False,
    accept_speed: Annotated[bool, typer.Option("--accept-speed", help=ACCEPT_HELP)] = False,
    var: Annotated[list[str] | None, typer.Option("--var", metavar="NAME=VALUE", help=VAR_HELP)] = None,
    json: Json = False,
) -> None:
    """Check a server for anything that is off. With no target, it examines the lab.

    It changes nothing without --fix, and sends nothing under live traffic. It exits 1 if it finds a fault,
    and 3 if it finds none but could not judge the replies.
    """
    from orchestrator.playbook import loader
    from orchestrator.session import checkup, labs
    from orchestrator.session.asking import at_terminal
    from orchestrator.session.session import Session
    from orchestrator.session.target import resolve

    if url is not None and replace(target, allow_live=False) != TargetOptions():
        raise UserError("--url is the whole target. With a login, leave it out and use --host and --port.")
    if fix and (url or options.read_only):
        raise UserError(
            f"--fix restarts the server, which it cannot do with {'--url' if url else '--read-only'}."
        )
    if fix and accept_speed:
        raise UserError("--accept-speed takes the server as it is, and --fix changes it. Give one of them.")
    place = labs.or_the_lab(resolve(target)) if url is None else checkup.target_at(url, target.allow_live)
    given = loader.split_assignments(var or [])
    flags = checkup.flags_for(target, place)
    brief = checkup.brief_for(place, options.transcripts, given, flags, fix, accept_speed)
    _check_load(brief.vars.get("high_latency", {}))
    with Session(place, options) as session:
        consent = session.consent(at_terminal()) if fix else "read_only"
        session.begin("doctor", consent, method, vars=brief.model_dump())
        summary = _fix(session, json) if fix else _examine(session)
        raise typer.Exit(_finish(session, summary, json))


def _check_load(given: dict[str, Any]) -> None:
    from orchestrator_tools import registry

    try:
        registry.parse("latency", {name: given.get(name) for name in ("rate", "concurrency")})
    except ToolError as error:
        raise UserError(f"Correct --var. {error}") from None


def _examine(session: "Session") -> "Summary":
    """The findings are the whole output, so the steps show only as a line that passes."""
    from orchestrator.session import watching
    from orchestrator.views import output
    from orchestrator.views.terminal import TerminalView
    from orchestrator.views.text import one_line, plain

    console = output.console(stderr=True)
    with console.status("reading the server") as status:
        session.world.on_progress = lambda lane, line: status.update(plain(one_line(line, 70)))
        return watching.drive(session, TerminalView(console, live_board=False))


def _fix(session: "Session", as_json: bool) -> "Summary":
    from orchestrator.doctor.report import report
    from orchestrator.ledger.state import State
    from orchestrator.session import watching
    from orchestrator.transcript import events as e
    from orchestrator.views import checkup

    with watching.watched(session, stderr=as_json) as view:

        def show_findings_first(event: e.Event, state: State) -> None:
            if isinstance(event, e.TaskStarted) and event.id == "t1":
                view.console.print()
                checkup.show(view.console, report(state), state.started.where)
                view.console.print()

        session.journal.watchers.insert(0, show_findings_first)
        return watching.drive(session, view)


def _finish(session: "Session", summary: "Summary", as_json: bool) -> int:
    from orchestrator.session import watching
    from orchestrator.transcript import store
    from orchestrator.transcript.events import WELL
    from orchestrator.views import checkup, output
    from orchestrator.views import report as closing

    assert summary.checkup is not None
    found, could_look = summary.checkup, summary.outcome != "stopped" and summary.ended_in_order
    outcomes = {case.title: case.outcome for case in summary.cases if case.title}
    watching.explain_trouble(session)
    if not could_look and summary.words:
        output.fail(summary.words)
    if as_json:
        result = {"run": session.run, "transcript": str((session.folder / store.TRANSCRIPT).absolute())}
        result["status"] = found.status if could_look else "not_checked"
        result |= found.model_dump(include={"findings", "not_checked", "fine", "figures"})
        fixes = (
            {"fixes": outcomes, **summary.model_dump(include={"left_changed", "command"})} if outcomes else {}
        )
        if result["status"] == "not_checked":
            result["error"] = (found.why_no_verdict or "") if could_look else summary.words
        output.print_json(result | fixes)
    elif could_look or outcomes:
        console = output.console()
        if outcomes:
            closing.show(console, summary.model_copy(update={"checkup": None}))  # that was shown first
        else:
            checkup.show(console, found, summary.where)
        console.print(f"\nReport and transcript: {session.folder}", soft_wrap=True)
    if not could_look or found.status == "not_checked":
        return COULD_NOT_FINISH
    remains = any(outcomes.get(fault.playbook or "") not in WELL for fault in found.faults)
    return SYMPTOM_REMAINS if remains else SYMPTOM_GONE
