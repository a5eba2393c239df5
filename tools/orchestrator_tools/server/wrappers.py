"""Scripts that wait on the server, and so go on to their next line when it stops."""

import fnmatch
import posixpath
import re
from itertools import takewhile

from orchestrator_tools.context import Context
from orchestrator_tools.host.values import Process
from orchestrator_tools.server import custody
from orchestrator_tools.server.adopt import Server
from orchestrator_tools.server.way_back import named_paths

_INTERPRETER = re.compile(r"(python|perl|ruby|node)[\d.]*")
_REMOVAL = re.compile(r"\b(?:rm|rmdir|umount|fusermount3?|shred|unlink)\s+([^;&|\n]*)")
_REMOVES_A_TREE = re.compile(r"\b(?:TemporaryDirectory|NamedTemporaryFile|rmtree|rm_rf|rmSync)\b")
_RUNS_LATER = re.compile(r"(?m)\btrap\s.*$|\w+ *\(\) *\{(?s:.*?)[;\n]\s*\}")
_ASSIGNMENT = re.compile(r"""(?m)(?:^|[\s;])(\w+)=["']?([^\s"';]*)""")
_VARIABLE = re.compile(r"\$\{?(\w+)\}?")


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
    return bool(is_interpreter) and any(not word.startswith("-") for word in process.argv[1:])


def warnings(server: Server) -> list[str]:
    return [
        f"A parent script, process {script.pid} ({' '.join(script.argv)[:80]}), waits on the server. It goes "
        "on when the server stops, and whatever it then removes or stops is not put back."
        for script in waiting_scripts(server)[:1]
    ]


def removals(context: Context, server: Server) -> list[str]:
    """What a waiting script would take away on its way out, of all that the launch needs."""
    launch = server.launch
    needed = [*named_paths(launch, None), launch.cwd or "/", posixpath.join(launch.cwd or "", launch.argv[0])]
    return [
        f"the parent script that waits on it (process {script.pid}) runs `{command}` on exit, "
        "which may remove files that it needs (to restart it through that script, give `start` and `stop`)"
        for script in waiting_scripts(server)
        if (command := _removal_by(context, script, needed, launch.cwd or "/"))
    ]


def _removal_by(context: Context, script: Process, needed: list[str], folder: str) -> str | None:
    text = custody.script_of(context, script)
    if custody.is_shell(script):
        return removes_any(text, needed, folder)
    # Which folder a program removes cannot be read from its text, so any that starts the server counts.
    removal = _REMOVES_A_TREE.search(text)
    return removal[0] if removal and custody.STARTS_SERVER.search(text) else None


def removes_any(script: str, needed: list[str], folder: str) -> str | None:
    """The command that does. A name that cannot be worked out, as from mktemp, may be any of them."""
    script = re.sub(r"(?m)(^|\s)#.*", "", script)
    variables = dict(_ASSIGNMENT.findall(script))
    later = "\n".join([*_RUNS_LATER.findall(script), custody.STARTS_SERVER.split(script)[-1]])
    for removal in _REMOVAL.finditer(later):
        for word in re.sub(r"""["'\\]|\d?>\s*\S+""", "", removal[1]).split():
            target = _expanded(word, variables)
            pattern = posixpath.normpath(posixpath.join(folder, target))
            covers = any(
                fnmatch.fnmatch(path, pattern) or fnmatch.fnmatch(path, f"{pattern}/*") for path in needed
            )
            if not word.startswith("-") and (covers or re.search("[$`]", target)):
                return removal[0].strip()[:80]
    return None


def _expanded(word: str, variables: dict[str, str]) -> str:
    for _ in range(5):  # one variable may be made of another
        word = _VARIABLE.sub(lambda found: variables.get(found[1], found[0]), word)
    return word.replace("$$", "*").replace("$!", "*")
