"""Short codes for a failed check: equal for the same failure, and different for another."""

import re

from orchestrator_tools.logs import read_error
from orchestrator_tools.measures.last_words import last_words
from orchestrator_tools.server.api import Api
from orchestrator_tools.server.logs import read_log
from orchestrator_tools.server.processes import take_census

LOOKS, LOOK_S = 3, 0.3  # a dying server answers for a moment longer than its request does
_QUOTED_OUTPUT = re.compile(r"(?s)(at pos \d+:|last read:|\n).*")
_VARYING = re.compile(r"\b(0x[0-9a-f]+|[\w-]*[0-9a-f]{12,}[\w-]*|\d+(\.\d+)*)")


def steady(words: str) -> str:
    """An error's words, without what changes from one time to the next."""
    return _VARYING.sub("N", _QUOTED_OUTPUT.sub("", words.strip())).strip()[:120]


def went_down(api: Api, patiently: bool = True) -> bool:
    """Whether the server that took a failed request has since died, or lost its engine."""
    process = api.server.visible
    for look in range(LOOKS if patiently else 1):
        api.context.sleep(LOOK_S if look else 0)
        if process and not take_census(api.context).alive(process.pid, process.started):
            return True
    answer = api.get(api.engine.passive_route)
    is_only_stuck = answer.text.startswith("timed out")
    return answer.status != 200 and not is_only_stuck


def crash(api: Api) -> str:
    """The code of a server that is down, from what its log says now."""
    log = read_log(api.context, api.server) or ""
    error = last_words(log, read_error(log)).error
    return f"crash: {error.failure}" if error else "crash"
