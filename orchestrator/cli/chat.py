from dataclasses import asdict
from typing import TYPE_CHECKING, Annotated

import typer

from orchestrator.session.options import Json, MethodOptions, ModelOptions, RunOptions, TargetOptions, grouped
from orchestrator_tools.errors import UserError

if TYPE_CHECKING:
    from orchestrator.planners.model.settings import Settings
    from orchestrator.transcript.events import ModelLimits

Message = Annotated[
    str | None, typer.Option("--message", "-m", metavar="TEXT", help="Do one turn, or one slash command.")
]
Resume = Annotated[str | None, typer.Option(metavar="RUN", help="Go on with any run, a playbook's too.")]


@grouped
def chat(
    target: TargetOptions,
    options: RunOptions,
    method: MethodOptions,
    planner: ModelOptions,
    message: Message = None,
    resume: Resume = None,
    json: Json = False,
) -> None:
    """Investigate a server in conversation. With no target, it runs in the lab.

    Slash commands need no model. Piped input is read a line at a time.
    """
    if message is not None and not message.strip():
        raise UserError("-m is empty. Give it a message, or a slash command such as /help.")
    if resume and (target != TargetOptions(target=target.target) or method != MethodOptions()):
        raise UserError(
            "--resume keeps the run's own target and rules, so leave those options out. "
            "To reach its host another way, give --target FILE."
        )
    settings = None if resume else _settings(planner, None)  # a mistake is named before anything starts

    from orchestrator.chat import screen, script
    from orchestrator.session.asking import at_terminal
    from orchestrator.session.labs import or_the_lab
    from orchestrator.session.session import Session
    from orchestrator.session.target import resolve

    if resume:
        session = Session.reopen(resume, options, target.target, accept_changed=target.accept_changed)
    else:
        session = Session(or_the_lab(resolve(target)), options)
    with session:
        settings = _settings(planner, session.state.model) if resume else settings
        client = session.use_model(settings) if settings else None
        limits = settings and settings.limits()
        if not resume:
            session.begin("chat", session.consent(at_terminal()), method, model=limits)
        else:
            session.take_server()
            session.go_on("chat", session.consent(at_terminal()), model=limits)
        if message is not None or not at_terminal():
            raise typer.Exit(script.run(session, client, message, json))
        raise typer.Exit(screen.run(session, client, json))


def _settings(planner: ModelOptions, earlier: "ModelLimits | None") -> "Settings | None":
    from orchestrator.planners.model import settings

    flags = {name: value for name, value in asdict(planner).items() if value is not None}
    if earlier:
        flags = {"model": earlier.name, **earlier.model_dump(include=set(asdict(planner)))} | flags
    loaded = settings.load(flags)
    if planner.base_url and not loaded.model:
        raise UserError("--base-url needs the name of a model that is served there. Add --model NAME.")
    return loaded if loaded.model else None
