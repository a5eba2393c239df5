"""Suspects that a search tries by adding to the launch: what the errors name, and what is on by default.

Both come from the installed engine, by its `--help` and its errors, and from no list of ours.
"""

import re
from collections.abc import Iterator
from typing import Any

from pydantic import Field

from orchestrator_tools.context import Context
from orchestrator_tools.contract import Args, probe
from orchestrator_tools.engines import defaults
from orchestrator_tools.engines.base import Running
from orchestrator_tools.engines.common import integer
from orchestrator_tools.engines.options import Option
from orchestrator_tools.engines.settings import Settings
from orchestrator_tools.errors import ToolError
from orchestrator_tools.logs import read_error
from orchestrator_tools.logs.lines import unwrap
from orchestrator_tools.search import never
from orchestrator_tools.search.priors import CLAIMS, Kind
from orchestrator_tools.search.suspects import (
    ADDED,
    DEFAULTS,
    ServerSuspects,
    Suspect,
    as_typed,
    changed_by_this_run,
)
from orchestrator_tools.server.api import Api
from orchestrator_tools.server.launch_edit import in_flags, installed_help

MOST_ERRORS = 20  # the latest in the log
_NAMED_FLAG = re.compile(r"(?<![\w-])--[a-z][\w-]+|\b[a-z]+(?:_[a-z]+)+\b")
_MORE = re.compile(r"\b(increas\w*|rais(e|ing)|larger|higher)\b", re.IGNORECASE)
_LESS = re.compile(r"\b(decreas\w*|reduc\w*|lower\w*|smaller)\b", re.IGNORECASE)
_CONTEXT = re.compile(r"context (size|length|window)|KV cache", re.IGNORECASE)
_LARGER_BATCH = re.compile(r"increas\w* the (\w+ )?batch size", re.IGNORECASE)


class AdditionsArgs(Args):
    said: str = Field("", description="the failing check's error or output; the log's errors are read too")


@probe()
def server_additions(context: Context, args: AdditionsArgs) -> ServerSuspects:
    """List what the search would add to the launch: settings that errors name, and defaults turned off."""
    found = _Additions(Api(context, context.server()), args.said)
    by_change: dict[str, Suspect] = {}
    for suspect in [*found.named(), *found.on_by_default()]:
        by_change.setdefault(str(suspect.args), suspect)
    return ServerSuspects(items=list(by_change.values()), kept=list(dict.fromkeys(found.kept)))


