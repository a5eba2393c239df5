"""How llama-server treats a draft's file."""

import re

from orchestrator_tools.engines.drafts import DraftRules

DECODING_MS = re.compile(r"(?<!prompt) eval time = *([\d.]+) ms")
DRAFTING_MS = re.compile(r"statistics +draft.*dur\(b,g,a\) = [\d.]+, ([\d.]+)")  # since the start


class LlamaDrafts(DraftRules):
    checks_vocabulary = True

    def loading_log(self, start_log: str, ranks: int) -> str:
        return start_log.partition("loading draft model")[2]

    def refused(self, start_log: str) -> bool:
        return "failed to initialize speculative" in start_log

    def drafting_share(self, log: str) -> float | None:
        """Only with one slot: the times of several requests overlap, and the drafting is summed."""
        totals = list(DRAFTING_MS.finditer(log))
        if len(totals) < 2 or len(set(re.findall(r"print_timing: id +(\d+)", log))) > 1:
            return None
        first, last = totals[0], totals[-1]  # a log's tail may have lost the requests before the first
        decoding = sum(map(float, DECODING_MS.findall(log, first.end(), last.start())))
        return min((float(last[1]) - float(first[1])) / decoding, 1) if decoding else None
