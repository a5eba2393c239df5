"""Our own debug prints: add one, then make it fire on our own request and read its values."""

import hashlib
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from threading import Event
from typing import Any

from pydantic import BaseModel, Field, JsonValue

from orchestrator_tools.context import Context
from orchestrator_tools.contract import Args, Plan, probe
from orchestrator_tools.engines.base import Prompt
from orchestrator_tools.errors import CannotContinueError, ToolError, UserError
from orchestrator_tools.files.rewrite import Edit, Rewrite, RewriteRecord, Rewriting, read_for_edit
from orchestrator_tools.pysource.add_print import Printed, add_print, print_problem, read_prints
from orchestrator_tools.server import traffic
from orchestrator_tools.server.api import Api
from orchestrator_tools.server.logs import read_log
from orchestrator_tools.server.package import source_root

REQUEST = Prompt("Explain in a few sentences why the sky is blue.", max_tokens=16)
LOG_WAITS_S = (0.05, 0.15, 0.3, 0.5)  # the other ranks, or a pipe to the log, may lag behind the reply
MOST_PRINTS = 64


def _key(*words: str) -> str:
    return hashlib.sha256(ascii(words).encode()).hexdigest()[:16]


def in_use_note(tag: str) -> str:
    """The file in a run's folder which says that the run added a print with this tag."""
    return f"prints/{_key(tag)}"


def _arm_path(context: Context, server_uid: int | None, tag: str) -> str:
    identity = context.host.identity
    # Only we and root can look into the state folder.
    folder = identity.state_dir if server_uid in (None, 0, identity.uid) else "/tmp"
    return f"{folder}/orchestrator-armed-{_key(identity.state_dir, tag)}"


def _server_uid(context: Context) -> int | None:
    try:
        return context.server().launch.uid
    except CannotContinueError:
        raise
    except UserError:
        return None  # source can be edited while no server runs


class AddPrintArgs(Args):
    path: str
    function: str = Field(description="as in Class.method")
    after: str | None = Field(None, description="text of the statement to print after")
    expressions: list[str] = Field(min_length=1)
    tag: str
    env: str | None = Field(None, description="print only if this variable is set")


class DebugPrintAdd(Rewrite[AddPrintArgs]):
    """Add a once-only print; restart with CUDA graphs off, then use debug_print_read."""

    name = "debug_print_add"
    args = AddPrintArgs

    def rewrite(self, context: Context, args: AddPrintArgs) -> Rewriting:
        if len(set(args.expressions)) < len(args.expressions):
            raise ToolError("An expression is given twice. Give each once.")
        path, before = read_for_edit(context, args.path)
        after = add_print(
            before,
            function=args.function,
            after=args.after,
            expressions=args.expressions,
            tag=args.tag,
            armed_by=_arm_path(context, _server_uid(context), args.tag),
            env=args.env,
        )
        summary = f"Print {', '.join(args.expressions)} once in {args.function} of {path}"
        return Rewriting(summary, [Edit(path, before, after)], notes={"path": path, "tag": args.tag})

    def prepare(self, context: Context, args: AddPrintArgs) -> Plan[RewriteRecord]:
        plan = super().prepare(context, args)
        return replace(plan, files={**plan.files, in_use_note(args.tag): b""})

    def problem(self, context: Context, args: AddPrintArgs, found: Edit, notes: dict[str, Any]) -> str | None:
        return print_problem(found.before or b"", found.after or b"", args.tag, args.function)


class ReadPrintArgs(Args):
    tag: str = Field(min_length=1)


class PrintsRead(BaseModel):
    prints: list[Printed] | None = Field(description="by rank; null if nothing was printed")
    values: list[JsonValue] | None = Field(description="the first rank's, in order; null where one raised")
    note: str


@probe(loads=True)
def debug_print_read(context: Context, args: ReadPrintArgs) -> PrintsRead:
    """Fire an added print with one request, and read its values from the log."""
    api = Api.of_running_server(context)
    if api.log is None:
        return _unknown("The server's output goes where it cannot be read. Name its file with --log FILE.")
    arm = _arm_path(context, api.server.launch.uid, args.tag)
    if earlier := _since_ready(api, api.log, args.tag):
        _disarm(context, arm)  # a reading that was cut short may have left it
        return _result(earlier, "It fired earlier in this start, and fires only once.")
    traffic.require_idle(api)
    with _armed(context, arm):
        api.generate([REQUEST])
        found = _wait_for_ranks(context, api, args.tag)
    if not found:
        return _unknown(f"Nothing was printed, so the values are unknown. {_why_silent(api, args.tag)}")
    whose = "our request, or on another that ran beside it" if context.site.allow_live else "our request"
    return _result(found, f"It fired on {whose}.")


@contextmanager
def _armed(context: Context, path: str) -> Iterator[None]:
    try:
        done = context.host.run(["mkdir", "-p", "--", path])  # a file in /tmp could be written through a link
        if done.code != 0:
            raise ToolError(f"The print cannot be armed: {done.stderr.strip()}")
        yield
    finally:
        _disarm(context, path)


def _disarm(context: Context, path: str) -> None:
    context.host.watching(Event()).run(["rmdir", "--", path])  # even when the lane has been stopped


def _since_ready(api: Api, log: str, tag: str) -> list[Printed]:
    """What was printed before the server was ready shows the warm-up's dummy values."""
    return read_prints(log.split(api.engine.ready_line, 1)[-1], tag)


def _wait_for_ranks(context: Context, api: Api, tag: str) -> list[Printed]:
    for seconds in LOG_WAITS_S:
        context.sleep(seconds)
        found = _since_ready(api, api.engine.latest_start(read_log(context, api.server) or ""), tag)
        if len({each.pid for each in found}) >= (api.serving.ranks or 1):
            break
    return found


def _why_silent(api: Api, tag: str) -> str:
    context, process = api.context, api.server.process
    if read_prints(api.log or "", tag):
        return "The print was spent on the warm-up, because it had been left armed. Restart the server."
    if root := source_root(context, api.server.launch):
        hits, _ = context.host.grep(re.escape(ascii(tag)), root, glob="*.py", limit=1)
        if not hits:
            return f"No file under {root} holds a print with this tag. Add one with debug_print_add."
        info = context.host.stat(hits[0].path)
        if info and process and info.changed > process.started:
            return f"The server has not been restarted since {info.path} was edited. Restart it."
    if api.serving.cuda_graphs is not False:
        return "A replayed CUDA graph runs no Python. Restart with graphs off."
    return "The request did not run that code, or the print's environment variable is not set."


def _unknown(note: str) -> PrintsRead:
    return PrintsRead(prints=None, values=None, note=note)


def _result(found: list[Printed], note: str) -> PrintsRead:
    prints = sorted(found, key=lambda each: (each.rank is None, each.rank or 0))
    values = [None if str(each).startswith("<error: ") else each for each in prints[0].values.values()]
    if len(prints) > MOST_PRINTS:
        note += f" Only {MOST_PRINTS} of {len(prints)} prints are shown."
    return PrintsRead(prints=prints[:MOST_PRINTS], values=values, note=note)
