"""What a supervisor shows of its server at one moment."""

from dataclasses import dataclass, field
from typing import Literal

from orchestrator_tools.host.values import Listener, Process
from orchestrator_tools.supervisors.definition.route import Route
from orchestrator_tools.values.launch import Launch
from orchestrator_tools.values.server import Census, Server

Phase = Literal["waiting", "up", "down"]  # waiting: it is about to be started
Trouble = Literal[
    "oom-killed",
    "slow-start-killed",
    "image-pull",
    "no-gpu",
    "unschedulable",
    "cannot-execute",
    "bad-definition",
]


@dataclass(frozen=True)
class Status:
    """What the supervisor says of the server."""

    phase: Phase
    words: str  # the same in the supervisor's own terms
    instance: str  # tells one start from the next
    restarts: int = 0  # by the supervisor, since somebody last started it
    troubles: dict[Trouble, str] = field(default_factory=dict)  # each with its evidence, as a sentence


@dataclass(frozen=True)
class Sight:
    status: Status
    server: Server  # its listener is where it would answer, which it may not do yet
    route: Route


def unseen_process(argv: list[str], started: float) -> Process:
    """For a server that runs where the host's /proc does not reach. No process has the id 0."""
    return Process(0, 0, 0, started, "", "", 0, argv, 0, 0)


def server_at(
    launch: Launch, process: Process | None, census: Census, address: tuple[str, int] | None
) -> Server:
    listener = Listener(*address, [process.pid], process.uid) if process and address else None
    return Server(launch, census, process, None, listener)
