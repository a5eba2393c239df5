"""Runs the graph: the main lane on the caller's thread, and each sub-task on a thread of its own."""

from threading import Thread

from orchestrator.graph.journal import Journal
from orchestrator.graph.nodes import Worker
from orchestrator.graph.wiring import run_lane
from orchestrator.graph.world import World
from orchestrator.method.planner import Planner
from orchestrator.transcript.events import MAIN, Ended, StopAsked
from orchestrator_tools.errors import UserError


class Runner:
    def __init__(self, journal: Journal, world: World, planner: Planner) -> None:
        self.journal, self.world, self.planner = journal, world, planner
        self.errors: list[Exception] = []
        self._threads: dict[str, Thread] = {}

    def drive(self) -> None:
        """Until the run ends or its turn is over. After an error it puts the host back, if it can."""
        with self.journal.changed:
            unfinished = [lane.id for lane in self.journal.state.running_tasks()]
        for lane in unfinished:
            if lane not in self._threads:
                self._start(lane)
        self._drive(MAIN)

    def stop(self, reason: str, *, turn_only: bool = False, lane: str = MAIN) -> None:
        self.journal.append(StopAsked(reason=reason, turn_only=turn_only, lane=lane))

    def _drive(self, lane: str) -> None:
        if (error := self._run(lane)) is None:
            return
        self.stop(str(error) if isinstance(error, UserError) else f"Internal error: {error!r}", lane=lane)
        # If even the way back fails, the main lane stays unfinished, for `undo`.
        if self._run(lane) and lane != MAIN:
            self.journal.append(Ended(lane=lane, outcome="stopped"))

    def _run(self, lane: str) -> Exception | None:
        try:
            run_lane(Worker(lane, self.journal, self.world, self.planner, self._start))
        except Exception as error:
            self.errors.append(error)
            return error
        finally:
            self.world.release(lane)
        return None

    def _start(self, lane: str) -> None:
        self._threads[lane] = Thread(target=self._drive, args=[lane], name=lane, daemon=True)
        self._threads[lane].start()
