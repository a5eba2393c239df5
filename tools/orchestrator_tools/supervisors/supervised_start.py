"""A start that systemd, Docker or Kubernetes makes, and may make again and again."""

from orchestrator_tools.contract import Verification
from orchestrator_tools.server.api import Api
from orchestrator_tools.server.logs import read_log
from orchestrator_tools.supervisors.base import records
from orchestrator_tools.supervisors.observed import Observed
from orchestrator_tools.supervisors.watching import Progress, StartFailedError, Starting
from orchestrator_tools.values.launch import Launch
from orchestrator_tools.values.server import Server

POLL_S = 0.4


class SupervisedStart(Starting):
    poll_s = POLL_S

    def __init__(self, supervisor: Observed, launch: Launch, not_instance: str | None = None) -> None:
        """`not_instance` is the start that ran before, which does not count."""
        super().__init__(supervisor.context, launch)
        self._supervisor, self._not_instance = supervisor, not_instance
        self._restarts_at_first = None if not_instance is None else 0

    def look(self) -> Progress:
        sight = self._supervisor.look()
        status = sight.status
        state = " ".join([f"{self._supervisor.title} is {status.words}.", *status.troubles.values()])
        if self._restarts_at_first is None:  # a pod that was never stopped keeps its old count
            self._restarts_at_first = status.restarts
        if status.phase != "waiting" and status.instance == self._not_instance:
            raise StartFailedError(f"The server was not started anew. {state}")
        if status.phase == "down" or status.restarts > self._restarts_at_first:
            raise StartFailedError(f"The server died while starting. {state}")
        server = self._supervisor.server_in(sight)
        return Progress(Api(self.context, server).log or "", server.census, server.tree, server, state)

    def is_settled(self) -> bool:
        return self._supervisor.is_settled()

    def log(self) -> str:
        if self.launch.logs:
            text = read_log(self.context, self._supervisor.find())
        else:
            text = self._supervisor.log(self.launch, finished=True)
        return self.launch.adapter.latest_start(text or "")

    def verified(self, server: Server, work: str) -> Verification:
        running = server.launch.model_copy(update={"changed_env": self.launch.changed_env})
        launch = running.comparable_to(records(self.context)[0].before).in_parts()
        pid = server.visible.pid if server.visible else None
        detail = f"{self._supervisor.title} runs the server, which {work}."
        return Verification(
            ok=True, detail=detail, result={"pid": pid, "command": launch.line}, launch=launch
        )
