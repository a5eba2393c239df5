"""Runs a check of the user's own on the host, as `git bisect run` does."""

import re
import shlex

from pydantic import Field

from orchestrator_tools.context import Context
from orchestrator_tools.contract import Args, Block, Metric, Preview, ShellText, probe
from orchestrator_tools.errors import ToolError, UserError
from orchestrator_tools.host.values import Completed
from orchestrator_tools.measures import failures
from orchestrator_tools.server import traffic
from orchestrator_tools.server.api import Api

MOST_SHOWN = 2000
CANNOT_RUN = {126: "cannot be executed", 127: "was not found"}
_USE_THE_URL = "To judge a copy, it must send its requests to $ORCHESTRATOR_URL."
_NUMBER = re.compile(r"(?<![\w.@])[-+]?(?:\d{1,3}(?:,\d{3})+(?:\.\d+)?|\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?")


class CommandArgs(Args):
    command: ShellText = Field(min_length=1, max_length=100_000, description="may use $ORCHESTRATOR_URL")
    timeout_s: float = Field(120, gt=0, le=86_400)
    at_least: float | None = Field(None, description="for the figure on its last line")
    at_most: float | None = None


class CommandResult(Block):
    passed: bool = False
    exit_status: int | None = Field(None, description="null if it ran out of time")
    figure: float | None = None
    output: str = ""
    failure: str | None = Field(None, description="a code that is equal for the same failure")
    why: str | None = Field(None, description="the failure, in words")
    server_down: bool = False


def _warning(args: CommandArgs) -> Preview:
    return Preview(
        summary=f"Run this check on the host: {args.command}",
        diff=f"$ {args.command}",
        warnings=[
            f"It runs for every measurement, for up to {args.timeout_s:g} s. What it changes stays changed."
        ],
    )


@probe(loads=True, metrics={"passed": Metric(kind="yes_no")}, needs_approval=_warning)
def command_check(context: Context, args: CommandArgs) -> CommandResult:
    """Run a check on the host, once approved. It passes on exit status 0, with its figure in bounds."""
    api = Api(context, context.server())
    result = CommandResult(workload=f"the check `{args.command[:200]}`", samples={"passed": [0]})
    if api.server.listener is None:
        result.server_down, result.failure = True, failures.crash(api)
        result.why = "The server is not running."
        return result
    traffic.require_idle(api)
    done = _run_at_a_copy(api, args, context.copy_of) if context.copy_of else _run(api, args)
    result.exit_status, result.output = done.code, (done.stdout + done.stderr)[-MOST_SHOWN:]
    if done.code in CANNOT_RUN:
        raise ToolError(
            f"The check {CANNOT_RUN[done.code]} (exit status {done.code}): {done.stderr.strip()[-300:]}. "
            "It runs on the server's host, so give the path that it has there."
        )
    if failures.went_down(api, patiently=done.code != 0):
        result.server_down, result.failure = True, failures.crash(api)
    elif done.code != 0:
        result.failure = "timeout" if done.code is None else f"exit {done.code}"
    elif args.at_least is not None or args.at_most is not None:
        result.figure = _figure(done)
        result.failure = _out_of_bounds(result.figure, args)
        result.samples["figure"] = [result.figure]
    result.passed = result.failure is None
    result.why = None if result.passed else _why(result, args)
    result.samples["passed"] = [float(result.passed)]
    return result


def _run(api: Api, args: CommandArgs) -> Completed:
    script = f"export ORCHESTRATOR_URL={shlex.quote(api.base_url)}\n{args.command}"
    done = api.context.host.run(script, timeout_s=args.timeout_s, repeatable=False)
    traffic.note_own_command(api, args.command)
    return done


def _run_at_a_copy(api: Api, args: CommandArgs, subject: Context) -> Completed:
    """One that asks the server itself would fail on every copy, and so clear every suspect."""
    reached = ("reaches a copy", args.command)
    if reached in subject.memory.values:
        return _run(api, args)
    if re.search(rf"(?:[\w\]]:|port[= ]+){subject.memory.port}\b", args.command, re.IGNORECASE):
        raise UserError(f"The check names the server's own port, {subject.memory.port}. {_USE_THE_URL}")
    before = traffic.marks_of_use(api)
    done = _run(api, args)
    if done.code not in CANNOT_RUN and traffic.marks_of_use(api) <= before:
        raise UserError(f"The check was run once, and no request of it reached the copy. {_USE_THE_URL}")
    subject.memory.values[reached] = True
    return done


def _why(result: CommandResult, args: CommandArgs) -> str:
    if result.server_down:
        return "The server went down while it ran."
    if result.exit_status is None:
        return f"It did not end in {args.timeout_s:g} s."
    if result.figure is not None:
        return f"Its figure is {result.figure:g}, which is {result.failure}."
    last = "".join(result.output.strip().splitlines()[-1:])[-300:]
    return f"It ends with exit status {result.exit_status}" + (f", after: {last}" if last else ".")


def _figure(done: Completed) -> float:
    last = "".join(done.stdout.strip().splitlines()[-1:])[-300:]
    numbers = _NUMBER.findall(last)
    if len(numbers) != 1:
        raise ToolError(
            f"The check's last line must hold one number to compare with the threshold, and it is {last!r}. "
            "Make it print the figure last."
        )
    return float(numbers[0].replace(",", ""))


def _out_of_bounds(figure: float, args: CommandArgs) -> str | None:
    if args.at_least is not None and figure < args.at_least:
        return f"under {args.at_least:g}"
    if args.at_most is not None and figure > args.at_most:
        return f"over {args.at_most:g}"
    return None
