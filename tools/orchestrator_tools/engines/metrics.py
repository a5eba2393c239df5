"""Reads a Prometheus page, and counts each piece of work once however many ranks report it."""

from collections.abc import Callable

from prometheus_client.parser import text_string_to_metric_families
from prometheus_client.samples import Sample

from orchestrator_tools.engines.drafts import Drafting
from orchestrator_tools.host.values import HttpReply

Labels = dict[str, str]

# SGLang's schedulers that differ only in these labels work on the same requests. Each of them counts queue
# time and retractions, and under --enable-metrics-for-all-schedulers repeats the gauges too. A gauge's rows
# by priority are parts of its row with an empty priority.
# Other requests go with another `dp_rank`, or in vLLM another `engine`. Under data-parallel attention, only
# the first such group has a `tp_rank` of 0.
_SAME_REQUESTS = ("tp_rank", "pp_rank", "moe_ep_rank", "priority")


class Metrics:
    """A page that is switched off or unreadable has no series. A figure of a missing series is None."""

    def __init__(self, reply: HttpReply) -> None:
        try:
            self._families = list(text_string_to_metric_families(reply.text if reply.status == 200 else ""))
        except ValueError:
            self._families = []

    def declares(self, name: str) -> bool:
        """Even if nothing has been counted under that name yet."""
        return any(family.name in (name, name.removesuffix("_total")) for family in self._families)

    def total(self, name: str, where: Callable[[Labels], bool] | None = None) -> float | None:
        by_work: dict[frozenset[tuple[str, str]], float] = {}
        for sample in self._samples(name):
            if where is None or where(sample.labels):
                work = _work_of(sample.labels)
                by_work[work] = max(sample.value, by_work.get(work, 0))
        return sum(by_work.values()) if by_work else None

    def count(self, name: str, where: Callable[[Labels], bool] | None = None) -> int | None:
        total = self.total(name, where)
        return None if total is None else round(total)

    def highest(self, *names: str) -> float | None:
        return max((sample.value for name in names for sample in self._samples(name)), default=None)

    def drafting(self, prefix: str) -> Drafting | None:
        """vLLM's counters, which later llama-server builds copy."""
        accepted = self.count(f"{prefix}:spec_decode_num_accepted_tokens_total")
        steps = self.count(f"{prefix}:spec_decode_num_drafts_total")
        proposed = self.count(f"{prefix}:spec_decode_num_draft_tokens_total")
        if accepted is None or steps is None or proposed is None:
            return None
        positions: list[int] = []

        def is_next_position(labels: Labels) -> bool:
            return labels.get("position") == str(len(positions))

        series = f"{prefix}:spec_decode_num_accepted_tokens_per_pos_total"
        while (count := self.count(series, is_next_position)) is not None:
            positions.append(count)
        return Drafting(accepted, steps, proposed, positions or None)

    def _samples(self, name: str) -> list[Sample]:
        return [sample for family in self._families for sample in family.samples if sample.name == name]


def _work_of(labels: Labels) -> frozenset[tuple[str, str]]:
    """Equal for the rows that speak of the same requests."""
    if "tp_rank" not in labels:  # the front end's, which sees each request once
        return frozenset(labels.items())
    return frozenset((name, value) for name, value in labels.items() if name not in _SAME_REQUESTS)
