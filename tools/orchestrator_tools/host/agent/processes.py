"""Processes and listening sockets, from Linux's /proc."""

from __future__ import annotations

import os
import pwd
import signal as signals
import socket
import struct
import threading
import time
from contextlib import suppress
from functools import lru_cache
from typing import Any

from . import inheritance
from .base import OperationError, shown

TICKS = os.sysconf("SC_CLK_TCK")
SAME_START_S = 0.015  # two agents may round the time of boot differently
LISTENING = "0A"
HOLDERS_KEPT_S = 20  # only a socket that is sent to a running process goes unseen for so long
# Places in /proc/PID/stat, counted from the field after the name.
STATE, PARENT, GROUP, SESSION, USER_TIME, SYSTEM_TIME, THREADS, STARTED = 0, 1, 2, 3, 11, 12, 17, 19


def now() -> float:
    return time.time()


def require_proc() -> None:
    if not os.path.exists("/proc/self/stat"):
        raise OperationError(
            "This host has no Linux /proc, so its processes cannot be inspected. "
            "Point --host at the Linux machine that runs the server."
        )


@lru_cache(maxsize=None)
def user_name(uid: int) -> str:
    try:
        return shown(pwd.getpwuid(uid).pw_name)
    except KeyError:
        return str(uid)


@lru_cache(maxsize=None)
def _boot_time() -> float:
    """/proc/stat has whole seconds only. Of several readings, the largest was interrupted least."""
    samples = (time.time_ns() - time.clock_gettime_ns(time.CLOCK_BOOTTIME) for _ in range(20))
    return round(max(samples) / 1e9, 2)


def _read(path: str) -> str | None:
    try:
        with open(path, "rb") as file:
            return os.fsdecode(file.read())
    except OSError:
        return None


def _link(path: str) -> str | None:
    try:
        return os.readlink(path)
    except OSError:
        return None


def _pids() -> list[int]:
    require_proc()
    return sorted(int(name) for name in os.listdir("/proc") if name.isdigit())


def _status(pid: int) -> tuple[str, list[str]] | None:
    text = _read(f"/proc/{pid}/stat")
    if not text:
        return None
    name, _, rest = text.partition("(")[2].rpartition(")")
    return name, rest.split()


def _live_status(pid: int) -> tuple[str, list[str]] | None:
    status = _status(pid)
    # A zombie that still has threads is on its way out, and still holds its port and its memory.
    exited = status and status[1][STATE] in "ZX" and int(status[1][THREADS]) <= 1
    return None if exited else status


def _started(fields: list[str]) -> float:
    return round(_boot_time() + int(fields[STARTED]) / TICKS, 3)


def start_time(pid: int) -> float | None:
    """Known for a zombie too, so a server that dies at once still gets its receipt."""
    status = _status(pid)
    return _started(status[1]) if status else None


def is_alive(pid: int, started: float) -> bool:
    status = _live_status(pid)
    return status is not None and abs(_started(status[1]) - started) < SAME_START_S


def processes() -> list[dict[str, Any]]:
    return [process for process in map(_process, _pids()) if process]


def _process(pid: int) -> dict[str, Any] | None:
    status, owners = _live_status(pid), _read(f"/proc/{pid}/status")
    if not status or not owners:
        return None
    name, fields = status
    uid = int(owners.partition("\nUid:")[2].split()[1])
    return {
        "pid": pid,
        "parent": int(fields[PARENT]),
        "session": int(fields[SESSION]),
        "started": _started(fields),
        "name": shown(name),
        "user": user_name(uid),
        "uid": uid,
        "argv": _argv(pid),
        "cpu_seconds": (int(fields[USER_TIME]) + int(fields[SYSTEM_TIME])) / TICKS,
        "threads": int(fields[THREADS]),
        "stopped": fields[STATE] in "Tt",
        "group": int(fields[GROUP]),
    }


def _strings(text: str) -> list[str]:
    return (text[:-1] if text.endswith("\0") else text).split("\0") if text else []


def _argv(pid: int) -> list[str]:
    argv = _strings(_read(f"/proc/{pid}/cmdline") or "")
    return argv if any(argv[1:]) else argv[:1]  # setproctitle pads its title with NULs


