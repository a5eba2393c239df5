"""What an experiment has measured so far, and how it puts a verdict into words."""

from dataclasses import dataclass
from typing import Any, Literal

from orchestrator.ledger import facts
from orchestrator.ledger.entries import Change, Running, Trial
from orchestrator.ledger.state import State
from orchestrator.method import overrides
from orchestrator.method.figures import count, metric_name, metric_value, problem_words
from orchestrator.method.judge import Judge, Reading
from orchestrator.playbook.expressions import truth
from orchestrator.playbook.reasons import with_values
from orchestrator.transcript.actions import RESTART, Ask, Call, Calls, Status, Verdict
from orchestrator_tools.context import SUBJECT

COLLAPSED_VARIETY = 0.5  # output this much more repetitive than before is broken, however fast
PLAIN_RESTART = Call(tool=RESTART)


@dataclass(frozen=True)
class Try:
    """Reach these changes and measure there, or read some facts instead."""

    changes: list[Call]
    instead: Calls | None = None
    repeat: bool = False  # the start that is running will do, even if it has been measured
    server: str = SUBJECT  # a reference is measured as it is, with no changes

    @classmethod
    def on_new_start(cls, changes: list[Call]) -> "Try":
        return cls([*changes, PLAIN_RESTART])

    @property
    def restarts(self) -> bool:
        return any(call.tool == RESTART for call in self.changes)


Next = Try | list[Try] | Calls | Ask | Verdict
"""A design may ask for several trials, if it will want them all whatever each of them shows."""

Symptom = Literal["gone", "same", "different"]
"""What became of the symptom in a trial. A different failure, or no result at all, clears nothing."""


