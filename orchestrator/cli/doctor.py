from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from orchestrator.session.options import Json, MethodOptions, RunOptions, TargetOptions, grouped
from orchestrator_tools.errors import ToolError, UserError

if TYPE_CHECKING:
    from threading import Event

    from orchestrator.doctor.brief import Brief
    from orchestrator.ledger.entries import Change
    from orchestrator.session.session import Session
    from orchestrator.session.target import Target
    from orchestrator.views.summary import Summary

    Place = tuple[TargetOptions, Target]  # a server, as it was typed and as it was understood

MOST_SERVERS = 32
VAR_HELP = (
    "Your own load: prompts=FILE, questions=FILE, rate=N or concurrency=N. "
    "What fails: request=FILE or check=COMMAND, as for the failing_check playbook."
)
Urls = Annotated[
    list[str] | None, typer.Option("--url", metavar="URL", help="Look over HTTP, with no login.")
]
Ports = Annotated[list[int] | None, typer.Option(min=1, max=65535, metavar="N", help="Picks among servers.")]
Files = Annotated[list[Path] | None, typer.Option(metavar="FILE", help="A YAML file of target options.")]
AcceptSpeed = Annotated[bool, typer.Option("--accept-speed", help="Make today's speed the baseline.")]
AcceptQuality = Annotated[
    bool, typer.Option("--accept-quality", help="Make today's model and answers the baseline.")
]


@grouped
def doctor(
    typed: TargetOptions,
    options: RunOptions,
    method: MethodOptions,
    url: Urls = None,
    port: Ports = None,
    target: Files = None,
    fix: Annotated[bool, typer.Option("--fix", help="Go on with the playbook for each fault.")] = False,
    accept_speed: AcceptSpeed = False,
    accept_quality: AcceptQuality = False,
    var: Annotated[list[str] | None, typer.Option("--var", metavar="NAME=VALUE", help=VAR_HELP)] = None,
    json: Json = False,
) -> None:
    """Check a server for anything that is off. With no target, it examines the lab.

    It compares the server with its own baseline, or with --against. Give --url, --port or --target several
    times to check replicas side by side.

    It changes nothing without --fix, and sends nothing under live traffic. It exits 1 if it finds a fault,
    and 3 if it finds none but could not judge the replies.
    """
    from orchestrator.cli import doctors_result
    from orchestrator.doctor.brief import Brief
    from orchestrator.playbook import loader

    places = _places(typed, url or [], port or [], target or [])
    wishes = Brief(fix=fix, accept_speed=accept_speed, accept_quality=accept_quality)
    _check_wishes(wishes, places, options)
    given = loader.split_assignments(var or [])
    if "check" in given:
        _check_command(places, options)
    with ExitStack() as sessions:
        if len(places) == 1:
            session = _begin(sessions, places[0], options, method, given, wishes)
            summary = _fix(session, json) if fix else _examine(session, may_ask=_may_ask(places[0][1], given))
            raise typer.Exit(doctors_result.of_one(session, summary, json))

        begun: dict[str, Session | UserError] = {}
        for place in places:
            try:
                begun[place[1].where] = _begin(sessions, place, options, method, given, wishes)
            except UserError as error:  # one host that is out of reach does not hide the others
                begun[place[1].where] = error
        reached = [each for each in begun.values() if not isinstance(each, UserError)]
        if not reached:
            raise next(each for each in begun.values() if isinstance(each, UserError))
        _examine_all(reached)
        raise typer.Exit(doctors_result.of_several(begun, json))


def _places(typed: TargetOptions, urls: list[str], ports: list[int], files: list[Path]) -> list["Place"]:
    from orchestrator.session import labs
    from orchestrator.session.target import BESIDE_A_URL, at_url, resolve

    shared = {name: getattr(typed, name) for name in BESIDE_A_URL}
    if urls and (ports or files or typed != TargetOptions(**shared)):
        raise UserError("--url is the whole target. With a login, leave it out and use --host and --port.")
    if len(ports) > 1 and len(files) > 1:
        raise UserError(
            "Give several --port or several --target, and not both. A target file can name its port."
        )
    if urls:
        shared["via"] = typed.via and at_url(typed.via, "--via").url
        places = [(typed, at_url(url, "--url").model_copy(update=shared)) for url in urls]
    else:
        on_ports = [replace(typed, port=port) for port in ports] or [typed]
        each = [replace(one, target=file) for one in on_ports for file in files] or on_ports
        places = [(one, labs.or_the_lab(resolve(one, takes_url=True))) for one in each]
    names = [target.where for _, target in places]
    if twice := next((name for name in names if names.count(name) > 1), None):
        raise UserError(f"The server on {twice} is named twice. Give each server once.")
    if len(places) > 1 and typed.via:
        raise UserError("--via is held against one server. Give one of those behind the proxy.")
    if len(places) > MOST_SERVERS:
        raise UserError(
            f"That is {len(places)} servers, and the limit is {MOST_SERVERS}. Check them in groups."
        )
    if len(places) > 1 and any(target.lab for _, target in places):
        raise UserError(
            "A lab is one server. For several, start them with `lab up`, and give --local and each --port."
        )
    return places


