"""Everything that can happen in a run. State and every view are folds of these."""

from typing import Annotated, Any, Literal

from pydantic import Field, TypeAdapter

from orchestrator.transcript.actions import (
    Call,
    CheckupFinding,
    CopyStart,
    Reason,
    Record,
    Step,
    Task,
    Verdict,
)
from orchestrator_tools.contract import Preview, ServerStatus, Verification

FORMAT = 3
MAIN = "main"

Consent = Literal["ask", "yes", "read_only"]
Mode = Literal["run", "tool", "chat", "mcp", "doctor"]
Outcome = Literal["healthy", "fixed", "improved", "cleared_by_restart", "diagnosed", "unexplained", "stopped"]
WELL: tuple[Outcome, ...] = ("healthy", "fixed", "cleared_by_restart")  # the symptom is not there


class Rules(Record):
    """The judge's thresholds and the run's limits."""

    min_gain: float = 0.10
    proved_gain: float = 0.30
    start_noise: float = 0.03
    max_p: float = 0.01
    strict: bool = False
    restore: bool = False
    max_restarts: int = 20
    quick: bool = False
    copies: int = 0
    share_card: bool = False


class ModelLimits(Record):
    name: str
    base_url: str | None = None
    context_tokens: int = 32_000
    max_steps: int = 200
    max_tokens: int = 2_000_000
    max_minutes: float = 240
    playbooks: bool = True


class Failure(Record):
    message: str
    by: Literal["planner", "user", "interruption"] = "planner"  # who must act, or that nobody must
    unchangeable: list[str] | None = None  # a restart was refused for these flags alone; empty if unknown
    in_use: bool = False  # it was refused because other people use the server


class Request(Record):
    """A function call by a model, an outside agent or a slash command."""

    id: str
    name: str
    arguments: Any = {}
    by_user: bool = False  # typed by a person, not chosen by a model or an agent
    wait_s: float | None = None  # a restart that takes longer goes on as a sub-task


class Against(Record):
    """What a run compares its server with. A live one is in `Started.references`."""

    name: str  # in words
    is_given: bool = True  # by the user. Otherwise it is the server's own baseline.
    past: dict[str, Any] = {}  # what an earlier run recorded, so that this one needs no other
    model: str | None = None  # the folder for the model's own code; empty for the server's own weights


class Event(Record):
    type: str
    seq: int = 0
    time: float = 0
    lane: str = MAIN


class Started(Event):
    type: Literal["started"] = "started"
    format: int = FORMAT
    version: str | None = None  # of the release that began the run; the first did not write it
    run: str
    mode: Mode
    consent: Consent
    target: dict[str, Any] = {}  # the subject's
    references: dict[str, dict[str, Any]] = {}  # the target of each server that is only read and asked
    against: Against | None = None
    where: str = ""
    lab: str | None = None
    playbook: str | None = None
    vars: dict[str, Any] = {}
    rules: Rules = Rules()
    model: ModelLimits | None = None


class Resumed(Event):
    type: Literal["resumed"] = "resumed"
    format: int = FORMAT  # of the events that follow
    version: str | None = None
    purpose: Literal["resume", "undo", "chat"]
    container_down: bool = False
    consent: Consent
    model: ModelLimits | None = None


class StopAsked(Event):
    type: Literal["stop_asked"] = "stop_asked"
    reason: str
    turn_only: bool = False


class Said(Event):
    type: Literal["said"] = "said"
    text: str


class Requested(Event):
    type: Literal["requested"] = "requested"
    request: Request


class Decided(Event):
    """Decisions are made under the journal's lock, so each saw every event before its own."""

    type: Literal["decided"] = "decided"
    by: str
    step: Annotated[Step, Field(discriminator="kind")]
    requests: list[str] = []


class Refused(Event):
    """The method would not let a planner's proposal through."""

    type: Literal["refused"] = "refused"
    by: str
    why: Reason | None = None
    reason: str
    requests: list[str] = []


class Replied(Event):
    type: Literal["replied"] = "replied"
    message: dict[str, Any] = {}  # as received, vendor fields included
    requests: list[Request] = []
    sent_characters: int = 0
    prompt_tokens: int = 0
    completion_tokens: int = 0
    warning: str | None = None
    error: Failure | None = None
    fits_tokens: int | None = None  # the request overflowed; the next must be no larger than this


class Probed(Event):
    type: Literal["probed"] = "probed"
    call: Call
    fact: str | None = None
    result: dict[str, Any] | None = None
    error: Failure | None = None
    seconds: float = 0


class Measured(Event):
    type: Literal["measured"] = "measured"
    call: Call
    result: dict[str, Any] | None = None
    error: Failure | None = None
    seconds: float = 0
    passed: bool | None = None  # set when the symptom is a check


class Looked(Event):
    type: Literal["looked"] = "looked"
    server: ServerStatus
    room: dict[str, Any] | None = None  # for copies, where live traffic stood in the run's way


class Permission(Event):
    """The user's answer about a search, or about a probe that runs a command or may crash the server."""

    type: Literal["permission"] = "permission"
    about: Call
    preview: Preview
    granted: bool
    reason: str
    for_all: bool = False  # every later question would be refused too


class Prepared(Event):
    type: Literal["prepared"] = "prepared"
    change: str
    call: Call
    preview: Preview | None = None
    error: Failure | None = None


class Approval(Event):
    type: Literal["approval"] = "approval"
    change: str
    granted: bool
    reason: str
    for_all: bool = False  # every later question would be refused too


class Intent(Event):
    """On disk before the host is touched."""

    type: Literal["intent"] = "intent"
    change: str
    undo: bool = False


class Applied(Event):
    type: Literal["applied"] = "applied"
    change: str
    output: str = ""
    error: Failure | None = None


class Verified(Event):
    type: Literal["verified"] = "verified"
    change: str
    check: Verification
    interrupted: bool = False
    container_down: bool = False


class Undone(Event):
    type: Literal["undone"] = "undone"
    change: str
    check: Verification


class Copied(Event):
    """How the start of one copy went. It leaves nothing to undo, since a copy ends with the run."""

    type: Literal["copied"] = "copied"
    start: CopyStart
    previews: list[Preview] = []  # of each of its calls, as if made to the subject
    check: Verification | None = None
    error: Failure | None = None  # it was not started
    seconds: float = 0


class Judged(Event):
    type: Literal["judged"] = "judged"
    hypothesis: str
    verdict: Verdict


class TaskStarted(Event):
    type: Literal["task_started"] = "task_started"
    id: str
    task: Task


class Joined(Event):
    type: Literal["joined"] = "joined"
    id: str


class Ended(Event):
    """The end of a sub-task, or in the main lane of the run."""

    type: Literal["ended"] = "ended"
    outcome: Outcome | None = None


class AmongReplicas(Event):
    """After a check-up's end: what it shows beside those of the servers that were checked with it."""

    type: Literal["among_replicas"] = "among_replicas"
    findings: list[CheckupFinding] = []
    compared: dict[str, Any] | None = None  # with the replica that a finding names


KnownEvent = (
    Started
    | Resumed
    | StopAsked
    | Said
    | Requested
    | Decided
    | Refused
    | Replied
    | Probed
    | Measured
    | Looked
    | Permission
    | Prepared
    | Approval
    | Intent
    | Applied
    | Verified
    | Undone
    | Copied
    | Judged
    | TaskStarted
    | Joined
    | Ended
    | AmongReplicas
)
EVENT: TypeAdapter[KnownEvent] = TypeAdapter(Annotated[KnownEvent, Field(discriminator="type")])
