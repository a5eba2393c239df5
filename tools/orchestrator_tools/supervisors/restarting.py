"""The one way to change a server, to watch it start and to put it back, whatever keeps it."""

from typing import NoReturn

from orchestrator_tools.errors import InterruptedStepError, ToolError, UnchangeableError
from orchestrator_tools.server import traffic, way_back
from orchestrator_tools.server.api import Api
from orchestrator_tools.supervisors import log_history, pending
from orchestrator_tools.supervisors.base import Request, RestartRecord, Side, Supervisor
from orchestrator_tools.supervisors.definition.route import CannotChangeError, FixedFlagsError
from orchestrator_tools.supervisors.watching import Checked, watch
from orchestrator_tools.values.launch import Launch
from orchestrator_tools.values.server import Server


def obstacle(supervisor: Supervisor, server: Server) -> str | None:
    """What rules out every restart, and no option lifts."""
    if why := supervisor.obstacle(server):
        return why
    if Api(supervisor.context, server).loads_on_demand:
        return (
            "The server loads its models on demand. A restart would unload them all, "
            "and orchestrator loads none, so it could not check the result. Make the change yourself."
        )
    return None


def why_not(supervisor: Supervisor, server: Server) -> str | None:
    """Why no restart is possible, as far as can be said before the change is known."""
    if why := obstacle(supervisor, server):
        return why
    if supervisor.context.site.accept_changed or not Api(supervisor.context, server).answers():
        return None
    differences = supervisor.differences(server, [server.launch])
    return pending.refusal(differences) if differences else None


def prepare(supervisor: Supervisor, request: Request) -> list[str]:
    """Fills in the record, and returns what the approval must say. A ToolError refuses."""
    context, server, record = supervisor.context, request.server, request.record
    if request.base and request.base.was_running:
        record.plan["way_back"] = request.base.before.model_dump()
    try:
        if why := _why_no_way_back(supervisor, server, record.way_back):
            raise CannotChangeError(why)
        warnings = supervisor.plan(request)
    except CannotChangeError as error:
        _refuse_with_a_diff(supervisor, request, error)

    if server.listener:
        record.accepted = supervisor.differences(server, [record.before, record.way_back])
    if record.accepted and not context.site.accept_changed and Api(context, server).answers():
        raise ToolError(pending.refusal(record.accepted))
    warnings += pending.accept(context, record.accepted)
    return warnings + [
        log.words(context, record.before.port) for log in supervisor.wiped_logs(server, record.after)
    ]


def _refuse_with_a_diff(supervisor: Supervisor, request: Request, error: CannotChangeError) -> NoReturn:
    message = str(error)
    if not request.change.is_empty:
        message += f" To make the change yourself:\n{supervisor.diff_for_its_owner(request.change)}"
    if isinstance(error, FixedFlagsError):
        raise UnchangeableError(message, error.flags) from None
    raise ToolError(message) from None


def change(supervisor: Supervisor, record: RestartRecord) -> None:
    if why := supervisor.taken_over(record):
        raise ToolError(why)
    _make_ready_to_stop(supervisor, record.after, [record.way_back, record.before])
    supervisor.reach(record, "after", fallback=record.way_back if record.was_running else None)


def put_back(supervisor: Supervisor, record: RestartRecord) -> None:
    """Safe to repeat, after a change that was cut short, and under later changes of the same run."""
    supervisor.wait()
    if not supervisor.needs_putting_back(record):
        return
    if not record.was_running or supervisor.only_removes_a_copy(record):
        supervisor.reach(record, "before", fallback=None)
        return
    _make_ready_to_stop(supervisor, record.before, [record.before])
    # If the earlier launch no longer starts, the one that works is better than none.
    working = supervisor.working_launch(record)
    try:
        supervisor.reach(record, "before", fallback=working)
    except (InterruptedStepError, traffic.LiveTrafficError):
        raise
    except ToolError as error:
        if working and not supervisor.serving():
            _fall_back(supervisor, working, str(error))
        raise
    if working and not (check := watch(supervisor.start(record, "before"))[0]).ok:
        _fall_back(supervisor, working, check.detail)


def _fall_back(supervisor: Supervisor, working: Launch, why: str) -> None:
    if start := supervisor.fall_back(working):
        again, _ = watch(start)
        then = "was started again." if again.ok else f"did not start either: {again.detail}"
        raise ToolError(f"The earlier launch no longer starts. {why} The one that was working {then}")


def verify(supervisor: Supervisor, record: RestartRecord, side: Side) -> Checked:
    """Of a change, whose side is `after`, or of its undo."""
    supervisor.wait()
    if check := supervisor.outcome_without_a_start(record, side):
        return check, None
    return supervisor.concluded(side, *watch(supervisor.start(record, side)))


def _make_ready_to_stop(supervisor: Supervisor, launch: Launch, as_found: list[Launch]) -> None:
    """Looks again, since an approval may have waited for long. `as_found` begins with the way back."""
    context, server = supervisor.context, supervisor.find_if_any()
    if server is None:
        return
    if why := _why_no_way_back(supervisor, server, as_found[0]):
        raise ToolError(why)
    answers = Api(context, server).answers()
    if answers:
        pending.require_accepted(context, supervisor.differences(server, as_found))
    try:
        log_history.keep(context, supervisor.wiped_logs(server, launch), server.launch.port)
    except ToolError:
        if answers:  # nothing keeps a server down
            raise


def _why_no_way_back(supervisor: Supervisor, server: Server, launch: Launch) -> str | None:
    return way_back.refusal(supervisor.missing(server, launch)) if server.listener else None
