"""Finds a cause that nobody listed, by taking suspects away until the symptom goes.

1. Take away all the suspects of a stage at once. If the same symptom stays, they are all cleared.
   If the trial fails in another way, split them and try each half. One that cannot be taken away is skipped.
2. Once the symptom goes, halve down to the fewest suspects that cure it. The rest are put back.
3. Confirm that like any other change.

The search reads as one straight procedure. Where it needs a trial that has not been made, it raises
`_Pause`; once the trial is in the ledger, it starts again from the top and gets further.
"""

from orchestrator.ledger.entries import Trial
from orchestrator.method.designs import check, compare, start
from orchestrator.method.designs.search_words import Progress, SearchWords
from orchestrator.method.evidence import PLAIN_RESTART, Evidence, Next, Symptom, Try
from orchestrator.method.judge import stand_far_apart
from orchestrator.transcript.actions import RESTART, SEARCH, Arm, Ask, Call
from orchestrator_tools.search.halving import smallest
from orchestrator_tools.search.suspects import LAUNCH, OWNERS_INTENT

MUCH_WORSE = -0.25  # a loss this large may hide a gain, so it is another symptom
UNCLEAR = (0.3, 0.7)  # of the way from the symptom to the full gain
MOST_UNPREPARED = 2
FEWEST_STARTS = 5  # two lucky starts and two unlucky ones are too easily had


class _Pause(Exception):
    def __init__(self, step: Next) -> None:
        self.step = step


def search(evidence: Evidence) -> Next:
    if evidence.case.is_check and (verdict := check.cannot_be_judged(evidence)):
        return verdict.model_copy(update={"names": SearchWords.NOTHING_NAMED})
    if obstacle := evidence.state.subject.restart_obstacle:
        return evidence.verdict("skipped", obstacle, cannot_restart=True, names=SearchWords.NOTHING_NAMED)
    try:
        return _Search(evidence).run()
    except _Pause as pause:
        return pause.step


def changes_of(suspects: list[Arm]) -> list[Call]:
    """Reverts in one checkout go into one call, since each would move the lines of the next."""
    merged: list[Call] = []
    for call in (call for suspect in suspects for call in suspect.changes):
        rest = {name: value for name, value in call.args.items() if name != "ids"}
        twin = next((each for each in merged if each.args == rest | {"ids": each.args.get("ids")}), None)
        if twin and "ids" in call.args:
            twin.args["ids"] = [*twin.args["ids"], *call.args["ids"]]
        elif call.tool == RESTART or call not in merged:
            merged.append(call.model_copy(deep=True))
    return merged


def _refused_among(suspects: list[Arm], refused: Trial) -> list[Arm]:
    """Those for which a trial was refused. Empty if that is not known."""
    if len(suspects) == 1:
        return suspects
    return [arm for arm in suspects if set(arm.flags) & set(refused.unchangeable or [])]


