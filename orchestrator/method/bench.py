"""An experiment's view of the ledger: the blocks so far, and how to put a result into words."""

from dataclasses import dataclass
from typing import Any

from orchestrator.ledger import facts
from orchestrator.ledger.entries import Running, Trial
from orchestrator.ledger.figures import figure, metric_name
from orchestrator.ledger.state import State
from orchestrator.method.judge import Judge, Reading
from orchestrator.playbook.expressions import truth
from orchestrator.transcript.actions import Call, Calls, Status, Verdict

COLLAPSED_VARIETY = 0.5  # output this much more repetitive than before is broken, however fast


@dataclass(frozen=True)
class Try:
    """Reach these changes and take one more block there, or read some facts instead."""

    changes: list[Call]
    instead: Calls | None = None


Next = Try | Calls | Verdict


class Bench:
    def __init__(self, state: State, running: Running) -> None:
        assert state.goal is not None
        self.state, self.goal, self.running, self.spec = state, state.goal, running, running.spec
        self.baseline = running.baseline
        self.rules = state.started.rules
        self.judge = Judge(self.goal.traits, self.rules)
        self.trials = [trial for trial in state.trials if trial.seq > running.began]

    def blocks(self, changes: list[Call]) -> list[Trial]:
        """This experiment's measurements with exactly these changes."""
        config = self.state.config(changes)
        return [trial for trial in self.trials if trial.config == config and trial.result is not None]

    def failure(self, changes: list[Call]) -> Trial | None:
        config = self.state.config(changes)
        return next((t for t in self.trials if t.config == config and t.result is None), None)

    def in_force(self, changes: list[Call]) -> bool:
        return self.state.config(changes) == self.state.config_in_force()

    def reading(self, trial: Trial) -> Reading:
        samples = (trial.result or {}).get("samples", {}).get(self.goal.metric, [])
        return Reading(self.state.value(trial) or 0, samples)

    def readings(self, trials: list[Trial]) -> list[Reading]:
        return [self.reading(trial) for trial in trials]

    def healthy(self, trial: Trial) -> bool:
        return facts.is_healthy(self.state, trial)

    def spoiled(self, trial: Trial) -> str | None:
        result, before = trial.result or {}, (self.baseline.result or {}).get("variety")
        if before and result.get("variety") is not None and result["variety"] < COLLAPSED_VARIETY * before:
            return "the output collapsed into repetition"
        spoiled: str | None = result.get("spoiled")
        return spoiled

    def story(self, *trials: Trial) -> str:
        values = " → ".join(figure(self.state.value(trial)) for trial in trials)
        return f"{metric_name(self.goal.metric).capitalize().replace('Tok/s', 'Speed in tok/s')} {values}"

    def verdict(self, status: Status | None, reason: str, after: Trial | None = None, **more: Any) -> Verdict:
        if any((trial.result or {}).get("disturbed") for trial in [self.baseline, *self.trials]):
            reason += " Other traffic ran during the measurement."
        if self.goal.traits.is_speed and after and (chores := self._chores_since_baseline()):
            reason += f" This spans a second change, which may account for part of it: {chores}."
        return Verdict(
            status=status,
            reason=reason,
            evidence=[self.baseline.seq, *(trial.seq for trial in self.trials)],
            before=self.state.value(self.baseline),
            after=self.state.value(after),
            **more,
        )

    def gave_up(self, failure: Trial) -> Verdict:
        if not failure.attempted:
            return self.verdict("skipped", f"Not tested: {failure.error}")
        return self.verdict("inconclusive", f"The trial failed, which clears nothing: {failure.error}")

    def confirmed(self, reason: str, block: Trial, **more: Any) -> Verdict:
        """The cause is confirmed. Whether its fix stays is the goal's `keep_if` to say."""
        before = self.state.firm_baseline if self.state.on_probation else self.baseline
        names = facts.scope(self.state, block) | {"before": facts.scope(self.state, before)}
        keep = truth(self.goal.keep_if, names) is not False
        cures = self.healthy(block)
        if not keep:
            speeds = [figure((trial.result or {}).get("tok_s")) for trial in (before, block) if trial]
            reason += f" It is not worth keeping alone: it fails `{self.goal.keep_if}`"
            reason += f" (tok/s {' → '.join(speeds)})."
        # Half a cure may pay once the other half is found, so it stays for the rest of the search.
        stays = "yes" if keep else "no" if cures else "for_now"
        return self.verdict("confirmed", reason, block, keep=stays, cures=cures, **more)

    def _chores_since_baseline(self) -> str:
        chores = [c for c in self.state.edits() if c.chore and c.step > self.baseline.seq]
        return "; ".join(change.preview.summary for change in chores)
