"""Narrows suspects down to those that cause the symptom, by taking them away.

1. Take away many suspects at once. If the same symptom stays, they are all cleared.
   If the trial fails in another way, split them and try each half. One that cannot be taken away is skipped,
   as is an added flag with which the server does not start.
2. Once the symptom goes, halve down to the fewest suspects that cure it. The rest are put back.
3. Confirm that like any other change.

On copies, a round takes away several parts at once, where one server can only try a half.

Any of a set can be taken away together. Suspects in order, such as commits, go from the first one on.
"""

import re
from dataclasses import dataclass
from itertools import pairwise

from orchestrator.ledger.entries import Trial
from orchestrator.method.compare import restart_alone
from orchestrator.method.confirm import confirm
from orchestrator.method.evidence import PLAIN_RESTART, Needs, Try
from orchestrator.method.symptom import Cure, Effect, Symptom
from orchestrator.transcript.actions import RESTART, Arm, Call, Verdict, because
from orchestrator_tools.search.halving import boundary, smallest
from orchestrator_tools.search.suspects import ADDED

MOST_UNPREPARED = 2


class CannotGoOn(Exception):
    def __init__(self, verdict: Verdict) -> None:
        self.verdict = verdict


class OutOfRestarts(Exception):
    """The next trial would take a restart beyond the limit."""


@dataclass(frozen=True)
class Tried:
    without: list[Arm]
    trial: Trial
    effect: Effect


