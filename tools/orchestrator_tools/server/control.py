"""Start and stop behind one interface: directly, or by the user's own commands."""

import json
from abc import ABC, abstractmethod

from pydantic import BaseModel

from orchestrator_tools.context import Context
from orchestrator_tools.host.client import Host
from orchestrator_tools.host.values import Process
from orchestrator_tools.server import logs
from orchestrator_tools.server.adopt import Census, running
from orchestrator_tools.server.launch import Launch, run_like
from orchestrator_tools.server.stopping import Ident, idents, stop_tree, survivors


class Receipt(BaseModel):
    """The agent's note of a process that it started."""

    pid: int
    started: float
    log: str
    log_offset: int


class Attempt(BaseModel):
    """Saved before the old server is signalled, so that a crash leaves no process unaccounted for."""

    old: list[Ident]
    launch: Launch | None
    old_log: str = ""  # the end of what the `logs` command printed beforehand


def saved_json(host: Host, path: str) -> dict[str, object] | None:
    return json.loads(host.read(path)) if host.stat(path) else None


class Control(ABC):
    def __init__(self, context: Context) -> None:
        self.context = context
        self.receipt_path = context.saved(f"receipt-{context.step}.json")
        self._attempt_path = context.saved(f"attempt-{context.step}.json")

    def relaunch(self, old: list[Ident], launch: Launch | None) -> None:
        old_log = logs.command_output(self.context)[-500:] if self.context.site.logs else ""
        attempt = Attempt(old=old, launch=launch, old_log=old_log)
        self.context.keeper.save(self._attempt_path, json.dumps(attempt.model_dump()).encode())
        self.stop(old)
        if launch:
            self.start(launch)

    def attempt(self) -> Attempt | None:
        saved = saved_json(self.context.keeper, self._attempt_path)
        return Attempt.model_validate(saved) if saved else None

    def receipt(self) -> Receipt | None:
        saved = saved_json(self.context.keeper, self.receipt_path)
        return Receipt.model_validate(saved) if saved else None

    def history(self) -> tuple[list[Attempt], list[Receipt]]:
        """Every stop and start of this run so far, oldest first."""
        keeper, folder = self.context.keeper, self.context.saved("")
        entries = keeper.walk(folder, "*-*.json", depth=1)[0] if keeper.stat(folder) else []
        paths = [entry.path for entry in sorted(entries, key=lambda entry: entry.modified)]
        return (
            [Attempt.model_validate(json.loads(keeper.read(path))) for path in paths if "/attempt-" in path],
            [Receipt.model_validate_json(keeper.read(path)) for path in paths if "/receipt-" in path],
        )

    def census(self) -> Census:
        return Census.take(self.context)

    @abstractmethod
    def stop(self, old: list[Ident]) -> None: ...

    @abstractmethod
    def start(self, launch: Launch) -> None: ...

    @abstractmethod
    def started(self, census: Census, attempt: Attempt, receipt: Receipt) -> list[Process] | None:
        """The new server's processes: none yet while it is on its way, and None once it has died."""

    @abstractmethod
    def new_log(self, attempt: Attempt, receipt: Receipt) -> str:
        """What this start has logged."""


class Direct(Control):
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


def ours(control: Control, census: Census, launch: Launch) -> list[Ident]:
    """The live processes that this run started or has set out to stop, with any that they orphaned."""
    attempts, receipts = control.history()
    recorded = [ident for attempt in attempts for ident in attempt.old]
    if isinstance(control, Direct):
        for receipt in receipts:
            leader = census.processes.get(receipt.pid)
            if leader is None or census.alive(receipt.pid, receipt.started):
                recorded += idents([p for p in census.processes.values() if p.session == receipt.pid])
    launched = [attempt.launch.argv for attempt in attempts if attempt.launch]
    for server in running(control.context, census):
        # A supervisor, or a later run's undo, may have begun it anew.
        begun_anew = not isinstance(control, Direct) or (server.listener and server.launch.argv in launched)
        if server.launch.port == launch.port and begun_anew:
            recorded += idents(server.tree)
    return idents(survivors(census, recorded))
