from typing import Annotated

import typer

from orchestrator.session import completing
from orchestrator.session.options import Json, Vars


def check(
    playbook: Annotated[
        str, typer.Argument(help="A playbook's path or name.", autocompletion=completing.playbooks)
    ],
    var: Vars = None,
    show: Annotated[
        bool, typer.Option("--print", help="Print the playbook, with all that it extends and includes.")
    ] = False,
    json: Json = False,
) -> None:
    """Check a playbook and run its examples, without a host. List its variables and hypotheses."""
    from orchestrator.playbook import loader
    from orchestrator.views import output
    from orchestrator.views.text import printable

    checked = loader.check(playbook)
    book = checked.playbook
    variables = loader.bind(book, loader.split_assignments(var or []))
    ids = [hypothesis.id for hypothesis in book.hypotheses]
    examples = sum(len(hypothesis.examples) for hypothesis in book.hypotheses)
    if json:
        found = {"name": book.name, "vars": variables, "hypotheses": ids, "examples": examples}
        text = {"text": checked.text} if show else {}
        output.print_json({"ok": True, **found, "warnings": checked.warnings, **text})
        return
    if show:
        print(printable(checked.text.rstrip()))
    else:
        lines = [f"{book.name} is valid. {book.description}".strip(), "", "Variables (--var NAME=VALUE):"]
        lines += [
            f"  {name}={'' if value is None else value}  {book.vars[name].help}".rstrip()
            for name, value in variables.items()
        ]
        lines += ["", "Hypotheses:", *(f"  {id}" for id in ids)]
        if examples:
            lines += ["", f"Examples that hold: {examples} of {examples}."]
        print(printable("\n".join(lines)), flush=True)
    for warning in checked.warnings:
        output.say(f"warning: {warning}")
