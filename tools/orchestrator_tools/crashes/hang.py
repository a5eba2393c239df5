"""Tells a server that is stuck from one that is busy, once a request has gone unanswered."""

import re
from dataclasses import dataclass
from typing import Literal

from orchestrator_tools.diagnostics.machine import cpu_use
from orchestrator_tools.server.api import Api
from orchestrator_tools.server.logs import read_log
from orchestrator_tools.server.stacks import Stacks, take_stacks

WATCH_S = 3
WORKING_CORES = 0.1
# A stuck server still logs: failed health checks, idle statistics and requests that arrive.
_PROGRESS = re.compile(
    r"(?:Prefill|Decode) batch|throughput: (?!0\.0 )\d|prompt processing|n_decoded|stop processing"
)
# A stream gets its 200 before its first token, so this may be work, or only an arrival.
_ACCEPTED = re.compile(r'POST /\S+ (?:HTTP/[\d.]+"|\S+) 200')


@dataclass(frozen=True)
class Hang:
    state: Literal["frozen", "stuck", "busy", "silent"]
    evidence: str
    stacks: Stacks


def examine(api: Api) -> Hang:
    """CPU use alone does not tell, since a rank that waits for its peers spins."""
    context, server = api.context, api.server
    before, old_log = take_stacks(context, server), _log(api)
    if before.frozen:
        return Hang("frozen", f"A signal has stopped {' and '.join(before.frozen)}.", before)
    context.sleep(WATCH_S)
    used, _ = cpu_use(context)
    cores = sum(used.get(process.pid, 0) for process in server.tree)
    after, log = take_stacks(context, server), _log(api)
    use = f"It uses {cores:.1f} cores"
    if _latest(_PROGRESS, log) != _latest(_PROGRESS, old_log):
        return Hang("busy", f"{use}, and its log shows work going on.", after)
    accepts = _latest(_ACCEPTED, log) != _latest(_ACCEPTED, old_log)
    if cores < WORKING_CORES and (server.tree or not accepts):  # a pod's CPU use cannot be seen
        return Hang("stuck", f"{use}, and its log shows no work.", after)
    has_python_stacks = server.launch.adapter.is_python and after.problem is None
    same_rank_lags = after.odd_one_out is not None and after.odd_one_out == before.odd_one_out
    if has_python_stacks and (same_rank_lags or (before.groups == after.groups and not accepts)):
        return Hang("stuck", f"{use}, but its log shows no work, and its stacks do not move.", after)
    return Hang("silent", f"{use}. Its log shows no work, so it may be in one long step, or spinning.", after)


def _log(api: Api) -> list[str]:
    return (read_log(api.context, api.server) or "").splitlines()


def _latest(sign: re.Pattern[str], log: list[str]) -> str | None:
    return next(filter(sign.search, reversed(log)), None)
