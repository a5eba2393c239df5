"""What goes down with a unit: other units, its runtime folders, and what its stop commands remove."""

import re
import time
from dataclasses import dataclass

from orchestrator_tools.supervisors.systemd.systemctl import Properties, Systemctl

_STOPPED_WITH_IT = ("RequiredBy", "RequisiteOf", "BoundBy", "ConsistsOf", "PropagatesStopTo")
POLL_S = 0.3


@dataclass(frozen=True)
class Command:
    words: list[str]  # split at every space, since `systemctl show` has lost the quotes
    may_fail: bool


def commands_of(unit: Properties, *keys: str) -> list[Command]:
    shown = "\n".join(unit.get(key, "") for key in keys)
    found = re.findall(r"path=(.*?) ; argv\[\]=\S*(.*?) ; ignore_errors=(\w+)", shown, re.DOTALL)
    return [Command([path, *rest.split()], ignores == "yes") for path, rest, ignores in found]


def dependents(systemctl: Systemctl, unit: Properties) -> list[Properties]:
    """The running units that systemd stops with this one, however indirectly."""
    found, waiting = {unit["Id"]: unit}, [unit]
    while waiting:
        stopped = waiting.pop()
        for name in {name for key in _STOPPED_WITH_IT for name in stopped.get(key, "").split()} - set(found):
            for other in systemctl.show(name):
                if other["ActiveState"] == "active":
                    found[name] = other
                    waiting.append(other)
    return [found[name] for name in sorted(found) if name != unit["Id"]]


def runtime_folders(systemctl: Systemctl, unit: Properties) -> list[str]:
    """Those that systemd deletes in a restart."""
    if unit.get("RuntimeDirectoryPreserve", "no") != "no":
        return []
    root = f"/run/user/{systemctl.context.outer_host.identity.uid}" if systemctl.user else "/run"
    return [f"{root}/{name}" for name in unit.get("RuntimeDirectory", "").split()]


def not_back(systemctl: Systemctl, names: list[str], patience_s: float) -> list[str]:
    """Those of these units that do not run, once systemd has finished with them."""
    deadline = time.monotonic() + patience_s
    while True:
        units = [
            unit for name in names for unit in systemctl.show(name, "Id", "ActiveState", "SubState", "Job")
        ]
        is_busy = any(unit.get("Job") for unit in units)
        if not is_busy or time.monotonic() > deadline:
            return [
                f"{unit['Id']} is {unit['ActiveState']}" for unit in units if unit["ActiveState"] != "active"
            ]
        systemctl.context.sleep(POLL_S)
