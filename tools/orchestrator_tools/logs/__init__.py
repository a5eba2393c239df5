"""Why a log ended badly, for any engine and version, and for any part of a log.

`excerpt` picks the blocks of a large log that are worth reading, `lines` takes off what wraps each line,
`findings` collects what looks like an error, `root` chooses among those, and `naming` names the choice.
`circumstances` and `in_force` hold that name and its remedy against the rest of the log. `warned` and
`endings` find what is wrong without an error, and `verdict` chooses among all these for `explain`.
"""

from orchestrator_tools.logs.reader import last_line, read_error, read_stream, read_text
from orchestrator_tools.logs.values import Advice, Cause, LogError, LogWarning, Reading, failure_code
from orchestrator_tools.logs.verdict import explained

__all__ = [
    "Advice",
    "Cause",
    "LogError",
    "LogWarning",
    "Reading",
    "explained",
    "failure_code",
    "last_line",
    "read_error",
    "read_stream",
    "read_text",
]
