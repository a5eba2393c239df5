"""What a check-up's probes have returned so far."""

import shlex
from typing import Any

from orchestrator.doctor.brief import Brief
from orchestrator.ledger.state import State
from orchestrator.transcript import events as e
from orchestrator.transcript.actions import Call
from orchestrator_tools.context import REFERENCE, SUBJECT

Result = dict[str, Any]
LOG_TAIL = 50_000
CRAWLING_TOK_S = 3


class Seen:
    def __init__(self, state: State, lane_id: str, server: str = SUBJECT) -> None:
        self._state, self._lane_id = state, lane_id
        self.against = state.started.against
        lane = state.lanes[lane_id]
        self.brief = Brief.model_validate((lane.task or state.started).vars)
        self.by_url = bool(state.started.target.get("url"))
        self.via = state.started.target.get("via")
        among = (event.compared for event in lane.events if isinstance(event, e.AmongReplicas))
        self.against_a_replica = next(among, None)
        self._named_log = state.started.target.get("log")
        probes = (
            event for event in lane.events if isinstance(event, e.Probed) and event.call.server == server
        )
        self._probes = {
            probe.call.key: probe
            for probe in probes
            if not (probe.error and probe.error.by == "interruption")
        }

    def of_the_reference(self) -> "Seen":
        return Seen(self._state, self._lane_id, REFERENCE)

    @property
    def has_given_reference(self) -> bool:
        return self.against is not None and self.against.is_given

    @property
    def is_against_model(self) -> bool:
        return self.against is not None and self.against.model is not None

    def probe_of(self, call: Call) -> e.Probed | None:
        """None if it has not been asked."""
        return self._probes.get(call.key)

    def probes(self, tool: str) -> list[e.Probed]:
        """Those that gave a result."""
        return [probe for probe in self._probes.values() if probe.call.tool == tool and probe.result]

    def latest_probe(self, tool: str) -> e.Probed | None:
        probes = self.probes(tool)
        return probes[-1] if probes else None

    def all(self, tool: str) -> list[Result]:
        return [probe.result for probe in self.probes(tool) if probe.result]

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
        probe = self.probe_of(self.model_call)
        return probe.result if probe and probe.result else {}

    @property
    def log_call(self) -> Call | None:
        """For a server that cannot be found: the end of the log that the user named, or that it last had."""
        path = self._named_log or (self.brief.earlier or {}).get("log_path")
        if not path or self.by_url:
            return None
        return Call(tool="ssh_exec", args={"command": f"tail -c {LOG_TAIL} -- {shlex.quote(path)}"})

    @property
    def last_log(self) -> e.Probed | None:
        return self.probe_of(self.log_call) if self.log_call else None

    @property
    def only_watched(self) -> bool:
        """Other people were using the server, so nothing was sent."""
        return bool(self.latest("latency").get("from_log"))

    @property
    def only_scores(self) -> bool:
        """It embeds or reranks, so what conversations need is no concern of its."""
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
    def is_up(self) -> bool:
        """It runs, is not frozen, and has not crashed or hung on a request of ours."""
        if not self.server.get("running") or self.latest("crash_diagnose").get("frozen"):
            return False
        if any(self.latest(tool).get("no_answer") for tool in ("latency", "divergence")):
            return False
        return not any("alive" in self.latest(tool).get("evidence", {}) for tool in ("answers", "self_check"))
