"""Feeds what the user says to the graph, which runs on a worker thread whenever it has something to do."""

from collections.abc import Callable
from threading import Thread
from typing import Any

from orchestrator.ledger.state import State
from orchestrator.session.session import Session
from orchestrator.transcript import actions as a
from orchestrator.transcript import events as e


def in_turn(state: State) -> bool:
    """A pause is decided under the journal's lock, so whatever follows one is still to be dealt with."""
    last = state.lanes[e.MAIN].events[-1]
    paused = isinstance(last, e.Decided) and isinstance(last.step, a.Pause)
    return not (paused or isinstance(last, e.Started))


class Turns:
    def __init__(self, session: Session) -> None:
        self.session = session
        self.over = self.leaving = False
        self.on_over: Callable[[], None] = lambda: None
        self._journal, self._main = session.journal, session.state.lanes[e.MAIN]
        self._first_seq, self._requests = session.state.seq, 0
        self._held: list[e.Event] = []
        self._worker = Thread(target=self._work, daemon=True)

    def start(self) -> None:
        if self._worker.ident is None:
            self._worker.start()

    def say(self, text: str) -> None:
        self._send(e.Said(text=text))

    def request(self, name: str, arguments: dict[str, Any]) -> None:
        with self._journal.changed:
            self._requests += 1
            id = f"user-{self._first_seq}-{self._requests}"
            self._send(e.Requested(request=e.Request(id=id, name=name, arguments=arguments, by_user=True)))

    def interrupt(self, reason: str) -> bool:
        """Stop the turn, and the task that it waits for. False if there is no turn to stop."""
        with self._journal.changed:
            if (busy := in_turn(self._journal.state)) and not (self._main.stopping or self.leaving):
                self.session.runner.stop(reason, turn_only=True)
            return busy

    def leave(self) -> None:
        """Conclude: sub-tasks are stopped, experiments are put back, and what was asked for stays."""
        with self._journal.changed:
            if not (self.leaving or self._main.ended):
                self.interrupt("The conversation is ending.")
                self.leaving = True
                self._held.clear()
                self.request("conclude", {"summary": ""})

    def settle(self) -> None:
        """Wait until the turn and every sub-task have ended."""
        self._wait(lambda state: not (in_turn(state) or state.running_tasks() or self._held))

    def join(self) -> None:
        self._wait(lambda state: False)

    def _wait(self, until: Callable[[State], bool]) -> None:
        while not self._journal.wait(lambda state: self.over or until(state), 0.2):
            pass  # a signal that lands on another thread is handled only once this one wakes

    def _send(self, event: e.Event) -> None:
        with self._journal.changed:
            if self._main.stopping or self._held:  # a stop drops all that is waiting when its turn ends
                self._held.append(event)
            else:
                self._journal.append(event)

    def _work(self) -> None:
        try:
            while self._take_turn():
                pass
        finally:
            with self._journal.changed:
                self.over = True
                self._journal.changed.notify_all()
            self.on_over()

    def _take_turn(self) -> bool:
        """Returns whether the conversation goes on."""
        runner, main = self.session.runner, self._main
        self._journal.wait(in_turn)
        errors = len(runner.errors)
        runner.drive()
        with self._journal.changed:
            ending = main.conclusion or (main.stopping and not main.stopping.turn_only)
            if main.ended or (ending and len(runner.errors) > errors):
                return False
            while self._held and not main.stopping:
                self._journal.append(self._held.pop(0))
        return True
