"""Assesses one hypothesis against what is known. An investigation and a check-up both ask here."""

from collections.abc import Mapping
from dataclasses import dataclass

from orchestrator.playbook.expressions import Scope
from orchestrator.playbook.names import Sources, events_behind
from orchestrator.playbook.probes import what_probes_say
from orchestrator.playbook.reasons import reason_for
from orchestrator.playbook.schema import Hypothesis
from orchestrator.transcript.actions import Status


@dataclass(frozen=True)
class ByProbes:
    status: Status
    proved: bool
    reason: str
    evidence: list[int]  # the events behind the condition that decided it


def assess(hypothesis: Hypothesis, names: Scope, let: Mapping[str, str], sources: Sources) -> ByProbes:
    reading = what_probes_say(hypothesis, names)
    return ByProbes(
        status=reading.status,
        proved=reading.proved,
        reason=reason_for(hypothesis, reading, names),
        evidence=events_behind(reading.deciding, let, sources),
    )
