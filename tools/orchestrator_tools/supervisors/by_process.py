"""What `direct` and `commands` share: no supervisor can be asked, so we watch the processes ourselves."""

import json
import time
from abc import abstractmethod

from orchestrator_tools.context import Context
from orchestrator_tools.contract import Verification
from orchestrator_tools.errors import ToolError
from orchestrator_tools.host.client import Host
from orchestrator_tools.host.values import Guard, Listener, Process, Start, Stop
from orchestrator_tools.logs.client_text import without_client_text
from orchestrator_tools.server import by_url, logs
from orchestrator_tools.server import launch as launches
from orchestrator_tools.server.api import Api
from orchestrator_tools.server.processes import running, shares_namespace, take_census
from orchestrator_tools.supervisors import finding
from orchestrator_tools.supervisors.attempts import Attempt, Receipt
from orchestrator_tools.supervisors.base import RestartRecord, Side, Supervisor
from orchestrator_tools.supervisors.finding import port_claim
from orchestrator_tools.supervisors.stopping import Ident, survivors
from orchestrator_tools.supervisors.watching import (
    SILENCE_FACTOR,
    Checked,
    Progress,
    StartFailedError,
    Starting,
)
from orchestrator_tools.values.launch import Launch
from orchestrator_tools.values.server import Census, Server

FALLBACK_WITHIN_S = 30


def saved_json(host: Host, path: str) -> dict[str, object] | None:
    return json.loads(host.read(path)) if host.stat(path) else None


