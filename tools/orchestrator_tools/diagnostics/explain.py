"""`orchestrator explain` as a tool."""

from collections.abc import Iterator
from typing import Self

from pydantic import Field, model_validator

from orchestrator_tools.context import Context
from orchestrator_tools.contract import Args, probe
from orchestrator_tools.errors import ToolError
from orchestrator_tools.logs import Reading, explained, read_stream, read_text
from orchestrator_tools.logs.excerpt import BLOCK_BYTES
from orchestrator_tools.server.logs import read_log

MOST_BYTES = 64 << 20  # of a file's end; all of it crosses the link
_ARCHIVES = (b"\x1f\x8b", b"\xfd7zXZ", b"BZh", b"PK\3\4", b"\x28\xb5\x2f\xfd")


class ExplainArgs(Args):
    path: str | None = Field(None, description="a file on the host")
    text: str | None = Field(None, max_length=MOST_BYTES)

    @model_validator(mode="after")
    def _one_source(self) -> Self:
        if self.path is not None and self.text is not None:
            raise ValueError("give `path` or `text`, and not both")
        return self


@probe()
def explain(context: Context, args: ExplainArgs) -> Reading:
    """Say why a log ended badly: a file, pasted text, or by default the server's own."""
    if args.path is not None:
        return explained(read_stream(_chunks(context, args.path)))
    text = read_log(context, context.server()) if args.text is None else args.text
    if text is None:
        raise ToolError("The server's log cannot be found. Give its `path`, or its `text`.")
    return explained(read_text(text))


def _chunks(context: Context, path: str) -> Iterator[bytes]:
    if context.host.read(path, 0, 6).startswith(_ARCHIVES):
        raise ToolError(f"{path} is compressed. Unpack it, or pipe it to `orchestrator explain -`.")
    info = context.host.stat(path)
    size = info.size if info else 0
    for offset in range(max(0, size - MOST_BYTES), size, BLOCK_BYTES):
        yield context.host.read(path, offset, BLOCK_BYTES)
