"""A rank. Every rank runs every request, and the first one answers."""

import logging
import os
import traceback
from multiprocessing.connection import Connection

from setproctitle import setproctitle

from ..device import Device, decode_seconds, prefill_seconds
from ..mem_cache.radix_cache import RadixCache
from ..model_executor.model_runner import ModelRunner
from ..server_args import ServerArgs
from ..speculative.eagle_worker import EAGLEWorker
from ..utils import configure_logger, kill_itself_when_parent_died, watch_output
from .io_struct import AbortReq, FlushCacheReq, GenerateReq, SchedulerInfo, UpdateWeightsReq
from .metrics_reporter import MetricsReporter
from .schedule_batch import Req

logger = logging.getLogger(__name__)

MAX_TOTAL_NUM_TOKENS = 262144


class Scheduler:
    def __init__(self, server_args: ServerArgs, device: Device, rank: int, pipe: Connection) -> None:
        self.server_args, self.device, self.rank, self.pipe = server_args, device, rank, pipe
        self.runner = ModelRunner(server_args, device)
        self.worker = None
        if server_args.speculative_algorithm:
            self.worker = EAGLEWorker(server_args, self.runner, device)
        self.cache = RadixCache(server_args.disable_radix_cache)
        self.metrics = MetricsReporter(server_args, MAX_TOTAL_NUM_TOKENS)
        self.info = SchedulerInfo(
            self.runner.context_len, MAX_TOTAL_NUM_TOKENS, server_args.max_running_requests or 2048
        )
        self.waiting: list[Req] = []
        self.running: list[Req] = []

    def warm_up(self) -> None:
        """One pass of dummy tokens through all the model code."""
        capturing = self.uses_graph("decode", 1)
        if capturing:
            logger.info("Capture target decode CUDA graph begin. backend=full, avail mem=11.20 GB")
        dummy = self.runner.new_request(GenerateReq("warmup", bytes(8), 2))
        self.runner.prefill(dummy)
        self.advance(dummy)
        self.device.load_until(0.9)
        if capturing:
            logger.info("Capture target decode CUDA graph end. mem usage=0.40 GB, avail mem=10.80 GB.")
        if self.rank == 0:
            logger.info(
                f"max_total_num_tokens={self.info.max_total_num_tokens}, "
                f"chunked_prefill_size={self.server_args.chunked_prefill_size}, max_prefill_tokens=16384, "
                f"max_running_requests={self.info.max_running_requests}, "
                f"context_len={self.info.context_len}, available_gpu_mem=10.80 GB"
            )

    def event_loop(self) -> None:
        while True:
            if not self.running and not self.waiting:
                self.handle(self.pipe.recv())
                self.device.wake()
            while self.pipe.poll():
                self.handle(self.pipe.recv())
            if self.waiting and len(self.running) < self.info.max_running_requests:
                self.prefill(self.waiting.pop(0))
            elif self.running:
                self.decode()
            self.running = [req for req in self.running if not req.finished]

    def handle(self, message: object) -> None:
        match message:
            case GenerateReq():
                self.waiting.append(self.runner.new_request(message))
            case AbortReq(rid):
                self.waiting = [req for req in self.waiting if req.asked.rid != rid]
                self.running = [req for req in self.running if req.asked.rid != rid]
            case FlushCacheReq():
                self.cache.reset()
                self.metrics = MetricsReporter(self.server_args, MAX_TOTAL_NUM_TOKENS)
            case UpdateWeightsReq(tensors) if self.worker:
                for name, values in tensors.items():
                    self.worker.checkpoint.tensors[name][:] = values

    def uses_graph(self, phase: str, size: int) -> bool:
        config = self.server_args.cuda_graph_config[phase]
        return bool(config["backend"] != "disabled" and size <= config["max_bs"])

    def prefill(self, req: Req) -> None:
        req.cached_tokens = self.cache.match_and_insert(req.tokens, req.asked.cache_salt)
        new_tokens = len(req.tokens) - req.cached_tokens
        graph = self.uses_graph("prefill", new_tokens)
        self.runner.prefill(req)
        self.device.run(prefill_seconds(new_tokens, graph))
        if not self.running:
            self.device.wake()  # time lost before the first token must not be made up by faster decoding
        if self.rank == 0:
            logger.info(
                f"Prefill batch, #new-seq: 1, #new-token: {new_tokens}, #cached-token: {req.cached_tokens}, "
                f"#running-req: {len(self.running)}, #queue-req: {len(self.waiting)}, cuda graph: {graph}"
            )
            self.pipe.send([req.take_output()])
        self.running.append(req)

    def advance(self, req: Req) -> int:
        """One decode step. Returns the number of new tokens."""
        if self.worker:
            return 1 + self.worker.step(req)
        self.runner.decode(req)
        return 1

    def decode(self) -> None:
        args = self.server_args
        graph = self.uses_graph("decode", len(self.running))
        tokens = sum(self.advance(req) for req in self.running)
        steps, drafts = (args.speculative_num_steps, args.speculative_num_draft_tokens)
        if not self.worker:
            steps, drafts = 0, 1
        self.device.run(decode_seconds(len(self.running), steps, drafts, graph))
        if self.rank == 0:
            if stats := self.metrics.record(self.running, tokens, len(self.waiting), graph):
                self.pipe.send(stats)
            self.pipe.send([req.take_output() for req in self.running])


def run_scheduler_process(
    server_args: ServerArgs, device: Device, rank: int, pipe: Connection, parent: int
) -> None:
    kill_itself_when_parent_died(parent)
    tag = f"TP{rank}" if server_args.tp_size > 1 else ""
    setproctitle(f"sglang::scheduler_{tag}".rstrip("_"))
    watch_output(device.synchronize)  # printing stalls the device, as reading a tensor does
    configure_logger(f" {tag}".rstrip())
    try:
        logger.info("Init torch distributed begin.")
        device.load_until(0.2)
        logger.info("Init torch distributed ends. mem usage=0.00 GB")
        scheduler = Scheduler(server_args, device, rank, pipe)
        scheduler.warm_up()
        pipe.send(scheduler.info)
        scheduler.event_loop()
    except Exception:
        logger.error(f"Scheduler hit an exception: {traceback.format_exc()}")
        os._exit(1)
