"""A server that nothing keeps: we signal its processes, and start the next one ourselves."""

from orchestrator_tools.errors import ToolError
from orchestrator_tools.host.values import Process, Start, Stop
from orchestrator_tools.server import logs, way_back
from orchestrator_tools.server.processes import running
from orchestrator_tools.supervisors import custody, lingering, log_history, wrappers
from orchestrator_tools.supervisors.attempts import Attempt, Receipt
from orchestrator_tools.supervisors.base import Lasting, Request
from orchestrator_tools.supervisors.by_process import ByProcess
from orchestrator_tools.supervisors.log_history import Log
from orchestrator_tools.supervisors.own_script import lasting_by_hand
from orchestrator_tools.supervisors.stopping import Ident, idents, survivors
from orchestrator_tools.values.launch import Launch
from orchestrator_tools.values.server import Census, Server

SPARE_BYTES = 1 << 20


class Direct(ByProcess):
    def obstacle(self, server: Server) -> str | None:
        if self.context.site.url:
            return "A URL gives no login to restart it with."
        if why := custody.obstacle(self.context, server):
            return why
        as_found = server.listener is not None and not self.saw_a_start()
        why = way_back.refusal(self.missing(server, server.launch, at_a_glance=True)) if as_found else None
        return why or wrappers.obstacle(self.context, server)

    def missing(self, server: Server, launch: Launch, *, at_a_glance: bool = False) -> list[str]:
        missing = way_back.missing_for_direct_start(self.context, launch, at_a_glance=at_a_glance)
        return missing or wrappers.removals(self.context, server)

    def plan(self, request: Request) -> list[str]:
        server, log = request.server, self._output_of(request.record.after)
        if self.context.host.free_bytes(log) < SPARE_BYTES:
            raise ToolError(
                f"The disk that holds {log} is full, so a new server could not log. Free some room."
            )
        return custody.warnings(server, log) + wrappers.warnings(server)

    def differences(self, server: Server, launches: list[Launch]) -> list[str]:
        launch = server.launch
        assert server.process is not None
        lost = self.context.host.not_passed_on(server.process.pid, launch.uid, launch.inherited)
        not_kept = [f"its {name} is {old}, and would be {new}" for name, (old, new) in lost.items()]
        return super().differences(server, launches) + not_kept

    def wiped_logs(self, server: Server, launch: Launch) -> list[Log]:
        """We append to the server's output, however it was opened before."""
        return log_history.files(self.context, launch, [launch.log_file], [])

    def _output_of(self, launch: Launch) -> str:
        """Not its --log-file, which it writes from the start, over whatever else goes there."""
        logs_left = [path for path in launch.logs if path != launch.log_file]
        return logs.log_path(self.context, launch.model_copy(update={"logs": logs_left}))

    def lasting(self, request: Request) -> Lasting:
        return lasting_by_hand(self.context, request)

    def ours(self, census: Census, launch: Launch) -> list[Ident]:
        attempts, receipts = self.history()
        recorded = [ident for attempt in attempts for ident in attempt.old]
        for receipt in receipts:
            leader = census.processes.get(receipt.pid)
            if leader is None or census.alive(receipt.pid, receipt.started):
                recorded += idents([p for p in census.processes.values() if p.session == receipt.pid])
        launched = [attempt.launch for attempt in attempts if attempt.launch] + self.verified_launches()
        for server in running(self.context, census):
            begun_anew = server.listener and any(
                map(server.launch.same_as, launched)
            )  # by a later run's undo
            if server.launch.port == launch.port and begun_anew:
                recorded += idents(server.tree)
        return idents(survivors(census, recorded))

    def stop_of(self, old: list[Ident]) -> Stop:
        return Stop(old, self.context.site.drain_timeout_s)

    def process_for(self, launch: Launch, receipt: str) -> Start:
        host = self.context.host
        return Start(
            launch.argv,
            cwd=launch.cwd or host.identity.home,
            env=launch.env or {},
            log=self._output_of(launch),
            receipt=receipt,
            executable=way_back.program_of(self.context, launch),
            uid=launch.uid,
            cpus=launch.cpus,
            inherited=launch.inherited,
            first=lingering.wait_for_port(self.context, launch),
        )

    def started(self, census: Census, attempt: Attempt, receipt: Receipt) -> list[Process] | None:
        return survivors(census, [(receipt.pid, receipt.started)]) or None

    def new_log(self, attempt: Attempt, receipt: Receipt) -> str:
        info = self.context.host.stat(receipt.log)
        begin = max(receipt.log_offset, info.size - logs.TAIL_BYTES) if info else 0
        return self.context.host.read(receipt.log, begin).decode(errors="replace") if info else ""
