"""The last look of a run: is the server up, and how does its launch differ from the one that was found?"""

from contextlib import suppress

from orchestrator_tools.context import Context
from orchestrator_tools.contract import ServerStatus
from orchestrator_tools.errors import CannotContinueError, ToolError, UserError
from orchestrator_tools.server.api import Api
from orchestrator_tools.supervisors.definition.change import Change
from orchestrator_tools.supervisors.restart import record_of
from orchestrator_tools.values.launch import Launch


def look(context: Context, first_restart: str | None, variables: list[str]) -> ServerStatus:
    """`first_restart` is the change that holds the launch as it was found, and `variables` those we set."""
    found = None
    try:
        with suppress(ToolError):  # its record may have been deleted
            found = record_of(context, first_restart).before if first_restart else None
        if found:
            context.memory.port = context.memory.port or found.port
        return _status(context, found, variables)
    except (CannotContinueError, ToolError) as error:
        return ServerStatus(state="unknown", detail=str(error))
    except UserError:
        port = context.memory.port
        if port is None:
            return ServerStatus(state="unknown", detail="The run never found its server.")
        return ServerStatus(state="down", detail=f"No server listens on port {port}.")


def _status(context: Context, found: Launch | None, variables: list[str]) -> ServerStatus:
    server = context.server()
    launch, process = server.launch, server.visible
    status = ServerStatus(state="down", was_up=context.memory.last_up is not None, command=launch.as_typed())
    if server.listener is None:
        status.state = "not_answering" if server.process else "down"
        status.detail = f"No server listens on port {launch.port}."
        if process:
            status.detail += f" Process {process.pid} may still be starting."
        return status

    api, who = Api(context, server), f"Process {process.pid}" if process else "It"
    reply = api.get(api.engine.passive_route)
    answers = 0 < reply.status < 500
    status.state = "up" if answers else "not_answering"
    status.detail = (
        f"{who} {'answers' if answers else 'listens, and gives no answer,'} on port {launch.port}."
    )
    status.launch_changes = _differences(found, launch, variables) if found else None
    return status


def _differences(found: Launch, now: Launch, variables: list[str]) -> list[str]:
    now = now.model_copy(update={"changed_env": dict.fromkeys(variables)}).comparable_to(found)
    before, after = ({**launch.flags(None), **launch.serving_env()} for launch in (found, now))
    for name in variables:
        before[name], after[name] = ((launch.env or {}).get(name) for launch in (found, now))
    build = Change.between(found, now).of_the_build if now.was_seen else {}
    changes = [f"{name} was {old}, and is {new}" for name, (old, new) in build.items()]
    for name in before | after:
        old, new = before.get(name), after.get(name)
        if old == new:
            continue
        if new is None:
            changes.append(f"{name} is gone")
        elif old is None:
            changes.append(f"{name} is new" if new is True else f"{name} {new} is new")
        else:
            changes.append(f"{name} was {old}, and is {new}")
    return changes
