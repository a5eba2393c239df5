"""What a report is made of. Markdown, the terminal and the page each draw these in their own way."""

from dataclasses import dataclass, field
from typing import Literal

from orchestrator.views.summary import HypothesisSummary
from orchestrator.views.trials import Trials


@dataclass(frozen=True)
class Code:
    text: str
    language: str
    title: str = ""
    to_paste: bool = False  # so it is never indented or cut short
    is_detail: bool = False  # few readers need it, so the page folds it away
    is_for_the_file: bool = False  # the screen on which a command ends leaves it to report.md
    inherited: tuple[str, ...] = ()  # of a launch: the variables that did not change, as typed
    changed: tuple[str, ...] = ()  # and the flags that did


@dataclass(frozen=True)
class Cited:
    """A sentence, and the events that bear it out."""

    words: str
    events: list[int]

    def __str__(self) -> str:
        if not self.events:
            return self.words
        noun = "event" if len(self.events) == 1 else "events"
        return f"{self.words} ({noun} {', '.join(f'#{seq}' for seq in self.events)})"


Part = str | Cited | list[str] | list[Cited] | Code | Trials  # a paragraph, bullets, code, or a table


@dataclass
class Section:
    kind: Literal["opening", "cause", "fix", "listing", "earlier", "checkup", "left", "undo"]
    title: str
    parts: list[Part] = field(default_factory=list)
    about: HypothesisSummary | None = None  # of a cause
