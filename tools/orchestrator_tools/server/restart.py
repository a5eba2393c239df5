"""Restart the server exactly as it was launched, plus the change asked for."""

import json
import re
import shlex
from typing import Annotated, Any

from pydantic import BaseModel, Field, StringConstraints
from pydantic.json_schema import SkipJsonSchema

from orchestrator_tools.context import Context, together
from orchestrator_tools.contract import Args, Mutation, Plan, Preview, Verification
from orchestrator_tools.engines.base import FlagValue
from orchestrator_tools.errors import ToolError, did_you_mean
from orchestrator_tools.server import custody
from orchestrator_tools.server import launch as launches
from orchestrator_tools.server.adopt import PORT, Server, adopt, running
from orchestrator_tools.server.api import Api, live_traffic
from orchestrator_tools.server.commanded import control_for
from orchestrator_tools.server.control import Control, ours
from orchestrator_tools.server.launch import Launch, run_like
from orchestrator_tools.server.logs import log_path
from orchestrator_tools.server.starting import verify_start
from orchestrator_tools.server.stopping import Ident, idents, survivors

VariableName = Annotated[str, StringConstraints(pattern=r"^[A-Za-z_]\w*$")]
SPARE_BYTES = 1 << 20


class RestartArgs(Args):
    set: dict[str, Any] = Field(
        {}, description="flag: value. true is a bare flag; --flag.key is one key of a JSON flag"
    )
    unset: list[str] = Field([], description="flags to remove")
    env: dict[VariableName, str | None] = Field({}, description="variable: value, or null to remove it")
    base: SkipJsonSchema[Annotated[str, StringConstraints(pattern=r"^c\d+$")] | None] = None
    """An earlier restart of this run: change the launch that it began from, not the one now running."""


class RestartRecord(BaseModel):
    before: Launch
    after: Launch
    was_running: bool
    old: list[Ident]
    asked: dict[str, FlagValue]


class ServerRestart(Mutation[RestartArgs, RestartRecord]):
    """Restart the server with flags or variables changed. If it does not come up, it is put back."""

    name = "server_restart"
    args = RestartArgs
    record = RestartRecord

    def prepare(self, context: Context, args: RestartArgs) -> Plan[RestartRecord]:
        server = adopt(context)
        if why := custody.obstacle(context, server):
            raise ToolError(why)
        before = _with_changed_env(context, server.launch)
        base = _launch_before(context, args.base) if args.base else before
        after, in_flight = together(
            lambda: _edited(context, base, args), Api(context, server).others_in_flight
        )
        if in_flight and not context.site.allow_live:
            raise ToolError(live_traffic(in_flight))
        log = log_path(context, after)
        if not context.site.start and context.host.free_bytes(log) < SPARE_BYTES:
            raise ToolError(
                f"The disk that holds {log} is full, so a new server could not log. Free some room."
            )
        warnings = custody.warnings(context, server, log)
        if server.listener:
            count = "An unknown number of" if in_flight is None else in_flight
            warnings += [f"{count} requests are in flight, and may be cut off."] if in_flight != 0 else []
        preview = Preview(
            summary=_summary(args, server, base is not before),
            diff=f"- {before.as_typed()}\n+ {after.as_typed()}"
            if before.as_typed() != after.as_typed()
            else "",
            warnings=warnings,
            touches=["server"],
            was_stopped=server.listener is None,
        )
        was_running, old = server.listener is not None, idents(server.tree)
        return Plan(
            preview,
            RestartRecord(before=before, after=after, was_running=was_running, old=old, asked=args.set),
        )

    def apply(self, context: Context, record: RestartRecord) -> None:
        control = _control(context, record)
        if record.old and not survivors(control.census(), record.old[:1]):
            raise ToolError("The server was restarted by someone else since this change was prepared.")
        control.relaunch(record.old, record.after)

    def verify(self, context: Context, record: RestartRecord) -> Verification:
        control = _control(context, record)
        if (attempt := control.attempt()) is None:
            return Verification(ok=False, detail="The server was not restarted.", untouched=True)
        check, api = verify_start(context, control, attempt)
        if api is None:
            return check
        if missed := _differences(record.after, api.server.launch, record.before):
            return Verification(ok=False, detail=f"The new server did not receive: {', '.join(missed)}.")
        if overridden := api.engine.overridden(record.asked, api.serving):
            listed = ", ".join(f"{flag} is {value}" for flag, value in overridden.items())
            detail = f"The engine silently overrode what was asked for: {listed}."
            return Verification(ok=False, detail=detail, result={"overridden": overridden})
        launches.remember(context, api.server.launch)
        return check

    def undo(self, context: Context, record: RestartRecord) -> None:
        control, port = _control(context, record), record.before.port
        census = control.census()
        old = ours(control, census, record.before)
        holders = {pid for listener in census.on_port(port) for pid in listener.pids}
        if record.was_running and holders - {pid for pid, _ in old}:
            control.relaunch(old, None)
            raise ToolError(
                f"Port {port} now belongs to {census.describe_holder(port)}, which this run did not start, "
                f"so it was left alone. The earlier launch was: {record.before.as_typed()}"
            )
        control.relaunch(old, record.before if record.was_running else None)

    def verify_undo(self, context: Context, record: RestartRecord) -> Verification:
        control = _control(context, record)
        attempt = control.attempt()
        if attempt is None:
            return Verification(ok=False, detail="The server was not put back.")
        if attempt.launch is None:
            census = control.census()
            if left := ours(control, census, record.before) if not record.was_running else []:
                return Verification(ok=False, detail=f"Process {left[0][0]} is still running.")
            as_before = any(
                s.listener and s.launch.argv == record.before.argv for s in running(context, census)
            )
            if record.was_running:
                return Verification(
                    ok=as_before, detail=f"Someone else's server is {'' if as_before else 'not '}as before."
                )
            return Verification(ok=True, detail="The server is stopped, as it was found.")
        check, api = verify_start(context, control, attempt)
        if api and (missed := _differences(record.before, api.server.launch, record.after)):
            return Verification(ok=False, detail=f"The server is up, but not as before: {', '.join(missed)}.")
        if api:
            launches.remember(context, api.server.launch)
        return check