class ByProcess(Supervisor):
    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self.receipt_path = context.saved(f"receipt-{context.step}.json")
        self._attempt_path = context.saved(f"attempt-{context.step}.json")
        self._outcome_path = context.saved(f"handover-{context.step}")
        self._fallback_receipt_path = context.saved(f"receipt-{context.step}-fallback.json")

    def find(self) -> Server:
        context = self.context
        if url := context.site.url:
            behind = context.memory.recall("url", lambda: by_url.launch_behind(context, url))
            return Server(behind, Census({}, []), listener=Listener("", behind.port, [], 0))
        return finding.from_its_process(context)

    def taken_over(self, record: RestartRecord) -> str | None:
        if record.old and not survivors(self.census(), record.old[:1]):
            return "The server was restarted by someone else since this change was prepared."
        return None

    def needs_putting_back(self, record: RestartRecord) -> bool:
        census, port = self.census(), record.before.port
        old = self.ours(census, record.before)
        holders = {pid for listener in census.on_port(port) for pid in listener.pids}
        is_taken = bool(holders - {pid for pid, _ in old})
        stranger = census.describe_holder(port) if is_taken else self._stranger_loading(census, port, old)
        if stranger is None:
            return True
        self._leave_port_alone(old)
        if record.was_running:
            raise ToolError(
                f"Port {port} now belongs to {stranger}, which this run did not start, so it was left "
                f"alone. The earlier launch was: {record.before.as_typed()}"
            )
        return False

    def reach(self, record: RestartRecord, side: Side, fallback: Launch | None) -> None:
        if side == "after":
            self._hand_over(record.old, record.after, fallback, claim=port_claim(record.before.port))
            return
        old = self.ours(self.census(), record.before)
        self._hand_over(old, record.before if record.was_running else None, fallback, claim=None)

    def working_launch(self, record: RestartRecord) -> Launch | None:
        server = self.serving()
        return server.launch if server and not server.launch.same_as(record.before) else None

    def fall_back(self, working: Launch) -> Starting | None:
        """The host does so at once, by itself."""
        attempt, deadline = self.attempt(), time.monotonic() + FALLBACK_WITHIN_S
        while attempt and time.monotonic() < deadline:
            if saved := saved_json(self.context.outer_host, self._fallback_receipt_path):
                again = Attempt(old=attempt.old, launch=working, old_log=attempt.old_log)
                return _ProcessStart(self, again, Receipt.model_validate(saved))
            self.context.sleep(0.2)
        return None

    def _stranger_loading(self, census: Census, port: int, ours: list[Ident]) -> str | None:
        """A server that someone has started since we did. SGLang takes its port only after minutes."""
        receipts = self.history()[1]
        if census.on_port(port) or not receipts:
            return None
        for server in running(self.context, census):
            process = server.process
            if process is None or server.launch.port != port or process in survivors(census, ours):
                continue
            is_newer = process.started > receipts[0].started
            if is_newer and shares_namespace(self.context, process.pid, "net"):
                return f"process {process.pid}, a server that is still loading"
        return None

    def outcome_without_a_start(self, record: RestartRecord, side: Side) -> Verification | None:
        attempt = self.attempt()
        if attempt is None:
            detail = self.not_restarted() if side == "after" else "The server was not put back."
            return Verification(ok=False, detail=detail, untouched=True)
        if attempt.launch:
            return None if self.receipt() else Verification(ok=False, detail="No new server was started.")
        census = self.census()
        if record.was_running:
            servers = running(self.context, census)
            as_before = any(each.listener and each.launch.same_as(record.before) for each in servers)
            detail = f"Someone else's server is {'' if as_before else 'not '}as before."
            return Verification(ok=as_before, detail=detail)
        if left := self.ours(census, record.before):
            return Verification(ok=False, detail=f"Process {left[0][0]} is still running.")
        return Verification(ok=True, detail="The server is stopped, as it was found.")

    def start(self, record: RestartRecord, side: Side) -> Starting:
        attempt, receipt = self.attempt(), self.receipt()
        assert attempt and receipt
        return _ProcessStart(self, attempt, receipt)

    def concluded(self, side: Side, check: Verification, api: Api | None) -> Checked:
        outer_host, attempt = self.context.outer_host, self.attempt()
        if api:
            outer_host.save(f"{self._outcome_path}.verified", launches.dump(api.server.launch))
        elif attempt and outer_host.stat(self._fallback_receipt_path):
            cause = "" if attempt.fallback else " Nobody was connected."
            check.detail = (
                f"The server did not start.{cause} The host then started the launch that ran before it."
            )
            if error := check.result.get("error"):
                check.detail += f" {error['line'].strip()}"
        return check, api

    def changed_env(self) -> dict[str, str | None]:
        started = [attempt.launch for attempt in self.history()[0] if attempt.launch]
        return started[-1].changed_env if started else {}

    def saw_a_start(self) -> bool:
        return bool(self.history()[1])

    def not_restarted(self) -> str:
        return "The server was not restarted."

    def _hand_over(
        self, old: list[Ident], launch: Launch | None, fallback: Launch | None, claim: str | None
    ) -> None:
        context = self.context
        start = self.process_for(launch, self.receipt_path) if launch else None
        guard = self._guard(launch, fallback, claim) if launch and fallback else None
        stop = self.stop_of(old)
        old_log = logs.command_output(context)[-500:] if context.site.logs else ""
        if old:
            self.require_no_new_request()
        self._note(Attempt(old=old, launch=launch, old_log=old_log, fallback=None if claim else fallback))
        context.progress(f"stopping the server (process {old[0][0]})" if old else "starting the server")
        outcome = context.outer_host.hand_over(stop, start, guard, self._outcome_path)
        if outcome.unharmed:
            context.outer_host.run(["rm", "-f", self._attempt_path])  # so nothing needs putting back
        if outcome.error:
            raise ToolError(outcome.error)

    def _leave_port_alone(self, old: list[Ident]) -> None:
        """What is left of ours is signalled. The user's `stop` command would stop the stranger."""
        self._note(Attempt(old=old, launch=None))
        stop = Stop(self.stop_of(old).old, self.context.site.drain_timeout_s)
        self.context.outer_host.hand_over(stop, None, None, self._outcome_path)

    def _guard(self, launch: Launch, fallback: Launch, claim: str | None) -> Guard:
        engine = launch.adapter
        listener = Listener(launch.own_address, launch.port, [], 0)
        return Guard(
            fallback=self.process_for(fallback, self._fallback_receipt_path),
            claim=claim,
            port=launch.port,
            url=Api(self.context, Server(launch, Census({}, []), listener=listener)).base_url
            + engine.passive_route,
            early_line=engine.early_line,
            ready_line=engine.ready_line,
            silence_s=SILENCE_FACTOR * self.context.site.start_timeout_s,
            arguments=launch.argv[len(launch.entry) :],
        )

    def wait(self) -> None:
        self.context.outer_host.wait_for_handover(self.context.saved(""))

    def _note(self, attempt: Attempt) -> None:
        self.context.outer_host.save(self._attempt_path, json.dumps(attempt.model_dump()).encode())

    def verified_launches(self) -> list[Launch]:
        """This run's starts as they were seen once they served, which a supervisor may have added to."""
        outer_host = self.context.outer_host
        entries = outer_host.walk(self.context.saved(""), "handover-*.verified", depth=1)[0]
        return [Launch.model_validate(json.loads(outer_host.read(entry.path))) for entry in entries]

    def attempt(self) -> Attempt | None:
        saved = saved_json(self.context.outer_host, self._attempt_path)
        return Attempt.model_validate(saved) if saved else None

    def receipt(self) -> Receipt | None:
        saved = saved_json(self.context.outer_host, self.receipt_path)
        return Receipt.model_validate(saved) if saved else None

    def history(self) -> tuple[list[Attempt], list[Receipt]]:
        """Every stop and start of this run so far, oldest first."""
        outer_host, folder = self.context.outer_host, self.context.saved("")
        entries = outer_host.walk(folder, "*-*.json", depth=1)[0] if outer_host.stat(folder) else []
        paths = [entry.path for entry in sorted(entries, key=lambda entry: entry.modified)]
        return (
            [
                Attempt.model_validate(json.loads(outer_host.read(path)))
                for path in paths
                if "/attempt-" in path
            ],
            [Receipt.model_validate_json(outer_host.read(path)) for path in paths if "/receipt-" in path],
        )

    def census(self) -> Census:
        return take_census(self.context)

    @abstractmethod
    def ours(self, census: Census, launch: Launch) -> list[Ident]:
        """The live processes that this run started or has set out to stop, with any that they orphaned."""

    @abstractmethod
    def stop_of(self, old: list[Ident]) -> Stop: ...

    @abstractmethod
    def process_for(self, launch: Launch, receipt: str) -> Start: ...

    @abstractmethod
    def started(self, census: Census, attempt: Attempt, receipt: Receipt) -> list[Process] | None:
        """The new server's processes: none yet while it is on its way, and None once it has died."""

    @abstractmethod
    def new_log(self, attempt: Attempt, receipt: Receipt) -> str:
        """What this start has logged."""


