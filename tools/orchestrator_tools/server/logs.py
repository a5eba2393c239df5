"""Reads the server's log, wherever it goes: a file, a tmux pane, or the user's `logs` command."""

import re
from functools import partial

from orchestrator_tools.context import Context, together
from orchestrator_tools.errors import InterruptedStepError, ToolError
from orchestrator_tools.logs.client_text import STAMP, without_client_text
from orchestrator_tools.server.launch import run_like
from orchestrator_tools.values.launch import Launch
from orchestrator_tools.values.server import Server

TAIL_BYTES = 1 << 20
RECENT_INTERVALS = 50  # of the figures that a server logs every few seconds, how many count as recent
START_LINES = 600


def log_path(context: Context, launch: Launch) -> str:
    """Where a server that we start writes: after its old log, or failing that in our own folder."""
    return (
        launch.logs[0] if launch.logs else f"{context.outer_host.identity.state_dir}/logs/{launch.port}.log"
    )


def read_log(context: Context, server: Server) -> str | None:
    """The log's end and the beginning of the latest start, less clients' text. None if it cannot be seen."""
    log = uncut_log(context, server)
    return None if log is None else without_client_text(log)


def uncut_log(context: Context, server: Server) -> str | None:
    """Nothing of this may be shown."""
    if context.site.logs:
        return command_output(context)
    if server.log:
        return server.log()
    paths = server.launch.logs or ([] if server.process else [log_path(context, server.launch)])
    texts = together(*(partial(_file, context, server.launch, path) for path in paths))
    found = [text for text in texts if text is not None]
    return "\n".join(found) if found else _pane(context, server)


def command_output(context: Context) -> str:
    done = context.outer_host.run(f"{{\n{context.site.logs}\n}} 2>&1", timeout_s=20, limit=TAIL_BYTES)
    return done.stdout


def _file(context: Context, launch: Launch, path: str) -> str | None:
    try:
        tail = context.host.read(path, -TAIL_BYTES)
        text = tail.decode(errors="replace")
        if len(tail) < TAIL_BYTES:
            return text
        text = _from_its_first_message(text)
        if launch.adapter.ready_line in text:
            return text
        starts, _ = context.host.grep(re.escape(launch.adapter.ready_line), path, limit=10_000)
        if not starts:
            return text
        ready = starts[-1].line
        lines, _ = context.host.read_lines(path, max(1, ready - START_LINES), ready, TAIL_BYTES)
        return "\n".join([*(line.rstrip("\n") for line in lines), text])
    except InterruptedStepError:
        raise
    except ToolError:
        return None


def _from_its_first_message(tail: str) -> str:
    """What stands above that may be the middle of a client's prompt."""
    whole_lines = tail.partition("\n")[2]
    first = STAMP.search(whole_lines)
    return whole_lines[whole_lines.rfind("\n", 0, first.end()) + 1 :] if first else whole_lines


def _pane(context: Context, server: Server) -> str | None:
    pane = (server.launch.env or {}).get("TMUX_PANE")
    if not pane or not server.detail or not (server.detail.stdout or "").startswith("/dev/pts/"):
        return None
    done = run_like(context, server.launch, ["tmux", "capture-pane", "-p", "-J", "-S", "-", "-t", pane], 10)
    return done.stdout.rstrip() if done.code == 0 else None