def _check_wishes(wishes: "Brief", places: list["Place"], options: RunOptions) -> None:
    first = places[0][1]
    if wishes.fix and (first.url or options.read_only):
        raise UserError(
            f"--fix restarts the server, which it cannot do with {'--url' if first.url else '--read-only'}."
        )
    if wishes.fix and len(places) > 1:
        raise UserError("--fix takes one server. Check them all first, and then mend each.")
    if wishes.fix and (wishes.accept_speed or wishes.accept_quality):
        flag = "--accept-speed" if wishes.accept_speed else "--accept-quality"
        raise UserError(f"{flag} takes the server as it is, and --fix changes it. Give one of them.")
    if wishes.accept_quality and any(target.against for _, target in places):
        raise UserError(
            "--accept-quality sets the server's own baseline, so leave out --against. "
            "To move a gate, give it a newer run."
        )


def _check_command(places: list["Place"], options: RunOptions) -> None:
    from orchestrator.session.asking import at_terminal

    if any(target.url for _, target in places):
        raise UserError(
            "--var check runs on the server's host, and --url gives no login. "
            "Use --host or --local, or give a request with --var request=FILE."
        )
    can_ask = at_terminal() and len(places) == 1
    if options.read_only or not (options.yes or can_ask or places[0][1].lab):
        raise UserError(
            "--var check runs your command, which needs an approval. "
            "Give --yes, or check one server at a terminal, and leave out --read-only."
        )


def _begin(
    sessions: ExitStack,
    place: "Place",
    options: RunOptions,
    method: MethodOptions,
    given: dict[str, str],
    wishes: "Brief",
) -> "Session":
    from orchestrator.session import checkup
    from orchestrator.session.asking import at_terminal
    from orchestrator.session.session import Session

    typed, target = place
    brief = checkup.brief_for(target, options.transcripts, given, wishes)
    _check_load(brief.vars.get("high_latency", {}))
    session = sessions.enter_context(Session(target, options))
    brief.target_flags = checkup.flags_for(typed, target, session.named.typed if session.named else None)
    consent = session.consent(at_terminal()) if wishes.fix or _may_ask(target, given) else "read_only"
    session.begin("doctor", consent, method, vars=brief.model_dump())
    return session


def _may_ask(target: "Target", given: dict[str, str]) -> bool:
    """Whether a check-up that changes nothing may still need an approval."""
    return "check" in given or target.is_against_model


def _check_load(given: dict[str, Any]) -> None:
    from orchestrator_tools import registry

    try:
        registry.parse("latency", {name: given.get(name) for name in ("rate", "concurrency")})
    except ToolError as error:
        raise UserError(f"Correct --var. {error}") from None


def _examine(session: "Session", may_ask: bool) -> "Summary":
    """The findings are the whole output, so the steps show only as a line that passes."""
    from orchestrator.session import watching
    from orchestrator.session.asking import TerminalApprovals, at_terminal
    from orchestrator.views import output
    from orchestrator.views.terminal import TerminalView
    from orchestrator.views.text import one_line, plain

    console = output.console(stderr=True)
    view = TerminalView(console, live_board=False)
    with console.status("reading the server") as status:

        def ask(change: "Change", stop: "Event") -> tuple[bool, str]:
            status.stop()  # it would draw over the question
            return TerminalApprovals(view)(change, stop)

        if may_ask and at_terminal():
            session.world.ask = ask
        session.world.on_progress = lambda lane, line: status.update(plain(one_line(line, 70)))
        return watching.drive(session, view)


def _examine_all(sessions: list["Session"]) -> None:
    from orchestrator.session import several
    from orchestrator.views import output
    from orchestrator.views.text import one_line, plain

    with output.console(stderr=True).status(f"reading {len(sessions)} servers") as status:

        def show(where: str, lane: str, line: str) -> None:
            status.update(plain(one_line(f"{where}: {line}", 70)))

        for session in sessions:
            session.world.on_progress = partial(show, session.target.where)
        several.drive_all(sessions)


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
