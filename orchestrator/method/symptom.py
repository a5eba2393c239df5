"""All that a design may ask about a symptom. `symptoms/` answers for a figure, a check and a start."""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from typing import ClassVar, Literal

from orchestrator.ledger.entries import Trial
from orchestrator.method.evidence import Evidence, Needs, Try
from orchestrator.transcript.actions import Call, Reason, Verdict

Effect = Literal["gone", "same", "worse", "different"]
"""What became of the symptom in a trial. A different failure, or no result at all, clears nothing."""


@dataclass(frozen=True)
class Cure:
    """Changes with which the symptom went, and how they were come by."""

    changes: list[Call]
    suspects: int = 1  # luck could have pointed at any of so many
    guilty: int = 1  # the changes take away so many of them
    stayed: list[Trial] = field(default_factory=list)  # a search's trials in which the symptom stayed
    went: list[Trial] = field(default_factory=list)  # and those in which it went


class Symptom(ABC):
    """Any method raises `Needs` for a trial or a probe that it lacks."""

    is_all_or_nothing: ClassVar[bool] = True  # half a cure does not show, and no cure is better than another
    stops_at_first_error: ClassVar[bool] = False  # a second fault shows only once the first is mended
    names_its_cause: ClassVar[bool] = False  # the measurement itself says why it failed, though it may err
    may_hide_a_fault: ClassVar[bool] = True  # it can look healthy while something is wrong
    has_shares: ClassVar[bool] = False  # what several causes do to it adds up

    def __init__(self, evidence: Evidence) -> None:
        self.evidence = evidence

    # Testing a change

    def obstacle(self) -> Verdict | None:
        """Why no change can be judged by it."""
        return None

    def measure(self, changes: list[Call]) -> None:
        """See that a trial with these changes has been made, with as many runs as it takes."""
        if not self.evidence.is_tried(changes):
            raise Needs(Try(changes))

    def score(self, trial: Trial) -> float:
        """Higher for a better trial."""
        return trial.value or 0

    @abstractmethod
    def short_of_a_cure(self, changes: list[Call]) -> Verdict | None:
        """The verdict on one measured change, unless it is worth confirming."""

    # Narrowing down

    @abstractmethod
    def effect(self, changes: list[Call]) -> Effect: ...

    def is_whole_cure(self, changes: list[Call], *, make_sure: bool = False) -> bool:
        """Whether they leave nothing for a second culprit to explain."""
        return self.effect(changes) == "gone"

    def is_only_from_a_log(self) -> bool:
        """Whether we have yet to see the symptom ourselves."""
        return False

    def usual_restarts(self, suspects: int) -> int:
        """To find and confirm one culprit among so many."""
        return math.ceil(math.log2(suspects)) + 2

    # Confirming

    @abstractmethod
    def proof(self, cure: Cure) -> Reason | None:
        """What settles it with no further start."""

    def will_do_if_quick(self, trial: Trial) -> bool:
        return True

    @abstractmethod
    def control(self, cure: Cure) -> Effect:
        """What a fresh start without the cure shows: `gone`, `same`, or `different` if it gave nothing."""

    def _without_and_with(self, cure: Cure) -> tuple[Trial, Trial] | None:
        """A fresh start without the cure, and the first with it. None if that start gave nothing."""
        self.measure([])
        if self.evidence.failure([]):
            return None
        return self.evidence.trials_with([])[0], self.evidence.trials_with(cure.changes)[0]

    @abstractmethod
    def rule_out_chance(self, cure: Cure) -> Reason | Verdict:
        """Why chance does not explain the cure, or the verdict if it may."""
