"""A case is one symptom and all that is known of it. A cure for one case says nothing of the next."""

from dataclasses import dataclass, field
from typing import Any

from orchestrator.ledger.entries import Config, Hypothesis, Trial
from orchestrator.transcript.actions import PASSED, Goal
from orchestrator.transcript.events import Probed


@dataclass
class Case:
    goal: Goal | None = None
    title: str = ""
    opened: int = 0  # the event that set its goal
    hypotheses: dict[str, Hypothesis] = field(default_factory=dict)
    facts: dict[Config, dict[str, Probed]] = field(default_factory=dict)
    trials: list[Trial] = field(default_factory=list)  # of the subject's launch, with or without changes
    healthy_copy: Trial | None = None  # as found. It lacked the symptom, so the subject itself was asked.
    reference_trials: list[Trial] = field(default_factory=list)
    compared: dict[str, dict[str, Any] | None] = field(default_factory=dict)
    searched: set[Config] = field(default_factory=set)  # the baselines from which a search has been made
    baseline_number: int = 0  # rises when the baseline moves, which reopens what was judged against the last

    @property
    def first(self) -> Trial | None:
        """The measurement of the host as the case found it."""
        return next((trial for trial in self.trials if trial.result is not None), None)

    @property
    def is_check(self) -> bool:
        """Whether the symptom is a check that passes or fails, and not a figure."""
        if self.first:
            return bool(self.first.passes)
        return self.goal is not None and not self.goal.metric

    @property
    def is_start(self) -> bool:
        """Whether the symptom is that the server does not start."""
        return self.goal is not None and self.goal.traits.is_start

    @property
    def metric(self) -> str | None:
        if self.goal is None:
            return None
        return PASSED if self.is_check else self.goal.metric

    def defects_without_effect(self) -> list[Hypothesis]:
        """Proved defects whose repair gained nothing, where no other cause could have masked the gain."""
        dropped = [each for each in self.hypotheses.values() if each.dropped]
        others = [each for each in self.hypotheses.values() if not each.dropped]
        if any(each.is_cause and not each.by_elimination for each in others):
            return []
        return [each for each in dropped if each.status not in ("confirmed", "ruled_out")]
