"""Start, find and stop a lab's processes.

A process is a lab's if its environment names that lab's device file, or if it descends from one that does.
A relaunch keeps the environment, so it is found too.
"""

import os
import signal
import socket
import subprocess
import threading
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

DEVICE_FILE = "device.json"
POLL_S = 0.02


@dataclass(frozen=True)
class Process:
    pid: int
    parent: int
    started: int  # in clock ticks; tells a process from a later one with its id
    argv: list[str]
    env: dict[str, str]


def read_process(pid: int) -> Process | None:
    """None if it has exited, or is not ours to read."""
    try:
        stat, argv, env = (
            os.fsdecode(Path(f"/proc/{pid}/{name}").read_bytes()) for name in ("stat", "cmdline", "environ")
        )
    except OSError:
        return None
    fields = stat.rpartition(")")[2].split()
    if fields[0] in "ZX":
        return None
    variables = dict(entry.split("=", 1) for entry in env.split("\0") if "=" in entry)
    return Process(pid, int(fields[1]), int(fields[19]), argv.rstrip("\0").split("\0"), variables)


def find(folder: Path) -> list[Process]:
    """The lab's processes, parents first."""
    everyone = [p for name in os.listdir("/proc") if name.isdigit() and (p := read_process(int(name)))]
    everyone.sort(key=lambda process: (process.started, process.pid))
    found = [process for process in everyone if process.env.get("LAB_DEVICE") == str(folder / DEVICE_FILE)]
    for process in found:  # it grows as children are met
        found += [child for child in everyone if child.parent == process.pid and child not in found]
    return [process for process in found if process.pid != os.getpid()]


def is_running(process: Process) -> bool:
    now = read_process(process.pid)
    return now is not None and now.started == process.started


def stop_all(folder: Path) -> None:
    while found := find(folder):
        for process in filter(is_running, found):
            with suppress(ProcessLookupError):
                os.kill(process.pid, signal.SIGKILL)
        while any(map(is_running, found)):
            time.sleep(POLL_S)


def start(argv: list[str], env: dict[str, str], cwd: Path, log: Path) -> subprocess.Popen[bytes]:
    log.parent.mkdir(parents=True, exist_ok=True)
    with log.open("ab") as output:
        process = subprocess.Popen(
            argv,
            env=env,
            cwd=cwd,
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            start_new_session=True,
        )
    threading.Thread(target=process.wait, daemon=True).start()  # leaves no zombie, whoever stops it
    return process


def free_port() -> int:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return int(probe.getsockname()[1])
