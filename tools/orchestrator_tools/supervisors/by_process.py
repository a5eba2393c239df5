"""What `direct` and `commands` share: no supervisor can be asked, so we watch the processes ourselves."""

import json
import time
from abc import abstractmethod

from orchestrator_tools.context import Context
from orchestrator_tools.contract import Verification
from orchestrator_tools.errors import ToolError
from orchestrator_tools.host.client import Host
from orchestrator_tools.host.values import Guard, Listener, Process, Start, Stop
from orchestrator_tools.server import launch as launches
from orchestrator_tools.server import logs, traffic, way_back
from orchestrator_tools.server.adopt import Census, Server, port_claim, running, shares_namespace
from orchestrator_tools.server.api import Api
from orchestrator_tools.server.attempts import Attempt, Receipt
from orchestrator_tools.server.launch import Launch
from orchestrator_tools.server.starting import SILENCE_FACTOR, verify_start
from orchestrator_tools.server.stopping import Ident, survivors
from orchestrator_tools.supervisors.base import Checked, Request, RestartRecord, Supervisor

FALLBACK_WITHIN_S = 30


def saved_json(host: Host, path: str) -> dict[str, object] | None:
    return json.loads(host.read(path)) if host.stat(path) else None


def way_back_of(record: RestartRecord) -> Launch:
    """The last launch known to be good. In place of an experiment, it is the one before that experiment."""
    return Launch.model_validate(record.plan["way_back"]) if "way_back" in record.plan else record.before


