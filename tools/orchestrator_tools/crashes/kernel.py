"""What the kernel has logged of servers that it killed, and of GPUs that failed."""

import re
from dataclasses import dataclass
from functools import cached_property

from orchestrator_tools.context import Context
from orchestrator_tools.logs import LogError

NEAR_S = 60  # between a fault and the last thing that the server logs
MOST_LINES = 8
_READ = "cat /proc/uptime && { dmesg || journalctl -q -k -o short-monotonic --no-pager -n 5000; } 2>/dev/null"
_OUR_KIND = r"(?i:python|pt_main|llama|sglang|vllm|ray::)"
_OOM_KILL = re.compile(rf"[Oo]ut of memory: Kill(?:ed)? process \d+ \({_OUR_KIND}")
_OF_INTEREST = re.compile(
    rf"{_OOM_KILL.pattern}|NVRM: Xid|amdgpu.*(?:reset|fault)|{_OUR_KIND}\S*: segfault at"
)
# NVIDIA's codes for ECC, NVLink, firmware and bus errors. Others, such as 13 and 31, are a program's doing.
_HARDWARE_XID = re.compile(r"NVRM: Xid \([^)]*\): (?:48|62|63|64|74|79|92|94|95|119|120|140)\b")
_DEVICE_ERROR = re.compile(r"(?i)CUDA error|CUBLAS|NCCL|\bECC\b|NVLink|collective|watchdog")
_LOGGED_PID = re.compile(r"(?i)(?:\bpid[=: ] ?|server process \[)(\d+)")
_KERNELS_PID = re.compile(r"(?:process |pid=)(\d+)")
_STAMP = re.compile(r"\[ *(\d+\.\d+)\] *")


@dataclass(frozen=True)
class KernelLog:
    lines: list[str] | None = None  # None if it may not be read, or does not reach back to the server's end
    oom_kill: str | None = None
    gpu_fault: str | None = None


@dataclass(frozen=True)
class Ending:
    """What the server's own log says of its end, by which a message is told to be about this server."""

    engine: str
    log: str  # of the latest start
    error: LogError | None
    shut_down: bool
    age_s: float | None  # of the last line

    @cached_property
    def pids(self) -> set[str]:
        return set(_LOGGED_PID.findall(self.log))

    def fits(self, message: str) -> bool:
        """Whether it ended as this message would have ended it. Other programs share the host."""
        error = self.error
        if _HARDWARE_XID.search(message):
            is_about_memory = error is not None and "out of memory" in error.line
            return error is not None and bool(_DEVICE_ERROR.search(error.line)) and not is_about_memory
        was_cut_off = (error.cause == "killed" or error.only_consequence) if error else not self.shut_down
        return was_cut_off and f"({self.engine.removesuffix('cpp')}" in message.lower()


def read_kernel_log(context: Context, ending: Ending) -> KernelLog:
    done = context.host.run(["/bin/sh", "-c", f"{_READ} | tail -n 5000"], timeout_s=20)
    uptime, _, messages = done.stdout.partition("\n")
    return sift(messages, float(uptime.split()[0]), ending) if messages.strip() else KernelLog()


def _reaches_back(messages: str, uptime_s: float, ending: Ending) -> bool:
    """The kernel forgets its oldest messages, and all of them at a reboot."""
    oldest = _STAMP.search(messages)
    if oldest is None or ending.age_s is None:
        return True
    return uptime_s - float(oldest[1]) >= ending.age_s


def sift(messages: str, uptime_s: float, ending: Ending) -> KernelLog:
    lines, ours = [], []
    for line in filter(_OF_INTEREST.search, messages.splitlines()):
        stamp = _STAMP.match(line)
        age_s = max(0, uptime_s - float(stamp[1])) if stamp else None
        words = line[stamp.end() if stamp else 0 :][:200]
        lines.append(words if age_s is None else f"{words} ({age_s / 60:.0f} min ago)")
        if age_s is None or ending.age_s is None or age_s > ending.age_s + NEAR_S:
            continue
        # An idle server logs nothing, so a message that names its process may come at any later time.
        is_named = not ending.pids.isdisjoint(_KERNELS_PID.findall(words))
        if is_named or (age_s >= ending.age_s - NEAR_S and ending.fits(words)):
            ours.append(lines[-1])
    if not lines and not _reaches_back(messages, uptime_s, ending):
        return KernelLog()
    return KernelLog(
        lines=lines[-MOST_LINES:],
        oom_kill=next(filter(_OOM_KILL.search, ours), None),
        gpu_fault=next(filter(_HARDWARE_XID.search, ours), None),
    )