def _environment(pid: int) -> dict[str, str] | None:
    text = _read(f"/proc/{pid}/environ")
    if text is None:
        return None
    entries = [entry.partition("=") for entry in _strings(text)]
    if not all(equals for _, equals, _ in entries):
        return None
    return {name: value for name, _, value in entries}


def _descriptors(pid: int) -> dict[int, str]:
    try:
        numbers = os.listdir(f"/proc/{pid}/fd")
    except OSError:
        return {}
    links = {int(number): _link(f"/proc/{pid}/fd/{number}") for number in numbers}
    return {number: target for number, target in links.items() if target}


def _open_flags(pid: int, descriptor: int) -> int | None:
    flags = (_read(f"/proc/{pid}/fdinfo/{descriptor}") or "").partition("flags:")[2].split()
    return int(flags[0], 8) if flags else None


def _access(pid: int, descriptor: int) -> int | None:
    flags = _open_flags(pid, descriptor)
    return None if flags is None else flags & os.O_ACCMODE


def _pipe_readers(pid: int, outputs: list[str | None]) -> list[int]:
    pipes = {target for target in outputs if target and target.startswith("pipe:")}
    return [
        other
        for other in (_pids() if pipes else [])
        if other != pid
        and any(
            target in pipes and _access(other, number) == os.O_RDONLY
            for number, target in _descriptors(other).items()
        )
    ]


def _written_files(pid: int, descriptors: dict[int, str]) -> list[str]:
    files = (
        target
        for number, target in sorted(descriptors.items())
        if os.path.isfile(f"/proc/{pid}/fd/{number}") and _access(pid, number) in (os.O_WRONLY, os.O_RDWR)
    )
    return [shown(file) for file in dict.fromkeys(files)]


def _not_appending(pid: int, descriptors: dict[int, str]) -> dict[int, str]:
    return {n: target for n, target in descriptors.items() if not (_open_flags(pid, n) or 0) & os.O_APPEND}


def _first_thread_started(pid: int) -> float | None:
    try:
        threads = [int(name) for name in os.listdir(f"/proc/{pid}/task")]
    except OSError:
        return None
    return min(filter(None, (start_time(thread) for thread in threads if thread != pid)), default=None)


def _io_bytes(pid: int) -> int | None:
    """Through system calls and through the disk, so that loading weights by mmap counts."""
    counters = dict(line.split(": ") for line in (_read(f"/proc/{pid}/io") or "").splitlines())
    return sum(int(counters.get(key, 0)) for key in ("rchar", "wchar", "read_bytes")) if counters else None


def _cpu_quota(cgroup: str) -> float | None:
    """The tightest limit from the process's own group up to the root, in either cgroup version."""
    quotas = []
    for line in cgroup.splitlines():
        _, controllers, path = line.split(":", 2)
        if controllers and "cpu" not in controllers.split(","):
            continue
        names = ["cpu.cfs_quota_us", "cpu.cfs_period_us"] if controllers else ["cpu.max"]
        parts = path.split("/")
        for length in range(1, len(parts) + 1):
            folder = f"/sys/fs/cgroup/{controllers}{'/'.join(parts[:length])}"
            words = " ".join(_read(f"{folder}/{name}") or "" for name in names).split()
            if len(words) == 2 and words[0].isdigit():
                quotas.append(int(words[0]) / int(words[1]))
    return min(quotas, default=None)


def group_limits(pid: int) -> dict[str, str]:
    """In words. A new process is in the agent's control group, not in its predecessor's."""
    cgroup = (_read(f"/proc/{pid}/cgroup") or "").strip()
    parts = cgroup.rpartition("0::")[2].split("/")
    folders = ["/sys/fs/cgroup" + "/".join(parts[:length]) for length in range(1, len(parts) + 1)]
    memory = [(_read(f"{folder}/memory.max") or "").strip() for folder in folders]
    return {
        "cgroup's CPU quota": str(_cpu_quota(cgroup) or "none"),
        "cgroup's memory limit": min(filter(str.isdigit, memory), key=int, default="none"),
    }


