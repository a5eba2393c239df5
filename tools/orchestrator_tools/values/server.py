"""A server at one moment, and the processes around it."""

from collections.abc import Callable
from dataclasses import dataclass

from orchestrator_tools.host.values import Listener, Process, ProcessDetail
from orchestrator_tools.values.launch import Launch


@dataclass(frozen=True)
class Census:
    """The host's processes and listening sockets at one moment."""

    processes: dict[int, Process]
    listeners: list[Listener]

    def ancestors(self, process: Process) -> list[Process]:
        parent = self.processes.get(process.parent)
        return [parent, *self.ancestors(parent)] if parent and parent is not process else []

    def tree(self, root: Process) -> list[Process]:
        children = [p for p in self.processes.values() if p.parent == root.pid and p is not root]
        return [root, *(member for child in children for member in self.tree(child))]

    def alive(self, pid: int, started: float) -> Process | None:
        process = self.processes.get(pid)
        return process if process and abs(process.started - started) < 0.5 else None

    def on_port(self, port: int) -> list[Listener]:
        return [listener for listener in self.listeners if listener.port == port]

    def describe_holder(self, port: int) -> str:
        held = [self.processes.get(pid) for listener in self.on_port(port) for pid in listener.pids]
        owner = next((process for process in held if process), None)
        return f"process {owner.pid} ({' '.join(owner.argv[:3])})" if owner else "another user's process"


@dataclass(frozen=True)
class Server:
    launch: Launch
    census: Census
    process: Process | None = None
    detail: ProcessDetail | None = None
    listener: Listener | None = None
    log: Callable[[], str | None] | None = None  # reads it from the supervisor

    @property
    def visible(self) -> Process | None:
        """The process, unless only its supervisor tells us of it, as of one in a pod."""
        return self.process if self.process and self.process.pid else None

    @property
    def tree(self) -> list[Process]:
        return self.census.tree(self.visible) if self.visible else []
