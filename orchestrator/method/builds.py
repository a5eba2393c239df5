"""Finds the build that brought the symptom, and then a way to keep the upgrade.

1. Start older builds until one is good. One that does not start, or fails in another way, is skipped.
2. Halve down to the last good build and the first bad one.
3. What changed between those two is a suspect on the build that was found running.
4. Confirm the change that cures there or, if none does, the last good build.

The way back to that build is an experiment of its own, made once nothing else is left to try.
"""

from collections import deque
from dataclasses import dataclass, field

from orchestrator.ledger.entries import Trial
from orchestrator.method.confirm import confirm
from orchestrator.method.evidence import Evidence, Needs, figures_of
from orchestrator.method.keeping_builds import refusal_to_keep
from orchestrator.method.moves import restart_from_kept
from orchestrator.method.narrow import CannotGoOn, Narrowing, NarrowingInOrder, OutOfRestarts, labels
from orchestrator.method.search import not_allowed
from orchestrator.method.symptom import Cure, Symptom
from orchestrator.transcript.actions import (
    Arm,
    Call,
    Calls,
    Finding,
    Reason,
    Regression,
    Status,
    Verdict,
    because,
)
from orchestrator_tools.search.builds import BuildChanges, build_changes

MOST_BAD_BEFORE_A_GOOD_ONE = 5
USUAL_ON_THE_UPGRADE = 3  # restarts, beside those that find the build


class _OnTheUpgrade(Narrowing):
    def keeps_being_refused(self, trial: Trial) -> bool:
        return False  # any number of releases may fail to install, and that costs no restart


@dataclass
class _Found:
    """What is known so far, which a verdict tells however the experiment ends."""

    regression: Regression | None = None
    why: list[Reason] = field(default_factory=list)


def search_builds(symptom: Symptom) -> Verdict:
    """Its arms are the builds, newest first, so each takes away the upgrades of all before it."""
    builds, upgrade, found = NarrowingInOrder(symptom), _OnTheUpgrade(symptom), _Found()
    try:
        verdict = symptom.obstacle() or not_allowed(builds, USUAL_ON_THE_UPGRADE)
        verdict = verdict or _search(builds, upgrade, found)
    except CannotGoOn as stop:
        verdict = stop.verdict
    except OutOfRestarts:
        verdict = (upgrade if upgrade.tried else builds).out_of_restarts()
        verdict.status = "inconclusive" if symptom.evidence.trials else "skipped"
    if verdict.status != "ruled_out" and not verdict.by_luck:
        verdict.regression, verdict.why = found.regression, found.why + verdict.why
    verdict.why += _skipped(builds)
    return verdict


def _search(builds: NarrowingInOrder, upgrade: Narrowing, found: _Found) -> Verdict:
    evidence, arms = builds.evidence, builds.evidence.spec.arms
    builds.first_round(arms, [])
    good_at = _a_good_one(builds)
    if good_at is None:
        return _none_is_good(builds)
    bad = [arms.index(each.without[-1]) + 1 for each in builds.tried if each.effect == "same"]
    known_bad = max((count for count in bad if count <= good_at), default=0)
    newer, deciding = builds.deciding(arms[:known_bad], arms[known_bad : good_at + 1])

    good, first_bad = deciding[-1], newer[-1].label if newer else None
    regression = found.regression = Regression(
        last_good=good.label,
        first_bad=first_bad or evidence.spec.running_build,
        running=evidence.spec.running_build,
        skipped=labels(deciding[:-1])[::-1],
    )
    changes = _changes(evidence, good.label, first_bad)
    if changes:
        versions = [changes.good_version, changes.bad_version, changes.version]
        names = [regression.last_good, regression.first_bad, regression.running]
        regression.versions = {name: each for name, each in zip(names, versions, strict=True) if each}
        regression.changes = [each.label for each in changes.items] + changes.left
    found.why.append(because("builds_parted", last_good=regression.last_good, first_bad=regression.first_bad))
    if regression.skipped:
        found.why.append(because("builds_not_parted", labels=regression.skipped))

    if changes and (verdict := _keep_the_upgrade(upgrade, changes, len(arms))):
        return verdict
    found.why += _why_not_kept(upgrade, changes)
    verdict = builds.confirm([good], good.changes)
    verdict.keep, verdict.cures = "no", False  # the other suspects come before the way back
    if verdict.status == "confirmed" or verdict.unproved:
        verdict.culprits = [regression.first_bad]
    return verdict


def _a_good_one(builds: NarrowingInOrder) -> int | None:
    """The oldest is likeliest. If that is bad, what broke may have come after it, so a few more are tried."""
    arms, bad = builds.evidence.spec.arms, 0
    for at in reversed(range(len(arms))):
        if (is_good := builds.cures(arms[: at + 1])) is not None:
            break
    else:
        return None
    spans = deque([(0, at)])
    while not is_good and spans and bad + 1 < MOST_BAD_BEFORE_A_GOOD_ONE:
        first, end = spans.popleft()
        if first < end:
            at = (first + end) // 2
            is_good = builds.cures(arms[: at + 1])
            bad += is_good is False
            spans += [(first, at), (at + 1, end)]
    return at if is_good else None


