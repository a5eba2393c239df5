"""What a restart may ask for, and the launch that comes of it."""

import json
import re
import shlex
from typing import Annotated, Any

from pydantic import Field, StringConstraints
from pydantic.json_schema import SkipJsonSchema

from orchestrator_tools.context import Context
from orchestrator_tools.contract import Args
from orchestrator_tools.errors import ToolError, did_you_mean
from orchestrator_tools.server import launch as launches
from orchestrator_tools.server.adopt import Server
from orchestrator_tools.server.launch import Launch, run_like

VariableName = Annotated[str, StringConstraints(pattern=r"^[A-Za-z_]\w*$")]


class RestartArgs(Args):
    set: dict[str, Any] = Field(
        {}, description="flag: value. true is a bare flag; --flag.key is one key of a JSON flag"
    )
    unset: list[str] = Field([], description="flags to remove")
    env: dict[VariableName, str | None] = Field({}, description="variable: value, or null to remove it")
    base: SkipJsonSchema[Annotated[str, StringConstraints(pattern=r"^c\d+$")] | None] = None
    """An earlier restart of this run: change the launch that it began from, not the one now running."""


def edited(context: Context, launch: Launch, args: RestartArgs) -> Launch:
    help_text = installed_help(context, launch) if args.set else None
    command = launch.adapter.edit(launch.command, args.set, args.unset, help_text, launch.config)
    if args.unset and not (args.set or args.env) and command == launch.command:
        hint = did_you_mean(args.unset[0], launch.requested())
        raise ToolError(f"The launch has no {' or '.join(args.unset)}, so nothing would change.{hint}")
    env = {name: value for name, value in (command.env | args.env).items() if value is not None}
    old = launch.env or {}
    changed = {name: env.get(name) for name in old.keys() | env.keys() if old.get(name) != env.get(name)}
    update = {
        "argv": command.argv,
        "env": env,
        "changed_env": launch.changed_env | dict(sorted(changed.items())),
    }
    result = launches.completed(context, launch.model_copy(update=update))
    if result.port != launch.port:
        raise ToolError(
            f"The server's clients expect it on port {launch.port}, so a restart may not move it."
        )
    return result


def installed_help(context: Context, launch: Launch) -> str | None:
    """The installed version's flags, so that a wrong one is caught before anything is stopped."""

    def ask() -> str | None:
        context.progress("checking the flags against the installed version")
        done = run_like(context, launch, [*launch.entry, launch.adapter.help_flag])
        return done.stdout if re.search(r"(?m)^\s*-", done.stdout) else None

    return context.memory.recall(("help", *launch.entry), ask)


def summary(args: RestartArgs, server: Server, drops_earlier: bool) -> str:
    values = {
        flag: value if isinstance(value, str) else json.dumps(value) for flag, value in args.set.items()
    }
    added = [
        flag if args.set[flag] is True else f"{flag} {shlex.quote(value)}" for flag, value in values.items()
    ]
    added += [f"{name}={shlex.quote(value)}" for name, value in args.env.items() if value is not None]
    removed = [*args.unset, *(name for name, value in args.env.items() if value is None)]
    parts = [f"with {' '.join(added)}"] * bool(added) + [f"without {' '.join(removed)}"] * bool(removed)
    words = (
        f"{'Restart' if server.process else 'Start'} the server {', '.join(parts) or 'with nothing changed'}"
    )
    return words + (" (in place of the last experiment)" if drops_earlier else "")
