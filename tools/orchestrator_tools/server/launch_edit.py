"""What a restart may ask for, the launch that comes of it, and what that launch gains and loses."""

import json
import re
import shlex
from dataclasses import dataclass
from typing import Annotated, Any

from pydantic import Field, StringConstraints
from pydantic.json_schema import SkipJsonSchema

from orchestrator_tools.context import Context
from orchestrator_tools.contract import Args
from orchestrator_tools.engines.base import Running, Serving
from orchestrator_tools.engines.settings import Settings, losses
from orchestrator_tools.errors import ToolError, did_you_mean
from orchestrator_tools.server import launch as launches
from orchestrator_tools.server.launch import run_like
from orchestrator_tools.values.launch import Launch
from orchestrator_tools.values.release import RELEASE

VariableName = Annotated[str, StringConstraints(pattern=r"^[A-Za-z_]\w*$")]


class RestartArgs(Args):
    settings: Settings = Field(Settings(), description="the same for every engine; prefer these to flags")
    set: dict[str, Any] = Field(
        {}, description="flag: value. true is a bare flag; --flag.key is one key of a JSON flag"
    )
    unset: list[str] = Field([], description="flags to remove")
    env: dict[VariableName, str | None] = Field({}, description="variable: value, or null to remove it")
    build: Annotated[str, StringConstraints(pattern=r"^[^-\s]")] | None = Field(
        None, description="another program, Python environment, image, or release such as vllm==0.33.0"
    )
    packages: list[Annotated[str, StringConstraints(pattern=RELEASE)]] = Field(
        [], description="NAME==VERSION, laid over the installed ones"
    )
    base: SkipJsonSchema[Annotated[str, StringConstraints(pattern=r"^c\d+$")] | None] = None
    """An earlier restart of this run: change the launch that it began from, not the one now running."""
    roll_out: SkipJsonSchema[bool] = False
    """Give the whole Kubernetes workload the launch of this run's trial pod."""

    @property
    def changes_the_launch(self) -> bool:
        return bool(self.settings.given() or self.set or self.unset or self.env or self.is_elsewhere)

    @property
    def is_elsewhere(self) -> bool:
        """It runs other code than the user has deployed."""
        return bool(self.build or self.packages)


@dataclass(frozen=True)
class Edit:
    launch: Launch
    words: str  # such as "with --threads 2, without --no-repack"; empty if nothing changes
    losses: list[str]
    settings: list[str]  # the names of those that change, however they were asked for


def edit(context: Context, launch: Launch, serving: Serving, args: RestartArgs) -> Edit:
    """`serving` is what the server said of itself under `launch`."""
    engine, before = launch.adapter, Running(launch.command, launch.config, serving)
    touches_flags = args.set or args.unset or args.settings.given()
    read_help = help_if_known if args.is_elsewhere else installed_help  # nobody has approved running that yet
    help_text = read_help(context, launch) if touches_flags else None
    command = engine.edit(launch.command, args.set, args.unset, help_text, launch.config)
    if args.unset and not (args.set or args.env or args.settings.given()) and command == launch.command:
        hint = did_you_mean(args.unset[0], engine.requested(command, launch.config, help_text))
        raise ToolError(f"The launch has no {' or '.join(args.unset)}, so nothing would change.{hint}")
    by_hand = _relaunched(context, launch, command.argv, command.env | args.env)
    command = engine.configure(by_hand.command, args.settings, before, help_text)
    after = _relaunched(context, launch, command.argv, dict(command.env))

    added, removed = _asked_by_hand(args)
    more_added, more_removed = _differences(by_hand, after, help_text)
    old, new = engine.settings(before), engine.expected(after.command, before)
    return Edit(
        launch=after,
        words=_words(args, added | more_added, removed + more_removed),
        losses=losses(old, new),
        settings=[name for name in Settings.model_fields if getattr(old, name) != getattr(new, name)],
    )


def in_flags(launch: Launch, serving: Serving, settings: Settings) -> str | None:
    """What to type for these settings, for a remedy. None if they change nothing, or cannot be had."""
    before = Running(launch.command, launch.config, serving)
    try:
        command = launch.adapter.configure(launch.command, settings, before, None)
    except ToolError:
        return None
    added, _ = _differences(
        launch, launch.model_copy(update={"argv": command.argv, "env": command.env}), None
    )
    return " ".join(added.values()) or None


def installed_help(context: Context, launch: Launch) -> str | None:
    """The installed version's flags: every alias, and what it would refuse after the old server is gone."""

    def ask() -> str | None:
        context.progress("checking the flags against the installed version")
        done = run_like(context, launch, [*launch.entry, launch.adapter.help_flag])
        return done.stdout if re.search(r"(?m)^\s*-", done.stdout) else None

    return context.memory.recall(("help", *launch.build), ask)


def help_if_known(context: Context, launch: Launch) -> str | None:
    """For a quick look: a Python engine takes many seconds to print it. A restart has always asked."""
    text: str | None = context.memory.values.get(("help", *launch.build))
    return text


def _relaunched(context: Context, launch: Launch, argv: list[str], env: dict[str, str | None]) -> Launch:
    old, new = launch.env or {}, {name: value for name, value in env.items() if value is not None}
    changed = {name: new.get(name) for name in sorted(old | new) if old.get(name) != new.get(name)}
    update = {"argv": argv, "env": new, "changed_env": launch.changed_env | changed}
    result = launches.with_port_of_its_build(context, launch.model_copy(update=update))
    result = launches.completed(context, result)
    if result.port != launch.port:
        raise ToolError(
            f"The server's clients expect it on port {launch.port}, so a restart may not move it "
            f"to {result.port}. Give --port {launch.own_port} in its launch."
        )
    return result


def _asked_by_hand(args: RestartArgs) -> tuple[dict[str, str], list[str]]:
    added = {flag: _flag_words(flag, value) for flag, value in args.set.items() if value is not False}
    added |= {name: f"{name}={shlex.quote(value)}" for name, value in args.env.items() if value is not None}
    removed = [*args.unset, *(flag for flag, value in args.set.items() if value is False)]
    return added, removed + [name for name, value in args.env.items() if value is None]


def _differences(before: Launch, after: Launch, help_text: str | None) -> tuple[dict[str, str], list[str]]:
    """The flags and variables that `after` adds or changes, each as typed, and those that it removes."""
    old, new = before.flags(help_text), after.flags(help_text)
    old_env, new_env = before.env or {}, after.env or {}
    added = {flag: _flag_words(flag, value) for flag, value in new.items() if old.get(flag) != value}
    added |= {
        name: f"{name}={shlex.quote(value)}" for name, value in new_env.items() if old_env.get(name) != value
    }
    return added, [name for name in old | old_env if name not in new | new_env]


def _flag_words(flag: str, value: Any) -> str:
    if value is True:
        return flag
    return f"{flag} {shlex.quote(value if isinstance(value, str) else json.dumps(value))}"


def _words(args: RestartArgs, added: dict[str, str], removed: list[str]) -> str:
    parts = [f"on {args.build}"] if args.build else []
    if args.packages:
        parts.append(f"with {' '.join(args.packages)} in an overlay")
    if added:
        parts.append(f"with {' '.join(added.values())}")
    if removed:
        parts.append(f"without {' '.join(removed)}")
    return ", ".join(parts)


def summary(change: str, is_running: bool, drops_earlier: bool) -> str:
    words = f"{'Restart' if is_running else 'Start'} the server {change}"
    return words + (" (in place of the last experiment)" if drops_earlier else "")
