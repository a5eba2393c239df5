"""A stop and its start as one step on the host, which goes on if we are killed or cut off."""

import shlex
import time
from collections.abc import Sequence
from dataclasses import dataclass

from orchestrator_tools.context import Context
from orchestrator_tools.errors import ToolError
from orchestrator_tools.host.values import Retreat
from orchestrator_tools.supervisors.finding import port_claim
from orchestrator_tools.supervisors.watching import SILENCE_FACTOR


@dataclass(frozen=True)
class Steps:
    context: Context
    title: str

    def run(self, commands: Sequence[list[str] | str]) -> None:
        """Run these in order, apart from the agent, so that a lost link cannot part a stop from its start."""
        path = self.context.saved(f"step.{time.time_ns()}")
        lines = [each if isinstance(each, str) else shlex.join(each) for each in commands]
        self.context.outer_host.save(path, "\n".join(lines).encode(errors="surrogateescape"))
        agent = self.context.outer_host.process_detail(self.context.outer_host.identity.pid)
        self.context.outer_host.spawn(
            ["sh", "-c", 'flock -o "$1" sh -e "$0"; echo $? > "$0.status"', path, self._lock],
            cwd="/",
            env=(agent.env or {}) if agent else {},
            log=f"{path}.log",
            receipt=f"{path}.receipt",
        )
        deadline = time.monotonic() + self._patience_s
        while not ((status := self.context.outer_host.stat(f"{path}.status")) and status.size):
            if time.monotonic() > deadline:
                raise ToolError(f"{self.title} has not restarted in {self._patience_s:g} s. See {path}.log.")
            time.sleep(0.1)  # not watching the stop flag: half a restart is of no use to anyone
        if self.context.outer_host.read(f"{path}.status").strip() != b"0":
            said = self.context.outer_host.read(f"{path}.log", -600).decode(errors="replace").strip()
            raise ToolError(f"Restarting {self.title} failed: {said}")

    def arm(self, retreat: Retreat, url: str, port: int) -> None:
        """For the step that follows. Our own watcher takes over from it whenever a run is connected."""
        host, flag = self.context.outer_host, self.context.saved(f"armed.{time.time_ns()}")
        host.save(flag, b"")
        patience_s = SILENCE_FACTOR * self.context.site.start_timeout_s
        host.arm_retreat(
            retreat, url=url, claim=port_claim(port), lock=self._lock, while_there=flag, patience_s=patience_s
        )

    def disarm(self) -> None:
        self.context.outer_host.run(f"rm -f {shlex.quote(self.context.saved('armed.'))}*")

    def wait(self) -> None:
        """A step outlives the process that began it."""
        if self.context.outer_host.stat(self._lock):
            self.context.outer_host.run(["flock", self._lock, "true"], timeout_s=self._patience_s)

    @property
    def _lock(self) -> str:
        return self.context.saved("step.lock")

    @property
    def _patience_s(self) -> float:
        return self.context.site.drain_timeout_s + self.context.site.start_timeout_s + 120
