import sys
from collections.abc import Iterator
from itertools import chain
from typing import TYPE_CHECKING, Annotated, Any

import typer

from orchestrator.session.options import Json
from orchestrator_tools.errors import UserError

if TYPE_CHECKING:
    from orchestrator_tools.profiles.summary import Profile

NO_ERROR_FOUND = 1
FILE_HELP = "A log or a profiler's trace, or - for standard input."


def explain(
    file: Annotated[str, typer.Argument(metavar="FILE", help=FILE_HELP)],
    against: Annotated[str | None, typer.Option(metavar="TRACE", help="A trace of a faster server.")] = None,
    json: Json = False,
) -> None:
    """Say why a server's log ended badly, or where a trace's time went. It needs no host."""
    from orchestrator.views import output

    if file == "-" and sys.stdin.isatty():
        output.say("Paste the log, then press Ctrl-D on an empty line.")
    chunks, is_trace = _opened(file)
    if is_trace or against is not None:
        _explain_trace(_profile(file, chunks, is_trace), against, json)
    else:
        raise typer.Exit(_explain_log(chunks, json))


def _opened(file: str) -> tuple[Iterator[bytes], bool]:
    from orchestrator.inputs.log_file import chunks_of
    from orchestrator_tools.profiles import is_trace

    chunks = chunks_of(file)
    beginning = next(chunks, b"")
    return chain([beginning], chunks), is_trace(beginning)


def _explain_log(chunks: Iterator[bytes], as_json: bool) -> int:
    from orchestrator.views import output
    from orchestrator.views.explanation import explanation
    from orchestrator_tools.logs import Reading, explained, read_stream

    masked = output.REDACTOR.redact(explained(read_stream(chunks)).model_dump())
    _show(masked, explanation(Reading.model_validate(masked)), as_json)
    return 0 if masked["error"] else NO_ERROR_FOUND


def _explain_trace(profile: "Profile", against: str | None, as_json: bool) -> None:
    from orchestrator.views import profiles
    from orchestrator_tools.profiles.summary import gained

    if against is None:
        _show({"profile": profile.model_dump()}, profiles.of_one(profile), as_json)
        return
    reference = _profile(against, *_opened(against))
    gain = gained(reference, profile)
    both = {"profile": profile.model_dump(), "reference": reference.model_dump(), "gain": gain.model_dump()}
    _show(both, profiles.of_two(reference, profile, gain), as_json)


def _profile(file: str, chunks: Iterator[bytes], is_trace: bool) -> "Profile":
    from orchestrator_tools.errors import ToolError
    from orchestrator_tools.profiles.summary import summarize
    from orchestrator_tools.profiles.trace import read_trace

    if not is_trace:
        raise UserError(f"--against compares two traces of PyTorch's profiler, and {file} is none.")
    try:
        return summarize(read_trace(chunks))
    except ToolError as error:
        raise UserError(f"The trace {file} cannot be summed up, since {error}") from None


def _show(result: dict[str, Any], words: str, as_json: bool) -> None:
    from orchestrator.views import output
    from orchestrator.views.text import printable

    if as_json:
        output.print_json(result)
    else:
        print(printable(words))
