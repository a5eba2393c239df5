"""What a check-up finds."""

from typing import Any, Literal

from pydantic import BaseModel, Field

from orchestrator.transcript.actions import Severity
from orchestrator_tools.values.difference import Difference

Status = Literal["fine", "fault", "not_checked"]
WORST_FIRST: tuple[Severity, ...] = ("fault", "warning", "note")
ANSWERS = "answers"  # among what is fine
ODD_ONE_OUT, AGREES = "odd-one-out", "log-probabilities, against its replicas"


class Finding(BaseModel):
    id: str
    severity: Severity
    claim: str
    evidence: str
    events: list[int] = []  # those that show it
    next: str = ""  # a command to copy, or else what to do
    remedy: str = ""
    playbook: str | None = None  # the one that goes on from here
    vars: dict[str, Any] = Field({}, exclude=True)  # for that playbook, beside the user's own


class NotChecked(BaseModel):
    what: str
    why: str


class Compared(BaseModel):
    """The server beside its reference."""

    reference: str  # in words
    is_given: bool  # by the user. Otherwise it is the server's own baseline.
    divergence: float | None = None
    like: str | None = None
    where: str | None = None
    likelier: str | None = None
    is_clearly_likelier: bool | None = None
    weight_bits: int | None = None
    allowed_for: float | None = None  # their known cost, against the model
    passage: str | None = None
    pairs: dict[str, tuple[float, float]] = {}  # by figure: ours, and the reference's
    differences: list[Difference] = []
    sampled_tensors: int = 0


class Report(BaseModel):
    server: str  # in a few words
    findings: list[Finding]  # worst first
    fine: list[str]  # what was compared with something, and agreed
    figures: dict[str, float]
    compared: Compared | None = None
    not_checked: list[NotChecked]
    how: str  # what was sent, if it was less than usual
    why_no_verdict: str | None  # why the lack of a fault would not mean that it is well

    @property
    def faults(self) -> list[Finding]:
        return [finding for finding in self.findings if finding.severity == "fault"]

    @property
    def status(self) -> Status:
        if self.faults:
            return "fault"
        return "not_checked" if self.why_no_verdict else "fine"
