"""How one launch differs from another, flag by flag, and the same change made to a definition's words."""

import re
import shlex
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple

from orchestrator_tools.engines import ENGINES
from orchestrator_tools.engines.base import Command
from orchestrator_tools.values.launch import Launch

_FLAG = re.compile(r"--?[A-Za-z][^\s=]*(?==|$)")

Setting = list[str]
"""A flag with its values, or words that follow no flag."""


class Swapped(NamedTuple):
    old: str
    new: str


class NotWrittenHereError(Exception):
    """A flag cannot be taken out of words that do not hold it. The message is the flag."""


@dataclass(frozen=True)
class Change:
    removed: list[Setting]
    added: list[Setting]
    env: dict[str, str | None]
    old_env: dict[str, str]
    flag_variables: list[str]  # removed variables that only stand for a flag, such as LLAMA_ARG_CTX_SIZE
    program: Swapped | None = None  # the words that start the server
    image: Swapped | None = None

    @classmethod
    def between(cls, before: Launch, after: Launch) -> "Change":
        old, new = (_settings(each.argv[len(each.entry) :]) for each in (before, after))
        old_env, new_env = before.env or {}, after.env or {}
        names = sorted(before.serving_env().keys() | after.serving_env().keys() | after.changed_env.keys())
        env = {name: new_env.get(name) for name in names if old_env.get(name) != new_env.get(name)}
        gone = {name: old_env[name] for name, value in env.items() if value is None}
        return cls(
            removed=[setting for setting in old if setting not in new],
            added=[setting for setting in new if setting not in old],
            env=env,
            old_env=old_env,
            flag_variables=[
                name
                for name, value in gone.items()
                if before.adapter.requested(Command(before.entry, {name: value}), {})
            ],
            program=_other_program(before, after),
            image=_other_image(before, after),
        )

    @property
    def has_flags(self) -> bool:
        return bool(self.removed or self.added or self.program)

    @property
    def is_empty(self) -> bool:
        return not (self.has_flags or self.env or self.image)

    @property
    def of_the_build(self) -> dict[str, Swapped]:
        parts = {"its program": self.program, "its image": self.image}
        return {name: part for name, part in parts.items() if part}

    def replaced(self, before_variables: str = "") -> list[str]:
        """The flags and variables that go, with the values that they had."""
        old_env = {name: self.old_env.get(name) for name in self.env}
        build = [part.old for part in self.of_the_build.values()]
        return [*build, *map(shlex.join, self.removed), *_assignments(old_env, before_variables)]

    def as_diff(self, before_variables: str = "") -> str:
        """One line for each flag or variable that goes or comes."""
        old = self.replaced(before_variables)
        new = [part.new for part in self.of_the_build.values()]
        new += [*map(shlex.join, self.added), *_assignments(self.env, before_variables)]
        return "\n".join([*(f"- {line}" for line in old), *(f"+ {line}" for line in new)])

    def split_by(self, words: list[str]) -> tuple["Change", "Change"]:
        """The part that belongs in these words, because they hold the flags that it removes, and the rest."""
        inside = [old for old in self.removed if _place_of(old, words) is not None]
        outside = [old for old in self.removed if old not in inside]
        elsewhere = {flag_of(old[0]) for old in outside}
        heirs = [new for new in self.added if inside and flag_of(new[0]) not in elsewhere]
        rest = [new for new in self.added if new not in heirs]
        here = replace(self, removed=inside, added=heirs, env={}, program=None, image=None)
        return here, replace(self, removed=outside, added=rest)

    def applied_to(self, words: list[str], escape: Callable[[str], str] = str) -> list[str]:
        """Only the words of changed flags are touched, so `--api-key ${KEY}` stays a reference.

        A flag that is not written here, because a variable or a wrapper brings it, is overruled at the end.
        """
        words, added = list(words), list(self.added)
        if self.program:
            length = next(filter(None, (engine.entry_length(words) for engine in ENGINES.values())), None)
            if length is None:
                raise NotWrittenHereError("The program")
            words[:length] = map(escape, shlex.split(self.program.new))
        for old in self.removed:
            heir = next((new for new in added if flag_of(new[0]) == flag_of(old[0])), None)
            start = _place_of(old, words)
            if start is None and (heir is None or flag_of(old[0]) is None):
                raise NotWrittenHereError(flag_of(old[0]) or old[0])
            if start is None:
                continue
            end = start + 1
            while end < min(len(words), start + len(old)) and flag_of(words[end]) is None:
                end += 1
            words[start:end] = map(escape, heir or [])
            added = [new for new in added if new is not heir]
        return words + [escape(word) for new in added for word in new]


def _other_program(before: Launch, after: Launch) -> Swapped | None:
    """A console script that runs is seen with its Python before it, and is the same program."""
    is_seen_otherwise = before.adapter.is_python and len(before.entry) != len(after.entry)
    if before.entry == after.entry or (is_seen_otherwise and not _other_image(before, after)):
        return None
    return Swapped(shlex.join(before.entry), shlex.join(after.entry))


def _other_image(before: Launch, after: Launch) -> Swapped | None:
    old, new = before.build[0], after.build[0]
    return Swapped(before.build_name, after.build_name) if old and new and old != new else None


def flag_of(word: str) -> str | None:
    return found[0] if (found := _FLAG.match(word)) else None


def _settings(arguments: list[str]) -> list[Setting]:
    settings: list[Setting] = []
    for word in arguments:
        if flag_of(word) or not settings:
            settings.append([])
        settings[-1].append(word)
    return settings


def _place_of(setting: Setting, words: list[str]) -> int | None:
    """The last, since a wrapper such as `taskset -c 0` may use the same letter before the server does."""
    name = flag_of(setting[0]) or setting[0]
    places = [at for at, word in enumerate(words) if (flag_of(word) or word) == name]
    exact = [at for at in places if words[at : at + len(setting)] == setting]
    return (exact or places)[-1] if places else None


def _assignments(variables: dict[str, str | None], before: str) -> list[str]:
    return [f"{before}{name}={shlex.quote(value)}" for name, value in variables.items() if value is not None]