class Narrowing:
    """Over a set."""

    fewest_witnesses = 1  # so many of its trials must show the symptom, to stand in for a control

    def __init__(self, symptom: Symptom) -> None:
        self.symptom, self.evidence = symptom, symptom.evidence
        self.tried: list[Tried] = []
        self.cleared: list[Arm] = []  # the symptom stayed without them
        self.skipped: list[tuple[Arm, Trial]] = []  # each with the trial that was refused

    def changes_without(self, suspects: list[Arm]) -> list[Call] | None:
        """None if there is no way to take just these away."""
        return _merged([call for suspect in suspects for call in suspect.changes]) or [PLAIN_RESTART]

    def find_cure(self, suspects: list[Arm], harmless: list[Arm]) -> list[Arm] | None:
        """Suspects that cure when they go along with the harmless ones. Those that do not join them."""
        parts = self.parts(suspects, self.evidence.width - 1)
        self.side_by_side([[*harmless, *part] for part in [suspects, *parts]])
        effect = self.effect_without([*harmless, *suspects])
        if effect == "gone":
            return self.closer(suspects, harmless, parts)
        if effect == "same":
            harmless += suspects
            self.cleared += suspects
            return None
        beside = [[*harmless, *part] for part in parts]
        if any(self.is_tried(each) and self.cures(each) for each in beside):  # though the whole failed
            return self.closer(suspects, harmless, parts)
        if refused := self.refusal([*harmless, *suspects]):
            if skipped := _refused_among(suspects, refused):
                self.skipped += [(each, refused) for each in skipped]
                rest = [each for each in suspects if each not in skipped]
                return self.find_cure(rest, harmless) if rest else None
        elif unusable := self.unusable_additions(suspects, harmless):
            self.skipped += unusable
            rest = [each for each in suspects if all(each is not skipped for skipped, _ in unusable)]
            return self.find_cure(rest, harmless) if rest else None
        elif self.symptom.is_only_from_a_log():
            self.try_plain_restart()
        if len(suspects) == 1:
            if effect == "worse":
                self.cleared += suspects  # it does good, so it stays in later trials
            return None
        cures = (self.find_cure(part, harmless) for part in parts or _split(suspects, 2))
        return next(filter(None, cures), None)

    def parts(self, suspects: list[Arm], count: int) -> list[list[Arm]]:
        """Those to try at once. None on one server, where `fewest` halves with fewer trials."""
        return _split(suspects, max(count, 2)) if self.evidence.width > 1 and len(suspects) > 1 else []

    def side_by_side(self, sets: list[list[Arm]]) -> None:
        """If the first of these trials is still to be made, others come along with it."""
        trials = [changes for each in sets if (changes := self.changes_without(each))]
        untried = [Try(changes) for changes in trials if not self.evidence.is_tried(changes)]
        is_needed = bool(untried) and untried[0].changes == self.changes_without(sets[0])
        if is_needed and self.evidence.width > 1 and self.evidence.restarts_left > 0:
            raise Needs(untried)

    def closer(self, curing: list[Arm], harmless: list[Arm], parts: list[list[Arm]]) -> list[Arm]:
        """The smallest part that cures by itself, as far as splitting finds one."""
        sets, found = [[*harmless, *part] for part in parts], None
        for at, part in enumerate(parts):
            if found is None:
                self.side_by_side(sets[at:])
            # A part that was tried anyway is read, since it is a witness.
            if (found is None or self.is_tried(sets[at])) and self.cures(sets[at]):
                found = found or part
        return self.closer(found, harmless, self.parts(found, self.evidence.width)) if found else curing

    def fewest(self, harmless: list[Arm], curing: list[Arm]) -> list[Arm]:
        return smallest([*harmless, *curing], self.cures, too_few=len(harmless))

    def confirm(self, guilty: list[Arm], changes: list[Call]) -> Verdict:
        stayed = [each.trial for each in self.tried if each.effect == "same"]
        cure = Cure(
            changes,
            suspects=len({suspect.label for each in self.tried for suspect in each.without}),
            guilty=len(labels(guilty)),
            stayed=stayed if len(stayed) >= self.fewest_witnesses else [],
            went=[each.trial for each in self.tried if each.effect == "gone"],
        )
        return confirm(self.symptom, cure)

    def is_tried(self, suspects: list[Arm]) -> bool:
        return self.evidence.is_tried(self.changes_without(suspects) or [])

    def cures(self, suspects: list[Arm]) -> bool | None:
        effect = self.effect_without(suspects)
        if effect in ("worse", "different"):
            return None
        return effect == "gone"

    def effect_without(self, suspects: list[Arm]) -> Effect:
        changes = self.changes_without(suspects)
        return self.effect_of(changes, suspects) if changes else "different"

    def effect_of(self, changes: list[Call], without: list[Arm]) -> Effect:
        evidence = self.evidence
        try:
            effect = self.symptom.effect(changes)
        except Needs as needs:
            is_repeat = isinstance(needs.need, Try) and needs.need.repeat
            is_reached = evidence.in_force(changes) and (is_repeat or evidence.has_restarted_since_last_trial)
            if evidence.restarts_left <= 0 and not is_reached:
                raise OutOfRestarts from None
            raise

        trial = evidence.failure(changes) or evidence.trials_with(changes)[-1]
        if trial.problem in ("declined", "live_traffic") or self.keeps_being_refused(trial):
            raise CannotGoOn(evidence.gave_up(trial))
        is_new = all(trial is not each.trial for each in self.tried)
        if is_new and trial.problem != "not_prepared":
            self.tried.append(Tried(without, trial, effect))
        return effect

    def refusal(self, suspects: list[Arm]) -> Trial | None:
        """The trial without these, if the host would not even prepare it."""
        changes = self.changes_without(suspects)
        failure = self.evidence.failure(changes) if changes else None
        return failure if failure and failure.problem == "not_prepared" else None

    def unusable_additions(self, suspects: list[Arm], harmless: list[Arm]) -> list[tuple[Arm, Trial]]:
        """If their trial did not start: the added flags that its error names, or the only one that it had."""
        failure = self.evidence.failure(self.changes_without([*harmless, *suspects]) or [])
        if failure is None:
            return []
        added = [each for each in suspects if each.stage == ADDED and _added_flags(each)]
        named = [each for each in added if any(_names(failure.detail, flag) for flag in _added_flags(each))]
        return [(each, failure) for each in (added if len(suspects) == 1 else named)]

    def keeps_being_refused(self, trial: Trial) -> bool:
        """A refusal that keeps coming is about the host, unless it says that it is about some flags."""
        refused = [each for each in self.evidence.trials if each.problem == "not_prepared"]
        unexplained = [each for each in refused if each.unchangeable is None]
        return trial in unexplained[MOST_UNPREPARED - 1 :]

    def try_plain_restart(self) -> None:
        """The launch as it was found, on a fresh start. If that cures, there is nothing to search for."""
        effect = self.effect_without([])
        if refused := self.refusal([]):
            raise CannotGoOn(self.evidence.gave_up(refused))
        if effect == "gone":
            raise CannotGoOn(restart_alone(self.evidence, self.evidence.trials_with([])[-1]))

    def out_of_restarts(self) -> Verdict:
        why = [self.evidence.limit_reached]
        if cures := [each.without for each in self.tried if each.effect == "gone"]:
            why.append(because("went_without", labels=labels(min(cures, key=len))))
        return self.evidence.verdict("inconclusive" if self.tried else "skipped", *why)


