"""How each engine shows that it was asked to do work. Health checks and scrapes are GETs, and never count."""

import re
from dataclasses import dataclass

from orchestrator_tools.engines.http import Get, json_body
from orchestrator_tools.engines.metrics import Labels, Metrics

WORK_ROUTE = (
    r"[\w/]*/(?:completions?|generate|embeddings?|encode|rerank|reranking|score|classify|pooling|infill"
    r"|responses|messages|invocations|transcriptions|translations)(?![\w/])"
)
ACCESS_LINE = re.compile(rf'"POST {WORK_ROUTE}\S* HTTP/[\d.]+" 200')


@dataclass(frozen=True)
class Signs:
    request_line: re.Pattern[str] = ACCESS_LINE  # logged once for each request that is served
    finish_line: re.Pattern[str] | None = None  # set if `request_line` is logged as the work begins
    failure_line: re.Pattern[str] | None = None  # of such a request. Each of the two captures its id.
    silencing_flag: re.Pattern[str] | None = None  # keeps request lines out of a log that has all others
    slots_route: str | None = None  # names the latest task of each slot

    def request_lines(self, log: str) -> list[str]:
        """Of those that did not fail."""
        failed = set(self.failure_line.findall(log)) if self.failure_line else set()
        found = filter(None, map(self.request_line.search, log.splitlines()))
        return [each.string for each in found if failed.isdisjoint(each.groups())]

    def latest_tasks(self, get: Get) -> str | None:
        """A text that changes with every request."""
        slots = json_body(get(self.slots_route)) if self.slots_route else None
        return str([slot.get("id_task") for slot in slots]) if isinstance(slots, list) else None


def served_requests(
    metrics: Metrics, requests: str, replies: str, route_label: str, status_label: str
) -> int | None:
    """The POSTs for work, less those that failed. SGLang counts a streamed reply two seconds late."""

    def is_work(labels: Labels) -> bool:
        return labels.get("method") == "POST" and bool(re.match(WORK_ROUTE, labels.get(route_label, "")))

    def has_failed(labels: Labels) -> bool:
        return is_work(labels) and labels.get(status_label, "").startswith(("4", "5"))

    if not metrics.declares(requests):
        return None
    return (metrics.count(requests, is_work) or 0) - (metrics.count(replies, has_failed) or 0)


def failed_requests(metrics: Metrics, series: str, status_label: str) -> int | None:
    """The POSTs that a counter of HTTP replies shows to have got a server error."""

    def is_failed(labels: Labels) -> bool:
        return labels.get("method") == "POST" and labels.get(status_label, "").startswith("5")

    if not metrics.declares(series):
        return None
    return metrics.count(series, is_failed) or 0
