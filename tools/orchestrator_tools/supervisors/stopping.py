"""Names the processes of a server that is to be stopped, each by its id and its start time."""

from orchestrator_tools.host.values import Process
from orchestrator_tools.values.server import Census

Ident = tuple[int, float]


def idents(processes: list[Process]) -> list[Ident]:
    return [(process.pid, process.started) for process in processes]


def survivors(census: Census, recorded: list[Ident]) -> list[Process]:
    """Those still alive and their descendants, parents first."""
    alive = [process for pid, started in recorded if (process := census.alive(pid, started))]
    return list({member.pid: member for process in alive for member in census.tree(process)}.values())
