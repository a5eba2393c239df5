"""Start and stop by the user's own commands, for a server that a supervisor or a container keeps."""

import shlex
import time

from orchestrator_tools.contract import Verification
from orchestrator_tools.host.values import Process, Start, Stop
from orchestrator_tools.server import inputs, logs, way_back
from orchestrator_tools.server.api import Api
from orchestrator_tools.server.inputs import Input
from orchestrator_tools.server.processes import running, shares_namespace
from orchestrator_tools.supervisors import pending
from orchestrator_tools.supervisors.attempts import Attempt, Receipt
from orchestrator_tools.supervisors.base import Lasting, Request, Side, records
from orchestrator_tools.supervisors.by_process import ByProcess
from orchestrator_tools.supervisors.definition.change import Change
from orchestrator_tools.supervisors.stopping import Ident, idents, survivors
from orchestrator_tools.supervisors.watching import Checked
from orchestrator_tools.values.launch import Launch
from orchestrator_tools.values.server import Census, Server

SAME_START_S = 0.05
APPEAR_WITHIN_S = 15  # after the user's start command has returned
SEEN = float("-inf")  # as the time of that return: a server that was seen, and goes, has died
_NOTE_STATUS = 'command=$1 status=$2; shift 2; sh -c "$command" start "$@"; echo $? > "$status"'


