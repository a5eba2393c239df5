"""What the kernel has logged of servers that it killed, and of GPUs that failed."""

import re
from dataclasses import dataclass

from orchestrator_tools.context import Context

EARLY_S = 60  # a fault can come this long before the last thing that the server logs of it
MOST_LINES = 8
_READ = "cat /proc/uptime && { dmesg || journalctl -q -k -o short-monotonic --no-pager -n 5000; } 2>/dev/null"
_OUR_KIND = r"(?i:python|pt_main|llama|sglang|vllm|ray::)"
_OOM_KILL = re.compile(rf"[Oo]ut of memory: Kill(?:ed)? process \d+ \({_OUR_KIND}")
_OF_INTEREST = re.compile(
    rf"{_OOM_KILL.pattern}|NVRM: Xid|amdgpu.*(?:reset|fault)|{_OUR_KIND}\S*: segfault at"
)
# NVIDIA's codes for ECC, NVLink, firmware and bus errors. Others, such as 13 and 31, are a program's doing.
_HARDWARE_XID = re.compile(r"NVRM: Xid \([^)]*\): (?:48|62|63|64|74|79|92|94|95|119|120|140)\b")
_STAMP = re.compile(r"\[ *(\d+\.\d+)\] *")


@dataclass(frozen=True)
class KernelLog:
    lines: list[str] | None = None  # None if it may not be read
    oom_kill: str | None = None
    gpu_fault: str | None = None


def read_kernel_log(context: Context, silent_for_s: float | None) -> KernelLog:
    """`silent_for_s` is the age of the server's last log line. An older message is not about its end."""
    done = context.host.run(["/bin/sh", "-c", f"{_READ} | tail -n 5000"], timeout_s=20)
    uptime, _, messages = done.stdout.partition("\n")
    return sift(messages, float(uptime.split()[0]), silent_for_s) if messages.strip() else KernelLog()


def sift(messages: str, uptime_s: float, silent_for_s: float | None) -> KernelLog:
    lines, recent = [], []
    for line in filter(_OF_INTEREST.search, messages.splitlines()):
        stamp = _STAMP.match(line)
        age_s = max(0, uptime_s - float(stamp[1])) if stamp else None
        words = line[stamp.end() if stamp else 0 :][:200]
        lines.append(words if age_s is None else f"{words} ({age_s / 60:.0f} min ago)")
        if age_s is not None and silent_for_s is not None and age_s <= silent_for_s + EARLY_S:
            recent.append(lines[-1])
    return KernelLog(
        lines=lines[-MOST_LINES:],
        oom_kill=next(filter(_OOM_KILL.search, recent), None),
        gpu_fault=next(filter(_HARDWARE_XID.search, recent), None),
    )
