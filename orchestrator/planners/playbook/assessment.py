"""What the probes say of each hypothesis, and which experiment is worth the next restart."""

from dataclasses import dataclass

from orchestrator.ledger import entries, facts
from orchestrator.ledger.state import State, launch_changes
from orchestrator.method import symptoms
from orchestrator.method.baseline import is_too_close_to_tell
from orchestrator.method.outcome import symptom_is_gone
from orchestrator.planners.playbook.gone_along import gone_along
from orchestrator.playbook import trials
from orchestrator.playbook.assess import assess
from orchestrator.playbook.expressions import Scope, sentence, truth
from orchestrator.playbook.probes import applies_to_engine
from orchestrator.playbook.schema import Hypothesis, Playbook
from orchestrator.transcript.actions import REGRESSION, RESTART, Experiment, Finding, Status

PROVED, SUSPECTED, OPEN = range(3)
NO_YARDSTICK = "Nothing shows that the symptom is there, so only a proved fault is worth a restart."


@dataclass
class Assessed:
    spec: Hypothesis
    status: Status
    proved: bool
    reason: str
    evidence: list[int]
    settled: bool  # by the judge, against the baseline as it is now
    next: Experiment | None = None
    gone_along: bool = False

    @property
    def rank(self) -> int:
        return PROVED if self.proved else SUSPECTED if self.status == "suspected" else OPEN

    @property
    def live(self) -> bool:
        return self.status in ("open", "suspected")

    @property
    def is_guess(self) -> bool:
        """Nothing speaks for it, and one trial tests it."""
        return self.rank == OPEN and self.next is not None and self.next.design == "compare"

    @property
    def is_plain_guess(self) -> bool:
        """A guess that changes something, unlike a mere restart. A search tries many such at once."""
        changes = self.next.arms[0].changes if self.is_guess and self.next else []
        return bool(launch_changes(changes)) or any(call.tool != RESTART for call in changes)


