"""The two experiments that narrow down, and what each may say when it ends.

The search finds a cause that nobody listed. The search in order tests one hypothesis, such as "a commit
did it", and is what a playbook calls `bisect`.
"""

import itertools

from orchestrator.ledger.entries import Trial
from orchestrator.method import overrides
from orchestrator.method.evidence import Evidence, Needs, figures_of
from orchestrator.method.narrow import CannotGoOn, Narrowing, NarrowingInOrder, OutOfRestarts, labels
from orchestrator.method.symptom import Symptom
from orchestrator.transcript.actions import (
    ADDITIONS,
    SEARCH,
    STALE_STATE,
    SUSPECTS,
    Arm,
    Ask,
    Call,
    Finding,
    Reason,
    Verdict,
    because,
)
from orchestrator_tools.search.suspects import LAUNCH, OWNERS_INTENT


def search(symptom: Symptom) -> Verdict:
    evidence, narrowing = symptom.evidence, Narrowing(symptom)
    try:
        verdict = symptom.obstacle() or not_allowed(narrowing) or _by_stages(narrowing)
    except CannotGoOn as stop:
        verdict = stop.verdict
    except OutOfRestarts:
        verdict = _with_cleared(narrowing, narrowing.out_of_restarts())
    if verdict.names is None:
        verdict.names = Finding(id=STALE_STATE if _restart_cured(evidence) else SEARCH)
    return _with_trials(narrowing, verdict)


def search_in_order(symptom: Symptom) -> Verdict:
    narrowing = NarrowingInOrder(symptom)
    try:
        verdict = symptom.obstacle() or _in_order(narrowing)
    except CannotGoOn as stop:
        verdict = stop.verdict
    except OutOfRestarts:
        verdict = _with_cleared(narrowing, narrowing.out_of_restarts())
    return _with_trials(narrowing, verdict)


def not_allowed(narrowing: Narrowing, further_restarts: int = 0) -> Verdict | None:
    """One approval serves for all of a search's restarts."""
    evidence = narrowing.evidence
    if evidence.running.is_on_copies:  # which have had theirs
        return None
    if obstacle := evidence.state.subject.restart_obstacle:
        return evidence.verdict("skipped", because("cannot_restart", obstacle=obstacle), cannot_restart=True)
    if evidence.restarts_left <= 0 and not evidence.trials:
        return narrowing.out_of_restarts()
    permission = evidence.running.permission
    if permission is None:
        most = evidence.restarts_left
        usual = narrowing.symptom.usual_restarts(max(len(labels(evidence.spec.arms)), 1)) + further_restarts
        raise Needs(Ask(about=Call(tool=SEARCH), usual_restarts=min(usual, most), most_restarts=most))
    if not permission.granted:
        why = because("not_tested", problem="declined", detail=permission.reason)
        return evidence.verdict("skipped", why)
    return None


def _by_stages(narrowing: Narrowing) -> Verdict:
    all_suspects = narrowing.evidence.spec.arms
    for stage in sorted({each.stage for each in all_suspects}):
        suspects = [each for each in all_suspects if each.stage == stage]
        harmless = []
        if narrowing.symptom.is_all_or_nothing and stage < OWNERS_INTENT:
            # A cleared flag may be one culprit of two, so it stays away.
            harmless = [each for each in narrowing.cleared if each.stage == LAUNCH]
        if curing := narrowing.find_cure(suspects, harmless):
            return _name_the_cause(narrowing, narrowing.fewest(harmless, curing))
    if narrowing.skipped and not narrowing.tried:
        return narrowing.evidence.verdict("skipped")  # the skipped suspects are all that there is to say
    if not any(each.effect == "same" for each in narrowing.tried):
        narrowing.try_plain_restart()
    return _nothing_found(narrowing)


