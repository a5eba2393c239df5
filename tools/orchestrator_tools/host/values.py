"""What the agent's answers look like on this side of the pipe."""

from dataclasses import dataclass, field
from typing import Any, Literal


@dataclass(frozen=True)
class Identity:
    """Who and where the agent is."""

    hostname: str
    network: str  # within which a port is one server's: machines and containers may share a name
    user: str
    uid: int
    home: str
    python: str
    state_dir: str
    pid: int
    started: float


@dataclass(frozen=True)
class Completed:
    code: int | None  # None when the deadline ended it
    stdout: str
    stderr: str
    dropped_bytes: int
    seconds: float


@dataclass(frozen=True)
class FileInfo:
    path: str  # absolute, with ~ expanded
    real_path: str  # with every link followed
    kind: Literal["file", "directory", "other"]
    size: int
    mode: int
    modified: float
    changed: float  # ctime: a rename over the file moves it, and `touch -d` cannot
    links: int
    writable: bool


@dataclass(frozen=True)
class Watched:
    """A path, and if it is a folder, the files below it that have one of these endings."""

    path: str
    endings: list[str]
    depth: int | None


@dataclass(frozen=True)
class PathChange:
    path: str
    kind: Literal["file", "link", "folder", "absent"]
    at: float


@dataclass(frozen=True)
class Match:
    path: str
    line: int
    text: str


@dataclass(frozen=True)
class Process:
    """A live process. A field that the agent may not read is None, never empty."""

    pid: int
    parent: int
    session: int
    started: float  # seconds since the epoch; with the pid, it names one process for ever
    name: str
    user: str
    uid: int
    argv: list[str]
    cpu_seconds: float
    threads: int
    stopped: bool = False  # by a signal or a debugger
    group: int = 0  # a shell gives each job its own


@dataclass(frozen=True)
class ProcessDetail:
    executable: str | None
    cwd: str | None
    env: dict[str, str] | None  # also None when setproctitle has wiped it
    stdout: str | None  # the link's text: a path, "pipe:[123]", "/dev/pts/3"
    stderr: str | None
    pipe_readers: list[int]  # other processes that read its stdout or stderr
    open_files: list[str]  # regular files that it has open for writing
    io_bytes: int | None
    cgroup: str
    cpus: list[int]  # affinity
    cpu_quota: float | None  # in cores, from its cgroup
    inherited: dict[str, Any] | None = None  # limits, umask, niceness and groups; only the agent reads it
    overwritten_files: list[str] = field(default_factory=list)  # open files that it does not append to
    first_thread_started: float | None = None  # of those beside the main one


@dataclass(frozen=True)
class Start:
    """A process to start. The agent saves JSON `{pid, started, log, log_offset}` at `receipt`."""

    argv: list[str]
    cwd: str
    env: dict[str, str]
    log: str
    receipt: str
    executable: str | None = None
    uid: int | None = None
    cpus: list[int] | None = None
    inherited: dict[str, Any] | None = None
    first: list[str] | None = None  # a command that is run to its end before it


@dataclass(frozen=True)
class Stop:
    old: list[tuple[int, float]]  # each process's id and start time
    drain_s: float
    command: str | None = None  # the user's own; without one, they are signalled


@dataclass(frozen=True)
class Guard:
    """What the host starts by itself if a start fails, and how it can tell."""

    fallback: Start
    claim: str | None  # while a run holds this lock, going back is left to that run
    port: int
    url: str  # answers once the server is up
    early_line: str | None
    ready_line: str
    silence_s: float
    arguments: list[str]  # the end of the new server's command line


@dataclass(frozen=True)
class Retreat:
    """How the host takes a change back from a supervisor, if its start fails while no run is connected."""

    has_failed: str  # these three are for `sh`
    commands: str
    is_up: str | None = None  # for a server that the host does not reach by a URL


@dataclass(frozen=True)
class Handover:
    error: str | None
    unharmed: bool  # the stop failed, and the server is as it was


@dataclass(frozen=True)
class Listener:
    address: str
    port: int
    pids: list[int]  # empty when the owner is a process that we may not look into
    uid: int


@dataclass(frozen=True)
class HttpRequest:
    url: str
    body: Any = None  # sent as JSON in a POST; None makes a GET
    headers: dict[str, str] = field(default_factory=dict)
    timeout_s: float = 30
    delay_s: float = 0  # it is sent no sooner than this after its batch began


@dataclass(frozen=True)
class HttpReply:
    status: int  # 0 when nothing answered; `text` then says why
    text: str  # the body, unless it was a stream of server-sent events
    events: list[tuple[float, str]]  # seconds since the request was sent, and each event's data
    began: float  # seconds after the first request of its batch was sent
    seconds: float
