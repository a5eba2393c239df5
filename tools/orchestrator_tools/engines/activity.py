"""How each engine shows that it was asked to do work. Health checks and scrapes are GETs, and never count."""

import re
from dataclasses import dataclass

from orchestrator_tools.engines.http import Get, json_body

WORK_ROUTE = (
    r"[\w/]*/(?:completions?|generate|embeddings?|encode|rerank|reranking|score|classify|pooling|infill"
    r"|responses|messages|invocations|transcriptions|translations)(?![\w/])"
)
ACCESS_LINE = re.compile(rf'"POST {WORK_ROUTE}\S* HTTP/[\d.]+" 200')
_POST_COUNT = re.compile(
    rf'(?m)^(?:sglang:)?http_requests_total\{{(?=.*"POST")(?=.*="{WORK_ROUTE})(?!.*status="[45]).*\}} (\S+)'
)


@dataclass(frozen=True)
class Signs:
    request_line: re.Pattern[str] = ACCESS_LINE  # logged once for each request that is served
    finish_line: re.Pattern[str] | None = None  # set if `request_line` is logged as the work begins
    silencing_flag: re.Pattern[str] | None = None  # keeps request lines out of a log that has all others
    warm_up_requests: int = 0  # that the server sends to itself
    slots_route: str | None = None  # names the latest task of each slot

    def counted_requests(self, get: Get) -> int | None:
        """Since the start, by the server's own count of POSTs."""
        metrics = get("/metrics")
        if metrics.status != 200 or "http_requests_total" not in metrics.text:
            return None
        total = sum(float(count) for count in _POST_COUNT.findall(metrics.text))
        return max(0, round(total) - self.warm_up_requests)

    def latest_tasks(self, get: Get) -> str | None:
        """A text that changes with every request."""
        slots = json_body(get(self.slots_route)) if self.slots_route else None
        return str([slot.get("id_task") for slot in slots]) if isinstance(slots, list) else None