def _name_the_cause(narrowing: Narrowing, guilty: list[Arm]) -> Verdict:
    evidence = narrowing.evidence
    verdict = narrowing.confirm(guilty, narrowing.changes_without(guilty) or [])
    others = len(labels(evidence.spec.arms)) - len(labels(guilty))
    verdict.why.insert(0, because("tried_without", labels=labels(guilty), others=others))
    if verdict.status == "confirmed" or verdict.unproved:
        _blame(narrowing, verdict, guilty)
        verdict.names = _hypothesis_for(evidence, guilty)
        if any(each.is_borrowed for each in guilty):
            verdict.keep = "no"
            verdict.why.append(because("borrowed"))
        innocent = [each for each in _truly_cleared(narrowing) if each not in guilty]
        verdict.also = _ruled_out(evidence, innocent)
    elif verdict.status == "ruled_out":
        verdict.status = "inconclusive"  # these suspects are innocent, which says nothing of the others
    return verdict


def _in_order(narrowing: NarrowingInOrder) -> Verdict:
    suspects = narrowing.evidence.spec.arms
    harmless: list[Arm] = []
    curing = narrowing.find_cure(suspects, harmless)
    if curing is None:
        return _none_of_the_list(narrowing)
    before, deciding = narrowing.deciding(harmless, curing)
    guilty = narrowing.without_the_innocent(before, deciding)
    if guilty:
        others = len(suspects) - len(guilty)
        verdict = narrowing.confirm(guilty, narrowing.changes_to_keep(guilty))
    else:
        guilty, others = deciding, 0
        verdict = narrowing.confirm(guilty, narrowing.changes_without([*before, *deciding]) or [])
        verdict.why.append(because("not_alone"))
    verdict.why.insert(0, because("tried_without", labels=labels(guilty), others=others))
    if len(deciding) > 1 and all(each in guilty for each in deciding):
        verdict.why.append(because("not_parted", labels=labels(deciding)))
    if verdict.status != "ruled_out":
        _blame(narrowing, verdict, guilty)
    return verdict


def _blame(narrowing: Narrowing, verdict: Verdict, guilty: list[Arm]) -> None:
    verdict.culprits = labels(guilty)
    verdict.why += _shares(narrowing, guilty)
    verdict.diff = "\n".join(each.detail for each in guilty if each.detail)


def _shares(narrowing: Narrowing, guilty: list[Arm]) -> list[Reason]:
    """By the trials that left in just one of them, which the halving has made anyway."""
    left: dict[str, float] = {}
    for each in narrowing.tried:
        stayed = [suspect for suspect in guilty if suspect not in each.without]
        if len(stayed) == 1 and each.trial.value:
            left[stayed[0].label] = each.trial.value
    if not narrowing.symptom.has_shares or len(guilty) < 2 or len(left) < len(guilty):
        return []
    shares = [[label, round(100 * value / sum(left.values()))] for label, value in left.items()]
    return [because("shares", shares=sorted(shares, key=lambda share: -left[str(share[0])]))]


def _none_of_the_list(narrowing: Narrowing) -> Verdict:
    evidence, suspects = narrowing.evidence, narrowing.evidence.spec.arms
    if not narrowing.cleared and (failure := evidence.failure(suspects[-1].changes)):
        return evidence.gave_up(failure)
    last, cleared = _last_measured(narrowing), labels(narrowing.cleared)
    left = [label for label in labels(suspects) if label not in cleared]
    if left or last is None:
        why = because("fails_otherwise_without", labels=left)
        return evidence.verdict("inconclusive", why, after=last, cleared=cleared)
    figures = figures_of(evidence.baseline, last)
    if last.figures and evidence.judge.effect(*evidence.readings([evidence.baseline, last])) == "unclear":
        why = because("too_small_to_follow", trials=figures, suspects=len(suspects))
        return evidence.verdict("inconclusive", why, after=last)
    why = because("list_cleared", trials=figures, suspects=len(suspects))
    return evidence.ruled_out(why, last, cleared=cleared)


