"""A figure, such as a speed, which a change moves by degrees and which may vary from start to start."""

from orchestrator.ledger.entries import Trial
from orchestrator.method.evidence import Needs, Try, figures_of
from orchestrator.method.judge import Suggestion, stand_far_apart
from orchestrator.method.symptom import Cure, Effect, Symptom
from orchestrator.transcript.actions import Call, Reason, Verdict, because

MUCH_WORSE = -0.25  # a loss this large may hide a gain
UNCLEAR = (0.3, 0.7)  # of the way from the symptom to the full gain
FEWEST_STARTS = 5  # two lucky starts and two unlucky ones are too easily had
MOST_STARTS = 4  # on each side


class Figure(Symptom):
    is_all_or_nothing = False

    def score(self, trial: Trial) -> float:
        evidence = self.evidence
        return evidence.judge.gain(evidence.reading(evidence.baseline), evidence.reading(trial))

    def short_of_a_cure(self, changes: list[Call]) -> Verdict | None:
        evidence, trials = self.evidence, self.evidence.trials_with(changes)
        if spoiled := evidence.spoiled(trials[-1]):
            return evidence.verdict("ruled_out", spoiled)
        trial = trials[0]
        suggested = self._suggests(evidence.baseline, trial)
        if suggested == "gain":
            return None

        figures = figures_of(evidence.baseline, trial)
        is_small = suggested == "unclear"
        why = because("small_gain", trials=figures) if is_small else because("no_gain", trials=figures)
        if evidence.tests_a_proved_limit(evidence.running.wanted):
            if evidence.limit_lifted(trial) is False:
                return evidence.verdict("inconclusive", why, because("limit_remains"), after=trial)
            return evidence.verdict("inconclusive", why, because("masked"), after=trial, keep="for_now")
        if is_small:
            return evidence.verdict("inconclusive", why, after=trial)
        return evidence.ruled_out(why, trial)

    def effect(self, changes: list[Call]) -> Effect:
        evidence = self.evidence
        self.measure(changes)
        if evidence.failure(changes):
            return "different"
        trials = evidence.trials_with(changes)
        first = trials[0]
        if self.score(first) < MUCH_WORSE and self._suggests(first, evidence.baseline) == "gain":
            return "different" if evidence.spoiled(first) else "worse"
        if evidence.spoiled(first):  # which may be the very symptom, as when a control fails
            return "same" if evidence.spoiled(evidence.baseline) else "different"
        full_gain = self._full_gain()
        if full_gain is None or first.seq < full_gain.seq:
            return "same"

        # From here on a trial is whichever of the two it is nearer to. One wrong turn costs many restarts,
        # so a speed that lies near the middle is measured once more.
        share = self._share_of(full_gain, [first])
        if evidence.goal.traits.is_speed and UNCLEAR[0] < share < UNCLEAR[1]:
            if len(trials) < 2:
                raise Needs(Try.on_new_start(changes))
            share = self._share_of(full_gain, trials[:2])
        return "gone" if share > 0.5 else "same"

    def is_whole_cure(self, changes: list[Call], *, make_sure: bool = False) -> bool:
        evidence = self.evidence
        effect, trials = self.effect(changes), evidence.trials_with(changes)
        if effect == "gone" and self._is_near_full_gain(trials[0]):
            return True
        if effect == "different" or not make_sure or self._has_no_noise():
            return False
        if len(trials) < 2:
            raise Needs(Try.on_new_start(changes))  # the first may have been a slow start
        return self._is_near_full_gain(trials[1])

    def proof(self, cure: Cure) -> Reason | None:
        evidence, trials = self.evidence, self.evidence.trials_with(cure.changes)
        if evidence.rules.strict:
            return None
        figures, is_plain = figures_of(evidence.baseline, trials[0]), self._is_plain(trials[0])
        may_probe = is_plain and len(trials) == 1 and evidence.tests_a_proved_limit(cure.changes)
        if may_probe and evidence.limit_lifted(trials[0]):
            return because("proved_fault_gone", trials=figures)
        if self._search_has_repeated_it(cure):
            figures = figures_of(evidence.baseline, trials[-1])
            return because("search_repeats", trials=figures, stayed=len(cure.stayed) + 1, went=len(cure.went))
        if is_plain and self._has_no_noise():
            return because("no_noise", trials=figures)
        return None

    def will_do_if_quick(self, trial: Trial) -> bool:
        return self.evidence.healthy(trial) or self._is_plain(trial)

    def control(self, cure: Cure) -> Effect:
        if (trials := self._without_and_with(cure)) is None:
            return "different"
        evidence, (control, cured) = self.evidence, trials
        has_healed = evidence.healthy(control) and not evidence.healthy(evidence.baseline)
        return "gone" if has_healed or self._suggests(control, cured) == "none" else "same"

    def rule_out_chance(self, cure: Cure) -> Reason | Verdict:
        """The server is started without the cure and with it, in turn."""
        evidence, judge = self.evidence, self.evidence.judge
        without, cured = [evidence.baseline, *evidence.trials_with([])], evidence.trials_with(cure.changes)
        if self._suggests(without[1], cured[0]) == "unclear":
            why = because("too_close", trials=figures_of(without[0], cured[0], without[1]))
            return evidence.verdict("inconclusive", why, after=cured[0])
        if len(cured) < len(without):
            raise Needs(Try(cure.changes))

        in_turn = figures_of(*(trial for pair in zip(without, cured, strict=False) for trial in pair))
        sides = evidence.readings(without), evidence.readings(cured)
        gains_on_average = judge.gains_on_average(*sides)
        is_better = judge.beats(*sides) or (gains_on_average and len(without) > 2)
        if is_better and judge.is_certain(*sides):
            return because("gains_in_turn", trials=in_turn)
        if gains_on_average and len(without) < MOST_STARTS:
            raise Needs(Try([]))
        return evidence.verdict("inconclusive", because("within_noise", trials=in_turn), after=cured[-1])

    def _suggests(self, before: Trial, after: Trial) -> Suggestion:
        return self.evidence.judge.effect(self.evidence.reading(before), self.evidence.reading(after))

    def _full_gain(self) -> Trial | None:
        """The first trial that gained."""
        evidence = self.evidence
        usable = (trial for trial in evidence.trials if trial.figures and not evidence.spoiled(trial))
        return next((trial for trial in usable if self._suggests(evidence.baseline, trial) == "gain"), None)

    def _share_of(self, full_gain: Trial, trials: list[Trial]) -> float:
        evidence = self.evidence
        found, full = evidence.readings([evidence.baseline, full_gain])
        return evidence.judge.share_of_gain(found, full, evidence.readings(trials))

    def _is_near_full_gain(self, trial: Trial) -> bool:
        evidence, full_gain = self.evidence, self._full_gain()
        if full_gain is None or self._share_of(full_gain, [trial]) <= UNCLEAR[0]:
            return False
        return evidence.healthy(trial) or not evidence.judge.is_plain(*evidence.readings([trial, full_gain]))

    def _is_plain(self, trial: Trial) -> bool:
        pair = [self.evidence.baseline, trial]
        if any((each.result or {}).get("disturbed") for each in pair):
            return False
        return self.evidence.judge.is_plain(*self.evidence.readings(pair))

    def _has_no_noise(self) -> bool:
        """Another start gave just what the baseline did. Then neither noise nor a restart is a cure."""
        evidence, baseline = self.evidence, self.evidence.baseline
        others = [t for t in evidence.case.trials if t.result is not None and t.start != baseline.start]
        found = evidence.reading(baseline)
        return any(evidence.judge.reproduces(found, other) for other in evidence.readings(others))

    def _search_has_repeated_it(self, cure: Cure) -> bool:
        """Its own trials serve as repeats, where the gap is too wide for their choice to matter."""
        evidence = self.evidence
        without, cured = evidence.readings([evidence.baseline, *cure.stayed]), evidence.readings(cure.went)
        if min(len(without), len(cured)) < 2 or len(without) + len(cured) < FEWEST_STARTS:
            return False
        return evidence.judge.beats(without, cured) and stand_far_apart(without, cured)
