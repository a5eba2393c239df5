from dataclasses import asdict
from typing import Annotated

import typer

from orchestrator.session.options import (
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
    from orchestrator.planners.model import settings
    from orchestrator.playbook import loader
    from orchestrator.session import labs, watching
    from orchestrator.session.asking import at_terminal
    from orchestrator.session.earlier import with_earlier
    from orchestrator.session.session import Session
    from orchestrator.session.target import resolve

    text, book = loader.read(playbook)
    given = loader.split_assignments(var or [])
    loader.bind(book, given)  # a mistake is named before anything starts
    model = settings.load(asdict(planner)) if planner.model else None  # never unasked
    with Session(labs.or_the_lab(resolve(target), book.name), options) as session:
        variables = loader.bind(book, labs.offered(session.lab, book) | given)
        variables = with_earlier(variables, options.transcripts, session.target)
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
