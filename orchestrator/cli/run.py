from dataclasses import asdict
from typing import Annotated

import typer

from orchestrator.cli.options import (
    Json,
    MethodOptions,
    ModelOptions,
    RunOptions,
    TargetOptions,
    Vars,
    grouped,
)


@grouped
def run(
    playbook: Annotated[str, typer.Argument(help="A playbook's path, or the name of a shipped one.")],
    target: TargetOptions,
    options: RunOptions,
    method: MethodOptions,
    planner: ModelOptions,
    var: Vars = None,
    json: Json = False,
) -> None:
    """Investigate a server by a playbook. With no target, it runs in the lab.

    With --model, a language model goes on if the playbook leaves the symptom unexplained.
    """
    from orchestrator.cli import labs, output, watching
    from orchestrator.cli.asking import at_terminal
    from orchestrator.cli.earlier import with_earlier
    from orchestrator.cli.session import Session
    from orchestrator.cli.target import resolve
    from orchestrator.planners.model import settings
    from orchestrator.planners.playbook import loader

    text, book = loader.read(playbook)
    given = loader.split_assignments(var or [])
    loader.bind(book, given)  # a mistake is named before anything starts
    where = resolve(target)
    model = settings.load(asdict(planner)) if planner.model else None  # never unasked
    if not (where.host or where.local or where.lab):
        where.lab = labs.default_scenario(book.name)
        output.say(
            f"No target was given, so this runs in the lab ({where.lab}). For a real server, add --host."
        )
    with Session(where, options) as session:
        offered = {
            name: value
            for name, value in (session.lab.vars if session.lab else {}).items()
            if name in book.vars
        }
        variables = with_earlier(loader.bind(book, offered | given), options.transcripts, session.target)
        if model:
            session.use_model(model)
        with watching.watched(session, stderr=json) as view:
            session.begin(
                "run",
                session.consent(at_terminal()),
                method,
                playbook=text,
                model=model and model.limits(),
                vars=variables,
            )
            summary = watching.drive(session, view)
        raise typer.Exit(watching.finish(session, summary, json))
