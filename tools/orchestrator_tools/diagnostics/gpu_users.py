"""The processes that use the GPUs, and whether they compute or only hold memory."""

import textwrap
from dataclasses import dataclass

from orchestrator_tools.context import Context

USERS_QUERY = [
    "nvidia-smi",
    "--format=csv,noheader,nounits",
    "--query-compute-apps=gpu_uuid,pid,used_memory,process_name",
]
USE_QUERY = ["nvidia-smi", "pmon", "--count", "2", "--select", "u"]
IN_USE_PERCENT = 10  # of the time, by a neighbour


@dataclass(frozen=True)
class User:
    uuid: str
    pid: int
    name: str
    mib: float | None

    @property
    def words(self) -> str:
        memory = "" if self.mib is None else f", {self.mib:.0f} MiB"
        return f"process {self.pid} ({self.name}{memory})"


def list_users(context: Context) -> list[User]:
    rows = [line.split(", ", 3) for line in context.host.run(USERS_QUERY, timeout_s=20).stdout.splitlines()]
    return [
        User(row[0], int(row[1]), row[3], float(row[2]) if row[2].isdigit() else None)
        for row in rows
        if len(row) == 4 and row[1].isdigit()
    ]


def busy_others(context: Context, others: list[User] | None, idle_use: float | None) -> list[str] | None:
    """A neighbour that only holds memory slows nobody."""
    if idle_use is not None and idle_use < IN_USE_PERCENT:
        return []
    use = parse_use(context.host.run(USE_QUERY, timeout_s=20).stdout) if others else {}
    busy = [user for user in others or [] if use.get(user.pid, 0) >= IN_USE_PERCENT]
    if busy:
        return [f"{user.words}, computing {use[user.pid]:.0f}% of the time" for user in busy]
    if idle_use is None:
        return [] if use or others == [] else None
    who = " or ".join(user.words for user in others or []) or "a process that nvidia-smi does not name"
    return [f"{who}, which keeps the card {idle_use:.0f}% busy while the server is idle"]


def parse_use(output: str) -> dict[int, float]:
    """Each process's highest figure in `nvidia-smi pmon`, whose columns vary with the driver."""
    header, *rows = [line.removeprefix("#").split() for line in output.splitlines()] or [[]]
    use: dict[int, float] = {}
    for cells in (dict(zip(header, row, strict=False)) for row in rows):
        if cells.get("pid", "").isdigit() and cells.get("sm", "").isdigit():
            pid = int(cells["pid"])
            use[pid] = max(use.get(pid, 0), float(cells["sm"]))
    return use


def holder(context: Context, others: list[User]) -> str | None:
    if not others:
        return None
    largest = max(others, key=lambda user: user.mib or 0)
    process = next((each for each in context.host.processes() if each.pid == largest.pid), None)
    if process is None:
        return largest.words
    command = " ".join(" ".join(process.argv).split())
    return f"{largest.words}, run by {process.user} as `{textwrap.shorten(command, 160, placeholder=' ...')}`"