def process_detail(pid: int) -> dict[str, Any] | None:
    require_proc()
    if not _live_status(pid):
        return None
    try:
        cpus = sorted(os.sched_getaffinity(pid))
    except ProcessLookupError:
        return None
    descriptors = _descriptors(pid)
    cgroup = (_read(f"/proc/{pid}/cgroup") or "").strip()
    return {
        "executable": _link(f"/proc/{pid}/exe"),
        "cwd": _link(f"/proc/{pid}/cwd"),
        "env": _environment(pid),
        "stdout": shown(descriptors.get(1, "")) or None,
        "stderr": shown(descriptors.get(2, "")) or None,
        "pipe_readers": _pipe_readers(pid, [descriptors.get(1), descriptors.get(2)]),
        "open_files": _written_files(pid, descriptors),
        "io_bytes": _io_bytes(pid),
        "cgroup": shown(cgroup),
        "cpus": cpus,
        "cpu_quota": _cpu_quota(cgroup),
        "inherited": inheritance.read(pid),
        "overwritten_files": _written_files(pid, _not_appending(pid, descriptors)),
        "first_thread_started": _first_thread_started(pid),
    }


def listeners() -> list[dict[str, Any]]:
    require_proc()
    sockets: dict[str, dict[str, Any]] = {}
    for table, family in (("tcp", socket.AF_INET), ("tcp6", socket.AF_INET6)):
        for line in (_read(f"/proc/net/{table}") or "").splitlines()[1:]:
            _, local, _, state, _, _, _, uid, _, inode, *_ = line.split()
            if state == LISTENING:
                words, port = local.split(":")
                packed = b"".join(
                    struct.pack("=I", int(words[i : i + 8], 16)) for i in range(0, len(words), 8)
                )
                where = {"address": socket.inet_ntop(family, packed), "port": int(port, 16)}
                sockets[f"socket:[{inode}]"] = {**where, "pids": [], "uid": int(uid)}
    for pid, held in _holders.of(set(sockets)).items():
        for target in set(held.values()):
            sockets[target]["pids"].append(pid)
    return list(sockets.values())


class _Holders:
    """Reading every process's descriptors is slow on a busy host, so what was read is kept for a while."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._sockets: set[str] = set()
        self._held: dict[int, dict[int, str]] = {}
        self._read_at = 0.0

    def of(self, sockets: set[str]) -> dict[int, dict[int, str]]:
        """Each process's descriptors of these sockets."""
        with self._lock:
            if not sockets <= self._sockets or time.monotonic() - self._read_at > HOLDERS_KEPT_S:
                self._held, self._read_at = {}, time.monotonic()
            self._sockets = sockets
            self._held = {pid: self._of_process(pid) for pid in _pids()}
            return self._held

    def _of_process(self, pid: int) -> dict[int, str]:
        """One that held none is not read again."""
        held = self._held.get(pid)
        if held is None or any(_link(f"/proc/{pid}/fd/{number}") != held[number] for number in held):
            held = _descriptors(pid)
        return {number: target for number, target in held.items() if target in self._sockets}


_holders = _Holders()


def signal(pid: int, started: float, number: int) -> bool:
    require_proc()
    if not is_alive(pid, started):
        return False
    try:
        os.kill(pid, number)
    except ProcessLookupError:
        return False
    except PermissionError:
        raise OperationError(
            f"Process {pid} belongs to another user than {user_name(os.geteuid())}. "
            "Log in as its owner, or pass --exec-prefix 'sudo -n -u USER'."
        ) from None
    return True


def end_agent(pid: int, started: float) -> None:
    """Make another agent leave, and wait until it can do nothing more."""
    for numbers in ((signals.SIGTERM, signals.SIGCONT), (signals.SIGKILL,)):
        if pid == os.getpid() or not is_alive(pid, started):
            return
        for number in numbers:
            with suppress(ProcessLookupError):
                os.kill(pid, number)
        deadline = time.monotonic() + 4
        while is_alive(pid, started) and time.monotonic() < deadline:
            time.sleep(0.005)
