"""Errors, sorted by who must act. Anything not named here is a bug and gets a traceback."""

from collections.abc import Iterable
from difflib import get_close_matches


class ToolError(Exception):
    """The planner must act. It is returned as the tool's result and the run goes on."""


class UserError(Exception):
    """The user must act. One message that names the cause and the next step."""


class CannotContinueError(UserError):
    """The input was fine, but the run cannot finish: the host is unreachable or a disk is full."""


class InterruptedStepError(ToolError):
    """The lane was stopped, or the link dropped, so the step may or may not have taken effect."""


class UnchangeableError(ToolError):
    """A restart is refused for some of the flags that it changes. One that leaves them alone may be made."""

    def __init__(self, message: str, names: list[str]) -> None:
        super().__init__(message)
        self.names = names  # as the launch spells them; empty if it is not known which


class ContainerDownError(ToolError):
    """The exec prefix leads nowhere, as between a container's `stop` and its `start`."""


def did_you_mean(word: str, known: Iterable[str]) -> str:
    """A sentence to append to an error about an unknown name."""
    names = list(known)
    if close := get_close_matches(word, names, 1):
        return f" Did you mean {close[0]!r}?"
    return f" Choose from: {', '.join(names)}." if names else ""
