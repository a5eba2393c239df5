"""Tells a server that is stuck from one that is busy, once a request has gone unanswered."""

import re
from dataclasses import dataclass
from typing import Literal

from orchestrator_tools.diagnostics.machine import cpu_use
from orchestrator_tools.diagnostics.stacks import Stacks, take_stacks
from orchestrator_tools.server.api import Api
from orchestrator_tools.server.logs import read_log

WATCH_S = 3
WORKING_CORES = 0.1
# A stuck server still logs: failed health checks, idle statistics and requests that arrive.
_PROGRESS = re.compile(
    r"(?:Prefill|Decode) batch|throughput: (?!0\.0 )\d|prompt processing|n_decoded|stop processing"
    r'|POST /\S+ (?:HTTP/[\d.]+"|\S+) 200'
)


@dataclass(frozen=True)
class Hang:
    state: Literal["frozen", "stuck", "busy"]
    evidence: str
    stacks: Stacks


def examine(api: Api) -> Hang:
    """CPU use alone does not tell, since a rank that waits for its peers spins."""
    context, server = api.context, api.server
    before, logged = take_stacks(context, server), _latest_progress(api)
    if before.frozen:
        return Hang("frozen", f"A signal has stopped {' and '.join(before.frozen)}.", before)
    context.sleep(WATCH_S)
    used, _ = cpu_use(context)
    cores = sum(used.get(process.pid, 0) for process in server.tree)
    after = take_stacks(context, server)
    use = f"It uses {cores:.1f} cores"
    if _latest_progress(api) != logged:
        return Hang("busy", f"{use}, and its log shows work going on.", after)
    if cores < WORKING_CORES:
        return Hang("stuck", f"{use}, and its log shows no work.", after)
    has_python_stacks = server.launch.adapter.package is not None and after.problem is None
    same_rank_lags = after.odd_one_out is not None and after.odd_one_out == before.odd_one_out
    if has_python_stacks and (before.groups == after.groups or same_rank_lags):
        return Hang("stuck", f"{use}, but its log shows no work, and its stacks do not move.", after)
    return Hang("busy", f"{use}. Its log shows no work, so it may be in one long step, or spinning.", after)


def _latest_progress(api: Api) -> str | None:
    lines = (read_log(api.context, api.server) or "").splitlines()
    return next(filter(_PROGRESS.search, reversed(lines)), None)
