"""What a check-up was given, and what its probes have returned so far."""

import shlex
from typing import Any

from pydantic import BaseModel

from orchestrator.ledger.state import State
from orchestrator.transcript import events as e
from orchestrator.transcript.actions import Call
from orchestrator_tools.server.serves import ONLY_SCORES

Result = dict[str, Any]
LOG_TAIL = 50_000
CRAWLING_TOK_S = 3


class Brief(BaseModel):
    """Stored as the run's variables, so that a replay needs nothing else."""

    playbooks: dict[str, str] = {}  # the flat text of each, by name
    unreadable: dict[str, str] = {}  # playbooks that have a mistake, with the error
    vars: dict[str, dict[str, Any]] = {}  # each playbook's
    typed_vars: dict[str, dict[str, str]] = {}  # as the user gave them
    teams_own: dict[str, list[str]] = {}  # the hypotheses that each of the team's playbooks adds
    target_flags: str = ""  # how a further command names this server
    earlier: dict[str, Any] | None = None  # the baselines
    accept_speed: bool = False
    fix: bool = False


class Seen:
    def __init__(self, state: State, lane_id: str) -> None:
        lane = state.lanes[lane_id]
        self.brief = Brief.model_validate((lane.task or state.started).vars)
        self.by_url = bool(state.started.target.get("url"))
        self._named_log = state.started.target.get("log")
        probes = (event for event in lane.events if isinstance(event, e.Probed))
        self._probes = {
            probe.call.key: probe
            for probe in probes
            if not (probe.error and probe.error.by == "interruption")
        }

    def was_asked(self, call: Call) -> bool:
        return call.key in self._probes

    def answer_to(self, call: Call) -> Result | None:
        return self._probes[call.key].result if self.was_asked(call) else None

    def all(self, tool: str) -> list[Result]:
        return [probe.result for probe in self._probes.values() if probe.call.tool == tool and probe.result]

    def latest(self, tool: str) -> Result:
        """Empty if the tool has not answered."""
        results = self.all(tool)
        return results[-1] if results else {}

    def error(self, tool: str) -> e.Failure | None:
        return next((p.error for p in self._probes.values() if p.call.tool == tool and p.error), None)

    @property
    def server(self) -> Result:
        return self.latest("server_inspect")

    @property
    def model_call(self) -> Call:
        return Call(tool="model_inspect", args={"path": self.server.get("model_path")})

    @property
    def model(self) -> Result:
        return self.answer_to(self.model_call) or {}

    @property
    def log_call(self) -> Call | None:
        """For a server that cannot be found: the end of the log that the user named, or that it last had."""
        path = self._named_log or (self.brief.earlier or {}).get("log_path")
        if not path or self.by_url:
            return None
        return Call(tool="ssh_exec", args={"command": f"tail -c {LOG_TAIL} -- {shlex.quote(path)}"})

    @property
    def last_log(self) -> str | None:
        read = self.answer_to(self.log_call) if self.log_call else None
        return read["stdout"] if read and read["exit_code"] == 0 else None

    @property
    def only_watched(self) -> bool:
        """Other people were using the server, so nothing was sent."""
        return bool(self.latest("latency").get("from_log"))

    @property
    def only_scores(self) -> bool:
        """It embeds or reranks, so what conversations need is no concern of its."""
        refusal = self.error("answers")
        if refusal and ONLY_SCORES in refusal.message:
            return True
        return any(self.latest(tool).get("only_scores") for tool in ("latency", "answers"))

    @property
    def counted_a_cache_hit(self) -> bool:
        """Times do not show one, since a later turn also comes sooner where the first was only cold."""
        latency = self.latest("latency")
        return bool(latency.get("prefix_reused") and latency["cached_tokens"])

    @property
    def crawls(self) -> bool:
        """At this speed, the questions alone would take minutes."""
        return (self.latest("latency").get("decode_tok_s") or CRAWLING_TOK_S) < CRAWLING_TOK_S

    @property
    def stopped_answering(self) -> str | None:
        """In words, if it is frozen, or crashed or hung on a request of ours."""
        if frozen := self.latest("crash_diagnose").get("frozen"):
            return f"A signal has stopped {', '.join(frozen)}."
        unanswered: str | None = self.latest("answers").get("evidence", {}).get("alive")
        return self.latest("latency").get("no_answer") or unanswered
