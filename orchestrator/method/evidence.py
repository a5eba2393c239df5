"""What an experiment has measured so far, how it asks for more, and how it gives a verdict."""

from dataclasses import dataclass
from typing import Any, Literal

from orchestrator.ledger import facts
from orchestrator.ledger.entries import Change, Running, Trial
from orchestrator.ledger.servers import Server
from orchestrator.ledger.state import State
from orchestrator.method import overrides
from orchestrator.method.judge import Judge, Reading
from orchestrator.playbook.expressions import truth
from orchestrator.playbook.reasons import with_values
from orchestrator.transcript.actions import RESTART, Ask, Call, Calls, Reason, Status, Verdict, because
from orchestrator_tools.context import SUBJECT

COLLAPSED_VARIETY = 0.5  # output this much more repetitive than before is broken, however fast
MOST_ROUNDS = 20  # of copies, in one run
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


Need = Try | list[Try] | Calls | Ask
"""A design may ask for several trials, if it will want them all whatever each of them shows."""


class Needs(Exception):
    """The design lacks something. Once that is in the ledger, it starts from the top and gets further."""

    def __init__(self, need: Need) -> None:
        self.need = need


def figures_of(*trials: Trial) -> list[dict[str, Any]]:
    """What a reason quotes of these trials, in their order."""
    return [{"value": each.value, "passed": sum(each.passes), "runs": len(each.passes)} for each in trials]


