"""Approvals from any lane, answered at the conversation's one prompt."""

import time
from dataclasses import dataclass, field
from threading import Event

from orchestrator.chat.view import ChatView
from orchestrator.ledger.entries import Change
from orchestrator.session.asking import Approvals
from orchestrator.views import terminal

SETTLE_S = 0.5  # for keys that were already on their way when the change appeared
NO_ANSWER = (False, "No answer was given.")


@dataclass
class Question:
    change: Change
    opens: float
    decision: tuple[bool, str] = NO_ANSWER
    answered: Event = field(default_factory=Event)


class PromptApprovals(Approvals):
    """The world asks one question at a time."""

    def __init__(self, view: ChatView) -> None:
        super().__init__()
        self.waiting: Question | None = None
        self._view = view

    def __call__(self, change: Change, stop: Event) -> tuple[bool, str]:
        if stop.is_set():  # while another lane's question was open
            return NO_ANSWER
        if decision := self.standing(change):
            return decision
        self._view.print(terminal.approval(change))
        question = self.waiting = Question(change, time.monotonic() + SETTLE_S)
        while not (question.answered.wait(0.1) or stop.is_set()):
            pass
        self.waiting = None
        return question.decision

    def open_for(self, line_began: float | None) -> Question | None:
        """The question that this line answers. One begun before the question opened answers nothing."""
        question = self.waiting
        began = time.monotonic() if line_began is None else line_began
        return question if question and not question.answered.is_set() and began >= question.opens else None

    def answer(self, question: Question, text: str) -> bool:
        """False if the text is no answer."""
        if decision := self.decide(question.change, text):
            question.decision = decision
            question.answered.set()
        return decision is not None
