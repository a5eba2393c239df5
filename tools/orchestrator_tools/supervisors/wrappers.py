"""Scripts that wait on the server, and so go on to their next line when it stops."""

import posixpath
import re
from collections.abc import Iterator
from itertools import takewhile

from orchestrator_tools.context import Context
from orchestrator_tools.host.values import Process
from orchestrator_tools.server.way_back import named_paths
from orchestrator_tools.shell.structure import Command, script_among
from orchestrator_tools.supervisors import custody, parent_scripts
from orchestrator_tools.values.server import Server

CLOCK_SLACK_S = 1  # a process's start is known only so well
_INTERPRETER = re.compile(r"(python|perl|ruby|node)[\d.]*")
_REMOVES_A_TREE = re.compile(r"\b(?:TemporaryDirectory|NamedTemporaryFile|rmtree|rm_rf|rmSync)\b")


def waiting_scripts(server: Server) -> list[Process]:
    if (process := server.process) is None:
        return []

    def may_wait(ancestor: Process) -> bool:
        # `setsid` and `sudo` begin a new session, and the script above them waits all the same.
        passes_through = ancestor.pid != 1 and (
            custody.is_shell(ancestor) or ancestor.name in custody.WRAPPERS
        )
        return ancestor.session == process.session or passes_through

    above = takewhile(may_wait, server.census.ancestors(process))
    return [each for each in above if _runs_a_script(each) and not _waits_on_us(server, each)]


def _waits_on_us(server: Server, script: Process) -> bool:
    """It left the server in the background and went on to run us, so the stop does not wake it."""
    others = [each for each in server.census.tree(script) if each is not script and each not in server.tree]
    return any(posixpath.basename(word) == "orchestrator" for each in others for word in each.argv[:3])


def _runs_a_script(process: Process) -> bool:
    is_interpreter = custody.is_shell(process) or _INTERPRETER.fullmatch(process.name)
    return bool(is_interpreter) and script_among(process.argv) is not None


def obstacle(context: Context, server: Server) -> str | None:
    """A script that would go on to do more than log and tidy up."""
    for script, later in _shell_scripts(context, server):
        if custody.script_of(context, script) is None:
            return (
                f"A parent script, {_named(script)}, waits on the server, and cannot be read. "
                f"{custody.GIVE_COMMANDS}"
            )
        if _was_rewritten(context, script):
            return (
                f"A parent script, {_named(script)}, waits on the server, and was written to since it began. "
                f"At the stop it would go on from a wrong place in its text. {custody.GIVE_COMMANDS}"
            )
        if command := parent_scripts.first_action(later):
            return (
                f"A parent script, {_named(script)}, waits on the server, and would go on to run "
                f"`{str(command)[:80]}`, which could not be put back. {custody.GIVE_COMMANDS}"
            )
    return None


def _was_rewritten(context: Context, shell: Process) -> bool:
    """A shell reads its script as it goes. An editor that saves a new file leaves it the old one."""
    opened = filter(None, map(context.host.stat, custody.open_scripts(shell)))
    return any(
        (each.changed if each.links else each.modified) > shell.started + CLOCK_SLACK_S
        for each in opened
        if each.kind == "file"
    )


def warnings(server: Server) -> list[str]:
    return [
        f"A parent script, {_named(script)}, waits on the server. It goes on to its end at the stop."
        for script in waiting_scripts(server)[:1]
    ]


def removals(context: Context, server: Server) -> list[str]:
    """What a waiting script would take away on its way out, of all that the launch needs."""
    launch, folder = server.launch, server.launch.cwd or "/"
    needed = [*named_paths(launch, None), folder, posixpath.join(folder, launch.argv[0])]
    found = {}
    for script, later in _shell_scripts(context, server):
        variables = parent_scripts.variables_of(custody.script_of(context, script) or "", {})
        if command := parent_scripts.first_removal(later, needed, folder, variables):
            found[script.pid] = str(command)[:80]
    for script in (each for each in waiting_scripts(server) if not custody.is_shell(each)):
        # Which folder a program removes cannot be read from its text, so any that starts the server counts.
        text = custody.script_of(context, script) or ""
        if parent_scripts.STARTS_SERVER.search(text) and (removal := _REMOVES_A_TREE.search(text)):
            found[script.pid] = removal[0]
    return [
        f"the parent script that waits on it (process {pid}) runs `{command}` on exit, which may remove "
        "files that it needs (to restart it through that script, give `start` and `stop`)"
        for pid, command in found.items()
    ]


def _shell_scripts(context: Context, server: Server) -> Iterator[tuple[Process, list[Command]]]:
    """Each that waits, with what it has still to run."""
    child = server.process
    for script in filter(custody.is_shell, waiting_scripts(server)):
        assert child is not None
        yield script, parent_scripts.still_to_run(custody.script_of(context, script) or "", child.argv)
        child = script


def _named(script: Process) -> str:
    return f"process {script.pid} ({' '.join(script.argv)[:80]})"
