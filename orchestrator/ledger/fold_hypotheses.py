"""The part of the fold that writes findings and verdicts into hypotheses, and keeps their fixes."""

from orchestrator.ledger import fold_changes
from orchestrator.ledger.entries import Hypothesis, Provisional, Running
from orchestrator.ledger.state import State
from orchestrator.transcript import actions as a


def entry(state: State, id: str) -> Hypothesis:
    """The hypothesis in the current case. One from an earlier case comes along, open again."""
    if id not in state.case.hypotheses:
        earlier = state.hypothesis(id)
        state.case.hypotheses[id] = earlier.reopened() if earlier else Hypothesis(id)
    return state.case.hypotheses[id]


def update(state: State, findings: list[a.Finding], by: str) -> None:
    for finding in findings:
        hypothesis = _described(state, finding)
        hypothesis.by_playbook |= by == "playbook"
        if finding.status is None:
            continue
        # What was cleared with fewer changes does not come to depend on later ones by being cleared again.
        is_cleared_again = hypothesis.status == finding.status == "ruled_out"
        if not (is_cleared_again and set(hypothesis.config) <= set(state.config())):
            hypothesis.config = state.config()
        hypothesis.status, hypothesis.reason = finding.status, finding.reason or ""
        hypothesis.evidence, hypothesis.gone_along = finding.evidence, finding.gone_along
        hypothesis.diagnosed, hypothesis.by_elimination = finding.diagnosed, finding.by_elimination
        hypothesis.untested, hypothesis.by_probes = finding.untested, by == "playbook"


def _described(state: State, finding: a.Finding) -> Hypothesis:
    hypothesis = entry(state, finding.id)
    hypothesis.claim = finding.claim or hypothesis.claim
    hypothesis.remedy = finding.remedy or hypothesis.remedy
    hypothesis.tier = finding.tier or hypothesis.tier
    return hypothesis


def judged(state: State, running: Running, verdict: a.Verdict) -> None:
    case, spec = state.case, running.spec
    if case.is_start and verdict.status == "inconclusive" and verdict.keep == "no":
        case.facts.pop(state.config(), None)  # the failed start has left a newer error in the log
        case.baseline_number += 1
    if spec.report_only:
        case.compared[spec.hypothesis] = case.trials[-1].result if verdict.after is not None else None
        return
    if spec.design == "search" and verdict.status is not None:
        case.searched.add(running.baseline.config)
    hypothesis = _described(state, verdict.names or a.Finding(id=spec.hypothesis))
    ran_on = (running.is_on_copies and state.copy_with(state.config(running.wanted))) or state.subject
    if verdict.keep != "no":
        _keep(state, running, hypothesis, provisionally=verdict.keep == "for_now")
    if spec.design == "observe":
        hypothesis.observed_against = case.baseline_number
    if verdict.status is not None:
        _tested(state, running, hypothesis, verdict, ran_on.command)
    elif spec.design != "observe":
        hypothesis.untested = verdict.reason  # stopped part-way: as good as never tried


def _tested(
    state: State, running: Running, hypothesis: Hypothesis, verdict: a.Verdict, command: str | None
) -> None:
    update(state, verdict.also, by="method")
    for each in [hypothesis, *(entry(state, finding.id) for finding in verdict.also)]:
        each.tested.append(running.spec)
        each.config, each.tested_against = running.baseline.config, state.case.baseline_number
    if hypothesis.status == "confirmed" and verdict.keep == "no":
        hypothesis.not_kept.append(verdict)
        return

    earlier, is_confirmed = hypothesis.verdict, verdict.status == "confirmed"
    _set_status(hypothesis, verdict)
    if is_confirmed:
        for other in state.case.hypotheses.values():
            if other.id in running.spec.along:
                _set_status(other, verdict)
    if is_confirmed or verdict.keep != "no":
        hypothesis.fix, hypothesis.command = running.wanted, command
    if hypothesis.fix and not running.by_playbook:
        # The judge confirms changes. A model's own words for them may be about something else.
        hypothesis.remedy = _what_was_tested(state, running)
        hypothesis.overturned = earlier if earlier and earlier.status == "ruled_out" else None


def _what_was_tested(state: State, running: Running) -> str:
    made = [c for c in state.changes_anywhere() if c.trial == running.wanted and c.step > running.began]
    summaries = {"" if change.is_restart else change.call.key: change.preview.summary for change in made}
    return "; ".join(summaries.values())


def _set_status(hypothesis: Hypothesis, verdict: a.Verdict) -> None:
    if verdict.status == "skipped":
        hypothesis.untested = verdict.reason
        if hypothesis.status == "suspected":
            return
    grounds = hypothesis.reason if hypothesis.status in ("suspected", "confirmed") else ""
    hypothesis.reason = f"{grounds} {verdict.reason}".strip()
    hypothesis.evidence = sorted({*hypothesis.evidence, *verdict.evidence})
    hypothesis.status, hypothesis.verdict = verdict.status or hypothesis.status, verdict
    hypothesis.diagnosed &= verdict.status == "inconclusive"
    hypothesis.by_probes = hypothesis.gone_along = False


def _keep(state: State, running: Running, hypothesis: Hypothesis, provisionally: bool) -> None:
    if provisionally:
        before = Provisional([], state.subject.kept_launch, running.baseline, state.copies.proved)
        state.provisional = state.provisional or before
        state.provisional.hypotheses.append(hypothesis)
    elif state.provisional:
        for masked in state.provisional.hypotheses:
            masked.stays_for = hypothesis.id
        state.provisional = None
    if running.is_on_copies:
        state.copies.proved = state.copies.proved + [call for call in running.wanted if call.args]
        for copy in state.running_copies():
            copy.trial = [] if copy.config == state.config() else copy.trial
    else:
        fold_changes.keep_what_is_in_force(state)
    state.case.baseline_number += 1


def drop_provisional_fixes(state: State) -> None:
    """No cause was confirmed with these in force, so they are put back like any other experiment."""
    if state.provisional is None:
        return
    for hypothesis in state.provisional.hypotheses:
        hypothesis.dropped = True
        for change in state.edits():
            change.kept &= change.call not in hypothesis.fix
    state.copies.proved = [call for call in state.copies.proved if call in state.provisional.proved_before]
    state.subject.kept_launch, state.provisional = state.provisional.launch_before, None