class _Search:
    def __init__(self, evidence: Evidence) -> None:
        self.evidence = evidence
        self.progress = Progress()
        self.words = SearchWords(evidence, self.progress)
        self.cure: list[Arm] | None = None  # the fewest suspects known to cure
        self.full_gain: Trial | None = None  # the first trial that cured a figure

    def run(self) -> Next:
        evidence = self.evidence
        self.require_approval()
        for stage in sorted({arm.stage for arm in evidence.spec.arms}):
            suspects = [arm for arm in evidence.spec.arms if arm.stage == stage]
            harmless = self.may_be_masked() if stage < OWNERS_INTENT else []
            if curing := self.find_cure(suspects, harmless):
                return self.confirm(smallest([*harmless, *curing], self.cures, too_few=len(harmless)))
        if not any(self.symptom_without(suspects) == "same" for suspects, _ in self.progress.tried):
            self.try_plain_restart()
        return self.words.nothing_found()

    def may_be_masked(self) -> list[Arm]:
        """Half a cure moves a figure, but not a check or a start. There, cleared flags stay away."""
        is_all_or_nothing = self.evidence.case.is_check or self.evidence.case.is_start
        return [arm for arm in self.progress.cleared if is_all_or_nothing and arm.stage == LAUNCH]

    def require_approval(self) -> None:
        evidence, permission = self.evidence, self.evidence.running.permission
        if evidence.state.subject.restarts >= evidence.rules.max_restarts and not evidence.trials:
            raise _Pause(self.words.out_of_restarts(None))
        if permission is None:
            raise _Pause(Ask(about=Call(tool=SEARCH), preview=self.words.for_approval()))
        if not permission.granted:
            why = f"Not tested: {permission.reason}"
            raise _Pause(evidence.verdict("skipped", why, names=self.words.NOTHING_NAMED))

    def find_cure(self, suspects: list[Arm], harmless: list[Arm]) -> list[Arm] | None:
        """Suspects that cure when they go along with the harmless ones. Those that do not join them."""
        symptom = self.symptom_without([*harmless, *suspects])
        if symptom == "gone":
            return suspects
        if symptom == "same":
            harmless += suspects
            self.progress.cleared += suspects
            return None
        failure = self.evidence.failure(changes_of([*harmless, *suspects]))
        if failure and failure.problem == "not_prepared":
            if skipped := _refused_among(suspects, failure):
                self.progress.skipped += [(arm, failure) for arm in skipped]
                rest = [arm for arm in suspects if arm not in skipped]
                return self.find_cure(rest, harmless) if rest else None
        elif self.evidence.case.is_start and start.own_plain_start(self.evidence) is None:
            self.try_plain_restart()  # the error that we compare with is only from an old log
        if len(suspects) == 1:
            if self.is_only_worse(changes_of([*harmless, *suspects])):
                self.progress.cleared += suspects  # it does good, so it stays in later trials
            return None
        half = len(suspects) // 2
        return self.find_cure(suspects[:half], harmless) or self.find_cure(suspects[half:], harmless)

    def is_only_worse(self, changes: list[Call]) -> bool:
        """Of a trial with another symptom: whether that was no more than a worse figure."""
        evidence, blocks = self.evidence, self.evidence.blocks(changes)
        has_figure = bool(blocks) and not (evidence.case.is_check or evidence.case.is_start)
        return has_figure and not evidence.spoiled(blocks[0])

    def cures(self, suspects: list[Arm]) -> bool | None:
        return {"gone": True, "same": False, "different": None}[self.symptom_without(suspects)]

    def symptom_without(self, suspects: list[Arm]) -> Symptom:
        evidence, changes = self.evidence, changes_of(suspects) or [PLAIN_RESTART]
        symptom = self.symptom_with(changes)
        if isinstance(symptom, Try):
            needs_restart = not (symptom.repeat and evidence.in_force(changes))
            has_restarted = evidence.has_restarted_since_last_trial
            is_reached = has_restarted and evidence.in_force(changes)
            if (
                needs_restart
                and not is_reached
                and evidence.state.subject.restarts >= evidence.rules.max_restarts
            ):
                raise _Pause(self.words.out_of_restarts(self.cure))
            raise _Pause(symptom)

        trial = evidence.failure(changes) or evidence.blocks(changes)[-1]
        self.stop_if_it_cannot_go_on(trial)
        if trial.problem != "not_prepared" and all(
            trial is not earlier for _, earlier in self.progress.tried
        ):
            self.progress.tried.append((suspects, trial))
        if symptom == "gone" and (self.cure is None or len(suspects) < len(self.cure)):
            self.cure = suspects
        return symptom

    def symptom_with(self, changes: list[Call]) -> Try | Symptom:
        evidence = self.evidence
        if evidence.case.is_check:
            return check.symptom_with(evidence, changes)
        if evidence.case.is_start:
            return start.symptom_with(evidence, changes)
        if evidence.failure(changes):
            return "different"
        blocks = evidence.blocks(changes)
        return self.symptom_in(blocks, changes) if blocks else Try(changes)

    def symptom_in(self, blocks: list[Trial], changes: list[Call]) -> Try | Symptom:
        evidence, judge = self.evidence, self.evidence.judge
        found, now = evidence.reading(evidence.baseline), evidence.reading(blocks[0])
        is_much_worse = judge.gain(found, now) < MUCH_WORSE and judge.effect(now, found) == "gain"
        if is_much_worse:
            return "different"
        if evidence.spoiled(blocks[0]):  # which may be the very symptom, as when a control fails
            return "same" if evidence.spoiled(evidence.baseline) else "different"
        if self.full_gain is None:
            if judge.effect(found, now) != "gain":
                return "same"
            self.full_gain = blocks[0]

        # From here on a trial is whichever of the two it is nearer to. One wrong turn costs many restarts,
        # so a speed that lies near the middle is measured once more.
        full = evidence.reading(self.full_gain)
        where = judge.share_of_gain(found, full, [now])
        if evidence.goal.traits.is_speed and UNCLEAR[0] < where < UNCLEAR[1]:
            if len(blocks) < 2:
                return Try.on_new_start(changes)
            where = judge.share_of_gain(found, full, evidence.readings(blocks[:2]))
        return "gone" if where > 0.5 else "same"

    def stop_if_it_cannot_go_on(self, trial: Trial) -> None:
        """A refusal that keeps coming is about the host, unless it says that it is about some flags."""
        refused = [each for each in self.evidence.trials if each.problem == "not_prepared"]
        unprepared = [each for each in refused if each.unchangeable is None]
        keeps_being_refused = trial in unprepared[MOST_UNPREPARED - 1 :]
        if trial.problem in ("declined", "live_traffic") or keeps_being_refused:
            raise _Pause(self.evidence.gave_up(trial, names=self.words.NOTHING_NAMED))

    def try_plain_restart(self) -> None:
        """The launch as it was found, on a fresh start. If that cures, there is nothing to search for."""
        evidence = self.evidence
        symptom, refused = self.symptom_without([]), evidence.failure([])
        if refused and refused.problem == "not_prepared":
            raise _Pause(evidence.gave_up(refused, names=self.words.NOTHING_NAMED))
        if symptom != "gone":
            return
        verdict = compare.restart_alone(evidence, evidence.blocks([])[-1])
        raise _Pause(verdict.model_copy(update={"names": self.words.STALE_STATE}))

    def confirm(self, guilty: list[Arm]) -> Next:
        evidence, changes = self.evidence, changes_of(guilty)
        lead, found = self.words.lead(guilty), self.words.found(guilty)
        if evidence.case.is_start:
            step = self.confirm_start(changes, lead, found)
        elif evidence.case.is_check:
            tried = {arm.label for suspects, _ in self.progress.tried for arm in suspects}
            named = {arm.label for arm in guilty}
            step = check.confirm(evidence, changes, lead, suspects=len(tried), guilty=len(named), **found)
        else:
            step = self.confirm_figure(changes, lead, found)
        return self.words.named(step)

    def confirm_start(self, changes: list[Call], lead: str, found: dict[str, object]) -> Next:
        evidence = self.evidence
        failed = [
            trial for suspects, trial in self.progress.tried if self.symptom_without(suspects) == "same"
        ]
        has_control = start.own_plain_start(evidence) is not None or any(map(evidence.is_control, failed))
        if not has_control and not evidence.is_quick:
            self.try_plain_restart()
        if not evidence.in_force(changes):
            return Try(changes)
        words, block = f"{lead}The server starts and generates.", evidence.blocks(changes)[-1]
        if evidence.is_quick and not has_control:
            return evidence.kept_unproved(words, block, **found)
        return evidence.confirmed(f"{words} With it, a fresh start fails.", block, **found)

    def confirm_figure(self, changes: list[Call], lead: str, found: dict[str, object]) -> Next:
        """The search's own trials serve as repeats, where the gap is too wide for their choice to matter."""
        evidence, judge = self.evidence, self.evidence.judge
        sides: dict[Symptom, list[Trial]] = {"gone": [], "same": [evidence.baseline], "different": []}
        for suspects, trial in self.progress.tried:
            sides[self.symptom_without(suspects)].append(trial)
        a, b = evidence.readings(sides["same"]), evidence.readings(sides["gone"])
        has_repeats = min(len(a), len(b)) > 1 and len(a) + len(b) >= FEWEST_STARTS
        if has_repeats and not evidence.rules.strict and judge.beats(a, b) and stand_far_apart(a, b):
            if not evidence.in_force(changes):
                return Try(changes)
            block = evidence.blocks(changes)[-1]
            starts = f"{len(a)} starts with it, {len(b)} without"
            words = f"{lead}{evidence.story(evidence.baseline, block)} ({starts})."
            return evidence.confirmed(words, block, **found)
        return compare.confirm(evidence, changes, lead, **found)
