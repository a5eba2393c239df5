"""Asks systemd about a unit, and reads the files that define it."""

import json
import shlex
from dataclasses import dataclass

from orchestrator_tools.context import Context
from orchestrator_tools.supervisors.sight import Phase, Status, Trouble

EXEC_FAILURES = {
    "200": "its folder is missing",
    "203": "its program cannot be run",
    "217": "its user is unknown",
}
_INVOCATION_FIELDS = ("INVOCATION_ID", "USER_INVOCATION_ID", "_SYSTEMD_INVOCATION_ID")

Properties = dict[str, str]


@dataclass(frozen=True)
class Systemctl:
    context: Context
    user: bool

    @property
    def command(self) -> list[str]:
        if not self.user:
            return ["systemctl"]
        return [
            "env",
            f"XDG_RUNTIME_DIR=/run/user/{self.context.outer_host.identity.uid}",
            "systemctl",
            "--user",
        ]

    @property
    def sudo(self) -> list[str]:
        return [] if self.user or self.context.outer_host.identity.uid == 0 else ["sudo", "-n"]

    def may(self, program: str) -> bool:
        def tries() -> bool:
            return self.context.outer_host.run([*self.sudo, program, "--version"]).code == 0

        return not self.sudo or self.context.memory.recall(("sudo", program), tries)

    def show(self, pattern: str, *names: str) -> list[Properties]:
        """A property that is printed several times has a line for each."""
        only = [f"--property={','.join(names)}"] if names else []
        done = self.context.outer_host.run([*self.command, "show", *only, "--", pattern], limit=8 << 20)
        units = []
        for block in done.stdout.strip().split("\n\n") if done.code == 0 else []:
            unit: Properties = {}
            for name, _, value in (line.partition("=") for line in block.splitlines()):
                unit[name] = f"{unit[name]}\n{value}" if name in unit else value
            units.append(unit)
        return units

    def read(self, path: str) -> str | None:
        line = f"head -c 262144 -- {shlex.quote(path)}"
        info = self.context.outer_host.run(f"{line} || {shlex.join(self.sudo)} {line}" if self.sudo else line)
        return info.stdout if info.code == 0 else None

    def journal(self, *words: str) -> list[str]:
        sudo = self.sudo if self.may("journalctl") else []
        return [*sudo, "journalctl", "--no-pager", "--quiet", "--all", *words]

    def unit_filter(self, name: str) -> str:
        return f"--user-unit={name}" if self.user else f"--unit={name}"

    def ended_starts(self, name: str, running: str) -> list[str]:
        """The ids of the unit's starts in the journal's last lines, oldest first."""
        fields = f"--output-fields={','.join(_INVOCATION_FIELDS)}"
        command = self.journal(self.unit_filter(name), "--lines=1000", "--output=json", fields)
        lines = self.context.outer_host.run(command).stdout.splitlines()
        entries = [json.loads(line) for line in lines if line.startswith("{") and line.endswith("}")]
        ids = [next(filter(None, map(entry.get, _INVOCATION_FIELDS)), "") for entry in entries]
        return [each for each in ids if each and each != running]


def status_of(unit: Properties) -> Status:
    state, detail, code = unit["ActiveState"], unit["SubState"], unit.get("ExecMainStatus", "0")
    is_down = state in ("inactive", "failed") or detail.startswith("auto-restart")
    restarts = int(unit.get("NRestarts") or 0)
    troubles: dict[Trouble, str] = {}
    if unit.get("Result") == "oom-kill":
        limit = unit.get("MemoryMax", "infinity")
        troubles["oom-killed"] = f"systemd says that the OOM killer ended it. Its MemoryMax is {limit}."
    if unit.get("Result") == "timeout":
        troubles["slow-start-killed"] = (
            f"systemd ended it for taking too long. Its TimeoutStartSec is {unit.get('TimeoutStartUSec')}."
        )
    if unit.get("Result") == "resources":
        troubles["bad-definition"] = "systemd could not set it up. An EnvironmentFile may be missing."
    if is_down and code in EXEC_FAILURES:
        troubles["cannot-execute"] = f"systemd says that {EXEC_FAILURES[code]} (status {code})."
    words = f"{state} ({detail})" + (f", with exit status {code}" if is_down and code != "0" else "")
    has_process = unit.get("MainPID", "0") != "0" or state == "active"
    phase: Phase = "down" if is_down else "up" if has_process else "waiting"
    return Status(phase, words, unit.get("InvocationID", ""), restarts, troubles)
