"""Now, and a little later: the server's memory after each request, and its cache after a pause."""

import re
import secrets
from itertools import pairwise

from orchestrator_tools.errors import InterruptedStepError, ToolError
from orchestrator_tools.measures import workload
from orchestrator_tools.measures.answers.questioner import Questioner
from orchestrator_tools.server.api import Api

LEAST_GROWTH_MIB = 0.5
PROMPT_CHARACTERS = 400


def memory_mib(api: Api) -> float | None:
    """What the server's processes hold that no file backs."""
    try:
        pages = [api.context.host.read(f"/proc/{each.pid}/status", 0, 8192) for each in api.server.tree]
    except InterruptedStepError:
        raise
    except ToolError:
        return None
    sizes = [int(kib) for page in pages for kib in re.findall(rb"RssAnon:\s*(\d+)", page)]
    return sum(sizes) / 1024 if sizes else None


def growth_mib(readings: list[float | None]) -> float | None:
    """The least that one request added, if each added some. A server's first requests add once."""
    known = [each for each in readings if each is not None]
    least = min((after - before for before, after in pairwise(known)), default=0)
    return round(least, 1) if len(known) > 2 and least >= LEAST_GROWTH_MIB else None


def check_pause(ask: Questioner, seconds: float) -> None:
    text = f"{secrets.token_hex(3)}. " + " ".join(workload.filler(PROMPT_CHARACTERS, 1))
    ask.raw(text, max_tokens=1)
    at_once = ask.raw(f"{text} Then", max_tokens=1)
    if not at_once.cached_tokens:
        ask.skip("it counts no cached tokens, even with no pause", "pause")
        return
    ask.api.context.progress(f"a pause of {seconds:g} s")
    ask.api.context.sleep(seconds)
    later = ask.raw(f"{text} Later", max_tokens=1)
    cached = later.cached_tokens or 0
    evidence = (
        f"At once, a prompt finds {at_once.cached_tokens} tokens cached and takes {at_once.seconds:.2f} s. "
        f"After {seconds:g} s it finds {cached}, and takes {later.seconds:.2f} s."
    )
    ask.record("pause", cached >= at_once.cached_tokens / 2, evidence)
