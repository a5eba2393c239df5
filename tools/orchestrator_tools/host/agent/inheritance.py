"""What a process got from whoever started it, beside its arguments and variables, and how to pass it on."""

from __future__ import annotations

import ctypes
import os
import resource
from contextlib import suppress
from typing import Any

UNLIMITED = -1
# Python has no call for ioprio_set. Its number depends on the processor, and ioprio_get's is the next.
_SET_IO_PRIORITY = {"x86_64": 251, "aarch64": 30, "riscv64": 30, "ppc64le": 273}.get(os.uname().machine)
_ONE_PROCESS = 1
_syscall = ctypes.CDLL(None).syscall


def read(pid: int) -> dict[str, Any] | None:
    try:
        status = _status(pid)
        with open(f"/proc/{pid}/limits") as file:
            rows = file.read().splitlines()[1:]  # in the order of the kernel's numbers
        with open(f"/proc/{pid}/oom_score_adj") as file:
            oom_score_adj = int(file.read())
        return {
            "limits": {row[:26].strip(): [_limit(word) for word in row[26:].split()[:2]] for row in rows},
            "umask": int(status["Umask"], 8) if "Umask" in status else None,
            "niceness": os.getpriority(os.PRIO_PROCESS, pid),
            "scheduling": [os.sched_getscheduler(pid), os.sched_getparam(pid).sched_priority],
            "oom_score_adj": oom_score_adj,
            "I/O priority": _SET_IO_PRIORITY and _syscall(_SET_IO_PRIORITY + 1, _ONE_PROCESS, pid),
            "gid": int(status["Gid"].split()[1]),
            "groups": sorted(map(int, status["Groups"].split())),
        }
    except OSError:
        return None


def take_on(wanted: dict[str, Any]) -> None:
    """Runs between fork and exec, before root is given up. What the kernel refuses is left as it is."""
    with suppress(OSError):
        descriptor = os.open("/proc/self/oom_score_adj", os.O_WRONLY)
        os.write(descriptor, b"%d" % wanted["oom_score_adj"])
    for number, (soft, hard) in enumerate(wanted["limits"].values()):
        try:
            resource.setrlimit(number, (soft, hard))
        except (OSError, ValueError):
            _come_close(number, soft)
    if wanted["umask"] is not None:
        os.umask(wanted["umask"])
    with suppress(OSError):
        policy, priority = wanted["scheduling"]
        os.sched_setscheduler(0, policy, os.sched_param(priority))
    with suppress(OSError):
        os.setpriority(os.PRIO_PROCESS, 0, wanted["niceness"])
    if _SET_IO_PRIORITY and wanted.get("I/O priority"):
        _syscall(_SET_IO_PRIORITY, _ONE_PROCESS, 0, wanted["I/O priority"])
    with suppress(OSError):
        os.setgroups(wanted["groups"])
    with suppress(OSError):
        os.setgid(wanted["gid"])


def _come_close(number: int, soft: int) -> None:
    """Only root can raise a hard limit."""
    with suppress(OSError, ValueError):
        hard = resource.getrlimit(number)[1]
        resource.setrlimit(number, (hard if soft == UNLIMITED else min(soft, hard), hard))


def described(pid: int) -> dict[str, str]:
    """All that can be read, in words, with what no launch of ours can set."""
    found = read(pid) or {}
    if found:
        found["groups"] = sorted({found["gid"], *found["groups"]})
    # The soft limit is the one in force. `sudo` lowers a hard one, which harms no server.
    words = {f"limit on {name[4:]}": _amount(soft) for name, (soft, _) in found.pop("limits", {}).items()}
    words.update({name: str(value) for name, value in found.items()})
    with suppress(OSError, IndexError), open(f"/proc/{pid}/numa_maps") as file:
        words["NUMA policy"] = file.readline().split()[1]
    with suppress(OSError, KeyError):
        status = _status(pid)
        words["ambient capabilities"] = status["CapAmb"]
        words["no_new_privs"] = status["NoNewPrivs"]
        words["seccomp mode"] = status["Seccomp"]
        words["use of huge pages"] = status["THP_enabled"]
    with suppress(OSError):
        words["root folder"] = os.readlink(f"/proc/{pid}/root")
    for kind in ("net", "mnt", "ipc", "user"):
        with suppress(OSError):
            words[f"{kind} namespace"] = os.readlink(f"/proc/{pid}/ns/{kind}")
    return words


def _status(pid: int) -> dict[str, str]:
    with open(f"/proc/{pid}/status", errors="replace") as file:
        return {name: value.strip() for name, _, value in (line.partition(":") for line in file)}


def _limit(word: str) -> int:
    return UNLIMITED if word == "unlimited" else int(word)


def _amount(limit: int) -> str:
    return "unlimited" if limit == UNLIMITED else str(limit)
