"""What `direct` and `commands` share: no supervisor can be asked, so we watch the processes ourselves."""

import json
from abc import abstractmethod

from orchestrator_tools.context import Context
from orchestrator_tools.contract import Verification
from orchestrator_tools.errors import ToolError
from orchestrator_tools.host.client import Host
from orchestrator_tools.host.values import Process
from orchestrator_tools.server import logs
from orchestrator_tools.server.adopt import Census, running
from orchestrator_tools.server.attempts import Attempt, Receipt
from orchestrator_tools.server.launch import Launch
from orchestrator_tools.server.starting import verify_start
from orchestrator_tools.server.stopping import Ident, survivors
from orchestrator_tools.supervisors.base import Checked, RestartRecord, Supervisor


def saved_json(host: Host, path: str) -> dict[str, object] | None:
    return json.loads(host.read(path)) if host.stat(path) else None


class ByProcess(Supervisor):
    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self.receipt_path = context.saved(f"receipt-{context.step}.json")
        self._attempt_path = context.saved(f"attempt-{context.step}.json")

    def change(self, record: RestartRecord) -> None:
        if record.old and not survivors(self.census(), record.old[:1]):
            raise ToolError("The server was restarted by someone else since this change was prepared.")
        self.relaunch(record.old, record.after)

    def verify(self, record: RestartRecord) -> Checked:
        if (attempt := self.attempt()) is None:
            return Verification(ok=False, detail="The server was not restarted.", untouched=True), None
        return verify_start(self.context, self, attempt)

    def put_back(self, record: RestartRecord) -> None:
        census, port = self.census(), record.before.port
        old = self.ours(census, record.before)
        holders = {pid for listener in census.on_port(port) for pid in listener.pids}
        if record.was_running and holders - {pid for pid, _ in old}:
            self.relaunch(old, None)
            raise ToolError(
                f"Port {port} now belongs to {census.describe_holder(port)}, which this run did not start, "
                f"so it was left alone. The earlier launch was: {record.before.as_typed()}"
            )
        self.relaunch(old, record.before if record.was_running else None)

    def verify_put_back(self, record: RestartRecord) -> Checked:
        attempt = self.attempt()
        if attempt is None:
            return Verification(ok=False, detail="The server was not put back."), None
        if attempt.launch:
            return verify_start(self.context, self, attempt)
        census = self.census()
        if record.was_running:
            servers = running(self.context, census)
            as_before = any(each.listener and each.launch.argv == record.before.argv for each in servers)
            detail = f"Someone else's server is {'' if as_before else 'not '}as before."
            return Verification(ok=as_before, detail=detail), None
        if left := self.ours(census, record.before):
            return Verification(ok=False, detail=f"Process {left[0][0]} is still running."), None
        return Verification(ok=True, detail="The server is stopped, as it was found."), None

    def changed_env(self) -> dict[str, str | None]:
        started = [attempt.launch for attempt in self.history()[0] if attempt.launch]
        return started[-1].changed_env if started else {}

    def saw_a_start(self) -> bool:
        return bool(self.history()[1])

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
    def ours(self, census: Census, launch: Launch) -> list[Ident]:
        """The live processes that this run started or has set out to stop, with any that they orphaned."""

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
