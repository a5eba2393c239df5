"""Approvals that wait for a call in progress to carry them to the client's user."""

import secrets
from dataclasses import dataclass, field
from threading import Event

from orchestrator.ledger.entries import Change
from orchestrator.session.asking import Approvals
from orchestrator.views.text import cautions, printable

NO_ANSWER = "no No answer was given."


@dataclass
class Question:
    text: str
    choices: list[str]
    id: str = field(default_factory=lambda: secrets.token_hex(8))
    on_screen: bool = False
    answer: str = NO_ANSWER
    answered: Event = field(default_factory=Event)


class Questions(Approvals):
    def __init__(self) -> None:
        super().__init__()
        self._open: dict[str, Question] = {}

    def __call__(self, change: Change, stop: Event) -> tuple[bool, str]:
        if decision := self.standing(change):
            return decision
        preview = change.preview
        text = "\n\n".join(filter(None, [preview.summary, preview.diff, *cautions(preview)]))
        return self.decide(change, self.ask(text, ["yes", "no", "always", "no to all"], stop)) or (False, "")

    def ask(self, text: str, choices: list[str], stop: Event) -> str:
        """Blocks until the user has answered, as they would at the terminal."""
        question = Question(printable(text), choices)
        self._open[question.id] = question
        while not (question.answered.wait(0.05) or stop.is_set()):
            pass
        del self._open[question.id]
        return question.answer

    @property
    def any_open(self) -> bool:
        return bool(self._open)

    def waiting(self) -> Question | None:
        unseen = (q for q in list(self._open.values()) if not (q.on_screen or q.answered.is_set()))
        return next(unseen, None)

    def settle(self, id: str, answer: str) -> None:
        if (question := self._open.get(id)) and not question.answered.is_set():
            question.answer = answer
            question.answered.set()
