"""The part of the fold that tracks facts, measurements and hypotheses."""

from orchestrator.ledger.entries import Config, Hypothesis, Lane, Running, Trial
from orchestrator.ledger.facts import is_healthy
from orchestrator.ledger.state import State
from orchestrator.transcript import actions as a
from orchestrator.transcript import events as e


def fold(state: State, lane: Lane, event: e.Event) -> None:
    match event:
        case e.Probed() | e.Measured() if event.error and event.error.by == "interruption":
            pass
        case e.Probed(fact=None):
            lane.outcomes.append(event.error is None)
        case e.Probed(error=e.Failure(by="user")):
            pass  # not a fact about the host: it is asked again once the user has acted
        case e.Probed(fact=str(name)):
            observing = state.experiment and state.experiment.spec.design == "observe"
            config = state.config() if observing or not state.experiment else state.config_in_force()
            state.facts.setdefault(config, {})[name] = event
        case e.Measured():
            _measured(state, event)
        case e.Decided(step=a.SetGoal(goal=goal)):
            if state.goal and (last := state.last_known) and not is_healthy(state, last):
                state.left_unmet.append((state.goal, state.value(last)))
            state.goal, state.trials, state.facts = goal, [], {}
            state.era += 1
        case e.Decided(step=a.Update(findings=findings)):
            config = state.config()
            for finding in findings:
                _update(state, finding, config)
        case e.Decided(step=a.Experiment() as spec) if state.baseline:
            by_playbook = event.by == "playbook"
            state.experiment = Running(spec, lane.id, event.seq, state.baseline, state.restarts, by_playbook)
        case e.Decided(step=a.Apply(trial=list(trial))) if state.experiment:
            state.experiment.wanted = trial
        case e.Decided(step=a.Conclude()) if lane.id == e.MAIN or (lane.task and lane.task.playbook):
            _end_probation(state)
        case e.Judged() if state.experiment:
            _judged(state, state.experiment, event.verdict)
            lane.outcomes.append(True)


def _measured(state: State, event: e.Measured) -> None:
    earlier = state.value(state.baseline)
    trial = Trial(
        event.seq, state.config_in_force(), event.result, event.error.message if event.error else ""
    )
    if event.result is not None and state.value(trial) is None:
        trial.result, trial.error = None, f"the measurement gave no {state.goal.metric if state.goal else ''}"
    if state.experiment and (event.result or {}).get("from_log"):
        trial.result, trial.error = None, "other people's requests came in, so no load was sent"
    trial.restarted = state.restarts > 0
    state.trials.append(trial)
    if state.experiment:
        state.experiment.restarts_at_last_trial = state.restarts
    now = state.value(state.baseline)
    if (
        earlier is not None
        and now is not None
        and abs(now - earlier) > state.started.rules.min_gain * earlier
    ):
        state.facts.pop(state.config(), None)  # a restart alone moved the baseline
        state.era += 1


def _update(state: State, finding: a.Finding, config: Config) -> None:
    hypothesis = state.hypotheses.setdefault(finding.id, Hypothesis(finding.id))
    hypothesis.claim = finding.claim or hypothesis.claim
    hypothesis.remedy = finding.remedy or hypothesis.remedy
    hypothesis.tier = finding.tier or hypothesis.tier
    if finding.status is not None:
        hypothesis.status, hypothesis.reason = finding.status, finding.reason or ""
        hypothesis.evidence = finding.evidence
        hypothesis.diagnosed, hypothesis.untested = finding.diagnosed, finding.untested
        hypothesis.by_elimination, hypothesis.config = finding.by_elimination, config


