"""The launch that `--launch ./start.sh` stands for. The script is read and never run."""

import posixpath
import re
from typing import NoReturn

from orchestrator_tools.context import Context
from orchestrator_tools.errors import InterruptedStepError, ToolError, UserError
from orchestrator_tools.shell.structure import ASSIGNMENT, SHELLS, Command, commands_in, filled_in
from orchestrator_tools.shell.typed_line import TypedLine
from orchestrator_tools.supervisors.definition.route import Script
from orchestrator_tools.values.launch import engine_of

MOST_BYTES = 65536
_CHANGE_NOTHING = ("exec", "nohup", "env", "setsid", "time")
_ITSELF = r'"?\$(?:0|\{0\}|BASH_SOURCE|\{BASH_SOURCE(?:\[0\])?\})"?'
_DIRNAME = rf'\$\(dirname (?:-- )?(?:{_ITSELF}|"?\$\((?:realpath|readlink -f) {_ITSELF}\)"?)\)'
_OWN_FOLDER = re.compile(rf'\$\( ?cd (?:-- )?"?{_DIRNAME}"?[^;&)]*(?:&&|;) pwd(?: -P)? ?\)|{_DIRNAME}')
_SOURCED = re.compile(r"""(?m)(?:^[ \t]*|(?<=&& )|(?<=; ))(?:source|\.) +(["']?)([^\s;&|"']+)\1""")
_FOLDER = "ORCHESTRATOR_SCRIPT_FOLDER"


def behind(context: Context, typed: TypedLine, login_env: dict[str, str]) -> TypedLine | None:
    """The server's own line, with the variables that the script exports. None if this is no such script."""
    words = typed.argv[1:] if posixpath.basename("".join(typed.argv[:1])) in SHELLS else typed.argv
    words = words[next((at for at, word in enumerate(words) if word[:1] != "-"), len(words)) :]
    home = context.host.identity.home
    cwd = typed.cwd or context.site.cwd or home
    path = posixpath.normpath(posixpath.join(cwd, words[0])) if words else cwd
    if (text := text_of(context, path)) is None:
        return None

    env = login_env | typed.env | {_FOLDER: posixpath.dirname(path)}
    text = re.sub(r"(?<=[\s=])~(?=/)", "${HOME}", _OWN_FOLDER.sub(f"${{{_FOLDER}}}", text))
    text = _with_sourced_files(context, path, text, env, cwd)
    script = Script.read(text, path, words[1:], {"HOME": home} | env, cwd)
    if script is None:
        return None
    commands = [each for each in commands_in(text) if not each.is_substituted]
    start = next(each for each in commands if script.command[0] in each.words)
    _require_one_plain_start(path, commands, start, script)

    exported = _exported(commands[: commands.index(start)], start, script)
    own = {name: value for name, value in script.env.items() if name in exported or name in login_env}
    own = typed.env | {name: value for name, value in own.items() if env.get(name) != value}
    log = filled_in(start.outputs[0], script.env) if start.outputs else typed.log
    quoted = [word.text for word in script.command if text[word.start] == "'"]
    unknown = [word for word in [*script.argv, *own.values()] if re.search("[$`]", word)]
    if unknown := [word for word in unknown if word not in quoted]:
        _refuse(path, f"only running it would tell what {unknown[0]} is")
    if script.cwd is None:
        _refuse(path, "only running it would tell where its `cd` leads")
    return TypedLine(script.argv, own, posixpath.normpath(script.cwd), None if "$" in (log or "") else log)


def text_of(context: Context, path: str) -> str | None:
    try:
        text = context.host.read(path, 0, MOST_BYTES).decode(errors="replace")
    except InterruptedStepError:
        raise
    except ToolError:
        return None
    return None if "\0" in text else text


def _with_sourced_files(context: Context, path: str, text: str, env: dict[str, str], cwd: str) -> str:
    """Each in the place of its `source`. A virtual environment's only puts its programs first."""

    def inlined(found: re.Match[str]) -> str:
        so_far = Script.read(f"{text[: found.start()]}\nllama-server", path, [], env, cwd)
        variables, folder = (so_far.env, so_far.cwd) if so_far else (env, cwd)
        file = posixpath.normpath(posixpath.join(folder or cwd, filled_in(found[2], variables)))
        if (content := text_of(context, file)) is None:
            _refuse(path, f"{found[2]}, which it sources, cannot be read")
        if file.endswith("/bin/activate"):
            return f'export PATH="{posixpath.dirname(file)}:$PATH"'
        return f"{content}\n:"

    return _SOURCED.sub(inlined, text)


def _require_one_plain_start(path: str, commands: list[Command], start: Command, script: Script) -> None:
    if any(each.excludes(start) and engine_of(each.argv) for each in commands):
        _refuse(path, "it starts the server in more than one way")
    earlier = commands[: commands.index(start)]
    if any(each.branches and each.assignments and each.branches != start.branches for each in earlier):
        _refuse(path, "it sets a variable under a condition")
    if tool := next((each for each in earlier if each.texts[1:2] in (["activate"], ["load"])), None):
        _refuse(path, f"only running it would tell what `{tool}` does")
    for word in start.texts[: start.words.index(script.command[0])]:
        if word not in _CHANGE_NOTHING and not ASSIGNMENT.fullmatch(word):
            _refuse(path, f"it starts the server through `{word}`")


def _exported(earlier: list[Command], start: Command, script: Script) -> set[str]:
    names = start.texts[: start.words.index(script.command[0])]
    exports_all = False
    for command in earlier:
        if command.texts[0] == "set":
            exports_all = any(re.fullmatch(r"-\w*a\w*|allexport", word) for word in command.texts) or (
                exports_all and "+a" not in command.texts
            )
        elif command.texts[0] == "export" or (exports_all and not command.argv):
            names += command.texts
    return {name.partition("=")[0] for name in names}


def _refuse(path: str, why: str) -> NoReturn:
    raise UserError(
        f"The launch cannot be read from {path}, since {why}. Give the server's own command to --launch, "
        "or `start` and `stop` commands in a target file."
    )
