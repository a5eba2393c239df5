"""The one answer that `explain` gives, since a log can be wrong without an error."""

import re

from orchestrator_tools.logs.values import LogError, Reading, failure_code

_ONLY_GAVE_UP = re.compile(r"(?i)timed out waiting for engine|Server (?:is )?not ready|did not start")


def explained(reading: Reading) -> Reading:
    """With whatever is most wrong as its `error`. Those who restart a server go by true errors alone."""
    error, ending = reading.error, reading.ending
    if ending and _comes_first(ending, error, was_up=bool(reading.was_up)):
        return reading.model_copy(update={"error": ending})
    worst = next((each for each in reading.warnings if each.severity != "note"), None)
    if error and error.fatal:
        return reading.model_copy(update={"ending": None})
    if error or worst is None:
        return reading
    error = LogError(
        cause=worst.cause,
        line=worst.line,
        remedy=worst.remedy,
        number=worst.number,
        failure=failure_code(worst.line),
        fatal=False,
        flag=worst.setting,
    )
    return reading.model_copy(update={"error": error})


def _comes_first(ending: LogError, error: LogError | None, *, was_up: bool) -> bool:
    if error is None:
        return ending.fatal
    follows = (error.number or 0) >= (ending.number or 0)
    if error.cause == "stopped-from-outside":
        return ending.fatal
    if ending.cause == "start-hangs":
        return ending.fatal and follows and (error.only_consequence or bool(_ONLY_GAVE_UP.search(error.line)))
    # A server that is being stopped raises errors of its own, and is killed if it takes too long.
    # But a start that fails signals its own workers, and only then prints why.
    says_little = error.cause == "unknown" or error.only_how
    return follows and (error.only_consequence or error.cause == "killed" or (was_up and says_little))