def _judged(state: State, running: Running, verdict: a.Verdict) -> None:
    state.experiment = None
    spec = running.spec
    starting = state.goal is not None and state.goal.traits.kind == "yes_no"
    if starting and verdict.status == "inconclusive" and verdict.keep == "no":
        state.facts.pop(state.config(), None)  # the failed start has left a newer error in the log
        state.era += 1
    if spec.report_only:
        state.compared[spec.hypothesis] = state.trials[-1].result if verdict.after is not None else None
        return
    hypothesis = state.hypotheses.setdefault(spec.hypothesis, Hypothesis(spec.hypothesis))
    if verdict.keep != "no":
        _keep(state, running, hypothesis, on_probation=verdict.keep == "for_now")
    if spec.design == "observe":
        hypothesis.observed = state.era
        if verdict.status is None:
            return
    if verdict.status is None:  # stopped part-way: as good as never tried
        hypothesis.untested = verdict.reason
        return
    hypothesis.tested.append(spec)
    hypothesis.config = running.baseline.config
    hypothesis.tested_era = state.era
    if hypothesis.status == "confirmed" and verdict.keep == "no":
        hypothesis.reason += f" A further step was not kept: {verdict.reason}"
        return
    along = [h for h in state.hypotheses.values() if h.id in spec.along and verdict.status == "confirmed"]
    earlier = hypothesis.verdict
    for each in [hypothesis, *along]:
        _set_status(each, verdict)
    if verdict.status == "confirmed" and not running.by_playbook:
        _hold_to_what_was_tested(state, running, hypothesis, earlier)
    if verdict.status == "confirmed" or verdict.keep != "no":
        hypothesis.fix, hypothesis.command = running.wanted, state.command


def _hold_to_what_was_tested(
    state: State, running: Running, hypothesis: Hypothesis, earlier: a.Verdict | None
) -> None:
    """The judge confirms changes. A model's own words for them may be about something else."""
    made = [c for c in state.changes.values() if c.trial == running.wanted and c.step > running.began]
    summaries = {change.call.key if not change.is_restart else "": change.preview.summary for change in made}
    hypothesis.remedy = "; ".join(summaries.values())
    if earlier and earlier.status == "ruled_out":
        hypothesis.reason += f" An earlier experiment had ruled it out: {earlier.reason}"


def _set_status(hypothesis: Hypothesis, verdict: a.Verdict) -> None:
    if verdict.status == "skipped":
        hypothesis.untested = verdict.reason
        if hypothesis.status == "suspected":
            return
    probed = hypothesis.reason if hypothesis.status in ("suspected", "confirmed") else ""
    hypothesis.reason = f"{probed} {verdict.reason}".strip()
    hypothesis.evidence = sorted({*hypothesis.evidence, *verdict.evidence})
    hypothesis.status, hypothesis.verdict = verdict.status or hypothesis.status, verdict
    hypothesis.diagnosed &= verdict.status == "inconclusive"


def _keep(state: State, running: Running, hypothesis: Hypothesis, on_probation: bool) -> None:
    if not on_probation:
        for id in state.on_probation:
            masked = state.hypotheses[id]
            masked.reason += f" It stays, since {hypothesis.id} was confirmed with it in force."
        state.on_probation = []
    elif not state.on_probation:
        state.on_probation = [hypothesis.id]
        state.firm_launch, state.firm_baseline = state.kept_launch, running.baseline
    else:
        state.on_probation.append(hypothesis.id)
    for change in state.loose_edits():
        change.kept = True
    state.kept_launch = state.launch or []
    state.era += 1


def _end_probation(state: State) -> None:
    """Nothing was confirmed on top of these changes, so they go back like any other experiment."""
    for id in state.on_probation:
        hypothesis = state.hypotheses[id]
        for change in state.edits():
            change.kept &= change.call not in hypothesis.fix
        state.kept_launch = state.firm_launch
        explained = any(
            (other.diagnosed and not other.by_elimination) or other.status == "confirmed"
            for other in state.hypotheses.values()
            if other.id not in state.on_probation
        )
        if not explained and hypothesis.status != "confirmed":
            hypothesis.status, hypothesis.diagnosed = "ruled_out", False
            hypothesis.reason += " The defect is real, but nothing shows that it causes the symptom."
    state.on_probation = []
