"""Works out which logs a shell command may have read, to cut their clients' text out of its output."""

import re
from collections.abc import Iterator
from contextlib import suppress

from orchestrator_tools.context import Context
from orchestrator_tools.errors import InterruptedStepError, ToolError, UserError
from orchestrator_tools.logs.client_text import MARK, mark_for
from orchestrator_tools.logs.loose_lines import cut_as_in_files, cut_as_in_log
from orchestrator_tools.server.logs import uncut_log
from orchestrator_tools.shell.readonly import why_not_read_only

MOST_NAMES = 200
MOST_BYTES = 16 << 20
_WORD = re.compile(r"""[^\s'"|;&<>()=]+""")
_FILE_BEFORE_A_MATCH = re.compile(r"^[^\s:]+(?=:)|(?<=^==> )\S+", re.MULTILINE)
_MAY_READ_A_LOG = re.compile(r"log|journal|capture-pane|systemctl.*status|\.(?:out|err)\b|grep +-\w*[rR]")
_PRINTS_A_LOG = re.compile(r"journalctl|\blogs\b|/slots|\b[xb]?zcat\b")
_JSON_KEY_OR_NO_TEXT = re.compile(
    r'^(?:curl|jq|\S*sh): |"\w+": ?|^[\W\d]*(?:true|false|null)?\W*$|^ +"[a-z_]+",?$'
)


def without_logged_prompts(context: Context, command: str, output: str) -> str:
    if not output.strip():
        return output
    names = list(dict.fromkeys([*_WORD.findall(command), *_FILE_BEFORE_A_MATCH.findall(output)]))
    lines = cut_as_in_files(context, output.split("\n"), names[:MOST_NAMES])
    for log in _logs_behind(context, command):
        lines = cut_as_in_log(lines, log)
    if "/slots" in command:  # the slot may hold another prompt by now, so looking a line up is not enough
        lines = [
            line if _JSON_KEY_OR_NO_TEXT.search(line) or MARK.search(line) else mark_for(line)
            for line in lines
        ]
    return "\n".join(lines)


def _logs_behind(context: Context, command: str) -> Iterator[str]:
    """The logs that the command does not name as files."""
    first, is_piped, _ = command.partition("|")
    if is_piped and _PRINTS_A_LOG.search(first) and not why_not_read_only(first):
        done = context.host.run(first, timeout_s=20, limit=MOST_BYTES)
        yield f"{done.stdout}\n{done.stderr}"
    if _MAY_READ_A_LOG.search(command):
        with suppress(UserError):  # there is no server, or there are several
            yield _servers_log(context)


def _servers_log(context: Context) -> str:
    try:
        return uncut_log(context, context.server()) or ""
    except InterruptedStepError:
        raise
    except ToolError:
        return ""
