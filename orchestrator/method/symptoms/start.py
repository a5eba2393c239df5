"""A server that does not start. Here a failed start is a result."""

from orchestrator.ledger.entries import Trial
from orchestrator.method.evidence import PLAIN_RESTART
from orchestrator.method.symptom import Cure, Effect, Symptom
from orchestrator.transcript.actions import Call, Reason, Verdict, because


class Start(Symptom):
    stops_at_first_error = True
    names_its_cause = True
    may_hide_a_fault = False

    def short_of_a_cure(self, changes: list[Call]) -> Verdict | None:
        evidence, trial = self.evidence, self.evidence.trials_with(changes)[0]
        if not evidence.healthy(trial):
            return evidence.verdict("ruled_out", because("no_generation"), after=trial)
        if evidence.spec.gone_if is None:
            return evidence.verdict("inconclusive", because("starts_unexplained"), after=trial, keep="yes")
        return None

    def effect(self, changes: list[Call]) -> Effect:
        evidence = self.evidence
        self.measure(changes)
        trial = evidence.failure(changes) or evidence.trials_with(changes)[-1]
        if evidence.healthy(trial):
            return "gone"
        original = self._own_plain_start() or evidence.baseline
        return "same" if trial.attempted and trial.failure == original.failure else "different"

    def is_only_from_a_log(self) -> bool:
        return self._own_plain_start() is None

    def proof(self, cure: Cure) -> Reason | None:
        if self.evidence.spec.gone_if is not None:
            return because("starts_with_remedy")
        if self._own_plain_start() or any(map(self.evidence.is_control, cure.stayed)):
            return self.rule_out_chance(cure)
        return None

    def control(self, cure: Cure) -> Effect:
        if self.effect([PLAIN_RESTART]) == "gone":
            return "gone"
        failure = self.evidence.failure([])
        return "different" if failure and not failure.attempted else "same"

    def rule_out_chance(self, cure: Cure) -> Reason:
        return because("starts_only_so")

    def _own_plain_start(self) -> Trial | None:
        """A failed start of the launch as it was found. It is better evidence than an old log."""
        evidence = self.evidence
        plain = (t for t in reversed(evidence.case.trials) if t.config == evidence.baseline.config)
        return next((trial for trial in plain if trial.problem == "failed"), None)
