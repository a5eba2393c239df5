"""The server's life: start the ranks, listen, warm up, drain."""

import logging
import multiprocessing
import os
import signal
import socket
import threading
import time
from multiprocessing.connection import Connection
from types import FrameType
from typing import NoReturn

from ..device import Device
from ..managers.io_struct import GenerateReq
from ..managers.scheduler import run_scheduler_process
from ..managers.tokenizer_manager import TokenizerManager
from ..server_args import ServerArgs, public_settings, resolve
from ..utils import configure_logger
from .http_server import HttpServer

logger = logging.getLogger(__name__)

POLL_S = 0.05


def launch_server(server_args: ServerArgs) -> NoReturn:
    device = Device.from_environment()
    configure_logger()
    resolve(server_args)
    settings = public_settings(server_args)
    del settings["launch_command"]
    logger.info(f"server_args={settings}")
    check_port(server_args)
    pipes = [start_rank(server_args, device, rank) for rank in range(server_args.tp_size)]
    manager = TokenizerManager(server_args, pipes)
    threading.Thread(target=manager.handle_loop, daemon=True).start()
    threading.Thread(target=serve, args=(manager, device), daemon=True).start()
    supervise(manager, device)


def check_port(args: ServerArgs) -> None:
    # Only a warning: the port may come free while the weights load.
    with socket.socket() as probe:
        probe.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        try:
            probe.bind((args.host, args.port))
        except OSError as error:
            logger.warning(f"Could not reserve {args.host}:{args.port} for the HTTP server: {error}")


def start_rank(server_args: ServerArgs, device: Device, rank: int) -> Connection:
    ours, theirs = multiprocessing.Pipe()
    arguments = (server_args, device, rank, theirs, os.getpid())
    multiprocessing.get_context("fork").Process(target=run_scheduler_process, args=arguments).start()
    theirs.close()
    return ours


def serve(manager: TokenizerManager, device: Device) -> None:
    args = manager.server_args
    manager.loaded.wait()
    logger.info(f"INFO:     Started server process [{os.getpid()}]")
    try:
        server = HttpServer(manager)
    except OSError as error:
        logger.error(
            f"ERROR:    [Errno {error.errno}] error while attempting to bind on address "
            f"{(args.host, args.port)}: {str(error.strerror).lower()}"
        )
        shut_down(1)
    logger.info(f"INFO:     Uvicorn running on http://{args.host}:{args.port} (Press CTRL+C to quit)")
    threading.Thread(target=server.serve_forever, daemon=True).start()
    if not args.skip_server_warmup:
        list(manager.generate(GenerateReq("warmup", b"The capital city of France is", 8)))
    device.load_until(1)
    manager.ready = True
    logger.info("The server is fired up and ready to roll!")


def supervise(manager: TokenizerManager, device: Device) -> NoReturn:
    stopping = threading.Event()

    def on_signal(signum: int, frame: FrameType | None) -> None:
        stopping.set()

    signal.signal(signal.SIGTERM, on_signal)
    signal.signal(signal.SIGINT, on_signal)
    remaining = None
    while not device.unplugged():
        time.sleep(POLL_S)
        if stopping.is_set() and remaining != len(manager.in_flight):
            if remaining is None:
                logger.warning("SIGTERM received. Draining requests and shutting down...")
            manager.ready, remaining = False, len(manager.in_flight)
            logger.info(f"Gracefully exiting... Remaining number of requests {remaining}.")
        if remaining == 0 or (manager.rank_died and stopping.is_set()):
            time.sleep(POLL_S)  # the last reply is still being written
            break
        if manager.rank_died:
            logger.error("Received sigquit from a child process. It usually means the child failed.")
            shut_down(1)
    shut_down(0)


def shut_down(status: int) -> NoReturn:
    for rank in multiprocessing.active_children():
        rank.kill()
        rank.join()
    os._exit(status)