class Evidence:
    def __init__(self, state: State, running: Running) -> None:
        assert state.goal is not None
        self.state, self.case, self.goal = state, state.case, state.goal
        self.running, self.spec, self.baseline = running, running.spec, running.baseline
        self.rules = state.rules
        self.judge = Judge(self.goal.traits, self.rules)
        self.trials = [trial for trial in self.case.trials if trial.seq > running.began]

    def trials_with(self, changes: list[Call]) -> list[Trial]:
        """Those of this experiment that had exactly these changes, and gave a result."""
        config = self.state.config(changes)
        return [trial for trial in self.trials if trial.config == config and trial.result is not None]

    def failure(self, changes: list[Call]) -> Trial | None:
        """The trial with these changes that gave no result."""
        config = self.state.config(changes)
        return next((t for t in self.trials if t.config == config and t.result is None), None)

    def is_tried(self, changes: list[Call]) -> bool:
        return bool(self.trials_with(changes) or self.failure(changes))

    def in_force(self, changes: list[Call]) -> bool:
        """On the subject, or on the copy that the experiment turned to last."""
        state, config = self.state, self.state.config(changes)
        if self.running.is_on_copies:
            return config == state.config(self.running.wanted) and state.copy_with(config) is not None
        return config == state.config_in_force()

    @property
    def width(self) -> int:
        """So many trials can be made at once."""
        return self.state.copies.fits if self.running.is_on_copies else 1

    @property
    def unmeasured_copies(self) -> list[Server]:
        measured = {trial.start for trial in self.trials}
        fresh = (each for each in self.state.running_copies() if each.start > self.running.began)
        return [each for each in fresh if each.start not in measured]

    @property
    def latest_trials(self) -> list[Trial]:
        """The last that gave a result, with those of the same round."""
        measured = [trial for trial in self.trials if trial.result is not None]
        if not self.running.is_on_copies:
            return measured[-1:]
        return [trial for trial in measured if trial.start > self.state.copies.last_round]

    @property
    def is_on_last_trial(self) -> bool:
        """Whether the start that is running is the one that was measured last."""
        last = self.trials[-1] if self.trials else None
        return last is not None and last.result is not None and last.start == self.state.subject.start

    @property
    def has_restarted_since_last_trial(self) -> bool:
        if self.running.is_on_copies:
            return bool(self.unmeasured_copies)
        return self.state.subject.restarts > self.restarts_at_last_trial

    @property
    def restarts_at_last_trial(self) -> int:
        """On copies, here and below, a round counts as one."""
        if self.running.is_on_copies:
            return self.state.copies.rounds
        last = self.trials[-1].seq if self.trials else self.running.began
        return sum(start < last for start in self.state.subject.starts)

    @property
    def most_restarts(self) -> int:
        return MOST_ROUNDS if self.running.is_on_copies else self.rules.max_restarts

    @property
    def restarts_left(self) -> int:
        state = self.state
        return self.most_restarts - (
            state.copies.rounds if self.running.is_on_copies else state.subject.restarts
        )

    @property
    def limit_reached(self) -> Reason:
        if self.running.is_on_copies:
            return because("round_limit", most=self.most_restarts)
        return because("restart_limit", most=self.most_restarts)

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

    def spoiled(self, trial: Trial) -> Reason | None:
        """Why its result is worth nothing, however good it looks."""
        result = trial.result or {}
        before, now = (self.baseline.result or {}).get("variety"), result.get("variety")
        if trial.figures and before and now is not None and now < COLLAPSED_VARIETY * before:
            return because("collapsed")
        if result.get("spoiled"):
            return because("spoiled", how=result["spoiled"])
        return None

    def is_control(self, failed: Trial) -> bool:
        """Whether a failed start of ours shows that a restart alone is no cure.

        Its own changes might be why it failed, unless a trial with all of them and more has passed.
        """
        return any(set(failed.config) <= set(trial.config) for trial in self.trials if self.healthy(trial))

    def tests_a_proved_limit(self, changes: list[Call]) -> bool:
        """A probe proved a limit, and can now look at the server with these changes."""
        return self.spec.gone_if is not None and self.in_force(changes)

    def limit_lifted(self, trial: Trial) -> bool | None:
        """Whether the limit that a probe proved is gone."""
        names = facts.scope(self.state, trial)
        if probes := facts.missing(self.state, self.goal.facts, trial.config, names):
            raise Needs(probes)
        return truth(self.spec.gone_if, names | {"before": facts.scope(self.state, self.baseline)})

    def changes_made(self, changes: list[Call] | None = None) -> list[Change]:
        """Those of one trial, or of all."""
        own = [
            c for c in self.state.changes_anywhere() if c.trial is not None and c.step > self.running.began
        ]
        if changes is None:
            return own
        return [c for c in own if self.state.config(c.trial) == self.state.config(changes)]

    def unseen_settings(self) -> list[str]:
        """What the trials changed that this measure cannot see."""
        changed = {name for change in self.changes_made() for name in change.preview.settings}
        return sorted(changed & set(self.goal.traits.blind_to))

    def verdict(
        self, status: Status | None, *why: Reason, after: Trial | None = None, **more: Any
    ) -> Verdict:
        reasons = list(why)
        if any((trial.result or {}).get("disturbed") for trial in [self.baseline, *self.trials]):
            reasons.append(because("disturbed"))
        chores = [each for each in self.state.edits() if each.chore and each.step > self.baseline.seq]
        if self.goal.traits.is_speed and after and chores:
            reasons.append(because("spans_chores", changes=[each.preview.summary for each in chores]))
        return Verdict(
            status=status,
            why=reasons,
            evidence=[self.baseline.seq, *(trial.seq for trial in self.trials)],
            before=self.baseline.value,
            after=after.value if after else None,
            **more,
        )

    def ruled_out(self, why: Reason, after: Trial, **more: Any) -> Verdict:
        """A measure that cannot see a fault cannot rule it out, nor one whose request undoes the change."""
        doubts = []
        if unseen := self.unseen_settings():
            doubts.append(because("measure_is_blind", settings=unseen))
        if overridden := overrides.overridden(self.state, self.running.wanted):
            doubts.append(overrides.why_not_cleared(self.state, overridden))
        return self.verdict("inconclusive" if doubts else "ruled_out", why, *doubts, after=after, **more)

    def gave_up(self, failure: Trial) -> Verdict:
        problem, detail = failure.problem, failure.detail
        if failure.attempted:
            return self.verdict("inconclusive", because("trial_failed", problem=problem, detail=detail))
        return self.verdict("skipped", because("not_tested", problem=problem, detail=detail))

    def works(self, status: Status, *why: Reason, after: Trial, **more: Any) -> Verdict:
        """Whether a change that works also stays is the goal's `keep_if` to say."""
        provisional = self.state.provisional
        before = provisional.baseline_before if provisional else self.baseline
        names = facts.scope(self.state, after) | {"before": facts.scope(self.state, before)}
        reasons, cures = list(why), self.healthy(after)
        keep: Literal["no", "yes", "for_now"] = "yes"
        if truth(self.goal.keep_if, names) is False:
            condition = with_values(self.goal.keep_if or "", names)
            reasons.append(because("not_worth_keeping", condition=condition))
            # Half a cure may pay once the other half is found, so it stays for the rest of the run.
            keep = "no" if cures else "for_now"
        if (others := self.spec.along + self.spec.carries) and not self.case.is_start:
            reasons.append(because("in_one_restart", labels=others))
        made = self.changes_made(self.running.wanted)
        losses = list(dict.fromkeys(loss for change in made for loss in change.preview.losses))
        if losses:
            reasons.append(because("costs", losses=losses))
        return self.verdict(status, *reasons, after=after, keep=keep, cures=cures, losses=losses, **more)
