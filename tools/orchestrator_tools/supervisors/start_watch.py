"""Waits for a start that a supervisor makes, and tells a slow one from one that died or loops."""

import time

from orchestrator_tools.contract import Verification
from orchestrator_tools.errors import InterruptedStepError, ToolError
from orchestrator_tools.server.api import Api
from orchestrator_tools.server.launch import Launch
from orchestrator_tools.server.logs import read_log
from orchestrator_tools.server.starting import QUIET_S, WARMING_UP_S, Activity, failed_start, hung, work_of
from orchestrator_tools.supervisors.base import (
    Checked,
    records,
)
from orchestrator_tools.supervisors.observed import Observed

POLL_S = 0.4


def verify_start(supervisor: Observed, launch: Launch, not_instance: str | None = None) -> Checked:
    """`not_instance` is the start that ran before, which does not count."""
    try:
        api = _wait_until_ready(supervisor, not_instance)
        work = work_of(api)
    except InterruptedStepError:
        raise
    except ToolError as error:
        if launch.logs:
            log = read_log(supervisor.context, supervisor.find())
        else:
            log = supervisor.log(launch, finished=True)
        return failed_start(error, launch.adapter.latest_start(log or "")), None
    running = api.server.launch.model_copy(update={"changed_env": launch.changed_env})
    command = running.comparable_to(records(supervisor.context)[0].before).as_typed()
    pid = api.server.visible.pid if api.server.visible else None
    detail = f"{supervisor.title} runs the server, which {work}."
    return Verification(ok=True, detail=detail, result={"pid": pid, "command": command}), api


def _wait_until_ready(supervisor: Observed, not_instance: str | None) -> Api:
    activity, restarts_at_first = Activity(supervisor.context), None
    while True:
        sight = supervisor.look()
        status = sight.status
        state = " ".join([f"{supervisor.title} is {status.words}.", *status.troubles.values()])
        if restarts_at_first is None:  # a pod that was never stopped keeps its old count
            restarts_at_first = status.restarts if not_instance is None else 0
        if status.phase != "waiting" and status.instance == not_instance:
            raise ToolError(f"The server was not started anew. {state}")
        if status.phase == "down" or status.restarts > restarts_at_first:
            raise ToolError(f"The server died while starting. {state}")
        api = Api(supervisor.context, supervisor.server_in(sight))
        engine, log = api.engine, api.log or ""
        activity.see([line for line in log.splitlines() if " /" not in line][-3:], api.server.tree)
        expects_ready_line = engine.early_line is not None and engine.early_line in log
        quiet_s = (
            min(WARMING_UP_S, supervisor.context.site.start_timeout_s / 2) if expects_ready_line else QUIET_S
        )
        says_ready = engine.ready_line in log or time.monotonic() - activity.logged_at > quiet_s
        if says_ready and api.get(engine.passive_route).status == 200 and supervisor.is_settled():
            return api
        if why := activity.hang():
            server = api.server
            raise hung(
                api.context, server.launch, server.census, server.tree, f"The start hung: {why}. {state}"
            )
        supervisor.context.sleep(POLL_S)
