"""What the text of a script says that it will do once the server, which it started, has stopped."""

import fnmatch
import posixpath
import re
from itertools import pairwise

from orchestrator_tools.shell.structure import (
    SHELLS,
    Command,
    commands_in,
    filled_in,
    script_among,
    with_assignments,
)

STARTS_SERVER = re.compile(r"launch_server|api_server|(sglang|vllm|llama) serve|llama[-_]server|\$@")
_REMOVES = ("rm", "rmdir", "unlink", "shred", "umount", "fusermount", "fusermount3")
_WAITS = ("", ":", "true", "sleep", "echo", "curl", "wget", "nc", "test", "kill")
_HARMLESS = (
    *("", ":", "true", "false", "test", "set", "local", "export", "cd", "exit", "return", "deactivate"),
    *("echo", "printf", "logger", "tee", "ts", "cat", "tail", "grep", "date", "sleep", "wait", "trap"),
    *("read", "awk", "sed", "head", "pushd", "popd", "hostname", "basename", "dirname"),
    *("rm", "rmdir", "unlink"),  # what is removed has a check of its own
)
_ONLY_NAMES_IT = ("pkill", "killall", "pgrep", "which", "command", "ls", "chmod", "cmake", "make")


def respawns(script: str) -> bool:
    """In doubt it does: where the server's own line cannot be found, any loop that does more than wait."""
    commands = commands_in(script)
    looped = [each for each in commands if each.loop]
    broken = {each.loop for each in looped if each.program == "break"}
    if any(_starts_server(each) for each in looped):
        return True
    if any(each.loop and each.loop.is_endless and each.loop not in broken for each in looped):
        return True
    if any(_starts_server(each) and not each.function for each in commands):
        return False
    return not all(each.program in _WAITS for each in looped)


def still_to_run(script: str, child: list[str]) -> list[Command]:
    """Once the child with this command line has ended, with the functions and traps that this leads to."""
    commands = commands_in(script)
    main = [each for each in commands if each.function is None]
    names = {each.function for each in commands if each.function and _starts_server(each)}
    names |= {posixpath.basename(word) for word in child[:2] if not word.startswith("-")} - set(SHELLS)
    waits_in = _waits_in(main, names)
    waiting = [each for each in main if not waits_in or any(_follows(each, one) for one in waits_in)]
    for each in commands:
        if each.program == "trap" and {"EXIT", "ERR", "0"} & set(each.argv[2:]):
            waiting += commands_in(each.argv[1])
    waiting = [each for each in waiting if not _ends_only_the_server(each, main)]

    later, called = [], set()
    while waiting:
        command = waiting.pop(0)
        body = [each for each in commands if each.function == command.program]
        if not body:
            later.append(command)
        elif command.program not in called:
            called.add(command.program)
            waiting += body
    return later


def _waits_in(commands: list[Command], names: set[str]) -> list[Command]:
    """The commands that the script may be in. If that cannot be told, all may be still to come."""
    own = [each for each in commands if not each.is_substituted]
    starts = [each for each in own if _starts_server(each)]
    for each in own:
        is_named = names & set(map(posixpath.basename, each.argv))
        if each.program not in _HARMLESS and (is_named or each.argv[0].startswith("$")):
            starts.append(each)
    waits = [
        each for each in own if each.program == "wait" and all(_follows(each, one) for one in starts[:1])
    ]
    return waits[-1:] or [each for each in starts if each is starts[0] or each.excludes(starts[0])]


def _follows(command: Command, earlier: Command) -> bool:
    runs_beside_it = command.pipeline is not None and command.pipeline == earlier.pipeline
    is_later = command.words[0].start > earlier.words[-1].end
    return is_later and not runs_beside_it and not command.excludes(earlier)


def _ends_only_the_server(command: Command, script: list[Command]) -> bool:
    """As `kill $PID` does, after `vllm serve … & PID=$!`."""
    after_a_start = [following for start, following in pairwise(script) if _starts_server(start)]
    own = {name: "" for each in after_a_start for name, value in each.assignments.items() if value == "$!"}
    victims = [filled_in(word, own) for word in command.argv[1:] if not word.startswith("-")]
    return command.program == "kill" and not any(victims)


def _starts_server(command: Command) -> bool:
    only_names_it = command.program in (*_HARMLESS, *_ONLY_NAMES_IT)
    return not only_names_it and bool(STARTS_SERVER.search(" ".join(command.argv)))


def first_action(commands: list[Command]) -> Command | None:
    """The first that is not known to be harmless. A prompt that keeps a tmux pane open is."""
    acting = (each for each in commands if each.program not in _HARMLESS)
    return next((each for each in acting if each.program not in SHELLS or script_among(each.argv)), None)


def variables_of(script: str, variables: dict[str, str]) -> dict[str, str]:
    for command in commands_in(script):
        variables = with_assignments(variables, command)
    return variables


def first_removal(
    commands: list[Command], needed: list[str], folder: str, variables: dict[str, str]
) -> Command | None:
    """Of any of these paths. A name that cannot be worked out, as from mktemp, may be any of them."""
    for command in (each for each in commands if each.program in _REMOVES):
        for word in (word for word in command.argv[1:] if not word.startswith("-")):
            target = re.sub(r"\$[$!]", "*", filled_in(word, variables))
            pattern = posixpath.normpath(posixpath.join(folder, target))
            if re.search("[$`]", target) or fnmatch.filter(needed, pattern) + fnmatch.filter(
                needed, f"{pattern}/*"
            ):
                return command
    return None