class Commands(ByProcess):
    """The commands run outside the exec prefix, since what is inside may not outlive them."""

    _returned_at: float | None = None

    def missing(self, server: Server, launch: Launch) -> list[str]:
        """The program, the folder and the log are the `start` command's affair."""
        return way_back.missing_files(self.context, launch) if self._sees_the_files(server) else []

    def differences(self, server: Server, launches: list[Launch]) -> list[str]:
        """What `start` itself reads is out of our sight, and shows when the new launch is verified."""
        if self._sees_the_files(server):
            return super().differences(server, launches)
        assert server.process is not None
        paths = [pair for launch in launches for pair in way_back.named_paths(launch, None).items()]
        wanted = [Input(f"/proc/{server.process.pid}/root{path}", flag) for path, (flag, _) in paths]
        since = pending.read_at(self.context, server)
        found = inputs.look_through(self.context, ["env"], wanted, since)
        return pending.in_words(self.context, server, found, since)

    def _sees_the_files(self, server: Server) -> bool:
        return bool(server.process and shares_namespace(self.context, server.process.pid, "mnt"))

    def plan(self, request: Request) -> list[str]:
        site = self.context.site
        warnings = [
            f"It runs your `{name}` command: {command.strip()}"
            for name, command in (("stop", site.stop), ("start", site.start))
            if command
        ]
        if site.exec_prefix:
            warnings.append("If `start` makes a new container, files changed inside the old one are lost.")
        return warnings

    def not_restarted(self) -> str:
        if self.context.outer_host.stat(self._outcome_path) is None:
            return super().not_restarted()
        return (
            "The `stop` command ran and failed, and the server is still up. Check what else the command did."
        )

    def concluded(self, side: Side, check: Verification, api: Api | None) -> Checked:
        if api and side == "before":
            check.detail += (
                " Your `start` command ran: what it wrote, such as a launch file, is not put back."
            )
        return super().concluded(side, check, api)

    def lasting(self, request: Request) -> Lasting:
        first = next(iter(records(self.context)), request.record)
        words = (
            "Your `start` command began this launch. It outlives a restart, a reboot and a deploy only if "
            "that command saved it where the supervisor reads it, which we cannot see."
        )
        return Lasting(words, Change.between(first.before, request.record.after).as_diff())

    def ours(self, census: Census, launch: Launch) -> list[Ident]:
        attempts, receipts = self.history()
        recorded = [ident for attempt in attempts for ident in attempt.old]
        asked = [attempt.launch for attempt in attempts if attempt.launch]
        known = [launch, *asked, *self.verified_launches()]
        for server in running(self.context, census):
            if server.launch.port != launch.port:
                continue
            alike = any(_same_to_serve(server.launch, each) for each in known)  # it may have been begun anew
            if alike or (asked and receipts and self._came_of(receipts[-1], asked[-1], server)):
                recorded += idents(server.tree)
        return idents(survivors(census, recorded))

    def _came_of(self, receipt: Receipt, asked: Launch, server: Server) -> bool:
        """Of a start that we never saw serving. `start` may have changed its launch, so time must tell."""
        outer_host, path = self.context.outer_host, receipt.log.removesuffix(".log")
        step = path.rpartition("/receipt-")[2].removesuffix(".json")
        if server.process is None or outer_host.stat(self.context.saved(f"handover-{step}.verified")):
            return False
        if server.listener is None and set(asked.argv[len(asked.entry) :]) <= set(server.launch.argv):
            return True  # a supervisor keeps trying it
        if (status := outer_host.stat(f"{path}.status")) is None:  # `start` stays in the foreground
            return any(
                each.pid == receipt.pid and abs(each.started - receipt.started) < SAME_START_S
                for each in outer_host.processes()
            )
        succeeded = outer_host.read(status.path).strip() == b"0"
        return succeeded and server.process.started < status.modified + APPEAR_WITHIN_S

    def stop_of(self, old: list[Ident]) -> Stop:
        context, site = self.context, self.context.site
        if context.outer_host is not context.host:  # outside a container its processes have other ids
            inside = survivors(self.census(), old)
            old = [
                (outside.pid, outside.started)
                for outside in context.outer_host.processes()
                if any(
                    abs(outside.started - p.started) < SAME_START_S and outside.argv == p.argv for p in inside
                )
            ]
        return Stop(old, site.drain_timeout_s, site.stop)

    def process_for(self, launch: Launch, receipt: str) -> Start:
        """In a session of its own, so that it may stay in the foreground or leave the server behind it."""
        outer_host, arguments = self.context.outer_host, launch.argv[len(launch.entry) :]
        agent = outer_host.process_detail(outer_host.identity.pid)
        # Not only this run's changes: a variable that an earlier run set and kept must stay too.
        variables = [f"{name}={value}" for name, value in launch.serving_env().items()]
        told = {
            "ORCHESTRATOR_COMMAND": shlex.join(launch.argv),
            "ORCHESTRATOR_ARGS": shlex.join(arguments),
            "ORCHESTRATOR_ENV": shlex.join(variables),
            "ORCHESTRATOR_UNSET": " ".join(name for name, new in launch.changed_env.items() if new is None),
        }
        return Start(
            ["sh", "-c", _NOTE_STATUS, "sh", self.context.site.start or "", f"{receipt}.status", *arguments],
            cwd=outer_host.identity.home,
            env=((agent.env or {}) if agent else {}) | told,
            log=f"{receipt}.log",
            receipt=receipt,
        )

    def started(self, census: Census, attempt: Attempt, receipt: Receipt) -> list[Process] | None:
        old, outer_host = survivors(census, attempt.old), self.context.outer_host
        for server in running(self.context, census):
            if not attempt.launch or server.launch.port != attempt.launch.port or server.process in old:
                continue
            if (
                self._returned_at == SEEN
                or any(
                    _same_to_serve(server.launch, each)
                    for each in [attempt.launch, *self.verified_launches()]
                )
                or self._came_of(receipt, attempt.launch, server)  # a `resume` may come days later
            ):
                self._returned_at = SEEN
                return server.tree
        status = receipt.log.removesuffix(".log") + ".status"
        code = outer_host.read(status).strip() if outer_host.stat(status) else b""
        if code and self._returned_at is None:
            self._returned_at = time.monotonic()
        overdue = self._returned_at is not None and time.monotonic() - self._returned_at > APPEAR_WITHIN_S
        return None if overdue or code not in (b"", b"0") else []

    def new_log(self, attempt: Attempt, receipt: Receipt) -> str:
        said = self.context.outer_host.read(receipt.log, -logs.TAIL_BYTES).decode(errors="replace")
        if not self.context.site.logs:
            return said
        log = logs.command_output(self.context)
        return said + (log.split(attempt.old_log, 1)[-1] if attempt.old_log else log)


def _same_to_serve(one: Launch, other: Launch) -> bool:
    """A supervisor gives each start variables of its own, so only those that bear on serving count."""
    variables = [each.model_copy(update={"changed_env": {}}).serving_env() for each in (one, other)]
    return one.argv == other.argv and one.api_key() == other.api_key() and variables[0] == variables[1]
