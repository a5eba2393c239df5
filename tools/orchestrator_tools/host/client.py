"""The agent's operations, typed. Every path may start with `~`, the host's home."""

from base64 import b64decode, b64encode
from collections.abc import Sequence
from dataclasses import asdict
from threading import Event
from typing import Any

from orchestrator_tools.host.link import Effect, Link
from orchestrator_tools.host.values import (
    Completed,
    FileInfo,
    Guard,
    Handover,
    HttpReply,
    HttpRequest,
    Identity,
    Listener,
    Match,
    PathChange,
    Process,
    ProcessDetail,
    Retreat,
    Start,
    Stop,
    Watched,
)


class Host:
    """Safe to share between threads. A failure on the host is a ToolError in plain words."""

    def __init__(self, link: Link, stop: Event | None = None) -> None:
        self._link = link
        self._stop = stop

    @property
    def identity(self) -> Identity:
        """Of the latest agent: a reconnection brings a new one."""
        return self._link.identity

    def is_down(self) -> bool:
        """Whether this is a container that is stopped."""
        return self._link.is_down()

    def watching(self, stop: Event) -> "Host":
        """The same connection, whose waits end in InterruptedStepError once `stop` is set."""
        return Host(self._link, stop)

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
        A program that is not there gives code 127, as in a shell.
        """
        done = self._call(
            "commands.run",
            Effect.READS if repeatable else Effect.ONCE,
            command=command if isinstance(command, str) else list(command),
            cwd=cwd,
            env=env,
            stdin=_encode(stdin),
            timeout_s=timeout_s,
            limit=limit,
        )
        return Completed(**done)

    def stat(self, path: str) -> FileInfo | None:
        """None if nothing is there."""
        found = self._call("reading.stat", path=path)
        return FileInfo(**found) if found else None

    def read(self, path: str, offset: int = 0, length: int = 16 << 20) -> bytes:
        """A negative offset counts from the end."""
        return b64decode(self._call("reading.read", path=path, offset=offset, length=length))

    def read_lines(self, path: str, start: int, end: int, limit: int) -> tuple[list[str], int | None]:
        """Lines `start` to `end`, from 1, up to `limit` bytes; and the file's line count if cheap."""
        lines, total = self._call("reading.read_lines", path=path, start=start, end=end, limit=limit)
        return lines, total

    def digests(self, paths: Sequence[str]) -> list[str | None]:
        """Each file's SHA-256 in hex; None where it is missing."""
        return list(self._call("reading.digests", paths=list(paths)))

    def sample(self, wanted: Sequence[tuple[str, list[int], int]]) -> list[str | None]:
        """A digest for each: of a file, the pieces that start at these offsets and have this length."""
        return list(self._call("reading.sample", wanted=list(wanted)))

    def runs_of_zeros(self, path: str, stride: int) -> list[tuple[int, int]] | None:
        """Those that a sample every `stride` bytes meets. None if there are many."""
        found = self._call("zeros.runs", path=path, stride=stride)
        return None if found is None else [(start, end) for start, end in found]

    def changed_since(self, paths: Sequence[Watched], moment: float) -> list[list[PathChange] | None]:
        """For each, the files, links and folders that were changed since; None if it is closed to us."""
        found = self._call("history.changed_since", paths=list(map(asdict, paths)), moment=moment)
        return [None if changes is None else [PathChange(**each) for each in changes] for changes in found]

    def replaced_libraries(self, pid: int) -> list[str]:
        """Those that the process has loaded, and whose paths now hold other files."""
        return list(self._call("history.replaced_libraries", pid=pid))

    def walk(
        self, path: str, pattern: str = "*", *, depth: int | None = None, limit: int = 1000
    ) -> tuple[list[FileInfo], bool]:
        """Entries below `path` whose name or relative path matches; and whether there were more."""
        entries, more = self._call("search.walk", path=path, pattern=pattern, depth=depth, limit=limit)
        return [FileInfo(**entry) for entry in entries], more

    def grep(
        self, pattern: str, path: str, *, glob: str = "*", limit: int = 200, names_only: bool = False
    ) -> tuple[list[Match], bool]:
        """Lines that match a Python regular expression; and whether there were more."""
        matches, more = self._call(
            "search.grep", pattern=pattern, path=path, glob=glob, limit=limit, names_only=names_only
        )
        return [Match(*match) for match in matches], more

    def replace(self, path: str, data: bytes | None, *, expect: str | None, mode: int | None = None) -> None:
        """Atomically write, or with None delete, a file whose digest is `expect` (None: it is absent)."""
        encoded = None if data is None else _encode(data)
        self._call("writing.replace", Effect.ONCE, path=path, data=encoded, expect=expect, mode=mode)

    def save(self, path: str, data: bytes) -> None:
        """Atomically write and sync a file of ours, owner-only like the folders made for it."""
        self._call("writing.save", Effect.IDEMPOTENT, path=path, data=_encode(data))

    def link_tree(self, source: str, destination: str, files: dict[str, bytes]) -> None:
        """Atomically make a new folder that holds `files`, and links to all else in `source`."""
        encoded = {name: _encode(data) for name, data in files.items()}
        self._call("writing.link_tree", Effect.ONCE, source=source, destination=destination, files=encoded)

    def remove_tree(self, path: str) -> None:
        """Remove a folder that `link_tree` made, never following its links."""
        self._call("writing.remove_tree", Effect.IDEMPOTENT, path=path)

    def free_bytes(self, path: str) -> int:
        """Room on the disk that holds `path`, or its nearest existing parent."""
        return int(self._call("reading.free_bytes", path=path))

    def now(self) -> float:
        """The host's clock."""
        return float(self._call("processes.now"))

    def processes(self) -> list[Process]:
        """Every live process; zombies have exited."""
        return [Process(**process) for process in self._call("processes.processes")]

    def process_detail(self, pid: int) -> ProcessDetail | None:
        detail = self._call("processes.process_detail", pid=pid)
        return ProcessDetail(**detail) if detail else None

    def listeners(self) -> list[Listener]:
        return [Listener(**listener) for listener in self._call("processes.listeners")]

    def peers(self, pid: int, port: int) -> dict[str, bool] | None:
        """Others' connections of the last minute to that server, and whether each is open; None if unseen."""
        found: dict[str, bool] | None = self._call("sockets.peers", pid=pid, port=port)
        return found

    def signal(self, pid: int, started: float, number: int) -> bool:
        """Signal that very process. False if it is gone, or its id now belongs to another."""
        return bool(
            self._call("processes.signal", Effect.IDEMPOTENT, pid=pid, started=started, number=number)
        )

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
        self._call(
            "servers.spawn",
            Effect.IDEMPOTENT,
            argv=list(argv),
            cwd=cwd,
            env=env,
            log=log,
            receipt=receipt,
            executable=executable,
            uid=uid,
            cpus=list(cpus) if cpus else None,
        )

    def hand_over(
        self, stop: Stop | None, start: Start | None, guard: Guard | None, outcome: str
    ) -> Handover:
        """Stop and start as one step, which the host finishes whatever becomes of us or of the agent.

        It is done once for each `outcome`, a path in the run's folder.
        """
        parts = {"stop": stop, "start": start, "guard": guard}
        job = {name: part and asdict(part) for name, part in parts.items()} | {"outcome": outcome}
        return Handover(**self._call("handover.perform", Effect.IDEMPOTENT, job=job))

    def arm_retreat(
        self, retreat: Retreat, *, url: str, claim: str, lock: str, while_there: str, patience_s: float
    ) -> None:
        """It holds off while `claim` or `lock` is held, and ends once the server is up or the file gone."""
        job = {"url": url, "claim": claim, "lock": lock, "while_there": while_there, "patience_s": patience_s}
        self._call("retreat.arm", Effect.ONCE, job=job | asdict(retreat))

    def hold(
        self,
        name: str,
        script: str,
        *,
        shell: Sequence[str] = ("/bin/sh", "-s"),
        log: str = "/dev/null",
        cpus: list[int] | None = None,
        inherited: dict[str, Any] | None = None,
    ) -> str:
        """Run a script whose input ends at `release`, or with the agent. Returns the first line it prints."""
        job = {"shell": list(shell), "script": script, "log": log, "cpus": cpus, "inherited": inherited}
        return str(self._call("leash.hold", Effect.ONCE, name=name, **job))

    def release(self, name: str, patience_s: float = 120) -> None:
        self._call("leash.release", Effect.IDEMPOTENT, name=name, patience_s=patience_s)

    def wait_for_handover(self, folder: str) -> None:
        """One that an earlier process of this run began may still be under way."""
        self._call("handover.wait", folder=folder)

    def unreadable(self, paths: list[str], uid: int | None, inherited: dict[str, Any] | None) -> list[str]:
        """Those that exist, and that a server started with this user and these groups could not read."""
        return list(self._call("servers.unreadable", paths=paths, uid=uid, inherited=inherited))

    def not_passed_on(
        self, pid: int, uid: int | None, inherited: dict[str, Any] | None
    ) -> dict[str, list[str]]:
        """Each limit or policy in which a successor would differ from that process: its value, and theirs."""
        return dict(self._call("servers.not_passed_on", pid=pid, uid=uid, inherited=inherited))

    def http(self, requests: Sequence[HttpRequest], concurrency: int = 1) -> list[HttpReply]:
        """Make and time requests on the host, past any proxy variable."""
        replies = self._call("web.fetch", requests=list(map(vars, requests)), concurrency=concurrency)
        return [HttpReply(**{**reply, "events": list(map(tuple, reply["events"]))}) for reply in replies]

    def claim(self, name: str, holder: str) -> str | None:
        """Take a host-wide lock until the agent ends. Returns who else has it, or None if we do."""
        return self._link.claim(name, holder, self._stop)

    def close(self) -> None:
        self._link.close()

    def _call(self, operation: str, effect: Effect = Effect.READS, **arguments: Any) -> Any:
        return self._link.call(operation, arguments, effect, self._stop)


def _encode(data: bytes) -> str:
    return b64encode(data).decode()
