"""What a tool is handed: one server, its host, the operator's settings, and the run that it works for."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from threading import Event, Lock
from typing import Any, Literal, TypeVar, cast

from pydantic import BaseModel, ConfigDict

from orchestrator_tools.errors import InterruptedStepError
from orchestrator_tools.host.client import Host
from orchestrator_tools.values.launch import Launch
from orchestrator_tools.values.server import Server

T = TypeVar("T")

KEY_VARIABLE = "ORCHESTRATOR_SERVER_KEY"
VIA_KEY_VARIABLE = "ORCHESTRATOR_VIA_KEY"
SUBJECT = "subject"  # the name of the server that a run is about
REFERENCE = "reference"  # and of the one that it is compared with
Role = Literal["subject", "reference", "copy"]
"""A reference is read and asked, and never changed. A copy is ours to start and to end."""


class Site(BaseModel):
    """The operator's word on the server. No planner can change it."""

    model_config = ConfigDict(extra="allow", frozen=True)

    port: int | None = None
    url: str | None = None  # with no login: all that is known of the server is what it says there
    key_variable: str | None = KEY_VARIABLE  # holds the key for that URL, and for no other
    served_model: str | None = None  # the one to ask, where the server offers several
    via: str | None = None  # the address that clients use, where a proxy stands in front
    reference_python: str | None = None  # has Transformers, if the engine's has none
    unit: str | None = None  # these three name what keeps the server
    container: str | None = None
    kube: str | None = None
    launch: str | None = None  # a command line, for when no process is there to adopt
    earlier_launch: str | None = None  # the line that an earlier run saw, for want of any other
    cwd: str | None = None
    log: str | None = None
    start: str | None = None  # these three are the user's commands for a supervised server
    stop: str | None = None
    logs: str | None = None
    exec_prefix: str | None = None
    start_timeout_s: float = 300
    drain_timeout_s: float = 60
    allow_live: bool = False
    accept_changed: bool = False  # restart although the next start differs from what runs now


class Memory:
    """What a run has learnt of one server. Parallel probes that want the same answer share the work."""

    def __init__(self) -> None:
        self.port: int | None = None  # a run stays with the server that it first chose
        self.model: str | None = None  # and with the model, where it has several
        self.own_prompts: list[Any] = []  # the user's, which the server must take whole
        self.last_up: Launch | None = None  # the launch that was last seen serving, until we stop it for good
        self.is_claimed = False  # this run holds the host-wide lock on it
        self.values: dict[Any, Any] = {}
        self._locks: dict[Any, Lock] = {}

    def recall(self, key: Any, find: Callable[[], T]) -> T:
        with self._locks.setdefault(key, Lock()):
            if key not in self.values:
                self.values[key] = find()
            return cast(T, self.values[key])


@dataclass(frozen=True)
class Reference:
    """What a server is compared with: another that runs now, an earlier run's record, or its model."""

    name: str  # in words
    live: "Context | None" = None
    past: dict[str, Any] = field(default_factory=dict)
    is_given: bool = True  # by the user. Otherwise it is the server's own baseline.
    model: str | None = None  # the folder for the model's own code; empty for the server's own weights


@dataclass(frozen=True)
class Context:
    host: Host  # where the server's processes and files are
    outer_host: Host  # holds undo data; outside the exec prefix if a restart destroys what is inside
    site: Site
    run: str
    find_server: Callable[["Context"], Server]  # the toolbox knows how, since that takes a supervisor
    name: str = SUBJECT  # of the server, within its run
    role: Role = "subject"
    reference: Reference | None = None
    copy_of: "Context | None" = None
    memory: Memory = field(default_factory=Memory)
    stop: Event = field(default_factory=Event)
    progress: Callable[[str], None] = lambda line: None
    hide: Callable[[str], None] = lambda secret: None  # names a value that must never be shown
    step: int = 0  # tells one attempt at a mutation from the next

    def server(self) -> Server:
        """The one that this context is for, as it is now, running or not. A UserError if there is none."""
        return self.find_server(self)

    def saved(self, name: str) -> str:
        """A path in this run's owner-only folder on the outer host."""
        own = "" if self.name == SUBJECT else f"{self.name}/"
        return f"{self.outer_host.identity.state_dir}/runs/{self.run}/{own}{name}"

    def sleep(self, seconds: float) -> None:
        if self.stop.wait(seconds):
            raise InterruptedStepError("Stopped while waiting.")


def together(*questions: Callable[[], Any]) -> list[Any]:
    """Ask the host several things in the time of one round trip."""
    with ThreadPoolExecutor(max(1, min(len(questions), 16))) as pool:
        return list(pool.map(lambda question: question(), questions))
