"""A launch as people keep it in their notes: `[cd DIR &&] [NAME=value ...] [nohup] COMMAND [> LOG] [&]`."""

import re
from dataclasses import dataclass, field

from orchestrator_tools.errors import UserError
from orchestrator_tools.shell.structure import ASSIGNMENT, Command, commands_in, is_well_formed

_CHANGE_NOTHING = ("nohup", "env", "exec")
_QUOTED_OR_LINE_END = re.compile(r"""(?P<quoted>'[^']*'|"(?:[^"\\]|\\.)*")|(?:\\|\s#[^\n]*)?\n""", re.DOTALL)


@dataclass
class TypedLine:
    argv: list[str] = field(default_factory=list)
    env: dict[str, str] = field(default_factory=dict)
    cwd: str | None = None
    log: str | None = None


def read_typed_line(line: str, home: str) -> TypedLine:
    """The first command past a `cd`. Variables and `$(...)` stay as they are written."""

    def from_home(word: str) -> str:
        return re.sub(r"^(\w+=)?~(?=/)", lambda found: (found[1] or "") + home, word)

    commands = _commands_of(line)
    typed = TypedLine()
    if commands and commands[0].texts[0] == "cd" and len(commands[0].words) == 2:
        typed.cwd = from_home(commands.pop(0).texts[1])
    if not commands:
        return typed
    for word in map(from_home, commands[0].texts):
        if not typed.argv and (assignment := ASSIGNMENT.fullmatch(word)):
            typed.env[assignment[1]] = assignment[2]
        elif typed.argv or word not in _CHANGE_NOTHING:
            typed.argv.append(word)
    if logs := [file for command in commands for file in _files_written_by(command)]:
        typed.log = from_home(logs[0])
    return typed


def _commands_of(line: str) -> list[Command]:
    # Notes often leave out the backslash at the end of a line, so a line break only parts two words.
    line = _QUOTED_OR_LINE_END.sub(lambda found: found["quoted"] or " ", line)
    if not is_well_formed(line):
        raise UserError("The launch command cannot be split into words. Check its quotes and brackets.")
    return [command for command in commands_in(line) if not command.is_substituted]


def _files_written_by(command: Command) -> list[str]:
    if command.program == "tee":
        return [word for word in command.argv[1:] if not word.startswith("-")]
    return list(command.outputs)
