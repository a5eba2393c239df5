"""What the probes say of one hypothesis. Runs and a playbook's examples both ask here."""

from dataclasses import dataclass

from orchestrator.playbook.expressions import Scope, truth
from orchestrator.playbook.schema import Hypothesis
from orchestrator.transcript.actions import Status


@dataclass(frozen=True)
class Reading:
    status: Status
    deciding: str | None = None  # the condition that settled it
    proved: bool = False


def applies_to_engine(hypothesis: Hypothesis, names: Scope) -> bool:
    return hypothesis.engines is None or names.get("engine") in (None, *hypothesis.engines)


def what_probes_say(hypothesis: Hypothesis, names: Scope) -> Reading:
    """An unknown decides nothing."""
    if truth(hypothesis.when, names) is False:
        return Reading("skipped", hypothesis.when)
    proves = truth(hypothesis.proves_if, names)
    if proves:
        return Reading("suspected", hypothesis.proves_if, proved=True)
    if truth(hypothesis.ruled_out_if, names):
        return Reading("ruled_out", hypothesis.ruled_out_if)
    if truth(hypothesis.suspect_if, names):
        return Reading("suspected", hypothesis.suspect_if)
    proof_is_only_test = hypothesis.suspect_if is None and hypothesis.ruled_out_if is None
    if proves is False and proof_is_only_test:
        return Reading("ruled_out", hypothesis.proves_if)
    return Reading("open")
