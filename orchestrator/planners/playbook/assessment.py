"""What the probes say of each hypothesis, and which experiment is worth the next restart."""

from dataclasses import dataclass

from orchestrator.ledger import entries, facts
from orchestrator.ledger.entries import BY_PROBES
from orchestrator.ledger.state import State
from orchestrator.playbook import trials
from orchestrator.playbook.expressions import Scope, sentence, truth
from orchestrator.playbook.schema import Hypothesis, Playbook
from orchestrator.transcript.actions import Experiment, Finding, Status

PROVED, SUSPECTED, OPEN = range(3)


@dataclass
class Assessed:
    spec: Hypothesis
    status: Status
    proved: bool
    reason: str
    evidence: list[int]
    settled: bool  # by the judge, against the baseline as it is now
    next: Experiment | None = None

    @property
    def rank(self) -> int:
        return PROVED if self.proved else SUSPECTED if self.status == "suspected" else OPEN

    @property
    def live(self) -> bool:
        return self.status in ("open", "suspected")


class Assessment:
    def __init__(self, playbook: Playbook, state: State, names: Scope) -> None:
        self.state, self.names = state, names
        self.healthy = facts.is_healthy(state, state.baseline)
        self.gone = self.healthy and not facts.is_doubted(state)
        self.all = [self._assess(spec) for spec in playbook.hypotheses if applies_to_engine(spec, names)]

    def _assess(self, spec: Hypothesis) -> Assessed:
        state, entry = self.state, self.state.hypotheses[spec.id]
        status, deciding = self._by_probes(spec)
        proved = status == "suspected" and deciding == spec.proves_if
        found = "false" if deciding == spec.proves_if else "true"
        reasons = {
            "skipped": "Does not apply as the server is set up now.",
            "suspected": sentence(spec.because, self.names) or f"A probe found: {_one_line(deciding)}",
            "ruled_out": f"{BY_PROBES}: `{_one_line(deciding)}` is {found}.",
        }
        cited = facts.evidence(state, deciding) or [state.baseline.seq if state.baseline else 0]
        settled = entry.status == "confirmed" or entry.tested_era == state.era or bool(entry.fix)
        settled |= self.gone and bool(entry.tested)
        if state.goal and state.goal.traits.kind == "yes_no":
            settled |= entry.status == "inconclusive"  # its remedy may have led on to a later error
        assessed = Assessed(spec, status, proved, reasons.get(status, ""), cited if deciding else [], settled)
        if assessed.live and not self.healthy:
            assessed.next = self._next(assessed)
        return assessed

    def _by_probes(self, spec: Hypothesis) -> tuple[Status, str | None]:
        """An unknown decides nothing."""
        if truth(spec.when, self.names) is False:
            return "skipped", spec.when
        if proves := truth(spec.proves_if, self.names):
            return "suspected", spec.proves_if
        if truth(spec.ruled_out_if, self.names):
            return "ruled_out", spec.ruled_out_if
        if truth(spec.suspect_if, self.names):
            return "suspected", spec.suspect_if
        if proves is False and spec.suspect_if is None and spec.ruled_out_if is None:
            return "ruled_out", spec.proves_if
        return "open", None

    def _next(self, assessed: Assessed) -> Experiment | None:
        state, spec = self.state, assessed.spec
        entry = state.hypotheses[spec.id]
        if spec.observe and not assessed.proved and entry.observed != state.era and not assessed.settled:
            return trials.observation(spec, self.names)
        if spec.proves_if and not assessed.proved and spec.suspect_if is None:
            return None  # its only test is a proof, and guessing at one wastes a restart
        experiment = trials.experiment(spec, self.names, assessed.proved)
        if experiment is None:
            return None
        if state.goal and state.goal.traits.kind == "yes_no":
            return self._with_earlier_remedies(experiment)
        is_new = all(experiment.arms != earlier.arms for earlier in entry.tested)
        still_capped = (
            entry.status == "confirmed" and assessed.proved and is_new and entry.fix[-1].key in state.config()
        )
        return experiment if not assessed.settled or still_capped else None

    def _with_earlier_remedies(self, experiment: Experiment) -> Experiment | None:
        """A start can fail for two reasons, and the second shows only once the first is mended."""
        tried = [each for entry in self.state.hypotheses.values() for each in entry.tested]
        own = [call for arm in experiment.arms for call in arm.changes]
        if any(
            each.hypothesis == experiment.hypothesis and own[-1] in each.arms[-1].changes for each in tried
        ):
            return None
        earlier = [
            each
            for each in tried
            if each.gone_if and self.state.hypotheses[each.hypothesis].status == "inconclusive"
        ]
        carried = list({call.key: call for each in earlier for call in each.arms[0].changes}.values())
        arms = [arm.model_copy(update={"changes": carried + arm.changes}) for arm in experiment.arms]
        along = sorted({each.hypothesis for each in earlier} - {experiment.hypothesis})
        return experiment.model_copy(update={"arms": arms, "along": along})

    @property
    def cure_was_put_back(self) -> bool:
        return any(
            e.status == "confirmed" and e.verdict and e.verdict.cures for e in self.state.hypotheses.values()
        )

    @property
    def explained(self) -> bool:
        """A cause is known that we cannot or may not fix."""
        unfixable = [each for each in self.all if each.proved and each.next is None and not each.settled]
        return bool(unfixable) or self.cure_was_put_back

    def worth_trying(self) -> list[Assessed]:
        """Proofs, suspects, then the rest; by tier, then by restarts. A known cause ends the guessing."""
        ready = [each for each in self.all if each.next and (each.proved or not self.explained)]
        ordered = sorted(
            ready, key=lambda each: (each.rank, each.spec.tier, len(each.next.arms if each.next else []))
        )
        return [] if self.cure_was_put_back else ordered

    def findings(self, final: bool) -> list[Finding]:
        """The changes that bring the ledger up to date."""
        changed = []
        for assessed in (each for each in self.all if not each.settled):
            finding, entry = self._finding(assessed, final), self.state.hypotheses[assessed.spec.id]
            if self.gone and entry.status == "ruled_out" and assessed.live and not assessed.proved:
                continue  # it was cleared while there was still a symptom to explain
            if _gist(finding) != _gist(entry):
                changed.append(finding)
        return changed

    def _finding(self, assessed: Assessed, final: bool) -> Finding:
        finding = describe(assessed.spec, self.names)
        finding.status, finding.reason, finding.evidence = assessed.status, assessed.reason, assessed.evidence
        finding.diagnosed = assessed.proved and not self.gone
        if assessed.spec.last_resort and assessed.status == "suspected" and not assessed.proved:
            finding.diagnosed = finding.by_elimination = final and self._nothing_else_remains()
            if finding.diagnosed:
                return finding
            finding.status, finding.reason, finding.evidence = "open", "", []
        if not assessed.live or not (final or self.gone):
            return finding
        if self.gone:
            finding.status = "skipped"
            finding.reason = (
                "The symptom was gone before its turn." if self.state.restarts else "The server is healthy."
            )
        elif finding.status == "open":
            finding.status, finding.reason = "skipped", self._why_untested(assessed)
        elif not assessed.proved or assessed.spec.experiment:
            finding.untested = self._why_untested(assessed)
        return finding

    def _why_untested(self, assessed: Assessed) -> str:
        if self.healthy:
            return "Our workload is healthy, so no experiment on it could show a gain."
        if assessed.spec.last_resort and assessed.status == "suspected":
            return "It is a diagnosis of last resort, and likelier causes are not ruled out."
        if assessed.next:
            return "Another cause explains the symptom, so no restart was spent on it."
        if assessed.spec.experiment:
            return "Its experiment needs something that the probes could not see."
        return "No probe could settle it, and no experiment can test it."

    def _nothing_else_remains(self) -> bool:
        tried = [entry for entry in self.state.hypotheses.values() if entry.tested]
        no_figure = [
            entry for entry in tried if entry.untested or not entry.verdict or entry.verdict.after is None
        ]
        unseen = [
            each for each in self.all if each.status == "open" and each.spec.tier == 1 and not each.settled
        ]
        return not (self.explained or self.healthy or no_figure or unseen)


def _gist(each: Finding | entries.Hypothesis) -> tuple[object, ...]:
    """Without our own wording, so that a run recorded in other words still decides the same."""
    because = each.reason if each.status == "suspected" else ""
    words = (text or "" for text in (each.claim, each.remedy, because))
    return (each.status, each.diagnosed, bool(each.untested), bool(each.evidence), *words)


def _one_line(expression: str | None) -> str:
    return " ".join((expression or "").split())


def applies_to_engine(spec: Hypothesis, names: Scope) -> bool:
    return spec.engines is None or names.get("engine") in (None, *spec.engines)


def describe(spec: Hypothesis, names: Scope) -> Finding:
    claim, remedy = (sentence(text, names) or text for text in (spec.claim, spec.remedy))
    return Finding(id=spec.id, claim=claim, tier=spec.tier, remedy=remedy)
