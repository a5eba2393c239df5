from dataclasses import asdict
from typing import Annotated, Any

import typer

from orchestrator.cli.repeats import EachOptionOnce
from orchestrator.session import completing
from orchestrator.session.options import (
    BAD_INPUT,
    Json,
    MethodOptions,
    ModelOptions,
    RunOptions,
    TargetOptions,
    Vars,
    grouped,
)


class WithVariablesInItsHelp(EachOptionOnce):
    def format_epilog(self, ctx: Any, formatter: Any) -> None:
        from orchestrator.playbook import loader
        from orchestrator.views.text import printable

        if not isinstance(name := ctx.meta["typed"].get("playbook"), str):
            return
        _, book = loader.read(name)
        rows = [
            (printable(f"{name}={'' if value is None else value}"), printable(book.vars[name].help))
            for name, value in loader.bind(book, {}).items()
        ]
        formatter.write_paragraph()
        formatter.write_text(printable(f"{book.name}: {book.description}"))
        with formatter.section("Its variables (--var NAME=VALUE)"):
            formatter.write_dl(rows or [("It has none.", "")])


@grouped
def run(
    target: TargetOptions,
    options: RunOptions,
    method: MethodOptions,
    planner: ModelOptions,
    playbook: Annotated[
        str | None,
        typer.Argument(
            help="A playbook's path or name. Leave it out to list them.", autocompletion=completing.playbooks
        ),
    ] = None,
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
    from orchestrator.session.earlier_launch import earlier_launch
    from orchestrator.session.session import Session
    from orchestrator.session.target import resolve
    from orchestrator.views.output import say

    if playbook is None:
        _list_playbooks(json)
        raise typer.Exit(BAD_INPUT)  # to a script, status 0 would mean a healthy server
    checked = loader.check(playbook, with_examples=False)
    text, book = checked.text, checked.playbook
    for warning in checked.warnings:
        say(f"warning: {warning}")
    given = loader.split_assignments(var or [])
    loader.bind(book, given)  # a mistake is named before anything starts
    model = settings.load(asdict(planner)) if planner.model else None  # never unasked
    where = labs.or_the_lab(resolve(target), book.name)
    if book.symptom.measure.tool == "start_check" and not (where.launch or where.start or where.lab):
        where.earlier_launch = earlier_launch(options.transcripts, where)
    with Session(where, options) as session:
        variables = loader.bind(book, labs.offered(session.lab, book) | given)
        variables = with_earlier(variables, options.transcripts, session.target)
        if model:
            session.use_model(model)
        with watching.watched(session, stderr=json) as view:
            session.begin(
                "run",
                session.consent(at_terminal()),
                method,
                takes_baseline=book.symptom.measure.tool == "divergence",
                playbook=text,
                model=model and model.limits(),
                vars=variables,
            )
            summary = watching.drive(session, view)
        raise typer.Exit(watching.finish(session, summary, json))


def _list_playbooks(as_json: bool) -> None:
    from orchestrator.playbook import library
    from orchestrator.views.output import print_json
    from orchestrator.views.text import printable

    about = {name: library.description(path) for name, path in library.available().items()}
    advice = "Name a playbook: `orchestrator run NAME`. To read one: `orchestrator check NAME --print`."
    if as_json:
        listed = [{"name": name, "description": words} for name, words in about.items()]
        print_json({"ok": False, "error": advice, "playbooks": listed})
        return
    width = max(map(len, about))
    lines = [f"{name:{width}}  {words}".rstrip() for name, words in about.items()]
    print(printable("\n".join([*lines, "", advice])))
