"""What a search says: when it asks for approval, and when it ends."""

import itertools
import math
from dataclasses import dataclass, field
from typing import Any

from orchestrator.ledger.entries import Trial
from orchestrator.ledger.restart_edits import launch_edits
from orchestrator.method import overrides
from orchestrator.method.designs import lucky_starts
from orchestrator.method.evidence import Evidence, Next
from orchestrator.method.figures import count, some_of
from orchestrator.transcript import events as e
from orchestrator.transcript.actions import SEARCH, SUSPECTS, Arm, Finding, Status, Verdict
from orchestrator_tools.contract import Preview
from orchestrator_tools.search.suspects import OWNERS_INTENT

GUESSED_START_S = 60


@dataclass
class Progress:
    """How far a search has got."""

    tried: list[tuple[list[Arm], Trial]] = field(default_factory=list)  # what each trial took away
    cleared: list[Arm] = field(default_factory=list)  # the symptom stayed without them
    skipped: list[tuple[Arm, Trial]] = field(default_factory=list)  # each with the trial that was refused


class SearchWords:
    NOTHING_NAMED = Finding(
        id=SEARCH, claim="A flag, a variable, a local edit or a default feature causes the symptom."
    )
    STALE_STATE = Finding(
        id="stale-state", claim="The running process had gone bad, and the same launch is fine when fresh."
    )

    def __init__(self, evidence: Evidence, progress: Progress) -> None:
        self._evidence, self._progress = evidence, progress
        self._suspects = evidence.spec.arms

    def for_approval(self) -> Preview:
        evidence, labels = self._evidence, _labels(self._suspects)
        most = evidence.rules.max_restarts - evidence.state.subject.restarts
        usual = min(most, self._usual_restarts(max(len(labels), 1)))
        start_s = self._last_start_s()
        minutes = math.ceil(usual * ((start_s or GUESSED_START_S) + evidence.baseline.seconds) / 60)
        guess = "" if start_s else ", if a start takes a minute"
        cost = (
            f"One culprit takes about {count(usual, 'restart')} and {minutes} min{guess}. "
            f"It takes {count(most, 'restart')} at most, and one more to put the server back."
        )
        if not labels:
            return Preview(summary="Restart the server as it is, since its launch holds no suspect")
        warnings = [cost, "The smallest change that cures is kept, and all else is put back."]
        if settings := dict.fromkeys(
            name.replace("_", " ") for arm in self._suspects for name in arm.settings
        ):
            warnings.append(f"Meanwhile, clients meet a server with other settings: {', '.join(settings)}.")
        if intent := _labels([arm for arm in self._suspects if arm.stage >= OWNERS_INTENT]):
            last = "If nothing else cures, clients also get answers without these, one at a time"
            warnings.append(f"{last}: {some_of(intent)}.")
        return Preview(
            summary="Search for the cause: restart the server several times, with some of these taken away",
            diff="\n".join(dict.fromkeys(map(_for_approval, self._suspects))),
            warnings=warnings,
        )

    def _usual_restarts(self, suspects: int) -> int:
        evidence = self._evidence
        shows_a_figure = (evidence.baseline.result or {}).get("figure") is not None
        may_be_luck = evidence.case.is_check and lucky_starts.may_decide(evidence) and not shows_a_figure
        if may_be_luck and not evidence.is_quick:
            return len(lucky_starts.starts_to_come(0, 1, lucky_starts.allowed_chance(suspects, 1)))
        return math.ceil(math.log2(suspects)) + 2

    def _last_start_s(self) -> float | None:
        state = self._evidence.state
        for event in reversed(state.events.values()):
            change = state.changes.get(event.change) if isinstance(event, e.Verified) else None
            if change and change.is_restart and change.status == "in_force":
                return event.time - state.events[change.step].time
        return None

    def lead(self, guilty: list[Arm]) -> str:
        others = len(set(_labels(self._suspects)) - set(_labels(guilty)))
        in_place = f", and with the other {others} in place" if others > 1 else ""
        return f"Tried without {' and '.join(_labels(guilty))}{in_place}. "

    def found(self, guilty: list[Arm]) -> dict[str, Any]:
        return {
            "names": self._name(guilty),
            "culprit": " and ".join(_labels(guilty)),
            "diff": "\n".join(arm.detail for arm in guilty if arm.detail),
            "also": self._ruled_out([arm for arm in self._truly_cleared() if arm not in guilty]),
            "table": self._table(),
        }

    def named(self, step: Next) -> Next:
        """A suspect that fails its confirmation is not named as the cause."""
        if not isinstance(step, Verdict):
            return step
        step = step.model_copy(update={"reason": step.reason + self._skipped()})
        if step.names:
            return step
        names = self.STALE_STATE if self._restart_cured() else self.NOTHING_NAMED
        status = "inconclusive" if step.status == "ruled_out" else step.status
        return step.model_copy(update={"names": names, "status": status, "table": self._table()})

    def _restart_cured(self) -> bool:
        """It did not, if a check has failed on one of our own starts too."""
        evidence = self._evidence
        control = next(reversed(evidence.blocks([])), None)
        has_failed_since = any(
            not all(trial.passes) and evidence.is_control(trial) for trial in evidence.trials
        )
        return control is not None and evidence.healthy(control) and not has_failed_since

    def _name(self, guilty: list[Arm]) -> Finding:
        first = guilty[0].names or self.NOTHING_NAMED
        if first.claim is None:
            return first  # a hypothesis that is in the ledger already
        known = self._evidence.case.hypotheses
        ids = (first.id if number == 1 else f"{first.id}-{number}" for number in itertools.count(1))
        remedies = [arm.names.remedy for arm in guilty if arm.names and arm.names.remedy]
        return Finding(
            id=next(id for id in ids if id not in known), claim=first.claim, remedy=" ".join(remedies)
        )

    def nothing_found(self) -> Verdict:
        evidence, progress = self._evidence, self._progress
        skipped = [arm for arm, _ in progress.skipped]
        left = [
            label for label in _labels(self._suspects) if label not in _labels(progress.cleared + skipped)
        ]
        overridden = _labels(self._overridden())
        if left:
            words = (
                f"Without these the server fails in another way, so they are not cleared: {some_of(left)}."
            )
        elif progress.cleared and (skipped or overridden):
            words = "The symptom stays without the suspects that could be taken away."
        elif progress.cleared:
            words = "No suspect is to blame: the symptom stays when they are taken away."
        else:
            words = "The launch holds nothing that could be taken away, and a restart changes nothing."
        if overridden:
            words += f" {overrides.why_not_cleared(evidence.state, some_of(overridden, 20))}"
        if unseen := evidence.unseen_settings():
            words += (
                f" This measure cannot see the {' or '.join(unseen).replace('_', ' ')}, which is not cleared."
            )
        if untouched := self._never_suspects():
            words += f" A search never takes these away, so they are untested: {', '.join(untouched)}."
        if skipped:
            words += f"{self._skipped()} {progress.skipped[0][1].detail}"
        measured = next((trial for _, trial in reversed(progress.tried) if trial.result is not None), None)
        status: Status = "inconclusive" if left or skipped or overridden else "ruled_out"
        return evidence.verdict(status, words, measured, **self._so_far())

    def _skipped(self) -> str:
        if labels := _labels([arm for arm, _ in self._progress.skipped]):
            return f" These could not be taken away, so they were skipped: {some_of(labels, 20)}."
        return ""

    def _never_suspects(self) -> list[str]:
        listed = self._evidence.case.facts.get(self._evidence.baseline.config, {}).get(SUSPECTS)
        return list(listed.result.get("kept", [])) if listed and listed.result else []

    def out_of_restarts(self, cure: list[Arm] | None) -> Verdict:
        evidence = self._evidence
        words = f"The limit of {count(evidence.rules.max_restarts, 'restart')} (--max-restarts) was reached."
        if cure:
            words += f" It went without these, so the cause may be one: {some_of(_labels(cure), 20)}."
        status: Status = "inconclusive" if self._progress.tried else "skipped"
        return evidence.verdict(status, words + self._skipped(), None, **self._so_far())

    def _overridden(self) -> list[Arm]:
        state = self._evidence.state
        return [arm for arm in self._progress.cleared if overrides.overridden(state, arm.changes)]

    def _truly_cleared(self) -> list[Arm]:
        """A trial really took them away, and the measure could have seen it."""
        blind_to, overridden = set(self._evidence.goal.traits.blind_to), self._overridden()
        seen = [arm for arm in self._progress.cleared if not blind_to & set(arm.settings)]
        return [arm for arm in seen if arm not in overridden]

    def _so_far(self) -> dict[str, Any]:
        cleared = self._truly_cleared()
        return {
            "names": self.NOTHING_NAMED,
            "cleared": _labels(cleared),
            "also": self._ruled_out(cleared),
            "table": self._table(),
        }

    def _ruled_out(self, cleared: list[Arm]) -> list[Finding]:
        """The ledger's own hypotheses, whose changes were tried along with the other suspects."""
        cited = [trial.seq for trial in self._evidence.trials]
        reason = "The search tried its change along with others, and the symptom stayed."
        own = [arm.names.id for arm in cleared if arm.names and arm.names.claim is None]
        return [Finding(id=id, status="ruled_out", reason=reason, evidence=cited) for id in own]

    def _table(self) -> list[tuple[str, float | None]]:
        tried = self._progress.tried
        if not tried:
            return []
        is_start = self._evidence.case.is_start
        rows = [("as found", self._evidence.baseline.value)]
        for suspects, trial in tried:
            label = f"without {some_of(_labels(suspects), 3)}" if suspects else "restarted as it was"
            rows.append((label, 0 if is_start and trial.value is None else trial.value))
        return rows


def _for_approval(suspect: Arm) -> str:
    """A hypothesis's id does not say what would be done to the server, so its change is spelled out."""
    if suspect.names is None or suspect.names.claim is not None:
        return f"- {suspect.label}"
    edits = launch_edits(suspect.changes)
    words = [f"without {name}" if value is None else f"{name} = {value}" for _, name, value in edits]
    return f"- {suspect.label} ({', '.join(words)})"


def _labels(suspects: list[Arm]) -> list[str]:
    return list(dict.fromkeys(arm.label for arm in suspects))
