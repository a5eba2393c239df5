"""A distance from a reference. An idle server gives the same one at every start, so one trial settles it.

Its figures lie near zero, where ratios say nothing, so a gain must also pass the measure's floor.
"""

from orchestrator.ledger.entries import Trial
from orchestrator.method.evidence import Needs, Try, figures_of
from orchestrator.method.symptom import Cure, Effect, Symptom
from orchestrator.transcript.actions import Call, Reason, Verdict, because

LEAST_SHARE = 0.2  # of a distance: other kernels move it by less


class Distance(Symptom):
    is_all_or_nothing = False
    has_shares = True

    def measure(self, changes: list[Call]) -> None:
        """A lone suspect's trial cannot serve as its control. Made first, that saves the restart back."""
        arms = self.evidence.spec.arms
        is_lone = sum(each.stage == arms[0].stage for each in arms) == 1
        if is_lone and not (self._fresh_starts() or self.evidence.is_quick or self.evidence.trials):
            raise Needs(Try.on_new_start([]))
        super().measure(changes)

    def score(self, trial: Trial) -> float:
        return -(trial.value or 0)

    def short_of_a_cure(self, changes: list[Call]) -> Verdict | None:
        evidence, trial = self.evidence, self.evidence.trials_with(changes)[0]
        if self._is_nearer(trial, evidence.baseline):
            return None
        return evidence.ruled_out(because("no_gain", trials=figures_of(evidence.baseline, trial)), trial)

    def effect(self, changes: list[Call]) -> Effect:
        """Gone, if they close the gap as far as the first trial that gained. Faults may offset each other."""
        evidence = self.evidence
        self.measure(changes)
        if evidence.failure(changes):
            return "different"
        trial = evidence.trials_with(changes)[0]
        if not self._is_nearer(trial, evidence.baseline):
            return "same"
        best = next(each for each in evidence.trials if self._is_nearer(each, evidence.baseline))
        falls_short = self._is_nearer(best, trial) or (evidence.healthy(best) and not evidence.healthy(trial))
        return "same" if falls_short else "gone"

    def proof(self, cure: Cure) -> Reason | None:
        """A fresh start that lacked the cure was further off, so the restart did not do it."""
        evidence, cured = self.evidence, self.evidence.trials_with(cure.changes)[0]
        if evidence.rules.strict or not any(self._is_nearer(cured, each) for each in self._fresh_starts()):
            return None
        return self._closes(cured)

    def control(self, cure: Cure) -> Effect:
        if (trials := self._without_and_with(cure)) is None:
            return "different"
        control, cured = trials
        return "same" if self._is_nearer(cured, control) else "gone"

    def rule_out_chance(self, cure: Cure) -> Reason:
        return self._closes(self.evidence.trials_with(cure.changes)[0])

    def _fresh_starts(self) -> list[Trial]:
        case = self.evidence.case
        return [each for each in case.trials if each.start > case.opened and each.figures]

    def _closes(self, cured: Trial) -> Reason:
        baseline, first = self.evidence.baseline, self.evidence.case.first
        assert first and first.value and baseline.value is not None and cured.value is not None
        share = min((baseline.value - cured.value) / first.value, 1)
        return because("closes_the_gap", trials=figures_of(baseline, cured), share=round(100 * share))

    def _is_nearer(self, one: Trial, other: Trial) -> bool:
        if one.value is None or other.value is None:
            return False
        return other.value - one.value >= max(self.evidence.goal.traits.floor, LEAST_SHARE * other.value)
