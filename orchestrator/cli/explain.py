import sys
from typing import Annotated

import typer

from orchestrator.session.options import Json

NO_ERROR_FOUND = 1


def explain(
    file: Annotated[str, typer.Argument(metavar="FILE", help="A log of any size, or - for standard input.")],
    json: Json = False,
) -> None:
    """Say why a server's log ended badly. It needs no host."""
    from orchestrator.inputs.log_file import chunks_of
    from orchestrator.views import output
    from orchestrator.views.explanation import explanation
    from orchestrator.views.text import printable
    from orchestrator_tools.logs import Reading, read_stream

    if file == "-" and sys.stdin.isatty():
        output.say("Paste the log, then press Ctrl-D on an empty line.")
    masked = output.REDACTOR.redact(read_stream(chunks_of(file)).model_dump())
    if json:
        output.print_json(masked)
    else:
        print(printable(explanation(Reading.model_validate(masked))))
    raise typer.Exit(0 if masked["error"] else NO_ERROR_FOUND)
