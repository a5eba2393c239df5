"""Errors, sorted by who must act. Anything not named here is a bug and gets a traceback."""


class ToolError(Exception):
    """The planner must act. It is returned as the tool's result and the run goes on."""


class UserError(Exception):
    """The user must act. One message that names the cause and the next step."""


class CannotContinueError(UserError):
    """The input was fine, but the run cannot finish: the host is unreachable or a disk is full."""


class InterruptedStepError(ToolError):
    """The lane was stopped, or the link dropped, so the step may or may not have taken effect."""
