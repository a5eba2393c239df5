"""Check a program's arguments against the options that are known to only read."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field

from orchestrator_tools.shell.words import NotReadOnlyError, Word


@dataclass(frozen=True)
class Usage:
    """The read-only uses of a program.

    In `options`, `-n=` always takes a value, `-U?` takes one only if attached, and `-#` stands for
    `-5` and the like. Any long option may carry `=value`. Abbreviations are never accepted.
    """

    options: str = ""
    max_operands: int | None = None
    operand: str | None = None  # a pattern for every operand
    values: Mapping[str, str] = field(default_factory=dict)  # patterns for the values of some options
    needs: str = ""  # one of these options must be given
    option_needs: Mapping[str, str] = field(default_factory=dict)  # some options read only beside another
    operands_need: str = ""  # operands are read-only only beside one of these options
    anything: bool = False  # no argument can make it write
    dashes_are_text: bool = True  # as an option's value, or after `--`, `-x` is no option
    clusters: bool = True  # -ab means -a -b
    subcommands: Mapping[str, "Usage"] = field(default_factory=dict)  # "" is the use with none


@dataclass
class Arguments:
    options: list[tuple[str, Word | None]] = field(default_factory=list)
    operands: list[Word] = field(default_factory=list)

    def has_any(self, names: str) -> bool:
        return any(name in names.split() for name, _ in self.options)

    def values_of(self, *names: str) -> list[Word]:
        return [value for name, value in self.options if name in names and value]


def check_usage(program: str, usage: Usage, words: list[Word]) -> Arguments:
    if usage.anything:
        return Arguments()
    arguments = parse(program, usage, words, stop_at_operand=bool(usage.subcommands))
    if not usage.dashes_are_text:
        operands = arguments.operands[:1] if usage.subcommands else arguments.operands
        for word in [*operands, *(value for _, value in arguments.options if value)]:
            if word.may_start_with("-"):
                raise could_be_option(program, word)
    if usage.subcommands:
        name = arguments.operands[0].literal() if arguments.operands else ""
        called = f"{program} {name}".strip()
        if name not in usage.subcommands:
            raise NotReadOnlyError(f"`{called}` is not known to be read-only")
        return check_usage(called, usage.subcommands[name], arguments.operands[1:])
    if usage.needs and not arguments.has_any(usage.needs):
        raise NotReadOnlyError(f"`{program}` is read-only only with {' or '.join(usage.needs.split())}")
    for name, others in usage.option_needs.items():
        if arguments.has_any(name) and not arguments.has_any(others):
            raise NotReadOnlyError(f"`{program} {name}` is read-only only with {' or '.join(others.split())}")
    if arguments.operands and usage.operands_need and not arguments.has_any(usage.operands_need):
        raise NotReadOnlyError(f"`{program} {arguments.operands[0].source}` writes; to list, add --list")
    for index, word in enumerate(arguments.operands):
        too_many = usage.max_operands is not None and (index >= usage.max_operands or word.many)
        # With POSIXLY_CORRECT set, an option after an operand is one more operand.
        too_many |= usage.max_operands == index + 1 and word is not words[-1]
        if too_many or (usage.operand and not re.fullmatch(usage.operand, word.literal())):
            raise NotReadOnlyError(
                f"`{program}` with the operand `{word.source}` is not known to be read-only"
            )
    return arguments


def parse(program: str, usage: Usage, words: list[Word], *, stop_at_operand: bool = False) -> Arguments:
    arguments = Arguments()
    rest = list(words)
    while rest:
        word = rest.pop(0)
        if word.exact and word.known == "--":
            break
        if word.may_start_with("-") and not (word.exact and word.known == "-"):
            arguments.options += _options(program, usage, word, rest)
            continue
        arguments.operands.append(word)
        if stop_at_operand:
            break
    arguments.operands += rest
    for name, value in arguments.options:
        if name in usage.values and not re.fullmatch(usage.values[name], value.literal() if value else ""):
            raise NotReadOnlyError(f"`{program} {name}` with this value is not known to be read-only")
    return arguments


def could_be_option(program: str, word: Word) -> NotReadOnlyError:
    return NotReadOnlyError(
        f"`{word.source}` could expand to an option of `{program}`; quote it and start it with ./ or /"
    )


def _options(program: str, usage: Usage, word: Word, rest: list[Word]) -> list[tuple[str, Word | None]]:
    """The options in one word. A value in the next word is taken from `rest`."""
    allowed = usage.options.split()
    if word.splits or not (word.exact or re.match(r"--[\w-]+=", word.known)):
        raise could_be_option(program, word)
    if "-#" in allowed and word.known[1:].isdigit():
        return []
    if word.known.startswith("--") or not usage.clusters:
        name, equals, attached = word.known.partition("=")
        if name not in allowed and f"{name}=" not in allowed:
            raise _unknown(program, name)
        if equals:
            return [(name, Word(word.source, attached, word.exact))]
        return [(name, None if name in allowed else _next_value(program, rest))]
    found: list[tuple[str, Word | None]] = []
    for index, letter in enumerate(word.known[1:], start=2):
        name, attached = f"-{letter}", word.known[index:]
        if f"{name}=" in allowed or f"{name}?" in allowed:
            separate = not attached and f"{name}=" in allowed
            return [*found, (name, _next_value(program, rest) if separate else Word(attached, attached))]
        if name not in allowed:
            raise _unknown(program, name)
        found.append((name, None))
    return found


def _next_value(program: str, rest: list[Word]) -> Word | None:
    if rest and rest[0].many:
        raise NotReadOnlyError(
            f"`{rest[0].source}` could expand to several arguments of `{program}`; quote it"
        )
    return rest.pop(0) if rest else None


def _unknown(program: str, option: str) -> NotReadOnlyError:
    return NotReadOnlyError(f"`{program} {option}` is not known to be read-only")
