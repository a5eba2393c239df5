"""Finds the user's script that starts a server which nothing keeps, for the report's diff."""

import posixpath
from collections.abc import Iterator

from orchestrator_tools.context import Context
from orchestrator_tools.errors import InterruptedStepError, ToolError
from orchestrator_tools.shell.structure import SHELLS
from orchestrator_tools.supervisors.base import Lasting, Request, records
from orchestrator_tools.supervisors.definition.change import Change, flag_of
from orchestrator_tools.supervisors.definition.route import Script
from orchestrator_tools.supervisors.start_script import MOST_BYTES, text_of
from orchestrator_tools.values.launch import Launch
from orchestrator_tools.values.server import Server

MOST_CANDIDATES = 20


def lasting_by_hand(context: Context, request: Request) -> Lasting:
    first = next(iter(records(context)), request.record)
    change = Change.between(first.before, request.record.after)
    # Once we have restarted the server, its script is no longer among its parents.
    known = [first.plan["script"]] if "script" in first.plan else _candidates(context, request.server)
    script = next(filter(None, (_script_of(context, path, first.before) for path in known)), None)
    if script:
        request.record.plan["script"] = script.path
    if change.is_empty:
        return Lasting("The launch is the one that you gave it, so your next start runs the same.", "")
    starter = f"{script.path} starts it" if script else "you start it as before"
    where = "that script" if script else "your own command or script"
    words = (
        f"The change will not last: it is only in the running process. It is lost at a reboot, and the next "
        f"time that {starter}. Make the change in {where}."
    )
    return Lasting(words, script.diff(change) if script else change.as_diff())


def _candidates(context: Context, server: Server) -> Iterator[str]:
    """A script that ends in `exec` or `&` leaves no process, so the server's folder is searched too."""
    for parent in server.census.ancestors(server.process) if server.process else []:
        words = [word for word in parent.argv[1:] if not word.startswith("-") and word != "pipefail"]
        is_shell = bool(parent.argv) and posixpath.basename(parent.argv[0]) in SHELLS
        if is_shell and words and (detail := context.host.process_detail(parent.pid)):
            yield posixpath.join(detail.cwd or "/", words[0])
    env = server.launch.env or {}
    for folder in dict.fromkeys(filter(None, [server.launch.cwd, env.get("OLDPWD")])):
        try:
            entries, _ = context.host.walk(folder, depth=1)
        except InterruptedStepError:
            raise
        except ToolError:
            continue
        small = [each for each in entries if each.kind == "file" and each.size < MOST_BYTES]
        yield from [each.path for each in small if each.path.endswith(".sh") or each.mode & 0o100][
            :MOST_CANDIDATES
        ]


def _script_of(context: Context, path: str, launch: Launch) -> Script | None:
    """The file, if the command in it is this launch's."""
    if (text := text_of(context, path)) is None:
        return None
    return script_in(text, posixpath.normpath(path), launch)


def script_in(text: str, path: str, launch: Launch) -> Script | None:
    script = Script.read(text, path, [], launch.env or {}, launch.cwd) or Script.in_an_array(text, path)
    if script is None:
        return None
    written = [word for word in script.argv[1:] if "$" not in word and not word.startswith("~")]
    listed = [word.text for each in script.lists for word in each.words if word.text in launch.argv]
    return script if any(map(flag_of, written + listed)) and set(written) <= set(launch.argv) else None