class _Additions:
    def __init__(self, api: Api, said: str) -> None:
        self.api, self.engine, self.launch = api, api.engine, api.server.launch
        self.running = Running(self.launch.command, self.launch.config, api.serving)
        is_ours_to_run = self.launch.env is not None  # another user's program is not
        self.help_text = installed_help(api.context, self.launch) if is_ours_to_run else None
        self.options = self.engine.described_flags(self.help_text or "")
        self.ways_off = list(defaults.ways_to_switch_off(list(self.options.values())))
        self.requested = self.engine.requested(self.launch.command, self.launch.config, self.help_text)
        self.ours = changed_by_this_run(api, self.help_text)
        logged = unwrap(enumerate((api.log or "").split("\n"), 1))
        errors = [line.text for line in logged if line.level == "error"][-MOST_ERRORS:]
        if root := read_error(api.log or ""):  # SGLang's lines name no level
            errors.append(root.line)
        self.errors = list(dict.fromkeys([*said.splitlines(), *reversed(errors)]))
        self.kept: list[str] = []  # what the errors name, and is not ours to change

    def named(self) -> Iterator[Suspect]:
        for error in self.errors:
            yield from self.shared_context(error)
            yield from self.larger_batch(error)
            for word in _NAMED_FLAG.findall(error):
                option = self.options.get(f"--{word.lstrip('-').replace('_', '-')}")
                is_a_name_only = option and option.words == 0 and not word.startswith("--")
                if option and not is_a_name_only:
                    yield from self.named_flag(option, error)

    def shared_context(self, error: str) -> Iterator[Suspect]:
        """The context itself is never changed, since it decides the memory that the server needs."""
        serving = self.api.serving
        slots, each, whole = serving.max_running or 1, serving.context_length or 0, serving.total_context
        if not _CONTEXT.search(error):
            return
        self.kept.append("the context length")
        if not (whole and slots > 1 and slots * each > whole):
            return
        claim = (
            f"Its errors name the context: {slots} slots share {whole} tokens, and each is promised {each}."
        )
        other_way = f" To keep {slots} requests at once, raise the context to {slots * each} tokens instead."
        yield from self.setting(
            Settings(max_running=1), f"{slots} slots in one shared context", claim, other_way
        )

    def larger_batch(self, error: str) -> Iterator[Suspect]:
        now = self.engine.settings(self.running).prefill_batch
        if _LARGER_BATCH.search(error) and now:
            needed = max([2 * now, *(int(count) for count in re.findall(r"(\d{1,6}) tokens", error))])
            wanted = Settings(prefill_batch=1 << (needed - 1).bit_length())
            claim = "Its errors ask for a larger batch."
            yield from self.setting(wanted, f"the limit of {now} tokens a batch", claim)

    def setting(self, wanted: Settings, label: str, claim: str, other_way: str = "") -> Iterator[Suspect]:
        typed = in_flags(self.launch, self.api.serving, wanted)
        if typed and not self.ours & wanted.given().keys():
            yield Suspect(
                kind="named-by-error",
                stage=DEFAULTS,
                label=label,
                claim=claim,
                remedy=f"Launch with {typed}.{other_way}",
                args={"settings": wanted.given()},
                settings=list(wanted.given()),
            )

    def named_flag(self, option: Option, error: str) -> Iterator[Suspect]:
        """A number is doubled or halved, if the error says which way.

        A switch that we do not know may do anything, even delete files, so it is given only if it turns a
        default off.
        """
        flag = option.main
        now = integer(self.requested.get(flag, defaults.stated(option))) or 0
        wants_more, wants_less = bool(_MORE.search(error)), bool(_LESS.search(error))
        value: Any
        if option.words == 0 and flag not in self.requested:
            value, label = True, f"the lack of {flag}"
        elif option.words == 1 and now > 1 and wants_more != wants_less:
            value, label = 2 * now if wants_more else now // 2, f"{flag} at {now}"
        else:
            return
        is_understood = (
            value is not True or flag in self.engine.usual_flags() or (option, True) in self.ways_off
        )
        if not (is_understood and never.may_add(flag, option.description)):
            self.kept.append(flag)
        elif (changed := self.settings_changed_by(flag, value)) is not None:
            remedy = f"Launch with {as_typed(flag, value)}."
            yield _adding("named-by-error", flag, value, label, remedy, changed)

    def on_by_default(self) -> Iterator[Suspect]:
        """Those that change a typed setting, such as the prefix cache, are suspects already."""
        for option, value in self.ways_off:
            flag, is_safe = option.main, never.may_switch_off(option.main, option.description)
            if is_safe and self.requested.get(flag) != value and self.settings_changed_by(flag, value) == []:
                typed = as_typed(flag, value)
                remedy = (
                    f"As a workaround, launch with {typed}. Report it, or try another version of the engine."
                )
                yield _adding("feature-bug", flag, value, f"the default that {typed} turns off", remedy, [])

    def settings_changed_by(self, flag: str, value: Any) -> list[str] | None:
        """None if the flag cannot be given, or is one that this run has changed."""
        try:
            command = self.engine.edit(
                self.launch.command, {flag: value}, [], self.help_text, self.launch.config
            )
        except ToolError:
            return None
        old, new = self.engine.settings(self.running), self.engine.expected(command, self.running)
        changed = [name for name in Settings.model_fields if getattr(old, name) != getattr(new, name)]
        displaced = self.requested.keys() - self.engine.requested(command, self.launch.config, self.help_text)
        return None if self.ours & {flag, *changed, *displaced} else changed


def _adding(kind: Kind, flag: str, value: Any, label: str, remedy: str, settings: list[str]) -> Suspect:
    return Suspect(
        kind=kind,
        stage=DEFAULTS if kind == "named-by-error" else ADDED,
        label=label,
        claim=CLAIMS[kind],
        remedy=remedy,
        args={"set": {flag: value}},
        settings=settings,
    )
