"""Judge one simple command: its variables, its program and that program's arguments."""

import posixpath
import re
from collections.abc import Callable
from dataclasses import replace
from itertools import pairwise, takewhile

from orchestrator_tools.shell import programs
from orchestrator_tools.shell.cluster_usage import ENGINES, SHOWS_ONE_PROCESS
from orchestrator_tools.shell.options import Usage, check_usage, could_be_option, parse
from orchestrator_tools.shell.scripts import check_awk_program, check_sed_script
from orchestrator_tools.shell.side_effects import Call
from orchestrator_tools.shell.words import NotReadOnlyError, Word


def check_command(words: list[Word]) -> list[Call]:
    names = [word.assigns or "" for word in takewhile(lambda word: word.assigns, words)]
    command = words[len(names) :]
    for name in names:
        (_check_environment if command else check_variable)(name)
    return _calls(command)


def check_variable(name: str) -> None:
    if not re.fullmatch(programs.OWN_VARIABLE, name):
        raise NotReadOnlyError(f"setting `{name}` may change what programs do; use a lower-case name")


def _check_environment(name: str) -> None:
    if name not in programs.ENVIRONMENT:
        raise NotReadOnlyError(f"setting `{name}` may change what the program does")


def _calls(words: list[Word]) -> list[Call]:
    """The programs that these words run, each of them checked."""
    if not words:
        return []
    name, arguments = _program_name(words[0]), words[1:]
    if name in _RUNNERS:
        commands = _RUNNERS[name](name, arguments)
        return [call for command in commands for call in _calls(command)]
    _check_arguments(name, arguments)
    return [Call(name, arguments, words[0].start)]


def _check_arguments(name: str, arguments: list[Word]) -> None:
    asks_version = [(word.known, word.exact) for word in arguments] == [("--version", True)]
    if asks_version and (name in programs.USAGES or name in programs.ONLY_THEIR_VERSION):
        return
    if name in _SPECIAL:
        _SPECIAL[name](name, arguments)
    elif name in programs.USAGES:
        check_usage(name, programs.USAGES[name], arguments)
    elif name not in programs.HARMLESS:
        raise NotReadOnlyError(f"`{name}` is not known to be read-only")
    for word in arguments:
        if name in programs.ENDLESS and re.match(programs.ENDLESS[name], word.known):
            raise NotReadOnlyError(f"`{name} {word.source}` never ends")


def _program_name(word: Word) -> str:
    at_home = re.fullmatch(r"~/[\w./-]+", word.source)
    folder, name = posixpath.split(word.source if at_home else word.literal())
    name = re.sub(r"^(python|pip)3(\.\d+)?$", r"\1", name)
    in_an_environment = name in programs.IN_ANY_BIN_FOLDER and posixpath.basename(folder) == "bin"
    if folder and folder not in programs.SYSTEM_FOLDERS and not in_an_environment and name not in ENGINES:
        raise NotReadOnlyError(f"`{word.source}` is a program outside the system's folders")
    return name


def _wrapper(name: str, words: list[Word]) -> list[list[Word]]:
    command = parse(name, programs.WRAPPERS[name], words, stop_at_operand=True).operands
    if name == "timeout" and command:
        command.pop(0).literal()
    while name == "env" and command and "=" in command[0].known:
        _check_environment(command.pop(0).literal().partition("=")[0])
    return [command]


def _xargs(name: str, words: list[Word]) -> list[list[Word]]:
    arguments = parse(name, programs.XARGS, words, stop_at_operand=True)
    if not arguments.operands:
        return []
    program = arguments.operands[0]
    replaced = any(mark.literal() in program.source + program.known for mark in arguments.values_of("-I"))
    if replaced or _program_name(program) not in programs.HARMLESS:
        raise NotReadOnlyError(f"`xargs` could hand `{program.source}` arguments that make it write")
    return [[*arguments.operands, Word("its input", exact=False, many=True, splits=True, stands_in=True)]]


def _find(name: str, words: list[Word]) -> list[list[Word]]:
    rest, commands = list(words), []
    while rest:
        word = rest.pop(0)
        if not word.may_start_with("-"):
            continue
        if not word.exact:
            raise could_be_option(name, word)
        if word.known in ("-exec", "-execdir"):
            commands.append(_executed(rest))
        elif word.known in programs.FIND_WITH_VALUE:
            if rest and (value := rest.pop(0)).many:
                raise NotReadOnlyError(
                    f"`{value.source}` could expand to several arguments of `find`; quote it"
                )
        elif word.known not in programs.FIND_FLAGS:
            raise NotReadOnlyError(f"`find {word.known}` is not known to be read-only")
    return commands


