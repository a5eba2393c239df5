"""A shell on the host: a probe when the command is known only to read, and otherwise a mutation."""

import re
from typing import Any

from pydantic import BaseModel, Field

from orchestrator_tools.context import Context
from orchestrator_tools.contract import (
    Args,
    Mutation,
    Plan,
    Preview,
    Probe,
    ShellText,
    Verification,
    Writes,
    probe,
)
from orchestrator_tools.errors import ToolError
from orchestrator_tools.files.command_output import without_logged_prompts
from orchestrator_tools.host.output import MOST_CHARACTERS
from orchestrator_tools.host.values import Completed
from orchestrator_tools.shell.readonly import reading_of, why_not_read_only
from orchestrator_tools.shell.words import NotReadOnlyError

_ABSOLUTE_PATH = re.compile(r"""(?<![^\s'"=>])/[^\s'";&|<>]+""")


class ExecArgs(Args):
    command: ShellText = Field(min_length=1, max_length=100_000)
    timeout_s: float = Field(60, gt=0, le=86_400)
    verify: ShellText | None = Field(
        None, description="for a change: a read-only command that shows its effect"
    )
    expect: str | None = Field(None, min_length=1, description="text that `verify` prints only afterwards")
    undo: ShellText | None = Field(None, description="a command that takes the change back")


class ExecResult(BaseModel):
    exit_code: int | None
    stdout: str
    stderr: str
    timed_out: bool
    capped: bool
    dropped_bytes: int


@probe()
def read_only_command(context: Context, args: ExecArgs) -> ExecResult:
    done = _run(context, args.command, args.timeout_s)
    return ExecResult(
        exit_code=done.code,
        stdout=done.stdout,
        stderr=done.stderr,
        timed_out=done.code is None,
        capped=done.dropped_bytes > 0,
        dropped_bytes=done.dropped_bytes,
    )


class SshExec(Mutation[ExecArgs, ExecArgs]):
    """Run a shell command. Unless it is known only to read, it needs `verify` and `expect`."""

    name = "ssh_exec"
    args = record = ExecArgs

    def as_probe(self, args: ExecArgs) -> Probe[ExecArgs, Any] | None:
        return None if why_not_read_only(args.command) else read_only_command

    def prepare(self, context: Context, args: ExecArgs) -> Plan[ExecArgs]:
        if not args.verify or not args.expect:
            raise ToolError(
                f"This command may change the host ({(why_not_read_only(args.command) or '').rstrip('.')}). "
                "Give `verify`, a read-only command, and `expect`, what it prints once the change is made. "
                "To measure the server, use server_request, which takes several requests, or command_check."
            )
        if why := why_not_read_only(args.verify):
            raise ToolError(f"`verify` must only read: {why}")
        if _shows_effect(context, args)[0]:
            raise ToolError(
                "`verify` already prints `expect`, so it could not tell whether the command worked. "
                "Either the change is already made, or it needs a sharper check."
            )
        lines = [f"$ {args.command}", f"verify: {args.verify}", f"expect: {args.expect}"]
        preview = Preview(
            summary=f"Run: {args.command}",
            diff="\n".join([*lines, f"undo: {args.undo or '(none)'}"]),
            warnings=[] if args.undo else ["No undo was given, so this cannot be put back."],
            touches=["*"],  # nobody knows what a shell command touches
            undoable=args.undo is not None,
        )
        return Plan(preview, args)

    def writes(self, record: ExecArgs) -> Writes:
        return Writes(_ABSOLUTE_PATH.findall(record.command)[:100], anywhere=True)

    def apply(self, context: Context, record: ExecArgs) -> str:
        context.outer_host.save(_ran(context), b"")
        done = context.host.watching(context.stop).run(
            record.command, timeout_s=record.timeout_s, limit=MOST_CHARACTERS, repeatable=False
        )
        ending = "timed out" if done.code is None else f"exit status {done.code}"
        return f"{done.stdout}{done.stderr}[{ending}]"

    def verify(self, context: Context, record: ExecArgs) -> Verification:
        if context.outer_host.stat(_ran(context)) is None:  # so its `undo` must not run either
            return Verification(ok=False, detail="The command was not run.", untouched=True)
        shown, output = _shows_effect(context, record)
        output = without_logged_prompts(context, record.verify or "", output)
        words = "printed" if shown else f"printed {output[-300:]!r}, and not"
        return Verification(
            ok=shown, detail=f"`{record.verify}` {words} {record.expect!r}.", result={"stdout": output}
        )

    def undo(self, context: Context, record: ExecArgs) -> None:
        if record.undo is None:
            raise ToolError("The command declared no undo, so whatever it did is still there.")
        if context.outer_host.stat(_ran(context)) is None:
            context.outer_host.save(_ran(context), b"")
            context.host.run(record.undo, timeout_s=record.timeout_s, limit=MOST_CHARACTERS, repeatable=False)

    def verify_undo(self, context: Context, record: ExecArgs) -> Verification:
        if context.outer_host.stat(_ran(context)) is None:
            return Verification(ok=False, detail="No undo command was run.")
        gone = not _shows_effect(context, record)[0]
        words = "no longer prints" if gone else "still prints"
        return Verification(ok=gone, detail=f"`{record.verify}` {words} {record.expect!r}.")


def _ran(context: Context) -> str:
    """Saved just before this step's command is sent."""
    return context.saved(f"ran-{context.step}")


def _run(context: Context, command: str, timeout_s: float) -> Completed:
    try:
        reading = reading_of(command)
    except NotReadOnlyError:  # the `verify` of a change that an earlier version made, and that is now undone
        return context.host.run(command, timeout_s=timeout_s, limit=MOST_CHARACTERS)
    finder = reading.pipe_finder()
    if finder and (pipes := context.host.run(finder, timeout_s=timeout_s, limit=1000).stdout.splitlines()):
        raise ToolError(
            f"{pipes[0]} is a pipe: lines read from it would be lost to its own reader. Read a file."
        )
    return context.host.run(reading.without_a_mark(command), timeout_s=timeout_s, limit=MOST_CHARACTERS)


def _shows_effect(context: Context, args: ExecArgs) -> tuple[bool, str]:
    output = _run(context, args.verify or "", min(args.timeout_s, 60)).stdout
    return bool(args.expect and args.expect in output), output