def _control(context: Context, record: RestartRecord) -> Control:
    """After a crash this may be the first that the process hears of the server and its secrets."""
    context.memory.values[PORT] = record.before.port
    for launch in (record.before, record.after):
        launches.hide_secrets(context, launch)
    return control_for(context)


def _launch_before(context: Context, change: str) -> Launch:
    saved = json.loads(context.keeper.read(context.saved(f"{change}.json")))
    return RestartRecord.model_validate(saved["record"]).before


def _with_changed_env(context: Context, launch: Launch) -> Launch:
    """A process cannot tell which of its variables came from us, but this run's own notes can."""
    started = [attempt.launch for attempt in control_for(context).history()[0] if attempt.launch]
    return launch.model_copy(update={"changed_env": started[-1].changed_env}) if started else launch


def _edited(context: Context, launch: Launch, args: RestartArgs) -> Launch:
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
    edited = launches.completed(context, launch.model_copy(update=update))
    if edited.port != launch.port:
        raise ToolError(
            f"The server's clients expect it on port {launch.port}, so a restart may not move it."
        )
    return edited


def installed_help(context: Context, launch: Launch) -> str | None:
    """The installed version's flags, so that a wrong one is caught before anything is stopped."""

    def ask() -> str | None:
        context.progress("checking the flags against the installed version")
        done = run_like(context, launch, [*launch.entry, launch.adapter.help_flag])
        return done.stdout if re.search(r"(?m)^\s*-", done.stdout) else None

    return context.memory.recall(("help", *launch.entry), ask)


def _differences(wanted: Launch, found: Launch, other: Launch) -> list[str]:
    """Of the flags and variables in which `wanted` differs from `other`, those that `found` has wrong."""
    sides = [{**(each.env or {}), **each.requested()} for each in (wanted, found, other)]
    names = sorted(
        name for name in sides[0].keys() | sides[2].keys() if sides[0].get(name) != sides[2].get(name)
    )
    seen = [name for name in names if name.startswith("-") or found.env is not None]
    return [name for name in seen if sides[0].get(name) != sides[1].get(name)]


def _summary(args: RestartArgs, server: Server, drops_earlier: bool) -> str:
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
