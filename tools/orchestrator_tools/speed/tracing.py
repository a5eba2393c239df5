"""Takes one trace with the engine's own profiler, and leaves none behind."""

import gzip
import io
import re
import secrets
import time
from collections.abc import Iterator
from contextlib import suppress
from threading import Event
from typing import Any

from orchestrator_tools.engines.base import Prompt
from orchestrator_tools.engines.profiling import OUR_FOLDERS, START, STOP, Profiling, new_folder
from orchestrator_tools.errors import InterruptedStepError, ToolError
from orchestrator_tools.host.values import FileInfo, HttpReply, HttpRequest
from orchestrator_tools.measures import workload
from orchestrator_tools.measures.busy import COUNTING
from orchestrator_tools.profiles.trace import Trace, read_trace
from orchestrator_tools.server.api import GENERATION_TIMEOUT_S, Api

STEPS, REPLY_TOKENS, PROMPT_CHARACTERS = 5, 64, 1000
NOT_SWITCHED_ON = (401, 403, 404, 405)
WRITING_S, LOOK_S = 120, 0.3
LARGEST_FILE = 16 << 20  # packed. Five steps with stacks take under half a megabyte.


class NoProfilerError(ToolError):
    """The server does not let us use its profiler, as it is launched."""


class Tracer:
    def __init__(self, api: Api, profiling: Profiling) -> None:
        self._api, self._host, self._profiling = api, api.context.host, profiling
        flags = api.engine.canonical(api.requested)
        key = profiling.key(flags)
        self._headers = {"Authorization": f"Bearer {key}"} if key else api.headers
        self._folder = api.server.launch.absolute(profiling.folder(flags)) or new_folder()
        self._name = f"orchestrator{secrets.token_hex(4)}"

    def trace(self, *, of_decoding: bool, stacks: bool) -> Trace:
        try:
            self._of_decoding(stacks) if of_decoding else self._of_a_prefill(stacks)
            return read_trace(self._unpacked(self._written()))
        finally:
            self._clean_up()

    def _of_decoding(self, stacks: bool) -> None:
        """The profiler is started once a reply is under way, and ends by itself after a few steps."""
        api, prompt = (
            self._api,
            Prompt(f"{COUNTING.text} {secrets.randbelow(1000)},", REPLY_TOKENS, chat=False),
        )
        rehearsed = api.generate([prompt, prompt])[1]
        under_way_s = rehearsed.first_token_s + (rehearsed.last_token_s - rehearsed.first_token_s) / 8
        path, body = api.engine.request(prompt, api.serving)
        start = self._profiling.start(self._folder, self._name, STEPS, stacks)
        reply = HttpRequest(api.base_url + path, body, api.headers, GENERATION_TIMEOUT_S)
        self._require(api.exchange([reply, self._request(START, start, under_way_s)], 2)[1])
        try:
            if not self._files():  # the reply ended first, and the profiler must not wait for a client's
                api.send([prompt])
        finally:
            if self._profiling.needs_stop:
                self._ask(STOP, {})

    def _of_a_prefill(self, stacks: bool) -> None:
        """No graph hides a prefill's functions."""
        warm_up, traced = (
            Prompt(
                workload.lengthened(workload.WARM_UP, PROMPT_CHARACTERS, secrets.randbits(16)), 1, chat=False
            )
            for _ in range(2)
        )
        self._api.generate([warm_up])
        self._require(self._ask(START, self._profiling.start(self._folder, self._name, None, stacks)))
        try:
            self._api.generate([traced])
        finally:
            self._ask(STOP, {})

    def _request(self, route: str, body: dict[str, Any], delay_s: float = 0) -> HttpRequest:
        return HttpRequest(self._api.base_url + route, body, self._headers, WRITING_S, delay_s)

    def _ask(self, route: str, body: dict[str, Any]) -> HttpReply:
        """A profiler that was started is stopped, even if the run is."""
        return self._host.watching(Event()).http([self._request(route, body)])[0]

    @staticmethod
    def _require(reply: HttpReply) -> None:
        if reply.status in NOT_SWITCHED_ON:
            raise NoProfilerError(f"{START} answers HTTP {reply.status}")
        if reply.status != 200:
            raise ToolError(f"The profiler did not start (HTTP {reply.status}): {reply.text[:200]}")

    def _files(self) -> list[FileInfo]:
        if self._host.stat(self._folder) is None:
            return []
        return self._host.walk(self._folder, f"{self._name}*", depth=1)[0]

    def _written(self) -> bytes:
        """The first rank's, once it is whole."""
        deadline = time.monotonic() + WRITING_S
        while time.monotonic() < deadline:
            first = min(
                (each for each in self._files() if each.path.endswith(".gz")), key=_path, default=None
            )
            if first and first.size > LARGEST_FILE:
                raise ToolError(
                    f"The trace has {first.size >> 20} MB, and the limit is {LARGEST_FILE >> 20}."
                )
            with suppress(EOFError):
                if (
                    first
                    and first.size
                    and sum(map(len, self._unpacked(data := self._host.read(first.path))))
                ):
                    return data
            self._api.context.sleep(LOOK_S)
        raise ToolError(f"The profiler wrote no packed trace to {self._folder} in {WRITING_S} s.")

    @staticmethod
    def _unpacked(data: bytes) -> Iterator[bytes]:
        with gzip.GzipFile(fileobj=io.BytesIO(data)) as file:
            yield from iter(lambda: file.read(1 << 20), b"")

    def _clean_up(self) -> None:
        self._host = self._host.watching(Event())
        with suppress(InterruptedStepError):
            if re.fullmatch(rf"{OUR_FOLDERS}[0-9a-f]{{16}}", self._folder):
                self._host.remove_tree(self._folder)
            elif files := [each.path for each in self._files()]:  # in the user's own folder
                self._host.run(["rm", "-f", "--", *files])


def _path(info: FileInfo) -> str:
    return info.path