def _executed(rest: list[Word]) -> list[Word]:
    """Takes the command of an `-exec` from `rest`. Each word must be known, since any could end it."""
    command: list[Word] = []
    while rest:
        word = rest.pop(0)
        text = word.literal()
        if text == ";":
            return command
        if text == "+":
            if not command or command[-1].source != "{}":
                break
            return [*command[:-1], replace(command[-1], many=True)]
        if "{}" in text:
            # A path that was found starts as the folder searched does, and so never with a dash.
            word = Word(text, text.partition("{}")[0] or "./", exact=False, stands_in=True)
        command.append(word)
    raise NotReadOnlyError("`find -exec` must end with \\; or {} +")


def _shows_one_process(name: str, words: list[Word]) -> None:
    usage = Usage(SHOWS_ONE_PROCESS[name], needs="-p --pid", max_operands=0, dashes_are_text=False)
    check_usage(name, usage, words[:-1])
    if words[-1].many:
        raise NotReadOnlyError(
            f"`{words[-1].source}` could expand to several arguments of `{name}`; quote it"
        )


def _sed(name: str, words: list[Word]) -> None:
    arguments = parse(name, programs.SED, words)
    # Where options may not follow operands, a leading operand is the script even beside -e.
    leading = parse(name, programs.SED, words, stop_at_operand=True)
    scripts = arguments.values_of("-e", "--expression")
    if not leading.values_of("-e", "--expression"):
        scripts += leading.operands[:1]
    for script in scripts:
        check_sed_script(script.literal())


def _awk(name: str, words: list[Word]) -> None:
    operands = parse(name, programs.AWK, words, stop_at_operand=True).operands
    if operands:
        check_awk_program(operands[0].literal())
    for word in operands[1:]:
        if word.may_start_with("-") or word.may_start_with("/inet"):  # gawk's network files
            raise could_be_option(name, word)


def _printf(name: str, words: list[Word]) -> None:
    if words and re.search(r"^-|%[^a-zA-Z%]*[hjlLtz]*n", words[0].literal()):
        raise NotReadOnlyError(f"`{name} {words[0].source}` can set a variable")


def _test(name: str, words: list[Word]) -> None:
    # bash's `test -v 'a[$(command)]'` runs the command.
    for word in words:
        if word.many:
            raise NotReadOnlyError(f"`{word.source}` could expand to several arguments of `{name}`; quote it")
    for word, following in pairwise(words):
        if word.may_start_with("-v") and (not following.exact or "[" in following.known):
            raise NotReadOnlyError(f"`{name} {word.source} {following.source}` can run a command")


def _read(name: str, words: list[Word]) -> None:
    for word in parse(name, programs.READ, words, stop_at_operand=True).operands:
        check_variable(word.literal())


def _command(_name: str, words: list[Word]) -> list[list[Word]]:
    return [] if words and words[0].literal() in ("-v", "-V") else [words]


def _python(name: str, words: list[Word]) -> None:
    texts = [word.literal() for word in words[:2]]
    if len(texts) == 2 and texts[0] == "-m" and texts[1] in programs.PYTHON_MODULES:
        check_usage(f"{name} -m {texts[1]}", programs.PYTHON_MODULES[texts[1]], words[2:])
    elif len(texts) == 2 and texts[0] == "-c" and re.fullmatch(programs.PRINTS_A_VERSION, texts[1]):
        return
    elif texts not in (["-V"], ["--version"]):
        raise NotReadOnlyError(f"`{' '.join([name, *texts[:1]])}` runs code")


# Programs that run others. Each gives the commands that it would run.
_RUNNERS: dict[str, Callable[[str, list[Word]], list[list[Word]]]] = {
    **dict.fromkeys(programs.WRAPPERS, _wrapper),
    "xargs": _xargs,
    "find": _find,
    "command": _command,
}
_SPECIAL: dict[str, Callable[[str, list[Word]], None]] = {
    **dict.fromkeys(SHOWS_ONE_PROCESS, _shows_one_process),
    **dict.fromkeys(("awk", "gawk", "mawk"), _awk),
    **dict.fromkeys(("test", "["), _test),
    "sed": _sed,
    "printf": _printf,
    "read": _read,
    "python": _python,
}
