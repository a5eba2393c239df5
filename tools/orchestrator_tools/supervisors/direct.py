"""A server that nothing keeps: we signal its processes, and start the next one ourselves."""

from orchestrator_tools.errors import ToolError
from orchestrator_tools.host.values import Process
from orchestrator_tools.server import custody, logs
from orchestrator_tools.server.adopt import Census, Server, running
from orchestrator_tools.server.attempts import Attempt, Receipt
from orchestrator_tools.server.launch import Launch, run_like
from orchestrator_tools.server.stopping import Ident, idents, stop_tree, survivors
from orchestrator_tools.supervisors.base import Request
from orchestrator_tools.supervisors.by_process import ByProcess

SPARE_BYTES = 1 << 20


class Direct(ByProcess):
    def obstacle(self, server: Server) -> str | None:
        return custody.obstacle(self.context, server)

    def prepare(self, request: Request) -> list[str]:
        log = logs.log_path(self.context, request.record.after)
        if self.context.host.free_bytes(log) < SPARE_BYTES:
            raise ToolError(
                f"The disk that holds {log} is full, so a new server could not log. Free some room."
            )
        return custody.warnings(request.server, log)

    def ours(self, census: Census, launch: Launch) -> list[Ident]:
        attempts, receipts = self.history()
        recorded = [ident for attempt in attempts for ident in attempt.old]
        for receipt in receipts:
            leader = census.processes.get(receipt.pid)
            if leader is None or census.alive(receipt.pid, receipt.started):
                recorded += idents([p for p in census.processes.values() if p.session == receipt.pid])
        launched = [attempt.launch.argv for attempt in attempts if attempt.launch]
        for server in running(self.context, census):
            begun_anew = server.listener and server.launch.argv in launched  # by a later run's undo
            if server.launch.port == launch.port and begun_anew:
                recorded += idents(server.tree)
        return idents(survivors(census, recorded))

    def stop(self, old: list[Ident]) -> None:
        stop_tree(self.context, old)

    def start(self, launch: Launch) -> None:
        host, log = self.context.host, logs.log_path(self.context, launch)
        if not launch.logs and host.stat(log) is None:
            host.save(log, b"")
        on_path = (
            run_like(self.context, launch, ["/bin/sh", "-c", 'command -v "$0"', launch.argv[0]]).code == 0
        )
        host.spawn(
            launch.argv,
            cwd=launch.cwd or host.identity.home,
            env=launch.env or {},
            log=log,
            receipt=self.receipt_path,
            executable=None if on_path else launch.executable,
            uid=launch.uid if launch.uid != host.identity.uid else None,
            cpus=launch.cpus,
        )

    def started(self, census: Census, attempt: Attempt, receipt: Receipt) -> list[Process] | None:
        return survivors(census, [(receipt.pid, receipt.started)]) or None

    def new_log(self, attempt: Attempt, receipt: Receipt) -> str:
        info = self.context.host.stat(receipt.log)
        begin = max(receipt.log_offset, info.size - logs.TAIL_BYTES) if info else 0
        return self.context.host.read(receipt.log, begin).decode(errors="replace") if info else ""