class Assessment:
    def __init__(self, playbook: Playbook, state: State, names: Scope, refusal: str | None = None) -> None:
        self.state, self.case, self.names = state, state.case, names
        self.refusal = refusal  # of every change
        self.let, self.sources = playbook.let, facts.sources(state)
        self.symptom = symptoms.kind_of(state.case)
        self.searches = playbook.search is not None and truth(playbook.search.when, names) is not False
        self.healthy = facts.is_healthy(state, state.baseline) or is_too_close_to_tell(state)
        self.gone = symptom_is_gone(state)
        self.has_no_yardstick = facts.has_no_yardstick(state)
        self.all = [self._assess(spec) for spec in playbook.hypotheses if applies_to_engine(spec, names)]

    def _assess(self, spec: Hypothesis) -> Assessed:
        state, reading = self.state, assess(spec, self.names, self.let, self.sources)
        cited = reading.evidence or [state.baseline.seq if state.baseline else 0]
        assessed = Assessed(
            spec=spec,
            status=reading.status,
            proved=reading.proved,
            reason=reading.reason,
            evidence=[] if reading.status == "open" else cited,
            settled=self._is_settled(self.case.hypotheses[spec.id]),
        )
        is_untested = not self.case.hypotheses[spec.id].tested
        if reading.status == "ruled_out" and is_untested and (gone := gone_along(spec, state)):
            assessed.status, assessed.reason, assessed.gone_along = "inconclusive", gone.reason, True
            assessed.evidence = sorted({*gone.evidence, *cited})
        # A fault that took a measurement of its own to prove does not show on our healthy workload.
        shows_elsewhere = bool(spec.facts) and facts.is_doubted(state)
        could_gain = not self.healthy or (self._counts_though_healthy(assessed) and not shows_elsewhere)
        if assessed.live and could_gain:
            assessed.next = self._next(assessed)
        return assessed

    def _is_settled(self, entry: entries.Hypothesis) -> bool:
        is_judged = entry.status == "confirmed" or entry.tested_against == self.case.baseline_number
        # A remedy for a failed start may have led on to a later error.
        has_had_its_turn = self.symptom.stops_at_first_error and entry.status == "inconclusive"
        return is_judged or bool(entry.fix) or (self.gone and bool(entry.tested)) or has_had_its_turn

    def _counts_though_healthy(self, assessed: Assessed) -> bool:
        """A threshold cannot define health, so a proved fault is reported and tested whatever the figure."""
        return assessed.proved and not self.symptom.is_all_or_nothing

    def _next(self, assessed: Assessed) -> Experiment | None:
        spec, entry = assessed.spec, self.case.hypotheses[assessed.spec.id]
        is_unobserved = entry.observed_against != self.case.baseline_number
        if spec.observe and is_unobserved and not (assessed.proved or assessed.settled):
            return trials.observation(spec, self.names)
        if spec.proves_if and not assessed.proved and spec.suspect_if is None:
            return None  # its only test is a proof, and guessing at one wastes a restart
        experiment = trials.experiment(spec, self.names, assessed.proved)
        if experiment is None:
            return None
        if self.symptom.stops_at_first_error:
            return self._with_earlier_remedies(experiment)
        went_with_others = bool(entry.tested and (entry.tested[-1].along or entry.tested[-1].carries))
        if not assessed.settled or (went_with_others and not entry.fix):  # one of those may have spoiled it
            return experiment
        # A limit that was raised, and is still proved to bind, is raised again.
        is_new = all(experiment.arms != earlier.arms for earlier in entry.tested)
        fix_is_kept = (
            entry.status == "confirmed" and bool(entry.fix) and entry.fix[-1].key in self.state.config()
        )
        return experiment if fix_is_kept and assessed.proved and is_new else None

    def _with_earlier_remedies(self, experiment: Experiment) -> Experiment | None:
        """A start can fail for two reasons, and the second shows only once the first is mended."""
        hypotheses = self.case.hypotheses
        tried = [each for entry in hypotheses.values() for each in entry.tested if each.design != "search"]
        last_change = experiment.arms[-1].changes[-1]
        own = [each for each in tried if each.hypothesis == experiment.hypothesis]
        if any(last_change in each.arms[-1].changes for each in own):
            return None
        earlier = [
            each for each in tried if each.gone_if and hypotheses[each.hypothesis].status == "inconclusive"
        ]
        carried = list({call.key: call for each in earlier for call in each.arms[0].changes}.values())
        arms = [arm.model_copy(update={"changes": carried + arm.changes}) for arm in experiment.arms]
        along = sorted({each.hypothesis for each in earlier} - {experiment.hypothesis})
        return experiment.model_copy(update={"arms": arms, "along": along})

    @property
    def cure_was_put_back(self) -> bool:
        confirmed = [each for each in self.case.hypotheses.values() if each.status == "confirmed"]
        cures = [each.verdict for each in confirmed if each.verdict and each.verdict.cures]
        return any(verdict.keep == "no" for verdict in cures)

    @property
    def explained(self) -> bool:
        """A cause is known that we cannot or may not fix."""
        unfixable = [each for each in self.all if each.proved and each.next is None and not each.settled]
        return self.cure_was_put_back or not all(map(self._restates_the_symptom, unfixable))

    def _restates_the_symptom(self, assessed: Assessed) -> bool:
        """A proof that reads only the measurement says what is wrong, and not why."""
        if self.symptom.names_its_cause:
            return False
        return not facts.reads_a_fact(self.state, assessed.spec.proves_if)

    @property
    def may_search(self) -> bool:
        baseline = self.state.baseline
        # With no reference to compare it with, a figure is not healthy, and no symptom either.
        has_symptom = baseline is not None and (
            bool(baseline.passes) or facts.meets_goal(self.state, baseline) is False
        )
        return self.searches and has_symptom and not self.healthy

    @property
    def wants_search(self) -> bool:
        is_spent = self.state.config() in self.case.searched
        # An error's wording can mislead: a flag can make a sound model look damaged. And with the server
        # down, a trial harms nobody.
        is_explained = self.explained and not self.symptom.names_its_cause
        return self.may_search and not (is_explained or is_spent)

    def worth_trying(self) -> list[Assessed]:
        """Proofs, suspects, then the rest; by tier, then by restarts. A known cause ends the guessing."""
        if self.cure_was_put_back:
            return []
        ready = [each for each in self.all if each.next and (each.proved or not self.explained)]
        return sorted(
            ready, key=lambda each: (each.rank, each.spec.tier, len(each.next.arms if each.next else []))
        )

    def findings(self, final: bool) -> list[Finding]:
        """The changes that bring the ledger up to date."""
        changed = []
        for assessed in (each for each in self.all if not each.settled):
            finding, entry = self._finding(assessed, final), self.case.hypotheses[assessed.spec.id]
            if self.gone and entry.status == "ruled_out" and assessed.live and not assessed.proved:
                continue  # it was cleared while there was still a symptom to explain
            if _gist(finding) != _gist(entry):
                changed.append(finding)
        return changed

    def _finding(self, assessed: Assessed, final: bool) -> Finding:
        finding = describe(assessed.spec, self.names)
        finding.status, finding.reason, finding.evidence = assessed.status, assessed.reason, assessed.evidence
        finding.gone_along = assessed.gone_along
        is_moot = self.gone and not self._counts_though_healthy(assessed)
        finding.diagnosed = assessed.proved and not is_moot
        if assessed.spec.last_resort and assessed.status == "suspected" and not assessed.proved:
            finding.diagnosed = finding.by_elimination = final and self._nothing_else_remains()
            if finding.diagnosed:
                return finding
            finding.status, finding.reason, finding.evidence = "open", "", []
        if not assessed.live or not (final or is_moot):
            return finding

        has_restarted = self.state.has_restarted_in_this_case
        if is_moot and self.has_no_yardstick:
            if finding.status == "suspected":
                finding.untested = NO_YARDSTICK
            else:
                finding.status, finding.reason = "skipped", NO_YARDSTICK
        elif is_moot and not (self._is_strong_lead(finding) and not has_restarted):
            finding.status = "skipped"
            finding.reason = (
                "The symptom was gone before its turn." if has_restarted else "The server is healthy."
            )
        elif finding.status == "open":
            finding.status, finding.reason = "skipped", self._why_untested(assessed)
        elif not assessed.proved or assessed.spec.experiment:
            finding.untested = self._why_untested(assessed)
        return finding

    def _is_strong_lead(self, finding: Finding) -> bool:
        is_likely = finding.status == "suspected" and finding.tier == 1
        return is_likely and self.symptom.may_hide_a_fault

    def _why_untested(self, assessed: Assessed) -> str:
        if is_too_close_to_tell(self.state) and assessed.next is None:
            return "It is not sure that the symptom is there, so no restart was spent on it."
        if self.healthy and assessed.next is None:
            return "Our workload is healthy, so no experiment on it could show a gain."
        if assessed.spec.last_resort and assessed.status == "suspected":
            return "It is a diagnosis of last resort, and likelier causes are not ruled out."
        if assessed.next:
            return self.refusal or "Another cause explains the symptom, so no restart was spent on it."
        if assessed.spec.experiment:
            return "Its experiment does not apply here, or needs something that the probes could not see."
        return "No probe could settle it, and no experiment can test it."

    def _nothing_else_remains(self) -> bool:
        tried = [entry for entry in self.case.hypotheses.values() if entry.tested]
        lacks_a_figure = bool(self.refusal) or any(
            entry.untested or not _gave_a_figure(entry) for entry in tried
        )
        is_unseen = any(
            each.status == "open" and each.spec.tier == 1 and not each.settled for each in self.all
        )
        is_a_regression = any(entry.id == REGRESSION and entry.is_cause for entry in tried)
        return not (self.explained or self.healthy or lacks_a_figure or is_unseen or is_a_regression)


def _gave_a_figure(entry: entries.Hypothesis) -> bool:
    if entry.verdict is None:
        return entry.status == "ruled_out" and entry.tested[-1].design == "search"
    return entry.verdict.after is not None


def _gist(each: Finding | entries.Hypothesis) -> tuple[object, ...]:
    """Without our own wording, so that a run recorded in other words still decides the same."""
    because = each.reason if each.status == "suspected" else ""
    words = (text or "" for text in (each.claim, each.remedy, because))
    return (each.status, each.diagnosed, bool(each.untested), bool(each.evidence), *words)


def describe(spec: Hypothesis, names: Scope) -> Finding:
    claim, remedy = (sentence(text, names) or text for text in (spec.claim, spec.remedy))
    return Finding(id=spec.id, claim=claim, tier=spec.tier, remedy=remedy)
