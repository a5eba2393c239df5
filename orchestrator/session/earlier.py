"""The baselines of a server, as plain data for a playbook's `earlier` variable.

There is one for each machine, model and kind of workload: the fastest run that found nothing wrong, since the
user last accepted a speed. Each run that is given them stores them, so they outlive the runs that set them.
"""

import json
import time
from pathlib import Path
from typing import Any

from orchestrator.doctor.baseline import is_plain, kind_of, why_not_timed
from orchestrator.doctor.report import report
from orchestrator.ledger import facts
from orchestrator.ledger.fold import fold_all
from orchestrator.ledger.state import State
from orchestrator.session.target import Target
from orchestrator.transcript import events as e
from orchestrator.transcript import store
from orchestrator.transcript.redaction import MASK
from orchestrator_tools.context import SUBJECT
from orchestrator_tools.diagnostics.drift import listed_in
from orchestrator_tools.measures.identity import Identity

VARIABLE = "earlier"
MOST_BASELINES = 20

Record = dict[str, Any]


def with_earlier(variables: dict[str, Any], transcripts: Path, target: Target) -> dict[str, Any]:
    """Fills the variable where the playbook declares it and the user has left it unset.

    It is the baseline that was last in use, with the rest under `others`. A probe tells which applies.
    """
    if variables.get(VARIABLE, "undeclared") is not None:
        return variables
    baselines, later_runs = _stored_baselines(transcripts, target)
    for folder in later_runs:
        if measured := record(fold_all(store.Reader(folder).read())):
            baselines = _with(measured, baselines)
    on_port = [each for each in baselines if not target.port or each["port"] in (None, target.port)]
    return variables | {VARIABLE: on_port[0] | {"others": on_port[1:MOST_BASELINES]} if on_port else None}


def _stored_baselines(transcripts: Path, target: Target) -> tuple[list[Record], list[Path]]:
    """Those of the latest run that holds all of this target's; and that run with all later ones."""
    begun = ((store.first_event(folder), folder) for folder in store.list_runs(transcripts))
    here = [
        (started, folder) for started, folder in begun if started and target.is_same_server(started.target)
    ]
    runs: list[Path] = []
    for started, folder in sorted(here, key=lambda run: run[0].time, reverse=True):
        runs.insert(0, folder)
        stored = started.vars.get(VARIABLE)
        covers_our_port = started.target.get("port") in (None, target.port)
        if isinstance(stored, dict) and "others" in stored and covers_our_port:
            return listed_in(stored), runs
    return [], runs


def _with(measured: Record, baselines: list[Record]) -> list[Record]:
    """A slower figure replaces none, unless the user has accepted it."""
    if measured["accepted"]:
        return [measured, *(each for each in baselines if not _is_same_server(each, measured))]
    rivals = [
        each
        for each in baselines
        if _is_same_server(each, measured) and kind_of(each["workload"]) == kind_of(measured["workload"])
    ]
    # A server that is broken in a way that we could not judge may well be faster.
    is_outranked = measured["unjudged"] and any(not each.get("unjudged") for each in rivals)
    best = max(rivals if is_outranked else [measured, *rivals], key=lambda each: each["tok_s"])
    if any(each.get("accepted") for each in rivals):  # however far that is from the GPU's ceiling
        best = best | {"accepted": True}
    return [best, *(each for each in baselines if each not in rivals)]


def _is_same_server(one: Record, other: Record) -> bool:
    identities = [Identity.model_validate(each["identity"]) for each in (one, other)]
    return one["port"] == other["port"] and identities[0].is_same(identities[1])


def record(state: State) -> Record | None:
    """The server as that run left it. None if it took no speed that could serve as a reference."""
    is_accepted = state.started.mode == "doctor" and bool(state.started.vars.get("accept_speed"))
    measured = _measurement(state)
    if (
        measured is None
        or measured.result is None
        or measured.call.tool != "benchmark"
        or not _is_a_speed(measured)
    ):
        return None
    probes = state.case.facts.get(state.config(), {}).values() if state.baseline else _probes(state)
    seen = {probed.call.tool: probed.result for probed in probes if probed.result}
    identity = next(
        (each["identity"] for each in (measured.result, *seen.values()) if each.get("identity")), None
    )
    if identity is None:  # nothing says whose speed it is
        return None
    checkup = report(state) if state.started.mode == "doctor" and not is_accepted else None
    if checkup and checkup.faults:
        return None
    server = seen.get("server_inspect", {})
    return {
        "run": state.started.run,
        "date": time.strftime("%Y-%m-%d %H:%M", time.localtime(measured.time)),
        "identity": identity,
        "accepted": is_accepted,
        "unjudged": bool(checkup and checkup.why_no_verdict),
        "tok_s": measured.result["tok_s"],
        "ttft_s": measured.result.get("ttft_s"),
        "accept_length": measured.result.get("accept_length"),
        "workload": measured.call.args | measured.result.get("repeat_with", {}),
        "port": server.get("port") or state.started.target.get("port"),
        "log_path": server.get("log_path"),
        "model_path": server.get("model_path"),
        "build": server.get("build"),
        "version": server.get("version"),
        "arguments": _without_secrets(server.get("requested")),
        "environment": _without_secrets(server.get("env")),
        "packages": seen.get("host_inspect", {}).get("packages"),
        "commit": seen.get("git_history", {}).get("head"),
        "gpus": seen.get("gpu_inspect", {}).get("gpus"),
    }


def _measurement(state: State) -> e.Measured | e.Probed | None:
    if state.goal is None or state.baseline is None:  # a benchmark that was asked for by name
        blocks = [each for each in _probes(state) if each.call.tool == "benchmark" and _is_a_speed(each)]
        if not blocks or state.subject.restarts:
            return None
        alike = [each for each in blocks if kind_of(each.call.args) == kind_of(blocks[-1].call.args)]
        return max(alike, key=lambda each: (each.result or {})["tok_s"])
    if state.goal.traits.is_speed and not facts.is_healthy(state, state.baseline):
        return None  # it found the server slow, and left it so
    if facts.has_no_yardstick(state):
        return None  # the next run would call it healthy for being as slow as this one
    measured = state.events[state.baseline.seq]
    return measured if isinstance(measured, e.Measured) and measured.call.server == SUBJECT else None


def _is_a_speed(measured: e.Measured | e.Probed) -> bool:
    result = measured.result or {}
    if not result.get("tok_s") or result.get("disturbed") or result.get("spoiled"):
        return False
    # A long prompt's first token rightly takes far longer than the rest of its reply.
    return not (is_plain(measured.call.args) and why_not_timed(result))


def _probes(state: State) -> list[e.Probed]:
    probes = (event for event in state.events.values() if isinstance(event, e.Probed))
    return [probe for probe in probes if probe.call.server == SUBJECT]


def _without_secrets(values: dict[str, Any] | None) -> dict[str, Any] | None:
    """A mask cannot be compared or launched with, so its value becomes unknown."""
    if values is None:
        return None
    return {k: None if MASK.search(json.dumps(v, ensure_ascii=False)) else v for k, v in values.items()}
