"""Restart the server exactly as it was launched, plus the change asked for."""

import json
from typing import Any

from orchestrator_tools.context import Context, together
from orchestrator_tools.contract import Mutation, Plan, Preview, Verification
from orchestrator_tools.engines.base import Running, Serving
from orchestrator_tools.engines.settings import Settings
from orchestrator_tools.errors import ToolError
from orchestrator_tools.server import launch as launches
from orchestrator_tools.server import layer_dump, traffic
from orchestrator_tools.server.api import Api
from orchestrator_tools.server.launch_edit import Edit, RestartArgs, edit, summary
from orchestrator_tools.supervisors import launch_check, lingering, restarting
from orchestrator_tools.supervisors.base import Lasting, Request, RestartRecord, Supervisor, records
from orchestrator_tools.supervisors.builds import other
from orchestrator_tools.supervisors.builds.scratch import Install
from orchestrator_tools.supervisors.definition.change import Change
from orchestrator_tools.supervisors.detect import stay_with, supervisor_of
from orchestrator_tools.supervisors.stopping import idents
from orchestrator_tools.values.launch import Launch
from orchestrator_tools.values.typed_launch import typed_variable


class Record(RestartRecord):
    """With what no supervisor needs. All have defaults, so that older records load."""

    settings: Settings = Settings()
    serving_before: Serving = Serving()
    lasting: Lasting | None = None
    build: str | None = None
    installs: list[Install] = []


class ServerRestart(Mutation[RestartArgs, Record]):
    """Restart the server with its launch changed. If it does not come up, it is put back."""

    name = "server_restart"
    args = RestartArgs
    record = Record

    def prepare(self, context: Context, args: RestartArgs) -> Plan[Record]:
        server, supervisor = context.server(), supervisor_of(context)
        if why := restarting.obstacle(supervisor, server):
            raise ToolError(why)
        layer_dump.require_in_reach(server.launch, args.settings)
        before = server.launch.model_copy(update={"changed_env": supervisor.changed_env()})
        base = record_of(context, args.base) if args.base else None
        api = Api(context, server)
        serving, of_traffic = together(
            lambda: _serving_before(api, base, args), lambda: traffic.require_idle(api)
        )
        built = other.on_build(context, base.before if base else before, args.build, args.packages)
        change = edit(context, built.launch, serving, args)
        after = change.launch
        launches.hide_secrets(context, after)  # a setting may have made a key
        record = Record(
            before=before,
            after=after,
            was_running=context.memory.last_up is not None,  # even if it has died since
            old=idents(server.tree),
            asked=args.set,
            settings=args.settings,
            serving_before=serving,
            build=args.build,
            installs=built.installs,
        )
        request = Request(server, record, base, args.roll_out)
        warnings = restarting.prepare(supervisor, request) + of_traffic
        warnings += traffic.rate_of_others(api) if of_traffic else []
        warnings += [each.words for each in built.installs]
        warnings += lingering.warnings(before) if args.build else []
        record.lasting = supervisor.lasting(request)
        words = summary(change.words or "with nothing changed", server.process is not None, base is not None)
        as_found = next(iter(records(context)), record).before if args.roll_out else before
        preview = described(
            change, as_found, "Give every replica the trial pod's launch" if args.roll_out else words
        )
        preview.launch_before, preview.warnings = before.in_parts(), warnings
        preview.same_launch &= not args.roll_out
        preview.was_stopped = not record.was_running
        return Plan(preview, record)

    def apply(self, context: Context, record: Record) -> None:
        supervisor = _supervisor(context, record)
        if record.build or record.installs:
            other.make_ready(context, record.way_back, record.after, record.installs)
        if server := supervisor.find_if_any():
            traffic.require_idle(Api(context, server))  # the approval may have waited for a long time
        layer_dump.make_folder(context, record.after)
        restarting.change(supervisor, record)

    def verify(self, context: Context, record: Record) -> Verification:
        supervisor = _supervisor(context, record)
        if (record.build or record.installs) and (refused := other.not_ready(context)):
            return refused
        check, api = restarting.verify(supervisor, record, "after")
        if api is None:
            return check
        mismatch = launch_check.compare(supervisor, record, "after", api.server.launch)
        if mismatch.missed:
            return Verification(
                ok=False, detail=f"The new server did not receive: {', '.join(mismatch.missed)}."
            )
        if mismatch.unasked:
            return Verification(
                ok=False,
                detail="The new server differs from the old in more than our change: "
                f"{', '.join(mismatch.unasked)}. If that is meant, add --accept-changed.",
            )
        if mismatch.accepted:
            check.detail += f" As was accepted, it also differs in {', '.join(mismatch.accepted)}."
        if failed := overridden(api, record.settings, record.asked):
            return failed
        if not (record.build or record.installs):  # or a later run might start that, unasked
            _note_as_working(context, api.server.launch)
        if lasting := record.lasting:
            check.result |= {"lasting": lasting.words, "own_file_diff": lasting.own_file_diff}
            if lasting.needs_roll_out:
                check.result["to_finish"] = {"tool": self.name, "args": {"roll_out": True}}
        return check

    def undo(self, context: Context, record: Record) -> None:
        supervisor = _supervisor(context, record)
        if server := supervisor.find_if_any():
            traffic.require_idle_or_down(Api(context, server))
        if not record.was_running:
            context.memory.last_up = None
        layer_dump.make_folder(context, record.before)
        restarting.put_back(supervisor, record)

    def verify_undo(self, context: Context, record: Record) -> Verification:
        supervisor = _supervisor(context, record)
        check, api = restarting.verify(supervisor, record, "before")
        if api is None:
            return check
        mismatch = launch_check.compare(supervisor, record, "before", api.server.launch)
        if wrong := mismatch.missed + mismatch.unasked:
            return Verification(ok=False, detail=f"The server is up, but not as before: {', '.join(wrong)}.")
        if mismatch.accepted:
            check.detail += (
                f" As was accepted, it differs from the earlier one in {', '.join(mismatch.accepted)}."
            )
        _note_as_working(context, api.server.launch)
        return check


