"""A launch as a person types it, part by part, so that a report need not take the line apart again."""

import re
import shlex

from pydantic import BaseModel

_FLAG = re.compile(r"--?[A-Za-z]")


class LaunchPart(BaseModel):
    """A variable or a flag."""

    name: str
    typed: str  # with its value, as it stands in a command line


class TypedLaunch(BaseModel):
    """A launch as one line to paste, and the parts of that line."""

    line: str
    variables: list[LaunchPart] = []
    flags: list[LaunchPart] = []  # the first is the program, which has no name


def typed_launch(line: str, env: dict[str, str], argv: list[str]) -> TypedLaunch:
    flags: dict[str, list[str]] = {}
    name = ""  # the program
    for word in argv:
        if _FLAG.match(word):
            name = word.partition("=")[0]
        flags.setdefault(name, []).append(word)
    return TypedLaunch(
        line=line,
        variables=[typed_variable(name, value) for name, value in env.items()],
        flags=[LaunchPart(name=name, typed=shlex.join(words)) for name, words in flags.items()],
    )


def typed_variable(name: str, value: str | None) -> LaunchPart:
    return LaunchPart(name=name, typed="" if value is None else f"{name}={shlex.quote(value)}")
