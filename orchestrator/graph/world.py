"""All that the graph's nodes can reach outside the ledger: tools, the user and the model."""

from collections.abc import Callable
from typing import Protocol

from orchestrator.ledger.entries import Change
from orchestrator.ledger.state import State
from orchestrator.transcript.actions import Ask, Call, CopyStart
from orchestrator.transcript.events import (
    Applied,
    Approval,
    Copied,
    Looked,
    Permission,
    Prepared,
    Probed,
    Replied,
    Verified,
)
from orchestrator_tools.contract import Verification


class World(Protocol):
    """Live, it talks to the host. In `replay --check` it answers from a transcript."""

    def probe(self, lane: str, calls: list[Call]) -> list[Probed]:
        """Results in the order asked."""

    def prepare(self, lane: str, change: str, call: Call) -> Prepared:
        """On success the lane holds what the change touches, until `release`."""

    def approve(self, lane: str, change: Change) -> Approval: ...

    def permit(self, lane: str, question: Ask) -> Permission: ...

    def stage(self, lane: str, change: Change) -> None:
        """Save the way back on the host."""

    def apply(self, lane: str, change: Change) -> Applied: ...

    def verify(self, lane: str, change: Change) -> Verified: ...

    def undo(self, lane: str, change: Change) -> str | None:
        """Returns what went wrong, if anything did."""

    def verify_undo(self, lane: str, change: Change) -> Verification: ...

    def start_copies(self, lane: str, starts: list[CopyStart]) -> list[Copied]:
        """Side by side. Results in the order asked."""

    def end_copies(self, lane: str) -> None: ...

    def release(self, lane: str) -> None: ...

    def consult(self, lane: str) -> Replied: ...

    def look(self, lane: str) -> Looked:
        """Never fails: what cannot be seen is unknown."""

    def wait(self, until: Callable[[State], bool], timeout_s: float | None) -> None: ...
