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
_FUNCTION = re.compile(r"(?s)(?:function +)?(\w+) *\(\) *\{(.*?)[;\n]\s*\}")
_ON_EXIT = re.compile(r"""\btrap +('[^']*'|"[^"]*"|\S+)[\w ]* (?:EXIT|ERR|0)\b""")
_KEYWORDS = re.compile(r"^(?:(?:if|then|elif|else|fi|done|esac|[!(){}])(?:\s+|$))+")
_HARMLESS = re.compile(
    r"""$|\w+=("[^"]*"|\S*)$"""
    r"|[\[:]|(echo|printf|logger|tee|ts|cat|tail|grep|date|sleep|wait|test|true|false|set|local"
    r"|cd|exit|return|deactivate|rm|rmdir|unlink)\b"  # what is removed has a check of its own
)
_ONLY_NAMES_IT = re.compile(r"(pkill|killall|pgrep|which|command|ls|chmod|export|cmake|make)\b")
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
    return bool(is_interpreter) and custody.runs_a_script(process)


def obstacle(context: Context, server: Server) -> str | None:
    """A script that would go on to do more than log and tidy up."""
    child = server.process
    for script in filter(custody.is_shell, waiting_scripts(server)):
        if child and (command := next_action(custody.script_of(context, script), child.argv)):
            return (
                f"A parent script, process {script.pid} ({' '.join(script.argv)[:80]}), waits on the server, "
                f"and would go on to run `{command[:80]}`, which could not be put back. "
                f"{custody.GIVE_COMMANDS}"
            )
        child = script
    return None


def next_action(script: str, child: list[str]) -> str | None:
    """What a script runs once that child has ended, unless all of it is known to be harmless."""
    script = re.sub(r"(?m)(^|\s)#.*", "", script).replace("\\\n", " ")
    functions = dict(_FUNCTION.findall(script))
    commands = _commands(_FUNCTION.sub("", script))
    names = [name for name, body in functions.items() if custody.STARTS_SERVER.search(body)]
    names += [posixpath.basename(word) for word in child[:2] if not word.startswith("-")]
    later = commands[_waits_at(commands, set(names) - set(custody.SHELLS)) + 1 :]
    later += [command for action in _ON_EXIT.findall(script) for command in _commands(action.strip("'\""))]
    for command in later:
        body = functions.pop(command.split()[0], None) if command else None
        if body is not None:
            later += _commands(body)
        elif not _HARMLESS.match(command):
            return command
    return None


def _waits_at(commands: list[str], names: set[str]) -> int:
    """Which command the script is in. If that cannot be told, all of them may be still to come."""
    acting = {
        at: each
        for at, each in enumerate(commands)
        if not (_HARMLESS.match(each) or _ONLY_NAMES_IT.match(each))
    }
    starts = [at for at, command in acting.items() if custody.STARTS_SERVER.search(command)]
    for at, command in acting.items():
        if names & set(map(posixpath.basename, command.split())) or command.lstrip('"').startswith("$"):
            starts.append(at)
    waits = [at for at, command in enumerate(commands) if command.split()[:1] == ["wait"]]
    return max([*starts[:1], *waits], default=-1)


def _commands(text: str) -> list[str]:
    unquoted = re.sub(
        r"""\d?>&\d|&>|"[^"]*"|'[^']*'""", lambda found: re.sub(r"[;&|\n]", " ", found[0]), text
    )
    return [_KEYWORDS.sub("", command.strip()) for command in re.split(r"[;&|\n]+", unquoted)]


def warnings(server: Server) -> list[str]:
    return [
        f"A parent script, process {script.pid} ({' '.join(script.argv)[:80]}), waits on the server. It goes "
        "on to its end when the server stops."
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
    later = "\n".join([*_RUNS_LATER.findall(script), custody.STARTS_SERVER.split(script)[-1]])
    return removal_in(later, needed, folder, dict(_ASSIGNMENT.findall(script)))


def removal_in(commands: str, needed: list[str], folder: str, variables: dict[str, str]) -> str | None:
    variables = variables | dict(_ASSIGNMENT.findall(commands))
    for removal in _REMOVAL.finditer(commands):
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
