"""Restart the server exactly as it was launched, plus the change asked for."""

import json

from pydantic import BaseModel

from orchestrator_tools.context import Context, together
from orchestrator_tools.contract import Mutation, Plan, Preview, Verification
from orchestrator_tools.engines.base import FlagValue
from orchestrator_tools.errors import ToolError
from orchestrator_tools.server import custody
from orchestrator_tools.server import launch as launches
from orchestrator_tools.server.adopt import PORT, adopt, running
from orchestrator_tools.server.api import Api, live_traffic
from orchestrator_tools.server.commanded import control_for
from orchestrator_tools.server.control import Control, ours
from orchestrator_tools.server.launch import Launch
from orchestrator_tools.server.launch_edit import RestartArgs, edited, summary
from orchestrator_tools.server.logs import log_path
from orchestrator_tools.server.starting import verify_start
from orchestrator_tools.server.stopping import Ident, idents, survivors

SPARE_BYTES = 1 << 20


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
            lambda: edited(context, base, args), Api(context, server).others_in_flight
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
            summary=summary(args, server, base is not before),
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


def _differences(wanted: Launch, found: Launch, other: Launch) -> list[str]:
    """Of the flags and variables in which `wanted` differs from `other`, those that `found` has wrong."""
    sides = [{**(each.env or {}), **each.requested()} for each in (wanted, found, other)]
    names = sorted(
        name for name in sides[0].keys() | sides[2].keys() if sides[0].get(name) != sides[2].get(name)
    )
    seen = [name for name in names if name.startswith("-") or found.env is not None]
    return [name for name in seen if sides[0].get(name) != sides[1].get(name)]