class Evidence:
    """A block is a trial that gave a result. A is the server without the change, and B has it."""

    def __init__(self, state: State, running: Running) -> None:
        assert state.goal is not None
        self.state, self.case, self.goal = state, state.case, state.goal
        self.running, self.spec, self.baseline = running, running.spec, running.baseline
        self.rules = state.rules
        self.judge = Judge(self.goal.traits, self.rules)
        self.trials = [trial for trial in self.case.trials if trial.seq > running.began]

    def blocks(self, changes: list[Call]) -> list[Trial]:
        """This experiment's measurements with exactly these changes."""
        config = self.state.config(changes)
        return [trial for trial in self.trials if trial.config == config and trial.result is not None]

    def trials_of(self, reference: str) -> list[Trial]:
        return [each for each in self.case.reference_trials if each.server == reference]

    def failure(self, changes: list[Call]) -> Trial | None:
        config = self.state.config(changes)
        return next((t for t in self.trials if t.config == config and t.result is None), None)

    def in_force(self, changes: list[Call]) -> bool:
        return self.state.config(changes) == self.state.config_in_force()

    @property
    def is_on_last_trial(self) -> bool:
        """Whether the start that is running is the one that was measured last."""
        last = self.trials[-1] if self.trials else None
        return last is not None and last.result is not None and last.start == self.state.subject.start

    @property
    def has_restarted_since_last_trial(self) -> bool:
        return self.state.subject.restarts > self.restarts_at_last_trial

    @property
    def restarts_at_last_trial(self) -> int:
        last = self.trials[-1].seq if self.trials else self.running.began
        return sum(start < last for start in self.state.subject.starts)

    @property
    def is_quick(self) -> bool:
        return self.rules.quick or self.spec.quick

    def reading(self, trial: Trial) -> Reading:
        samples = (trial.result or {}).get("samples", {}).get(self.goal.metric, [])
        return Reading(trial.value or 0, samples)

    def readings(self, trials: list[Trial]) -> list[Reading]:
        return [self.reading(trial) for trial in trials]

    def healthy(self, trial: Trial) -> bool:
        return facts.is_healthy(self.state, trial)

    def spoiled(self, trial: Trial) -> str | None:
        result = trial.result or {}
        before, now = (self.baseline.result or {}).get("variety"), result.get("variety")
        if before and now is not None and now < COLLAPSED_VARIETY * before and not self.case.is_check:
            return "the output collapsed into repetition"
        spoiled: str | None = result.get("spoiled")
        return spoiled

    def exact_control(self) -> Trial | None:
        """Another start that gave just what the baseline did. Then neither noise nor a restart is a cure."""
        if self.rules.strict:
            return None
        found = self.reading(self.baseline)
        others = (t for t in self.case.trials if t.result is not None and t.start != self.baseline.start)
        return next((trial for trial in others if self.judge.reproduces(found, self.reading(trial))), None)

    def is_control(self, failed: Trial) -> bool:
        """Whether a failed start of ours shows that a restart alone is no cure.

        Its own changes might be why it failed, unless a trial with all of them and more has passed.
        """
        return any(set(failed.config) <= set(trial.config) for trial in self.trials if self.healthy(trial))

    def limit_lifted(self, block: Trial) -> Calls | bool | None:
        """Whether the limit that a probe proved is gone, or the probes that must run to tell."""
        names = facts.scope(self.state, block)
        probes = facts.missing(self.state, self.goal.facts, block.config, names)
        return probes or truth(self.spec.gone_if, names | {"before": facts.scope(self.state, self.baseline)})

    def changes_made(self, changes: list[Call] | None = None) -> list[Change]:
        """Those of one trial, or of all."""
        own = [c for c in self.state.changes.values() if c.trial is not None and c.step > self.running.began]
        if changes is None:
            return own
        return [c for c in own if self.state.config(c.trial) == self.state.config(changes)]

    def unseen_settings(self) -> list[str]:
        """What the trials changed that this measure cannot see."""
        changed = {name for change in self.changes_made() for name in change.preview.settings}
        return sorted(changed & set(self.goal.traits.blind_to))

    def story(self, *trials: Trial) -> str:
        """The figures of these trials, in their order."""
        if self.case.is_check:
            return "The check passed " + ", then ".join(
                f"{sum(t.passes)} of {count(len(t.passes), 'run')}" for t in trials
            )
        traits = self.goal.traits
        is_rate = traits.is_speed and traits.higher_is_better
        name = (
            f"Speed in {metric_name(self.goal.metric)}"
            if is_rate
            else metric_name(self.goal.metric).capitalize()
        )
        unit = f" {traits.unit}" if traits.unit and not is_rate else ""
        values = [metric_value(self.goal.metric, trial.value) for trial in trials]
        return f"{name}{':' if traits.kind == 'yes_no' else ''} {' → '.join(values)}{unit}"

    def verdict(self, status: Status | None, reason: str, after: Trial | None = None, **more: Any) -> Verdict:
        if any((trial.result or {}).get("disturbed") for trial in [self.baseline, *self.trials]):
            reason += " Other traffic ran during the measurement."
        if self.goal.traits.is_speed and after and (chores := self._chores_since_baseline()):
            reason += f" This spans a second change, which may account for part of it: {chores}."
        return Verdict(
            status=status,
            reason=reason,
            evidence=[self.baseline.seq, *(trial.seq for trial in self.trials)],
            before=self.baseline.value,
            after=after.value if after else None,
            **more,
        )

    def ruled_out(self, reason: str, after: Trial | None = None, **more: Any) -> Verdict:
        """A measure that cannot see a fault cannot rule it out, nor one whose request undoes the change."""
        if unseen := self.unseen_settings():
            names = " and ".join(name.replace("_", " ") for name in unseen)
            reason += f" But this measure cannot see the {names}, so it rules nothing out. Use one that can."
        if overridden := overrides.overridden(self.state, self.running.wanted):
            reason += f" {overrides.why_not_cleared(self.state, ', '.join(overridden))}"
        return self.verdict("inconclusive" if unseen or overridden else "ruled_out", reason, after, **more)

    def gave_up(self, failure: Trial, **more: Any) -> Verdict:
        why = problem_words(failure)
        if not failure.attempted:
            return self.verdict("skipped", f"Not tested: {why}", **more)
        return self.verdict("inconclusive", f"The trial failed, which clears nothing: {why}", **more)

    def confirmed(self, reason: str, block: Trial, **more: Any) -> Verdict:
        return self._to_keep("confirmed", reason, block, **more)

    def kept_unproved(self, reason: str, block: Trial, **more: Any) -> Verdict:
        reason += " It was not put back to check, so this is not proved: the restart alone may have done it."
        return self._to_keep("inconclusive", reason, block, unproved=True, **more)

    def _to_keep(self, status: Status, reason: str, block: Trial, **more: Any) -> Verdict:
        """Whether a change that works also stays is the goal's `keep_if` to say."""
        provisional = self.state.provisional
        before = provisional.baseline_before if provisional else self.baseline
        names = facts.scope(self.state, block) | {"before": facts.scope(self.state, before)}
        cures = self.healthy(block)
        keep = "yes"
        if truth(self.goal.keep_if, names) is False:
            reason += (
                f" It is not worth keeping alone: it fails {with_values(self.goal.keep_if or '', names)}."
            )
            # Half a cure may pay once the other half is found, so it stays for the rest of the run.
            keep = "no" if cures else "for_now"
        made = self.changes_made(self.running.wanted)
        losses = list(dict.fromkeys(loss for change in made for loss in change.preview.losses))
        if losses:
            reason += f" It comes at a cost: {'; '.join(losses)}."
        return self.verdict(status, reason, block, keep=keep, cures=cures, losses=losses, **more)

    def _chores_since_baseline(self) -> str:
        chores = [c for c in self.state.edits() if c.chore and c.step > self.baseline.seq]
        return "; ".join(change.preview.summary for change in chores)