def _none_is_good(builds: NarrowingInOrder) -> Verdict:
    evidence = builds.evidence
    bad = [each for each in builds.tried if each.effect == "same"]
    if not bad:
        return evidence.verdict("inconclusive" if builds.tried else "skipped", because("no_build_usable"))
    names = labels([each.without[-1] for each in bad])
    why = [because("no_build_is_good", labels=names)]
    if untried := [each.label for each in evidence.spec.arms if not evidence.is_tried(each.changes)]:
        why.append(because("builds_not_tried", labels=untried[::-1]))
    status: Status = "ruled_out" if len(names) == len(evidence.spec.arms) else "inconclusive"
    return evidence.verdict(status, *why, after=bad[-1].trial)


def _changes(evidence: Evidence, good: str, bad: str | None) -> BuildChanges | None:
    """None if they cannot be read. A fact is filed under whichever trial was running then."""
    for known in evidence.case.facts.values():
        read = known.get(build_changes.name)
        if read and read.seq > evidence.running.began:
            return BuildChanges.model_validate(read.result) if read.result else None
    args = {"good": good, "bad": bad} | restart_from_kept(evidence.state, []).args
    raise Needs(Calls(calls=[Call(tool=build_changes.name, args=args)], facts=[build_changes.name]))


def _keep_the_upgrade(upgrade: Narrowing, changes: BuildChanges, builds: int) -> Verdict | None:
    """None if none of the changes is to blame."""
    suspects = [
        Arm(
            label=each.label,
            changes=[Call(tool=each.tool, args=each.args)],
            stage=each.stage,
            remedy=each.remedy,
        )
        for each in changes.items
    ]
    harmless: list[Arm] = []
    for stage in dict.fromkeys(each.stage for each in suspects):
        if curing := upgrade.find_cure([each for each in suspects if each.stage == stage], harmless):
            break
    else:
        return None

    guilty = upgrade.fewest(harmless, curing)
    cure = Cure(
        upgrade.changes_without(guilty) or [],
        suspects=builds * len(suspects),  # luck could have pointed at any change after any build
        guilty=len(guilty),
        stayed=[each.trial for each in upgrade.tried if each.effect == "same"],
        went=[each.trial for each in upgrade.tried if each.effect == "gone"],
    )
    verdict = confirm(upgrade.symptom, cure)
    verdict.why.insert(0, because("upgrade_kept", labels=labels(guilty)))
    if verdict.status == "confirmed" or verdict.unproved:
        verdict.culprits = labels(guilty)
        remedy = " ".join(each.remedy for each in guilty)
        verdict.names = Finding(id=upgrade.evidence.spec.hypothesis, remedy=remedy)
    return verdict


def _why_not_kept(upgrade: Narrowing, changes: BuildChanges | None) -> list[Reason]:
    if changes is None:
        return [because("changes_unread")]
    cleared = labels(upgrade.cleared)
    left = [each.label for each in changes.items if each.label not in cleared] + changes.left
    why = [because("changes_cleared", labels=cleared)] if cleared else []
    why += [because("changes_left", labels=left)] if left else []
    return why or [because("nothing_changed")]


def _skipped(builds: NarrowingInOrder) -> list[Reason]:
    evidence, why = builds.evidence, []
    otherwise = [each.trial for each in builds.tried if each.effect == "different"]
    for arm in reversed(evidence.spec.arms):
        failure = evidence.failure(arm.changes)
        if failure and (failure in otherwise or not failure.attempted):
            why.append(because("build_skipped", label=arm.label, detail=failure.detail))
        elif trial := next((each for each in evidence.trials_with(arm.changes) if each in otherwise), None):
            why.append(because("build_fails_otherwise", label=arm.label, failure=trial.failure))
    return why


def go_back(symptom: Symptom) -> Verdict:
    """To the last good build, for good. The question comes first, since a no then costs no restart."""
    evidence, (good,) = symptom.evidence, symptom.evidence.spec.arms
    if refused := refusal_to_keep(evidence, good.changes):
        return evidence.verdict("skipped", refused)
    effect = symptom.effect(good.changes)
    if failure := evidence.failure(good.changes):
        return evidence.gave_up(failure)
    trial, earlier = (
        evidence.trials_with(good.changes)[-1],
        evidence.case.hypotheses[evidence.spec.hypothesis],
    )
    figures = figures_of(evidence.baseline, trial)
    if effect != "gone":
        return evidence.verdict("inconclusive", because("way_back_failed", trials=figures), after=trial)
    assert earlier.verdict is not None
    known = earlier.verdict.model_dump(include={"regression", "culprits", "unproved"})
    return evidence.works(earlier.status, because("went_back", trials=figures), after=trial, **known)
