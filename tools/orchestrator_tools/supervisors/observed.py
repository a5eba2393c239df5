"""Reads a server through a supervisor that can be asked: its launch, its log, and whether it loops."""

import shlex
from abc import abstractmethod
from dataclasses import replace
from typing import ClassVar

from orchestrator_tools.context import Context
from orchestrator_tools.errors import UserError
from orchestrator_tools.logs import read_error
from orchestrator_tools.server import launch as launches
from orchestrator_tools.server.api import Api
from orchestrator_tools.server.logs import START_LINES, TAIL_BYTES
from orchestrator_tools.supervisors.base import (
    Supervisor,
    records,
)
from orchestrator_tools.supervisors.sight import Sight, Status
from orchestrator_tools.values.launch import Launch, engine_of
from orchestrator_tools.values.place import Place
from orchestrator_tools.values.server import Census, Server

TAIL_LINES = 5000
LOG_RETRIES = 3
SILENT_S = 5  # a request that waits this long has reached a server that hangs, not a closed port
_RESTARTS = "restarts while silent"


class Observed(Supervisor):
    kind: ClassVar[str]

    def __init__(self, context: Context, name: str) -> None:
        super().__init__(context)
        self.name, self.machine = name, context.outer_host

    @property
    @abstractmethod
    def title(self) -> str: ...

    @abstractmethod
    def look(self) -> Sight: ...

    @abstractmethod
    def log_command(self, finished: bool, lines: int | None) -> list[str]:
        """Prints the last `lines` of the latest start's log, or of the latest start that has ended."""

    def is_settled(self) -> bool:
        """Whether the supervisor has finished, once the new server answers."""
        return True

    def find(self) -> Server:
        return self.server_in(self.look())

    def server_in(self, sight: Sight) -> Server:
        status, server = sight.status, sight.server
        answer = self._answer(sight) if status.phase == "up" else None
        serves = answer is not None and answer != 503
        finished = status.phase == "down" or self._loops(status, serves)
        if finished:
            server = Server(server.launch, _without_own_listeners(server))
        elif answer is None or (status.restarts and not serves):  # in a crash loop it listens for moments
            server = replace(server, listener=None, census=_without_own_listeners(server))
        if server.launch.logs:
            return server
        return replace(server, log=lambda: self.log(server.launch, finished))

    def _answer(self, sight: Sight) -> int | None:
        """Its status on the passive route; None if nothing listens. A proxy's open port proves nothing."""
        served = ("served", sight.status.instance)
        if served in self.context.memory.values:
            return 200
        if sight.server.listener is None:
            return None
        reply = Api(self.context, sight.server).get(sight.server.launch.adapter.passive_route)
        if reply.status == 200:
            self.context.memory.values[served] = True
        return reply.status if reply.status or reply.seconds > SILENT_S else None

    def _loops(self, status: Status, serves: bool) -> bool:
        """Whether the supervisor has started it again while we waited for it to serve."""
        memory = self.context.memory.values
        if serves:
            memory.pop(_RESTARTS, None)
            return False
        return bool(status.restarts > memory.setdefault(_RESTARTS, status.restarts))

    def log(self, launch: Launch | None, finished: bool) -> str | None:
        """In a crash loop, a start's lines may be gone or not there yet. The next start's will do as well."""
        text = self._read_log(launch, finished)
        for _ in range(LOG_RETRIES if finished and launch else 0):
            if text or not self.look().status.restarts:
                break
            self.context.sleep(1)
            text = self._read_log(launch, finished)
        return text

    def _read_log(self, launch: Launch | None, finished: bool) -> str | None:
        """Its end, and its beginning too if the end lacks the line that says it is ready."""

        def printed(lines: int | None, cut: str = "") -> str | None:
            command = f"{shlex.join(self.log_command(finished, lines))} 2>&1{cut}"
            done = self.machine.run(command, timeout_s=30, limit=TAIL_BYTES)
            return done.stdout if done.code == 0 else None

        tail = printed(TAIL_LINES)
        if (
            tail is None
            or tail.count("\n") < TAIL_LINES
            or launch is None
            or launch.adapter.ready_line in tail
        ):
            return tail
        return (printed(None, f" | head -n {START_LINES}") or "") + tail

    def launch_from(
        self, argv: list[str] | None, env: dict[str, str], cwd: str | None, place: Place
    ) -> Launch:
        engine = engine_of(argv or [])
        if argv is None or engine is None:
            raise UserError(self._no_server_seen())
        log = [self.context.site.log] if self.context.site.log else []
        launch = Launch(engine=engine, argv=argv, env=env, cwd=cwd, place=place, logs=log)
        return launches.completed(self.context, launch)

    def _no_server_seen(self) -> str:
        """The launch is not known, so no playbook can run. The log may still say what is wrong."""
        error = read_error(self.log(None, finished=True) or "")
        said = f" Its log's first error: {error.line.strip()} ({error.remedy})" if error else ""
        return (
            f"{self.title} runs no SGLang, vLLM or llama-server now, and its command does not show one."
            f"{said} Check the name. If a launcher of your own starts the server, give `launch`, `start`, "
            "`stop` and `logs` in a target file instead."
        )

    def saw_a_start(self) -> bool:
        return bool(records(self.context)) or self.look().status.restarts > 0

    def changed_env(self) -> dict[str, str | None]:
        made = records(self.context)
        names = {name for record in made for name in record.after.changed_env}
        env = self.look().server.launch.env or {} if names else {}
        return {name: env.get(name) for name in sorted(names)}

    def forget_restarts(self) -> None:
        self.context.memory.values.pop(_RESTARTS, None)


def _without_own_listeners(server: Server) -> Census:
    """A server that loops holds its port for moments, and Docker's proxy holds it on its behalf."""
    census = server.census
    proxies = [process for process in census.processes.values() if process.name == "docker-proxy"]
    own = {process.pid for process in server.tree + (proxies if server.launch.in_container else [])}
    is_up = server.process is not None
    strangers = [each for each in census.listeners if own.isdisjoint(each.pids) and (each.pids or not is_up)]
    return Census(census.processes, strangers)
