"""The things that the ledger keeps track of."""

from dataclasses import dataclass, field
from typing import Any, Literal

from orchestrator.ledger.servers import AS_FOUND
from orchestrator.transcript.actions import (
    RESTART,
    Call,
    CheckupFinding,
    Conclude,
    Consult,
    Experiment,
    Join,
    Status,
    Step,
    Task,
    Verdict,
)
from orchestrator.transcript.events import (
    Approval,
    Decided,
    Event,
    Permission,
    Probed,
    Request,
    Resumed,
    StopAsked,
)
from orchestrator_tools.context import SUBJECT
from orchestrator_tools.contract import Preview, Verification

Config = tuple[str, ...]
"""Names a set of changes. The host as we found it is the empty one."""

ChangeStatus = Literal[
    "proposed", "dropped", "applying", "in_force", "failed", "undoing", "undone", "stuck", "lost"
]


Problem = Literal[
    "declined", "not_prepared", "not_needed", "failed", "edit_lost", "no_figure", "live_traffic"
]


@dataclass
class Hypothesis:
    id: str
    claim: str = ""
    tier: int = 2
    remedy: str = ""
    by_playbook: bool = False
    status: Status = "open"
    reason: str = ""
    evidence: list[int] = field(default_factory=list)
    by_probes: bool = False  # a playbook's condition set the status, with no experiment
    diagnosed: bool = False
    by_elimination: bool = False
    untested: str | None = None
    gone_along: bool = False
    config: Config = ()  # the changes that were kept when its status was last set

    # The two numbers below are a case's `baseline_number`.
    tested_against: int = -1
    observed_against: int = -1
    tested: list[Experiment] = field(default_factory=list)
    verdict: Verdict | None = None
    overturned: Verdict | None = None  # it had been ruled out before it was confirmed
    not_kept: list[Verdict] = field(default_factory=list)  # further steps, once it was confirmed
    fix: list[Call] = field(default_factory=list)
    command: str | None = None  # the launch with which it was confirmed
    stays_for: str | None = None  # its provisional fix stays, since this cause was confirmed on top of it
    dropped: bool = False  # its provisional fix was given up

    @property
    def is_cause(self) -> bool:
        return self.status == "confirmed" or self.diagnosed

    @property
    def fix_works(self) -> bool:
        """It was confirmed, or --quick has kept it unproved."""
        return self.status == "confirmed" or bool(self.verdict and self.verdict.unproved)

    def reopened(self) -> "Hypothesis":
        return Hypothesis(self.id, self.claim, self.tier, self.remedy, self.by_playbook)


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
    launch_before_undo: list[Call] | None = None

    @property
    def is_restart(self) -> bool:
        return self.call.tool == RESTART


@dataclass
class Trial:
    """What one server start measured, or the reason why it gave nothing."""

    seq: int
    config: Config
    result: dict[str, Any] | None = None
    start: int = AS_FOUND  # the event that began it
    server: str = SUBJECT
    passes: list[bool] = field(default_factory=list)  # each run of a check
    figures: list[float] = field(default_factory=list)  # each measurement of a metric
    seconds: float = 0
    failure: str | None = None  # equal for two trials that failed in the same way
    problem: Problem | None = None
    detail: str = ""
    unchangeable: list[str] | None = None  # it was refused for some of its flags, and these are known

    @property
    def value(self) -> float | None:
        runs = self.passes or self.figures
        return sum(runs) / len(runs) if runs else None

    @property
    def is_settled(self) -> bool:
        """The probe has itself repeated its requests until its verdict was sound."""
        return bool(self.result and self.result.get("settled"))

    @property
    def attempted(self) -> bool:
        return self.problem not in ("declined", "not_prepared", "not_needed")


@dataclass
class Running:
    """The one experiment in progress."""

    spec: Experiment
    lane: str
    began: int
    baseline: Trial
    by_playbook: bool
    wanted: list[Call] = field(default_factory=list)
    permission: Permission | None = None  # one answer for all of a search's changes
    may_keep_build: Permission | None = None

    @property
    def is_on_copies(self) -> bool:
        return self.baseline.server != SUBJECT


@dataclass
class Provisional:
    """Fixes that have not paid yet. Another fault may mask them, so they stay while the run goes on."""

    hypotheses: list[Hypothesis]
    launch_before: list[Call]
    baseline_before: Trial
    proved_before: list[Call]


@dataclass
class Copies:
    """What a run has done on copies. Each copy is one of its servers."""

    room: Probed | None = None
    permission: Permission | None = None
    changes: list[Change] = field(default_factory=list)  # those of every start. None was made to the subject.
    proved: list[Call] = field(default_factory=list)  # fixes that are kept, and that only copies have
    to_make: list[Call] = field(default_factory=list)  # the same, once the run has concluded
    not_made: str | None = None  # why the subject did not get them
    started: int = 0
    rounds: int = 0
    last_round: int = 0  # the event that began it

    def room_has(self, name: str) -> Any:
        return (self.room.result or {}).get(name) if self.room else None

    @property
    def fits(self) -> int:
        return int(self.room_has("fits") or 0)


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
    checkup: list[CheckupFinding] | None = None  # of a check-up, once it has assessed its hypotheses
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

    @property
    def refusal_of_all(self) -> str | None:
        """Why nothing more will be approved. A run that is resumed may have another consent."""
        last = next(
            (each for each in reversed(self.events) if isinstance(each, Approval | Permission | Resumed)),
            None,
        )
        return last.reason if isinstance(last, Approval | Permission) and last.for_all else None

    def waiting(self) -> list[Exchange]:
        return [exchange for exchange in self.exchanges.values() if not exchange.taken]
