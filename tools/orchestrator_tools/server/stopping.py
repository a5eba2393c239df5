"""Stops a server's whole tree. Only recorded processes are signalled, each checked by its start time."""

import time
from collections.abc import Callable

from orchestrator_tools.context import Context
from orchestrator_tools.errors import ToolError
from orchestrator_tools.host.values import Process
from orchestrator_tools.server.adopt import Census

SIGKILL, SIGTERM = 9, 15  # the host's numbers, whatever this machine's are
ORPHAN_GRACE_S = 10
KILL_GRACE_S = 60
POLL_S = 0.05

Ident = tuple[int, float]


def idents(processes: list[Process]) -> list[Ident]:
    return [(process.pid, process.started) for process in processes]


def survivors(census: Census, recorded: list[Ident]) -> list[Process]:
    """Those still alive and their descendants, parents first."""
    alive = [process for pid, started in recorded if (process := census.alive(pid, started))]
    return list({member.pid: member for process in alive for member in census.tree(process)}.values())


def stop_tree(context: Context, recorded: list[Ident]) -> None:
    """Let the parents drain, then insist. Returns once every rank has exited and freed its GPU memory."""
    tree = survivors(Census.take(context), recorded)
    pids = {process.pid for process in tree}
    parents = [process for process in tree if process.parent not in pids]
    stages = [
        (parents, SIGTERM, context.site.drain_timeout_s),
        (tree, SIGTERM, ORPHAN_GRACE_S),
        (tree, SIGKILL, KILL_GRACE_S),
    ]
    for targets, number, patience in stages:
        context.progress(f"stopping the server (process {', '.join(str(p.pid) for p in parents)})")
        _signal_and_wait(context, targets, number, patience)
    if left := _alive(context, tree):
        raise ToolError(f"Process {left[0].pid} survived SIGKILL, so nothing new was started. Check dmesg.")
    if tree and not _wait(lambda: not pids & _gpu_users(context), KILL_GRACE_S):
        raise ToolError("The old server has exited, but its GPU memory is not free. Check nvidia-smi.")


def _signal_and_wait(context: Context, targets: list[Process], number: int, patience_s: float) -> None:
    if signalled := [each for each in targets if context.host.signal(each.pid, each.started, number)]:
        _wait(lambda: not _alive(context, signalled), patience_s)


def _alive(context: Context, processes: list[Process]) -> list[Process]:
    census = Census({process.pid: process for process in context.host.processes()}, [])
    return [process for process in processes if census.alive(process.pid, process.started)]


def _gpu_users(context: Context) -> set[int]:
    done = context.host.run(["nvidia-smi", "--query-compute-apps=pid", "--format=csv,noheader"], timeout_s=20)
    return {int(word) for word in done.stdout.split() if word.isdigit()} if done.code == 0 else set()


def _wait(done: Callable[[], bool], patience_s: float) -> bool:
    """Not watching the stop flag: a server that is half stopped is of no use to anyone."""
    deadline = time.monotonic() + patience_s
    while not done():
        if time.monotonic() > deadline:
            return False
        time.sleep(POLL_S)
    return True
