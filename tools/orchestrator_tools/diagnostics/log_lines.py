"""The probe that shows lines of the server's log."""

import json
import shlex
from collections import deque

from pydantic import BaseModel, Field

from orchestrator_tools.context import Context
from orchestrator_tools.contract import Args, probe
from orchestrator_tools.errors import ToolError
from orchestrator_tools.host.output import MOST_CHARACTERS, pattern_of
from orchestrator_tools.host.values import Completed
from orchestrator_tools.logs.loose_lines import program_for_the_host
from orchestrator_tools.server.logs import log_path, read_log
from orchestrator_tools.values.server import Server

LONGEST_LINE = 1000
SEARCHED_BYTES = 512 << 20
SEARCHED_BYTES_WITH_NO_PATTERN = 16 << 20
SEARCH_S = 90

# It runs on the host, so that a large log never crosses the link. With no path it reads its input.
_SEARCH = r"""
import collections, json, os, re, sys
pattern, wanted, window, width, *paths = sys.argv[1:]
search, width = re.compile(pattern).search, int(width)
kept, matches, unsearched = collections.deque(maxlen=int(wanted)), 0, 0
files = [open(path, "rb") for path in paths if os.path.isfile(path) and os.access(path, os.R_OK)]
for file in files if paths else [sys.stdin.buffer]:
    if paths and os.fstat(file.fileno()).st_size > int(window):
        file.seek(-int(window), os.SEEK_END)
        file.readline()
        unsearched += file.tell()
    above, midway = "", unsearched > 0
    for block in iter(lambda: file.read(1 << 20) + file.readline(1 << 20), b""):
        text = block.replace(b"\0", b"").decode(errors="replace")
        lines = []
        if "client" in pattern or any(map(search, text.splitlines())):  # cutting is slower than searching
            cut = without_client_text(above + text, midway=midway)
            lines = cut.split("\n", above.count("\n"))[-1].splitlines()
        above, midway = text[-(64 << 10) :].rpartition("\n")[0] + "\n", True
        for found in filter(None, map(search, lines)):
            start = 0 if found.end() <= width else max(0, found.start() - width // 4)
            kept.append(found.string[start : start + width])
            matches += 1
answer = {"lines": list(kept), "left_out": matches - len(kept), "unsearched_bytes": unsearched}
print(json.dumps(answer if files or not paths else None))
"""


class LogArgs(Args):
    lines: int = Field(100, ge=1, le=2000, description="how many, from the end")
    pattern: str | None = Field(None, description="keep only lines that match this regular expression")


class LogLines(BaseModel):
    lines: list[str]
    left_out: int = Field(description="earlier lines that the cap left out")
    unsearched_bytes: int = Field(0, description="the start of a huge log, which was not read")


@probe()
def server_logs(context: Context, args: LogArgs) -> LogLines:
    """Read the end of the server's log, or search all of it."""
    pattern_of(args.pattern or "")
    server = context.server()
    found = _search_on_host(context, server, args) or _search_text(read_log(context, server), args)
    shown, size = deque(found.lines), sum(map(len, found.lines))
    while size > MOST_CHARACTERS:
        size -= len(shown.popleft())
        found.left_out += 1
    found.lines = list(shown)
    return found


def _search_on_host(context: Context, server: Server, args: LogArgs) -> LogLines | None:
    """None if the log is in no file that can be read, and no command prints it."""
    window = SEARCHED_BYTES if args.pattern else SEARCHED_BYTES_WITH_NO_PATTERN
    program = program_for_the_host(_SEARCH)
    search = ["-I", "-S", "-c", program, args.pattern or "", str(args.lines), str(window), str(LONGEST_LINE)]
    if context.site.logs:
        searcher = shlex.join([context.outer_host.identity.python, *search])
        piped = f"{{\n{context.site.logs}\n}} 2>&1 | {searcher}"
        return _answer(context.outer_host.run(piped, timeout_s=SEARCH_S, limit=1 << 25))
    paths = server.launch.logs or ([] if server.process else [log_path(context, server.launch)])
    if server.log or not paths:
        return None
    command = [context.host.identity.python, *search, *paths]
    return _answer(context.host.run(command, timeout_s=SEARCH_S, limit=1 << 25))


def _answer(done: Completed) -> LogLines | None:
    if done.code != 0:
        raise ToolError(f"The search of the log did not finish. Try a simpler pattern. {done.stderr[-300:]}")
    answer = json.loads(done.stdout)
    return LogLines(**answer) if answer else None


def _search_text(log: str | None, args: LogArgs) -> LogLines:
    if log is None:
        raise ToolError("The server's output goes where it cannot be read. Name its file with --log FILE.")
    pattern = pattern_of(args.pattern or "")
    lines = [line[:LONGEST_LINE] for line in log.splitlines() if pattern.search(line[:LONGEST_LINE])]
    return LogLines(lines=lines[-args.lines :], left_out=max(0, len(lines) - args.lines))
