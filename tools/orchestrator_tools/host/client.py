"""The agent's operations, typed. Every path may start with `~`, the host's home."""

from collections.abc import Sequence
from threading import Event

from orchestrator_tools.host.values import (
    Completed,
    FileInfo,
    HttpReply,
    HttpRequest,
    Identity,
    Listener,
    Match,
    Process,
    ProcessDetail,
)


class Host:
    """Safe to share between threads. A failure on the host is a ToolError in plain words."""

    identity: Identity

    def watching(self, stop: Event) -> "Host":
        """The same connection, whose waits end in InterruptedStepError once `stop` is set."""

    def run(
        self,
        command: str | Sequence[str],
        *,
        cwd: str | None = None,
        env: dict[str, str] | None = None,
        stdin: bytes = b"",
        timeout_s: float = 60,
        limit: int = 1 << 20,
        repeatable: bool = True,
    ) -> Completed:
        """Run a shell line or an argument list. `env` replaces the agent's environment.

        Output past `limit` loses its middle. Only a repeatable command is sent again after a lost link.
        """

    def stat(self, path: str) -> FileInfo | None:
        """None if nothing is there."""

    def read(self, path: str, offset: int = 0, length: int = 16 << 20) -> bytes:
        """A negative offset counts from the end."""

    def read_lines(self, path: str, start: int, end: int, limit: int) -> tuple[list[str], int | None]:
        """Lines `start` to `end`, from 1, up to `limit` bytes; and the file's line count if cheap."""

    def digests(self, paths: Sequence[str]) -> list[str | None]:
        """Each file's SHA-256 in hex; None where it is missing."""

    def walk(
        self, path: str, pattern: str = "*", *, depth: int | None = None, limit: int = 1000
    ) -> tuple[list[FileInfo], bool]:
        """Entries below `path` whose name or relative path matches; and whether there were more."""

    def grep(
        self, pattern: str, path: str, *, glob: str = "*", limit: int = 200, names_only: bool = False
    ) -> tuple[list[Match], bool]:
        """Lines that match a Python regular expression; and whether there were more."""

    def replace(self, path: str, data: bytes | None, *, expect: str | None, mode: int | None = None) -> None:
        """Atomically write, or with None delete, a file whose digest is `expect` (None: it is absent)."""

    def save(self, path: str, data: bytes) -> None:
        """Atomically write and sync a file of ours, owner-only like the folders made for it."""

    def link_tree(self, source: str, destination: str, files: dict[str, bytes]) -> None:
        """Atomically make a new folder that holds `files`, and links to all else in `source`."""

    def remove_tree(self, path: str) -> None:
        """Remove a folder that `link_tree` made, never following its links."""

    def free_bytes(self, path: str) -> int:
        """Room on the disk that holds `path`, or its nearest existing parent."""

    def now(self) -> float:
        """The host's clock."""

    def processes(self) -> list[Process]:
        """Every live process; zombies have exited."""

    def process_detail(self, pid: int) -> ProcessDetail | None: ...

    def listeners(self) -> list[Listener]: ...

    def signal(self, pid: int, started: float, number: int) -> bool:
        """Signal that very process. False if it is gone, or its id now belongs to another."""

    def spawn(
        self,
        argv: Sequence[str],
        *,
        cwd: str,
        env: dict[str, str],
        log: str,
        receipt: str,
        executable: str | None = None,
        uid: int | None = None,
        cpus: Sequence[int] | None = None,
    ) -> None:
        """Start a server that outlives the agent, appending to `log`.

        The agent saves JSON `{pid, started, log, log_offset}` at `receipt`, so that the process is
        known even if our answer is lost. If `receipt` exists, nothing is started again.
        """

    def http(self, requests: Sequence[HttpRequest], concurrency: int = 1) -> list[HttpReply]:
        """Make and time requests on the host, past any proxy variable."""

    def claim(self, name: str, holder: str) -> str | None:
        """Take a host-wide lock until the agent ends. Returns who else has it, or None if we do."""

    def close(self) -> None: ...