def described(change: Edit, before: Launch, words: str) -> Preview:
    difference = Change.between(before, change.launch.comparable_to(before))
    return Preview(
        summary=words,
        diff=difference.as_diff(),
        replaced=difference.replaced(),
        launch_before=before.in_parts(),
        old_variables=[typed_variable(name, difference.old_env.get(name)) for name in difference.env],
        same_launch=not change.words,
        losses=change.losses,
        settings=change.settings,
        touches=["server"],
    )


def _supervisor(context: Context, record: Record) -> Supervisor:
    """After a crash this may be the first that the process hears of the server and its secrets."""
    context.memory.port = record.before.port
    stay_with(context, record.before.place)
    for launch in (record.before, record.after):
        launches.hide_secrets(context, launch)
    return supervisor_of(context)


def _serving_before(api: Api, base: Record | None, args: RestartArgs) -> Serving:
    """What the server said under the launch that is changed. A bare restart may be of a hung one."""
    if base:
        return base.serving_before
    return api.serving if args.changes_the_launch else Serving()


def overridden(api: Api, settings: Settings, asked: dict[str, Any]) -> Verification | None:
    """The failure of a start that does not have in force what was asked of it."""
    launch = api.server.launch
    missed = api.engine.missed(settings, Running(launch.command, launch.config, api.serving))
    if not (found := api.engine.overridden(asked, api.serving) | missed):
        return None
    listed = ", ".join(f"{flag} is {value}" for flag, value in found.items())
    detail = f"The engine silently overrode what was asked for: {listed}."
    return Verification(ok=False, detail=detail, result={"overridden": found})


def _note_as_working(context: Context, launch: Launch) -> None:
    context.memory.last_up = launch
    launches.remember(context, launch)
    layer_dump.remove_folders(context, (each.after for each in records(context)), launch)


def record_of(context: Context, change: str) -> Record:
    saved = json.loads(context.outer_host.read(context.saved(f"{change}.json")))
    return Record.model_validate(saved["record"])
