"""Closed connections linger for a minute, and keep a port from a program that binds it in another way.

llama-server sets SO_REUSEPORT alone in builds that lack --reuse-port, such as 7700, and SO_REUSEADDR alone in
later ones. So neither kind can start just after the other, on the way there or on the way back.
"""

from orchestrator_tools.context import Context
from orchestrator_tools.server.launch_edit import installed_help
from orchestrator_tools.supervisors.base import saved_records
from orchestrator_tools.values.launch import Launch

_UNTIL_IT_CAN_BE_BOUND = """
import errno, socket, sys, time
address, port, option = sys.argv[1:]
for _ in range(350):
    with socket.socket(socket.AF_INET6 if ":" in address else socket.AF_INET) as trial:
        trial.setsockopt(socket.SOL_SOCKET, getattr(socket, option), 1)
        try:
            trial.bind((address, int(port)))
            break
        except OSError as error:
            if error.errno != errno.EADDRINUSE:
                break
    time.sleep(0.2)
"""


def warnings(launch: Launch) -> list[str]:
    if launch.adapter.traits.reuse_port_flag is None or launch.in_container:
        return []
    return ["Between some builds the server is down a minute longer, until closed connections free its port."]


def wait_for_port(context: Context, launch: Launch) -> list[str]:
    """A command to run between a stop and this start. Empty if the run has tried no other build."""
    flag = launch.adapter.traits.reuse_port_flag
    if flag is None or not any(each.get("build") for each in saved_records(context, "server_restart")):
        return []
    has_flag = flag in (installed_help(context, launch) or flag)
    option = "SO_REUSEADDR" if has_flag else "SO_REUSEPORT"
    python = [context.outer_host.identity.python, "-I", "-c", _UNTIL_IT_CAN_BE_BOUND]
    return [*python, launch.own_address, str(launch.own_port), option]
