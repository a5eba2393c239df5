from typing import Annotated

import typer

from orchestrator.session.options import Json, Vars


def check(
    playbook: Annotated[str, typer.Argument(help="A playbook's path, or the name of a shipped one.")],
    var: Vars = None,
    json: Json = False,
) -> None:
    """Check a playbook without a host, and list its variables and hypotheses."""
    from orchestrator.playbook import loader
    from orchestrator.views import output
    from orchestrator.views.text import printable

    book = loader.check(playbook).playbook
    variables = loader.bind(book, loader.split_assignments(var or []))
    ids = [hypothesis.id for hypothesis in book.hypotheses]
    if json:
        return output.print_json({"ok": True, "name": book.name, "vars": variables, "hypotheses": ids})
    lines = [f"{book.name} is valid. {book.description}".strip(), "", "Variables (--var NAME=VALUE):"]
    lines += [
        f"  {name}={'' if value is None else value}  {book.vars[name].help}".rstrip()
        for name, value in variables.items()
    ]
    print(printable("\n".join([*lines, "", "Hypotheses:", *(f"  {id}" for id in ids)])))
    return None
