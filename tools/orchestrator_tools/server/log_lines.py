"""The probe that shows lines of the server's log."""

from pydantic import BaseModel, Field

from orchestrator_tools.context import Context
from orchestrator_tools.contract import Args, probe
from orchestrator_tools.errors import ToolError
from orchestrator_tools.output import MOST_CHARACTERS, pattern_of
from orchestrator_tools.server.adopt import adopt
from orchestrator_tools.server.logs import read_log


class LogArgs(Args):
    lines: int = Field(100, ge=1, le=2000, description="how many, from the end")
    pattern: str | None = Field(None, description="keep only lines that match this regular expression")


class LogLines(BaseModel):
    lines: list[str]
    left_out: int = Field(description="earlier lines that the cap left out")


@probe()
def server_logs(context: Context, args: LogArgs) -> LogLines:
    """Read the end of the server's log."""
    log = read_log(context, adopt(context))
    if log is None:
        raise ToolError("The server's output goes where it cannot be read. Name its file with --log FILE.")
    pattern = pattern_of(args.pattern or "")
    lines = [line[:1000] for line in log.splitlines() if pattern.search(line[:1000])]
    shown = lines[-args.lines :]
    while sum(map(len, shown)) > MOST_CHARACTERS:
        shown = shown[len(shown) // 10 + 1 :]
    return LogLines(lines=shown, left_out=len(lines) - len(shown))
