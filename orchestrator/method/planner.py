"""What the graph needs from whoever plans."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, Protocol

from orchestrator.ledger.entries import Lane
from orchestrator.ledger.state import State
from orchestrator.transcript.actions import Action, Step
from orchestrator.transcript.events import Replied


@dataclass(frozen=True)
class Decision:
    by: str
    step: Step
    requests: list[str] = field(default_factory=list)  # the function calls that it answers


def propose(by: str, action: Action, requests: list[str] | None = None) -> Decision:
    return Decision(by, action, requests or [])


class Planner(Protocol):
    """A pure, quick function of the state. It keeps no memory, so any prefix of a run can go on."""

    def __call__(self, state: State, lane: Lane) -> Decision: ...


class Model(Protocol):
    """A language model, for planners that answer `Consult`."""

    def request(self, state: State, lane: Lane) -> dict[str, Any]:
        """What to send. Called under the journal's lock, so it must be quick."""

    def reply(self, request: dict[str, Any], stopped: Callable[[], bool], lane: str) -> Replied: ...