class NarrowingInOrder(Narrowing):
    """A suspect's `changes` take it away with all before it, and its `fix`, if it has one, alone."""

    fewest_witnesses = 2  # one slow start may have steered the halving, and cannot be its own witness

    def changes_without(self, suspects: list[Arm]) -> list[Call] | None:
        first = 0  # so many of them are the first of the list
        while first < len(suspects) and suspects[first] is self.evidence.spec.arms[first]:
            first += 1
        if not all(each.fix for each in suspects[first:]):
            return None
        together = suspects[first - 1].changes if first else []
        return _merged([*together, *_fixes(suspects[first:])]) or [PLAIN_RESTART]

    def effect_of(self, changes: list[Call], without: list[Arm]) -> Effect:
        effect = super().effect_of(changes, without)
        return "same" if effect == "worse" else effect  # patches and commits are there to do good

    def parts(self, suspects: list[Arm], count: int) -> list[list[Arm]]:
        return []  # only the first so many can go together

    def find_cure(self, suspects: list[Arm], harmless: list[Arm]) -> list[Arm] | None:
        self.first_round(suspects, harmless)
        return super().find_cure(suspects, harmless)

    def first_round(self, suspects: list[Arm], harmless: list[Arm]) -> None:
        """All of them go, and on further copies those that `deciding` would try next."""
        steps = _steps(0, len(suspects), self.evidence.width - 1)
        self.side_by_side([[*harmless, *suspects[:count]] for count in [len(suspects), *steps]])

    def keeps_being_refused(self, trial: Trial) -> bool:
        return False  # any number of reverts may conflict

    def cures(self, suspects: list[Arm], *, make_sure: bool = False) -> bool | None:
        """Nothing searches these suspects a second time, so half a cure will not do."""
        changes = self.changes_without(suspects)
        if changes is None or self.effect_of(changes, suspects) == "different":
            return None
        return self.symptom.is_whole_cure(changes, make_sure=make_sure)

    def deciding(self, harmless: list[Arm], curing: list[Arm]) -> tuple[list[Arm], list[Arm]]:
        """The suspects before the one that decides, and that one. Several, if no trial can part them."""
        suspects = [*harmless, *curing]
        too_few, enough = len(harmless), len(suspects)
        counts = _steps(too_few, enough, self.evidence.width - 1)
        while counts and self.evidence.width > 1:
            gap = too_few, enough
            for at, count in enumerate(counts):
                self.side_by_side([suspects[:each] for each in counts[at:]])
                if cures := self.cures(suspects[:count]):
                    enough = count
                    break
                too_few = too_few if cures is None else count
            counts = _steps(too_few, enough, self.evidence.width) if (too_few, enough) != gap else []
        too_few, enough = boundary(too_few, enough, lambda n: self.cures(suspects[:n]))
        return suspects[:too_few], suspects[too_few:enough]

    def without_the_innocent(self, before: list[Arm], deciding: list[Arm]) -> list[Arm] | None:
        """The culprits alone. None if those that decide cannot go without all before them."""
        cures_alone = self.cures(deciding)
        if cures_alone is None:
            return None
        guilty = deciding
        if before and not cures_alone:
            guilty = [*smallest(before, lambda some: self.cures([*some, *deciding])), *deciding]
        if self.symptom.is_all_or_nothing and len(deciding) == 1:
            return guilty  # further trials would only give lucky starts more chances
        # One slow start makes an innocent suspect seem needed, so each of several is put to the test.
        for suspect in list(guilty):
            rest = [each for each in guilty if each is not suspect]
            if rest and self.cures(rest, make_sure=True):
                guilty = rest
        return guilty

    def changes_to_keep(self, guilty: list[Arm]) -> list[Call]:
        """Their own fixes, if those cure: a commit is better left reverted than its parent checked out."""
        fixes = _merged(_fixes(guilty))
        if all(each.fix for each in guilty) and self.effect_of(fixes, guilty) == "gone":
            return fixes
        return self.changes_without(guilty) or []


def labels(suspects: list[Arm]) -> list[str]:
    return list(dict.fromkeys(each.label for each in suspects))


def _steps(low: int, high: int, most: int) -> list[int]:
    """Evenly spread between the two."""
    return sorted({low + (high - low) * at // (most + 1) for at in range(1, most + 1)} - {low, high})


def _split(suspects: list[Arm], count: int) -> list[list[Arm]]:
    cuts = [0, *_steps(0, len(suspects), count - 1), len(suspects)]
    return [suspects[start:end] for start, end in pairwise(cuts)]


def _added_flags(suspect: Arm) -> list[str]:
    return [flag for call in suspect.changes for flag in call.args.get("set", {})]


def _names(error: str, flag: str) -> bool:
    """Only its last line: an engine may print its usage first, and that names every flag."""
    last = error.strip().rpartition("\n")[2].replace("_", "-")
    return re.search(rf"(?<![\w]){re.escape(flag.lstrip('-'))}(?![\w-])", last) is not None


def _fixes(suspects: list[Arm]) -> list[Call]:
    return [call for suspect in suspects for call in suspect.fix or []]


def _merged(calls: list[Call]) -> list[Call]:
    """Reverts in one checkout go into one call, since each would move the lines of the next."""
    merged: list[Call] = []
    for call in calls:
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
    return [each for each in suspects if set(each.flags) & set(refused.unchangeable or [])]
