"""Keeps the server decoding while something else is watched."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from orchestrator_tools.engines.base import Prompt
from orchestrator_tools.server.api import Api

T = TypeVar("T")
COUNTING = Prompt("1, 2, 3, 4,", 64, chat=False)  # after a whole sentence, a model may stop at once


def while_decoding(api: Api, watch: Callable[[], T]) -> T:
    with ThreadPoolExecutor(1) as pool:
        watching = pool.submit(watch)
        while not watching.done():
            if api.send([COUNTING])[0].status != 200:
                break
        return watching.result()
