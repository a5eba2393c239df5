from pathlib import Path
from typing import Annotated

import typer

from orchestrator.session.options import (
    DEFAULT_TRANSCRIPTS,
    SYMPTOM_REMAINS,
    AcceptChanged,
    AllowLive,
    Json,
    RunName,
    RunOptions,
    Transcripts,
    grouped,
)
from orchestrator_tools.errors import UserError

TargetAgain = Annotated[
    Path | None, typer.Option(metavar="FILE", help="Reach the run's host this way, not as the run recorded.")
]


@grouped
def resume(
    run: RunName,
    options: RunOptions,
    target: TargetAgain = None,
    allow_live: AllowLive = False,
    accept_changed: AcceptChanged = False,
    json: Json = False,
) -> None:
    """Go on with a run that crashed or was stopped. No change is applied twice."""
    from orchestrator.planners.model import settings
    from orchestrator.session import watching
    from orchestrator.session.asking import at_terminal
    from orchestrator.session.release import made_by_another
    from orchestrator.session.session import Session
    from orchestrator.transcript.events import MAIN

    with Session.reopen(run, options, target, allow_live or None, accept_changed) as session:
        state = session.state
        main = state.lanes[MAIN]
        if state.chatting and not state.undoing:
            raise UserError(f"That run is a conversation. Use `orchestrator chat --resume {run}`, or `undo`.")
        if main.ended and (state.undoing or not (main.conclusion and main.conclusion.failure)):
            session.notify("That run has already finished.")
            raise typer.Exit(watching.finish(session, session.write_report(), json))
        if another := made_by_another(state.events.values()):
            session.notify(f"{another}. The run goes on by today's method, which may decide otherwise.")
        session.take_server()
        if state.model:
            session.use_model(settings.load({"model": state.model.name, "base_url": state.model.base_url}))
        with watching.watched(session, stderr=json) as view:
            agreed = state.consent == "yes" and not options.read_only  # the run's --yes still holds
            if session.lab and state.consent == "read_only" and not options.yes:
                options.read_only = True  # nobody is asked in the lab, so nobody could say no
            session.go_on("resume", "yes" if agreed else session.consent(at_terminal()))
            summary = watching.drive(session, view)
        status = watching.finish(session, summary, json)
        if state.started.mode == "tool" and not state.undoing and not any(main.outcomes):
            session.notify("The tool's call did not go through, and is not made again. Run the tool anew.")
            status = status or SYMPTOM_REMAINS
        raise typer.Exit(status)


def undo(
    run: RunName,
    transcripts: Transcripts = DEFAULT_TRANSCRIPTS,
    target: TargetAgain = None,
    allow_live: AllowLive = False,
    accept_changed: AcceptChanged = False,
    yes: Annotated[bool, typer.Option("--yes", "-y", help="Does nothing: undo asks nothing.")] = False,
    json: Json = False,
) -> None:
    """Put back all that a run changed: files, git state and the original launch."""
    from orchestrator.session import watching
    from orchestrator.session.session import Session
    from orchestrator.views.summary import left_changed

    options = RunOptions(transcripts=transcripts)
    with Session.reopen(run, options, target, allow_live, accept_changed) as session:
        session.take_server()
        with watching.watched(session, stderr=json) as view:
            session.go_on("undo", "read_only")  # going back needs no consent, and nothing new may be tried
            summary = watching.drive(session, view)
        status = watching.finish(session, summary, json)
        for other in session.other_runs():
            if left := left_changed(other):
                session.notify(
                    f"Run {other.started.run} has {len(left)} change(s) in force on this server. "
                    "Undo runs by id, the newest first."
                )
        raise typer.Exit(status)
