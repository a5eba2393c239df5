"""The things that the ledger keeps track of."""

from dataclasses import dataclass, field
from typing import Any, Literal

from orchestrator.transcript.actions import (
    RESTART,
    Call,
    Conclude,
    Consult,
    Experiment,
    Join,
    Status,
    Step,
    Task,
    Verdict,
)
from orchestrator.transcript.events import Decided, Event, Request, StopAsked
from orchestrator_tools.contract import Preview, Verification

BY_PROBES = "By the probes"  # how a reason begins when no experiment was needed

Config = tuple[str, ...]
"""Names a set of changes. The host as we found it is the empty one."""

ChangeStatus = Literal[
    "proposed", "dropped", "applying", "in_force", "failed", "undoing", "undone", "stuck", "lost"
]


@dataclass
class Hypothesis:
    id: str
    claim: str = ""
    tier: int = 2
    remedy: str = ""
    status: Status = "open"
    reason: str = ""
    evidence: list[int] = field(default_factory=list)
    diagnosed: bool = False
    by_elimination: bool = False
    untested: str | None = None
    config: Config = ()  # the changes that were kept when its status was last set
    tested_era: int = -1
    tested: list[Experiment] = field(default_factory=list)
    verdict: Verdict | None = None
    fix: list[Call] = field(default_factory=list)
    command: str | None = None  # the launch with which it was confirmed
    observed: int = -1  # the era of its last observation


@dataclass
class Change:
    id: str
    lane: str
    call: Call
    preview: Preview
    trial: list[Call] | None
    kept: bool
    chore: bool
    status: ChangeStatus = "proposed"
    step: int = 0  # the event that last declared an intent for it
    check: Verification | None = None
    interrupted: bool = False
    launch_before: list[Call] = field(default_factory=list)  # these three are a restart's
    kept_before: list[Call] = field(default_factory=list)  # without any experiment that was running
    launch_after: list[Call] = field(default_factory=list)

    @property
    def is_restart(self) -> bool:
        return self.call.tool == RESTART


@dataclass
class Trial:
    """One block on one server start, or the reason why there is none."""

    seq: int
    config: Config
    result: dict[str, Any] | None
    error: str = ""
    attempted: bool = True  # False: it was declined, or could not be prepared
    restarted: bool = False  # taken on a start of ours, not on the process that we found


@dataclass
class Running:
    """The one experiment in progress."""

    spec: Experiment
    lane: str
    began: int
    baseline: Trial
    restarts_at_last_trial: int
    by_playbook: bool
    wanted: list[Call] = field(default_factory=list)


@dataclass
class Exchange:
    """A request, and the events that answer it."""

    request: Request
    seq: int
    asked_by: Literal["model", "outside"]
    events: list[Event] = field(default_factory=list)
    taken: bool = False


@dataclass
class Lane:
    id: str
    task: Task | None = None
    parent: str | None = None
    events: list[Event] = field(default_factory=list)
    exchanges: dict[str, Exchange] = field(default_factory=dict)
    answering: list[Exchange] = field(default_factory=list)
    last_step: Step | None = None
    outcomes: list[bool] = field(default_factory=list)  # of the steps that a planner asked for
    joining: Join | None = None
    putting_back: bool = False
    consulted: bool = False
    heard: int = 0  # the latest event that came from outside the lane and wants an answer
    stopping: StopAsked | None = None
    conclusion: Conclude | None = None
    ended: bool = False

    @property
    def cut_short(self) -> bool:
        """It was stopped, with no step of its own failed or declined."""
        return self.ended and bool(self.conclusion and self.conclusion.failure) and all(self.outcomes)

    @property
    def asked_at(self) -> int | None:
        """The last event known to whoever made the request in hand. A model is deaf while it replies."""
        if not self.answering:
            return None
        asked = self.answering[0]
        steps = (event for event in reversed(self.events) if isinstance(event, Decided))
        consults = (event.seq for event in steps if isinstance(event.step, Consult))
        return next(consults, asked.seq) if asked.asked_by == "model" else asked.seq

    def waiting(self) -> list[Exchange]:
        return [exchange for exchange in self.exchanges.values() if not exchange.taken]
