"""What an earlier run saw of the same server, as plain data for a playbook's `earlier` variable."""

import json
import time
from pathlib import Path
from typing import Any

from orchestrator.doctor.report import report
from orchestrator.ledger import facts
from orchestrator.ledger.fold import fold_all
from orchestrator.ledger.state import State
from orchestrator.session.target import Target
from orchestrator.transcript import events as e
from orchestrator.transcript import store
from orchestrator.transcript.redaction import MASK

VARIABLE = "earlier"
MOST_RUNS_READ = 20


def with_earlier(variables: dict[str, Any], transcripts: Path, target: Target) -> dict[str, Any]:
    """Fills the variable where the playbook declares it and the user has left it unset."""
    if variables.get(VARIABLE, "undeclared") is not None:
        return variables
    here = [folder for folder in store.list_runs(transcripts) if _is_here(store.first_event(folder), target)]
    records = (record(fold_all(store.Reader(folder).read())) for folder in here[: -MOST_RUNS_READ - 1 : -1])
    on_port = (each for each in records if each and (not target.port or each["port"] in (None, target.port)))
    return variables | {VARIABLE: next(on_port, None)}


def _is_here(started: e.Started | None, target: Target) -> bool:
    return started is not None and target.is_same_server(started.target)


def record(state: State) -> dict[str, Any] | None:
    """The server as that run left it. None if it took no speed that could serve as a reference."""
    if state.started.mode == "doctor" and not report(state).can_be_baseline:
        return None
    measured = _measurement(state)
    if measured is None or measured.result is None or not measured.result.get("tok_s"):
        return None
    if measured.result.get("disturbed") or measured.result.get("spoiled"):
        return None
    probes = state.case.facts.get(state.config(), {}).values() if state.baseline else _probes(state)
    seen = {probed.call.tool: probed.result for probed in probes if probed.result}
    server = seen.get("server_inspect", {})
    return {
        "run": state.started.run,
        "date": time.strftime("%Y-%m-%d %H:%M", time.localtime(measured.time)),
        "tok_s": measured.result["tok_s"],
        "ttft_s": measured.result.get("ttft_s"),
        "accept_length": measured.result.get("accept_length"),
        "workload": measured.call.args | measured.result.get("repeat_with", {}),
        "port": server.get("port") or state.started.target.get("port"),
        "log_path": server.get("log_path"),
        "model_path": server.get("model_path"),
        "version": server.get("version"),
        "arguments": _without_secrets(server.get("requested")),
        "environment": _without_secrets(server.get("env")),
        "packages": seen.get("host_inspect", {}).get("packages"),
        "commit": seen.get("git_history", {}).get("head"),
        "gpus": seen.get("gpu_inspect", {}).get("gpus"),
    }


def _measurement(state: State) -> e.Measured | e.Probed | None:
    if state.goal is None or state.baseline is None:  # a benchmark that was asked for by name
        blocks = [probed for probed in _probes(state) if probed.call.tool == "benchmark"]
        return blocks[-1] if blocks and not state.restarts else None
    if state.goal.traits.is_speed and not facts.is_healthy(state, state.baseline):
        return None  # it found the server slow, and left it so
    measured = state.events[state.baseline.seq]
    return measured if isinstance(measured, e.Measured) else None


def _probes(state: State) -> list[e.Probed]:
    return [event for event in state.events.values() if isinstance(event, e.Probed)]


def _without_secrets(values: dict[str, Any] | None) -> dict[str, Any] | None:
    """A mask cannot be compared or launched with, so its value becomes unknown."""
    if values is None:
        return None
    return {k: None if MASK.search(json.dumps(v, ensure_ascii=False)) else v for k, v in values.items()}