class ByProcess(Supervisor):
    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self.receipt_path = context.saved(f"receipt-{context.step}.json")
        self._attempt_path = context.saved(f"attempt-{context.step}.json")
        self._outcome_path = context.saved(f"handover-{context.step}")
        self._fallback_receipt_path = context.saved(f"receipt-{context.step}-fallback.json")

    def prepare(self, request: Request) -> list[str]:
        if request.base and request.base.was_running:
            request.record.plan["way_back"] = request.base.before.model_dump()
        if request.server.listener:
            self.require_way_back(request.server, way_back_of(request.record))
        return self.warnings(request)

    def require_way_back(self, server: Server, launch: Launch) -> None:
        if why := way_back.refusal(self.missing(server, launch)):
            raise ToolError(why)

    def change(self, record: RestartRecord) -> None:
        census, good = self.census(), way_back_of(record)
        if record.old and not survivors(census, record.old[:1]):
            raise ToolError("The server was restarted by someone else since this change was prepared.")
        if server := self._serving(census, good.port):
            self.require_way_back(server, good)  # again: the approval may have waited for long
        self.before_a_stop(server or Server(record.before, census), record.after, [record.before, good])
        fallback = good if record.was_running else None
        self._hand_over(record.old, record.after, fallback, claim=port_claim(good.port))

    def verify(self, record: RestartRecord) -> Checked:
        self._wait_for_handover()
        if (attempt := self.attempt()) is None:
            return Verification(ok=False, detail=self.not_restarted(), untouched=True), None
        return self._verify_start(attempt)

    def put_back(self, record: RestartRecord) -> None:
        self._wait_for_handover()
        census, port = self.census(), record.before.port
        old = self.ours(census, record.before)
        holders = {pid for listener in census.on_port(port) for pid in listener.pids}
        is_taken = bool(holders - {pid for pid, _ in old})
        stranger = census.describe_holder(port) if is_taken else self._stranger_loading(census, port, old)
        if stranger:
            self._leave_port_alone(old)
            if record.was_running:
                raise ToolError(
                    f"Port {port} now belongs to {stranger}, which this run did not start, so it was left "
                    f"alone. The earlier launch was: {record.before.as_typed()}"
                )
        elif not record.was_running:
            self._hand_over(old, None, None, claim=None)
        else:
            server = self._serving(census, port)
            if server:
                self.require_way_back(server, record.before)
            self.before_a_stop(server or Server(record.after, census), record.before, [record.before])
            differs = server is not None and not server.launch.same_as(record.before)
            # If the earlier launch no longer starts, the one that works is better than none.
            self._hand_over(old, record.before, server.launch if server and differs else None, claim=None)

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

    def verify_put_back(self, record: RestartRecord) -> Checked:
        self._wait_for_handover()
        attempt = self.attempt()
        if attempt is None:
            return Verification(ok=False, detail="The server was not put back.", untouched=True), None
        if attempt.launch:
            return self._verify_start(attempt)
        census = self.census()
        if record.was_running:
            servers = running(self.context, census)
            as_before = any(each.listener and each.launch.same_as(record.before) for each in servers)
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

    def not_restarted(self) -> str:
        return "The server was not restarted."

    def _hand_over(
        self, old: list[Ident], launch: Launch | None, fallback: Launch | None, claim: str | None
    ) -> None:
        context = self.context
        start = self.start_of(launch, self.receipt_path) if launch else None
        guard = self._guard(launch, fallback, claim) if launch and fallback else None
        stop = self.stop_of(old)
        old_log = logs.command_output(context)[-500:] if context.site.logs else ""
        self._last_look(old)
        self._note(Attempt(old=old, launch=launch, old_log=old_log, fallback=None if claim else fallback))
        context.progress(f"stopping the server (process {old[0][0]})" if old else "starting the server")
        outcome = context.outer_host.hand_over(stop, start, guard, self._outcome_path)
        if outcome.unharmed:
            context.outer_host.run(["rm", "-f", self._attempt_path])  # so nothing needs putting back
        if outcome.error:
            raise ToolError(outcome.error)

    def _last_look(self, old: list[Ident]) -> None:
        """The checks of the way back took a moment, in which a request may have begun."""
        census = self.census()
        for server in running(self.context, census):
            api = Api(self.context, server)
            if server.process in survivors(census, old) and traffic.look(api, watch=False).requests:
                traffic.require_idle_or_down(api)

    def _leave_port_alone(self, old: list[Ident]) -> None:
        """What is left of ours is signalled. The user's `stop` command would stop the stranger."""
        self._note(Attempt(old=old, launch=None))
        stop = Stop(self.stop_of(old).old, self.context.site.drain_timeout_s)
        self.context.outer_host.hand_over(stop, None, None, self._outcome_path)

    def _guard(self, launch: Launch, fallback: Launch, claim: str | None) -> Guard:
        engine, asked = launch.adapter, launch.requested().get("--host", "127.0.0.1")
        listener = Listener(str(asked), launch.port, [], 0)
        return Guard(
            fallback=self.start_of(fallback, self._fallback_receipt_path),
            claim=claim,
            port=launch.port,
            url=Api(self.context, Server(launch, Census({}, []), listener=listener)).base_url
            + engine.passive_route,
            early_line=engine.early_line,
            ready_line=engine.ready_line,
            silence_s=SILENCE_FACTOR * self.context.site.start_timeout_s,
            arguments=launch.argv[len(launch.entry) :],
        )

    def _verify_start(self, attempt: Attempt) -> Checked:
        check, api = verify_start(self.context, self, attempt)
        if api:
            self.context.outer_host.save(f"{self._outcome_path}.verified", launches.dump(api.server.launch))
        elif self._has_fallen_back(attempt):
            cause = "" if attempt.fallback else " Nobody was connected."
            detail = f"The server did not start.{cause} The host then started the launch that ran before it."
            error = check.result.get("error")
            check = check.model_copy(
                update={"detail": f"{detail} {error['line'].strip()}" if error else detail}
            )
        return check, api

    def _has_fallen_back(self, attempt: Attempt) -> bool:
        """After a put-back that failed, the host does so at once, and we wait for that server."""
        outer_host, deadline = self.context.outer_host, time.monotonic() + FALLBACK_WITHIN_S
        while not (saved := saved_json(outer_host, self._fallback_receipt_path)):
            if attempt.fallback is None or time.monotonic() > deadline:
                return False
            self.context.sleep(0.2)
        if attempt.fallback:
            again = Attempt(old=attempt.old, launch=attempt.fallback, old_log=attempt.old_log)
            return verify_start(self.context, self, again, Receipt.model_validate(saved))[0].ok
        return True

    def _serving(self, census: Census, port: int) -> Server | None:
        return next((s for s in running(self.context, census) if s.listener and s.launch.port == port), None)

    def _wait_for_handover(self) -> None:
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
        return Census.take(self.context)

    @abstractmethod
    def ours(self, census: Census, launch: Launch) -> list[Ident]:
        """The live processes that this run started or has set out to stop, with any that they orphaned."""

    @abstractmethod
    def missing(self, server: Server, launch: Launch) -> list[str]:
        """What would keep `launch` from starting, once `server` is stopped."""

    @abstractmethod
    def warnings(self, request: Request) -> list[str]: ...

    @abstractmethod
    def stop_of(self, old: list[Ident]) -> Stop: ...

    @abstractmethod
    def start_of(self, launch: Launch, receipt: str) -> Start: ...

    @abstractmethod
    def started(self, census: Census, attempt: Attempt, receipt: Receipt) -> list[Process] | None:
        """The new server's processes: none yet while it is on its way, and None once it has died."""

    @abstractmethod
    def new_log(self, attempt: Attempt, receipt: Receipt) -> str:
        """What this start has logged."""
