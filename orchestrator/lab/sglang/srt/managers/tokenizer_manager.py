"""The HTTP process's side of the ranks: send requests in, and route tokens back."""

import threading
from collections import Counter
from collections.abc import Generator
from multiprocessing.connection import Connection, wait
from queue import SimpleQueue

from ..server_args import ServerArgs
from .io_struct import AbortReq, DecodeStats, GenerateReq, SchedulerInfo, TokenOutput


class TokenizerManager:
    def __init__(self, server_args: ServerArgs, pipes: list[Connection]) -> None:
        self.server_args = server_args
        self.pipes = pipes
        self.info = SchedulerInfo(0, 0, 0)
        self.loaded = threading.Event()
        self.rank_died = False
        self.ready = False
        self.in_flight: dict[str, SimpleQueue[TokenOutput]] = {}
        self.stats = DecodeStats()
        self.totals: Counter[str] = Counter()
        self.lock = threading.Lock()

    def handle_loop(self) -> None:
        """Read from the ranks until one of them dies."""
        loading = len(self.pipes)
        try:
            while True:
                ready = wait(self.pipes)
                for message in [pipe.recv() for pipe in self.pipes if pipe in ready]:
                    if isinstance(message, SchedulerInfo):
                        self.info, loading = message, loading - 1
                        if not loading:
                            self.loaded.set()
                    elif isinstance(message, DecodeStats):
                        self.stats = message
                    else:
                        self.deliver(message)
        except (EOFError, OSError):
            self.rank_died = True

    def deliver(self, outputs: list[TokenOutput]) -> None:
        for output in outputs:
            if queue := self.in_flight.get(output.rid):
                queue.put(output)

    def broadcast(self, message: object) -> None:
        with self.lock:
            for pipe in self.pipes:
                pipe.send(message)

    def fit_to_context(self, req: GenerateReq) -> None:
        limit = self.info.context_len
        if self.server_args.allow_auto_truncate:
            req.prompt = req.prompt[: limit - 1]
            req.max_new_tokens = min(req.max_new_tokens, limit - len(req.prompt))
        if (total := len(req.prompt) + req.max_new_tokens) > limit:
            raise ValueError(
                "Requested token count exceeds the model's maximum context length. "
                f"This model's maximum context length is {limit} tokens on this server. "
                f"You requested a total of {total} tokens."
            )

    def generate(self, req: GenerateReq) -> Generator[TokenOutput]:
        """Each step's tokens. Closing the generator early aborts the request."""
        queue = self.in_flight[req.rid] = SimpleQueue()
        try:
            self.broadcast(req)
            while not (output := queue.get()).finished:
                yield output
        except GeneratorExit:
            self.broadcast(AbortReq(req.rid))
            raise
        finally:
            del self.in_flight[req.rid]
        with self.lock:
            self.totals.update(
                num_requests=1,
                prompt_tokens=len(req.prompt),
                generation_tokens=req.max_new_tokens,
                cached_tokens=output.cached_tokens,
                spec_verify_calls=sum(output.histogram),
            )
        yield output

    def load(self) -> tuple[int, int]:
        """Requests running, and requests waiting."""
        count = len(self.in_flight)
        running = min(count, self.info.max_running_requests)
        return running, count - running
