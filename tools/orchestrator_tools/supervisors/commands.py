"""Start and stop by the user's own commands, for a server that a supervisor or a container keeps."""

import shlex
import time

from orchestrator_tools.errors import ToolError
from orchestrator_tools.host.values import Process
from orchestrator_tools.server import logs
from orchestrator_tools.server.adopt import Census, Server, running
from orchestrator_tools.server.attempts import Attempt, Receipt
from orchestrator_tools.server.launch import Launch
from orchestrator_tools.server.stopping import Ident, idents, survivors
from orchestrator_tools.supervisors.base import Request
from orchestrator_tools.supervisors.by_process import ByProcess

APPEAR_WITHIN_S = 15  # after the user's start command has returned
_NOTE_STATUS = 'command=$1 status=$2; shift 2; sh -c "$command" start "$@"; echo $? > "$status"'


class Commands(ByProcess):
    """The commands run outside the exec prefix, since what is inside may not outlive them."""

    _returned_at: float | None = None

    def obstacle(self, server: Server) -> str | None:
        return None

    def prepare(self, request: Request) -> list[str]:
        if self.context.site.exec_prefix:
            return ["If `start` makes a new container, files changed inside the old one are lost."]
        return []

    def ours(self, census: Census, launch: Launch) -> list[Ident]:
        recorded = [ident for attempt in self.history()[0] for ident in attempt.old]
        for server in running(self.context, census):
            if server.launch.port == launch.port:  # its supervisor may have begun it anew
                recorded += idents(server.tree)
        return idents(survivors(census, recorded))

    def stop(self, old: list[Ident]) -> None:
        site = self.context.site
        self.context.progress("stopping the server by the `stop` command")
        done = self.context.keeper.run(site.stop or "", timeout_s=site.drain_timeout_s + 60)
        deadline = time.monotonic() + site.drain_timeout_s
        while left := survivors(self.census(), old):
            if time.monotonic() > deadline:  # even a command that failed may have set the server draining
                if done.code and len(left) >= len(old):
                    self.context.keeper.run(["rm", "-f", self._attempt_path])  # so nothing needs putting back
                said = (done.stderr or done.stdout).strip()[-300:]
                raise ToolError(f"The `stop` command left process {left[0].pid} running. It said: {said!r}")
            time.sleep(0.1)

    def start(self, launch: Launch) -> None:
        """In a session of its own, so that it may stay in the foreground or leave the server behind it."""
        keeper, arguments = self.context.keeper, launch.argv[len(launch.entry) :]
        agent = keeper.process_detail(keeper.identity.pid)
        # Not only this run's changes: a variable that an earlier run set and kept must stay too.
        variables = [f"{name}={value}" for name, value in launch.serving_env().items()]
        told = {
            "ORCHESTRATOR_COMMAND": shlex.join(launch.argv),
            "ORCHESTRATOR_ARGS": shlex.join(arguments),
            "ORCHESTRATOR_ENV": shlex.join(variables),
            "ORCHESTRATOR_UNSET": " ".join(name for name, new in launch.changed_env.items() if new is None),
        }
        keeper.spawn(
            ["sh", "-c", _NOTE_STATUS, "sh", self.context.site.start or "", self._status_path, *arguments],
            cwd=keeper.identity.home,
            env=((agent.env or {}) if agent else {}) | told,
            log=f"{self.receipt_path}.log",
            receipt=self.receipt_path,
        )

    def started(self, census: Census, attempt: Attempt, receipt: Receipt) -> list[Process] | None:
        old, keeper = survivors(census, attempt.old), self.context.keeper
        for server in running(self.context, census):
            if attempt.launch and server.launch.port == attempt.launch.port and server.process not in old:
                self._returned_at = float("-inf")  # it has been seen, so if it goes it has died
                return server.tree
        code = keeper.read(self._status_path).strip() if keeper.stat(self._status_path) else b""
        if code and self._returned_at is None:
            self._returned_at = time.monotonic()
        overdue = self._returned_at is not None and time.monotonic() - self._returned_at > APPEAR_WITHIN_S
        return None if overdue or code not in (b"", b"0") else []

    def new_log(self, attempt: Attempt, receipt: Receipt) -> str:
        said = self.context.keeper.read(receipt.log, -logs.TAIL_BYTES).decode(errors="replace")
        if not self.context.site.logs:
            return said
        log = logs.command_output(self.context)
        return said + (log.split(attempt.old_log, 1)[-1] if attempt.old_log else log)

    @property
    def _status_path(self) -> str:
        return f"{self.receipt_path}.status"
