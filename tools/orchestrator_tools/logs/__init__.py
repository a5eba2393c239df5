"""Why a log ended badly, for any engine and version, and for any part of a log.

`excerpt` picks the blocks of a large log that are worth reading, `lines` takes off what wraps each line,
`findings` collects what looks like an error, `root` chooses among those, and `naming` names the choice.
"""

from orchestrator_tools.logs.reader import last_line, read_error, read_stream, read_text
from orchestrator_tools.logs.values import Advice, Cause, LogError, Reading, failure_code

__all__ = [
    "Advice",
    "Cause",
    "LogError",
    "Reading",
    "failure_code",
    "last_line",
    "read_error",
    "read_stream",
    "read_text",
]
