"""A check, which passes or fails, and may fail only sometimes.

One failure shows that a change is no cure. How many passes show that it is one depends on how often the
check has failed.
"""

import re

from orchestrator.ledger import facts
from orchestrator.ledger.entries import Trial
from orchestrator.method.evidence import PLAIN_RESTART, Needs, Try, figures_of
from orchestrator.method.judge import MOST_PASSES, Reading, passes_needed, stand_far_apart
from orchestrator.method.symptom import Cure, Effect, Symptom
from orchestrator.method.symptoms import limits, lucky_starts, movement
from orchestrator.playbook.expressions import truth
from orchestrator.transcript.actions import Call, Reason, Verdict, because

LUCK, LUCK_IF_QUICK = 0.005, 0.05  # the chance that so many passes in a row mean nothing
SAME_WORDS = 7  # that two wordings of one error share at least, and half of all their words
MOST_STARTS = 4  # on each side, for a figure that varies from start to start


class Check(Symptom):
    def obstacle(self) -> Verdict | None:
        evidence, passes = self.evidence, self.evidence.baseline.passes
        if all(passes):
            return evidence.verdict("skipped", because("passes_already"))
        if self._passes_wanted(evidence.running.began) is None:
            why = because("fails_too_seldom", failed=passes.count(False), runs=len(passes))
            return evidence.verdict("skipped", why)
        return lucky_starts.contradiction(evidence)

    def measure(self, changes: list[Call]) -> None:
        self.effect(changes)

    def short_of_a_cure(self, changes: list[Call]) -> Verdict | None:
        evidence, effect = self.evidence, self.effect(changes)
        if effect == "gone":
            return None
        trial = evidence.trials_with(changes)[-1]
        figures = figures_of(evidence.baseline, trial)
        is_proved = evidence.tests_a_proved_limit(changes)
        if effect == "different":
            why = because("fails_otherwise", trials=figures, failure=trial.failure)
        elif is_proved:
            why = because("fails_though_mended", trials=figures)
        # A playbook goes on to a search, which finds faults that mask each other. A planner may stop here.
        elif not evidence.running.by_playbook and (name := movement.moved(evidence, trial)):
            why = because("fails_but_moved", trials=figures, name=name)
        else:
            return evidence.ruled_out(because("fails_as_before", trials=figures), trial)
        return evidence.verdict("inconclusive", why, after=trial, keep="for_now" if is_proved else "no")

    def effect(self, changes: list[Call]) -> Effect:
        evidence, trials = self.evidence, self.evidence.trials_with(changes)
        if evidence.failure(changes) or any(map(evidence.spoiled, trials)):
            return "different"
        if failing := next((trial for trial in trials if not all(trial.passes)), None):
            return "same" if self._fails_alike(failing) else "different"
        if not trials:
            raise Needs(Try(changes))
        # By what was known when the trial began, so that a later failure never sends us back to it.
        self._repeat(changes, self._passes_wanted(trials[0].seq) or MOST_PASSES)
        return "gone"

    def usual_restarts(self, suspects: int) -> int:
        evidence = self.evidence
        shows_a_figure = (evidence.baseline.result or {}).get("figure") is not None
        if lucky_starts.may_decide(evidence) and not (shows_a_figure or evidence.is_quick):
            return len(lucky_starts.starts_to_come(0, 1, lucky_starts.allowed_chance(suspects, 1)))
        return super().usual_restarts(suspects)

    def proof(self, cure: Cure) -> Reason | None:
        evidence, trial = self.evidence, self.evidence.trials_with(cure.changes)[-1]
        if evidence.rules.strict:
            return None
        figures = figures_of(evidence.baseline, self._longest(cure))
        if evidence.tests_a_proved_limit(cure.changes) and evidence.limit_lifted(trial):
            return because("passes_once_fault_gone", trials=figures)
        return limits.seen_lifted(evidence, cure.changes, trial)

    def control(self, cure: Cure) -> Effect:
        if self._has_control():
            return "same"
        if self.effect([PLAIN_RESTART]) == "gone":
            return "gone"
        return "different" if self.evidence.failure([]) else "same"

    def rule_out_chance(self, cure: Cure) -> Reason | Verdict:
        evidence, last = self.evidence, self.evidence.trials_with(cure.changes)[-1]
        figures = figures_of(evidence.baseline, self._longest(cure))
        if self._is_one_crash():
            # The passes were counted on a control that fails at once. If it took longer, more are needed.
            wanted = self._passes_wanted(evidence.trials[-1].seq + 1)
            if wanted is None:
                why = because("crashes_too_seldom", trials=figures)
                return evidence.verdict("inconclusive", why, after=last)
            self._repeat(cure.changes, wanted)

        deciding = self._deciding_figures(last)
        for name in deciding:
            if verdict := self._rule_out_noise(cure, name):
                return verdict
        if not lucky_starts.may_decide(evidence) or any(map(self._varies_or_stands_apart, deciding)):
            return because("control_failed", trials=figures)
        passes = self._passes_wanted(evidence.trials[-1].seq) or MOST_PASSES
        return lucky_starts.rule_out(evidence, cure, figures, passes)

    def _longest(self, cure: Cure) -> Trial:
        return max(self.evidence.trials_with(cure.changes), key=lambda trial: len(trial.passes))

    def _repeat(self, changes: list[Call], runs: int) -> None:
        if sum(len(trial.passes) for trial in self.evidence.trials_with(changes)) < runs:
            raise Needs(Try(changes, repeat=True))

    def _passes_wanted(self, before: int) -> int | None:
        if self.evidence.baseline.is_settled:
            return 1
        if movement.has_no_noise(self.evidence):
            return movement.STEADY_RUNS
        runs = [passed for trial in self._same_failures() if trial.seq < before for passed in trial.passes]
        if runs == [False] and self._is_one_crash():
            runs.append(False)  # the control, which must fail too before anything is confirmed
        return passes_needed(runs.count(False), len(runs), LUCK_IF_QUICK if self.evidence.is_quick else LUCK)

    def _is_one_crash(self) -> bool:
        """A crash cannot be repeated without a restart, so one is all that a search begins with."""
        baseline = self.evidence.baseline
        crashed = bool((baseline.result or {}).get("server_down"))
        return crashed and baseline.passes == [False] and not self.evidence.is_quick

    def _same_failures(self) -> list[Trial]:
        failing = [trial for trial in self.evidence.case.trials if not all(trial.passes)]
        return list(filter(self._fails_alike, failing))

    def _fails_alike(self, trial: Trial) -> bool:
        """Another build may word the same error otherwise."""
        ours, found = trial.failure or "", self.evidence.baseline.failure or ""
        if ours == found or self.evidence.spec.design not in ("builds", "way_back"):
            return ours == found
        return _is_reworded(ours, found)

    def _has_control(self) -> bool:
        """Whether a start of ours has shown the symptom. With --strict, only the launch as found will do."""
        evidence = self.evidence
        controls = [trial for trial in self._same_failures() if trial.start > evidence.case.opened]
        if evidence.rules.strict:
            return any(trial in controls for trial in evidence.trials_with([]))
        return any(map(evidence.is_control, controls))

    def _deciding_figures(self, passed: Trial) -> list[str]:
        """The noisy figures that the check reads. Empty if it would have failed even with the good ones."""
        evidence, result = self.evidence, passed.result or {}
        good = {name: result[name] for name in movement.names_read(evidence) if _readings([passed], name)}
        if "figure" in good:  # which `passed` stands for
            return list(good)
        with_good_figures = facts.scope(evidence.state, evidence.baseline) | good
        return [] if truth(evidence.goal.healthy_if, with_good_figures) is False else list(good)

    def _by_outcome(self, name: str) -> tuple[list[Reading], list[Reading]]:
        """A figure on the starts that failed, and on those that passed."""
        passing = [trial for trial in self.evidence.trials if trial.passes and all(trial.passes)]
        return _readings(self._same_failures(), name), _readings(passing, name)

    def _varies_or_stands_apart(self, name: str) -> bool:
        """A figure that is the same on each failing start may only be rounded, which hides its noise."""
        failing, passing = self._by_outcome(name)
        if not (failing and passing):
            return False
        return len({reading.value for reading in failing}) > 1 or stand_far_apart(failing, passing)

    def _rule_out_noise(self, cure: Cure, name: str) -> Verdict | None:
        """A check that reads a figure, such as a time, can pass on one start and fail on the next."""
        evidence = self.evidence
        failing, passing = self._by_outcome(name)
        is_steady = len({reading.value for reading in failing}) <= 1
        if is_steady or not passing or stand_far_apart(failing, passing):
            return None
        without, cured = [evidence.baseline, *evidence.trials_with([])], evidence.trials_with(cure.changes)
        figures = figures_of(evidence.baseline, self._longest(cure))
        if any(all(trial.passes) for trial in without):
            why = because("some_starts_pass", trials=figures)
            return evidence.verdict("inconclusive", why, after=cured[-1], by_luck=True)
        if evidence.judge.is_certain(_readings(without, name), _readings(cured, name)):
            return None
        if len(cured) >= MOST_STARTS or evidence.failure([]):
            return evidence.verdict("inconclusive", because("figure_varies", trials=figures), after=cured[-1])
        raise Needs(Try.on_new_start([] if len(without) <= len(cured) else cure.changes))


def _is_reworded(one: str, other: str) -> bool:
    """They must be of one kind, such as `http 400`, and quote the same names."""
    kinds = [each.partition(":")[0] for each in (one, other)]
    ours, theirs = (set(re.findall(r"\w+", each.partition(":")[2].lower())) for each in (one, other))
    names = [re.findall(r"['\"`](\S+)['\"`]", each) for each in (one, other)]
    is_alike = len(ours & theirs) >= max(SAME_WORDS, len(ours | theirs) / 2)
    return is_alike and kinds[0] == kinds[1] and names[0] == names[1]


def _readings(trials: list[Trial], name: str) -> list[Reading]:
    """Times and rates. A whole number, such as a status or a count of tokens, has no such noise."""
    found = [(trial.result or {}).get(name) for trial in trials]
    return [Reading(abs(figure), []) for figure in found if isinstance(figure, float)]
