"""Keeps the logs that a restart would wipe."""

import posixpath
import shlex
from dataclasses import dataclass

from orchestrator_tools.context import Context
from orchestrator_tools.errors import ToolError
from orchestrator_tools.values.launch import Launch
from orchestrator_tools.values.server import Server

# $1 is the history, and the rest is a command that prints the log. Docker prints half of it as errors.
_APPEND = 'kept=$1; shift; umask 077; mkdir -p "${kept%/*}" && "$@" >> "$kept" 2>&1 && chmod 600 "$kept"'


@dataclass(frozen=True)
class Log:
    name: str  # for the approval
    command: list[str]  # prints it
    path: str | None = None  # on the host

    def history(self, context: Context, port: int) -> str:
        """Beside it, unless someone else could put a link there, and so choose what we read or write."""
        folder = posixpath.dirname(self.path or "")
        is_ours = [
            "find",
            folder,
            "-maxdepth",
            "0",
            "-user",
            str(context.host.identity.uid),
            "!",
            "-perm",
            "/022",
        ]
        if self.path and context.host.run(is_ours).stdout:
            return f"{self.path}.history"
        return f"{context.host.identity.state_dir}/logs/{port}.history"

    def words(self, context: Context, port: int) -> str:
        return f"The restart would wipe {self.name}, so that is first added to {self.history(context, port)}."


def overwritten(context: Context, server: Server) -> list[str]:
    """The logs that the server, or a `tee` behind it, did not open for appending."""
    detail = context.host.process_detail(server.visible.pid) if server.visible else None
    if detail is None:
        return []
    writers = [detail, *filter(None, map(context.host.process_detail, detail.pipe_readers))]
    outputs = {*server.launch.logs, detail.stdout, detail.stderr}
    return [path for writer in writers for path in writer.overwritten_files if path in outputs]


def files(context: Context, launch: Launch, paths: list[str | None], sudo: list[str]) -> list[Log]:
    """Of these paths as the server sees them, those that hold something."""
    logs, seen_by_it = [], launch.files(context.host)
    for path in dict.fromkeys(filter(None, paths)):
        outside = launch.place.on_host(path) if launch.place else path
        try:
            info = seen_by_it.stat(path)
        except ToolError:  # in a folder that is closed to us
            logs.append(Log(path, [*sudo, "cat", "--", path]))
            continue
        if info is None or info.kind != "file" or not info.size:
            continue
        if launch.place and launch.place.enter:
            logs.append(Log(outside or path, [*launch.place.enter, "cat", "--", path], outside))
        else:
            logs.append(Log(path, [*(sudo if not info.writable else []), "cat", "--", path], path))
    return logs


def keep(context: Context, logs: list[Log], port: int) -> None:
    for log in logs:
        command = ["sh", "-c", _APPEND, "sh", log.history(context, port), *log.command]
        done = context.host.run(command, timeout_s=600, repeatable=False)
        if done.code != 0:
            raise ToolError(
                f"The server was not stopped, because a restart would wipe {log.name}, and that could not be "
                f"copied (`{shlex.join(log.command)}`: {done.stderr.strip()[-200:] or 'it failed'}). "
                "Check that it can be read, and that there is room beside it."
            )