def _nothing_found(narrowing: Narrowing) -> Verdict:
    evidence = narrowing.evidence
    skipped = [suspect for suspect, _ in narrowing.skipped]
    settled = labels(narrowing.cleared + skipped)
    left = [label for label in labels(evidence.spec.arms) if label not in settled]
    overridden, unseen = labels(_overridden(narrowing)), evidence.unseen_settings()
    if left:
        why = [because("fails_otherwise_without", labels=left)]
    elif not narrowing.cleared:
        why = [because("no_suspects")]
    elif skipped or overridden or unseen:
        why = [because("some_cleared")]
    else:
        why = [because("all_cleared")]
    if overridden:
        why.append(overrides.why_not_cleared(evidence.state, overridden))
    if unseen:
        why.append(because("unseen_not_cleared", settings=unseen))
    if kept := _left_alone(evidence, SUSPECTS):
        why.append(because("never_suspects", labels=kept))
    if named := _left_alone(evidence, ADDITIONS):
        why.append(because("named_and_left", labels=named))
    is_open = bool(left or skipped or overridden or unseen)
    verdict = evidence.verdict(
        "inconclusive" if is_open else "ruled_out", *why, after=_last_measured(narrowing)
    )
    return _with_cleared(narrowing, verdict)


def _left_alone(evidence: Evidence, fact: str) -> list[str]:
    listed = evidence.case.facts.get(evidence.baseline.config, {}).get(fact)
    return list(listed.result.get("kept", [])) if listed and listed.result else []


def _last_measured(narrowing: Narrowing) -> Trial | None:
    return next((each.trial for each in reversed(narrowing.tried) if each.trial.result is not None), None)


def _with_trials(narrowing: Narrowing, verdict: Verdict) -> Verdict:
    if narrowing.skipped:
        skipped = labels([suspect for suspect, _ in narrowing.skipped])
        verdict.why.append(because("skipped_suspects", labels=skipped, detail=narrowing.skipped[0][1].detail))
    failed = 0 if narrowing.symptom.stops_at_first_error else None  # there a failed start is a result
    for each in narrowing.tried:
        verdict.tried.append((labels(each.without), failed if each.trial.value is None else each.trial.value))
    return verdict


def _with_cleared(narrowing: Narrowing, verdict: Verdict) -> Verdict:
    cleared = _truly_cleared(narrowing)
    verdict.cleared, verdict.also = labels(cleared), _ruled_out(narrowing.evidence, cleared)
    return verdict


def _overridden(narrowing: Narrowing) -> list[Arm]:
    return [
        each for each in narrowing.cleared if overrides.overridden(narrowing.evidence.state, each.changes)
    ]


def _truly_cleared(narrowing: Narrowing) -> list[Arm]:
    """A trial really took them away, and the measure could have seen it."""
    blind_to, overridden = set(narrowing.evidence.goal.traits.blind_to), _overridden(narrowing)
    return [
        each for each in narrowing.cleared if not blind_to & set(each.settings) and each not in overridden
    ]


def _ruled_out(evidence: Evidence, cleared: list[Arm]) -> list[Finding]:
    """The ledger's own hypotheses, whose changes were tried along with the other suspects."""
    cited = [trial.seq for trial in evidence.trials]
    own = [each.names.id for each in cleared if each.names and each.names.claim is None]
    return [Finding(id=id, status="ruled_out", evidence=cited) for id in own]


def _hypothesis_for(evidence: Evidence, guilty: list[Arm]) -> Finding:
    first = guilty[0].names or Finding(id=SEARCH)
    if first.claim is None:
        return first  # it is in the ledger already
    ids = (first.id if number == 1 else f"{first.id}-{number}" for number in itertools.count(1))
    unused = next(id for id in ids if id not in evidence.case.hypotheses)
    remedies = [each.names.remedy for each in guilty if each.names and each.names.remedy]
    return Finding(id=unused, claim=first.claim, remedy=" ".join(remedies))


def _restart_cured(evidence: Evidence) -> bool:
    """It did not, if a check has failed on one of our own starts too."""
    controls = evidence.trials_with([])
    has_failed_since = any(not all(trial.passes) and evidence.is_control(trial) for trial in evidence.trials)
    return bool(controls) and evidence.healthy(controls[-1]) and not has_failed_since
