"""The scheduler's periodic log line."""

import logging
import time

from ..server_args import ServerArgs
from .io_struct import DecodeStats
from .schedule_batch import Req

logger = logging.getLogger(__name__)


class MetricsReporter:
    def __init__(self, server_args: ServerArgs, max_total_num_tokens: int) -> None:
        self.server_args = server_args
        self.max_total_num_tokens = max_total_num_tokens
        self.batches = self.tokens = self.steps = 0
        self.total_tokens = self.total_steps = 0
        self.since = time.monotonic()

    def record(self, running: list[Req], tokens: int, waiting: int, graph: bool) -> DecodeStats | None:
        """Count one decode batch. At the end of an interval, log it and return its figures."""
        self.batches += 1
        self.tokens += tokens
        self.steps += len(running)
        if self.batches % self.server_args.decode_log_interval:
            return None
        stats = self.close_interval()
        held = sum(len(req.tokens) for req in running)
        accept = f"accept len: {stats.spec_accept_length:.2f}, accept rate: {stats.spec_accept_rate:.2f}, "
        logger.info(
            f"Decode batch, #running-req: {len(running)}, #token: {held}, "
            f"token usage: {held / self.max_total_num_tokens:.2f}, "
            f"{accept if self.server_args.speculative_algorithm else ''}cuda graph: {graph}, "
            f"gen throughput (token/s): {stats.gen_throughput:.2f}, #queue-req: {waiting}"
        )
        return stats

    def close_interval(self) -> DecodeStats:
        now = time.monotonic()
        stats = DecodeStats(gen_throughput=self.tokens / (now - self.since))
        self.total_tokens += self.tokens
        self.total_steps += self.steps
        if self.server_args.speculative_algorithm:
            drafts = max(1, self.server_args.speculative_num_draft_tokens - 1)
            stats.spec_accept_length = self.tokens / self.steps
            stats.spec_accept_rate = (stats.spec_accept_length - 1) / drafts
            stats.avg_spec_accept_length = self.total_tokens / self.total_steps
        self.tokens, self.steps, self.since = 0, 0, now
        return stats