class _ProcessStart(Starting):
    def __init__(self, supervisor: ByProcess, attempt: Attempt, receipt: Receipt) -> None:
        assert attempt.launch is not None
        super().__init__(supervisor.context, attempt.launch)
        self._supervisor, self._attempt, self._receipt = supervisor, attempt, receipt

    def look(self) -> Progress:
        census, port = self._supervisor.census(), self.launch.port
        tree = self._supervisor.started(census, self._attempt, self._receipt)
        pids, holders = {process.pid for process in tree or []}, census.on_port(port)
        if any(holder.pids and not pids & set(holder.pids) for holder in holders) and tree != []:
            taken = f"Port {port} belongs to {census.describe_holder(port)}, not to our start."
            raise StartFailedError(taken, by_its_log=False)
        if tree is None:
            raise StartFailedError("The server died while starting.")
        servers = running(self.context, census) if holders else []
        mine = (each for each in servers if each.process and each.process.pid in pids and each.listener)
        return Progress(self.log(), census, tree, next(mine, None))

    def log(self) -> str:
        return without_client_text(self._supervisor.new_log(self._attempt, self._receipt))

    def verified(self, server: Server, work: str) -> Verification:
        assert server.process is not None
        if left := survivors(server.census, self._attempt.old):
            raise ToolError(f"Process {left[0].pid} of the old server is still alive.")
        pid = server.process.pid
        launch = server.launch.model_copy(update={"changed_env": self.launch.changed_env}).in_parts()
        return Verification(
            ok=True,
            detail=f"Process {pid} owns port {self.launch.port} and {work}.",
            result={"pid": pid, "command": launch.line},
            launch=launch,
            host_replaced=self.context.outer_host is not self.context.host,
        )
