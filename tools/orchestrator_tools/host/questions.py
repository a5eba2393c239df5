"""Questions that a login asks the user. They are asked once, and a reconnection reuses the answers."""

from collections.abc import Callable
from concurrent.futures import Future
from queue import SimpleQueue
from threading import Lock, Thread
from typing import Protocol, TypeVar

T = TypeVar("T")


class Prompter(Protocol):
    """The user's terminal."""

    def confirm(self, question: str) -> bool: ...

    def secret(self, question: str) -> str: ...


class Questions:
    def __init__(self, prompter: Prompter | None) -> None:
        self.possible = prompter is not None
        self.open = False
        self._prompter = prompter
        self._answers: dict[str, str] = {}
        self._used: set[str] = set()
        self._waiting: SimpleQueue[tuple[str, bool, Future[str | None]] | None] = SimpleQueue()
        self._lock = Lock()

    def attend(self, login: Callable[[], T]) -> T:
        """Run the first login on another thread, and ask its questions on this one, where Ctrl-C lands."""
        outcome: Future[T] = Future()

        def work() -> None:
            try:
                outcome.set_result(login())
            except BaseException as error:
                outcome.set_exception(error)
            self._waiting.put(None)

        Thread(target=work, daemon=True).start()
        try:
            while waiting := self._waiting.get():
                self._put_to_user(*waiting)
        finally:
            self._prompter = None
        return outcome.result()

    def begin_login(self) -> None:
        self._used.clear()

    def confirm(self, question: str) -> bool:
        return self._ask(question, secret=False) == "yes"

    def secret(self, question: str) -> str | None:
        """None if nobody can be asked. The same question twice in one login means a wrong answer."""
        return self._ask(question, secret=True)

    def _ask(self, question: str, secret: bool) -> str | None:
        with self._lock:
            answer = None if question in self._used else self._answers.get(question)
            if answer is None and self._prompter:
                asked: Future[str | None] = Future()
                self.open = True
                self._waiting.put((question, secret, asked))
                answer = asked.result()
                self.open = False
            if answer is not None:
                self._answers[question] = answer
            self._used.add(question)
            return answer

    def _put_to_user(self, question: str, secret: bool, asked: Future[str | None]) -> None:
        assert self._prompter
        text = "".join(char if char.isprintable() or char == "\n" else "?" for char in question.strip())
        answer = None
        try:
            answer = (
                self._prompter.secret(text) if secret else "yes" if self._prompter.confirm(text) else "no"
            )
        finally:
            if answer is None:  # interrupted: ask nothing more
                self._prompter = None
            asked.set_result(answer)
