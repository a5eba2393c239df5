"""Lists what a search may take away: flags, variables, uncommitted edits and default features."""

import json
import re
from collections.abc import Iterator
from typing import Any

from pydantic import BaseModel, Field
from pydantic.json_schema import SkipJsonSchema

from orchestrator_tools.context import Context
from orchestrator_tools.contract import Args, probe
from orchestrator_tools.diagnostics import drift
from orchestrator_tools.engines.base import Command, Running
from orchestrator_tools.engines.settings import Settings
from orchestrator_tools.errors import InterruptedStepError, ToolError
from orchestrator_tools.search import never
from orchestrator_tools.search.priors import CLAIMS, Kind, kind_of
from orchestrator_tools.server import launch as launches
from orchestrator_tools.server.adopt import adopt
from orchestrator_tools.server.api import Api
from orchestrator_tools.server.inspect import requested_flags
from orchestrator_tools.server.package import source_root
from orchestrator_tools.source.suspects import SuspectsArgs, git_suspects

SINCE_IT_WORKED, LIKELY_DEFAULTS, LAUNCH, DEFAULTS, SLOW_SPECULATION = range(5)
LIBRARY_VARIABLES = "CUDA|CUBLAS|CUDNN|NVIDIA|NCCL|HIP|HSA|ROCM|OMP|GOMP|KMP|MKL|OPENBLAS|MALLOC"
PYTHON_VARIABLES = "TORCH[A-Z]*|PYTORCH|TRITON|FLASHINFER|TRANSFORMERS|TOKENIZERS|SAFETENSORS"
LONGEST_VALUE = 60


class ServerSuspectsArgs(Args):
    earlier: dict[str, Any] | None = Field(None, description="a good run's arguments and environment")
    likeliest: SkipJsonSchema[list[str]] = []
    keep_speculation: SkipJsonSchema[bool] = False
    for_start: SkipJsonSchema[bool] = False
    for_speed: SkipJsonSchema[bool] = False


class Suspect(BaseModel):
    label: str
    kind: Kind
    stage: int = Field(description="the suspects of one stage are taken away together")
    claim: str
    remedy: str
    tool: str = "server_restart"
    args: dict[str, Any] = Field(description="the change that takes it away")
    settings: list[str] = []
    diff: str = ""


class ServerSuspects(BaseModel):
    items: list[Suspect]
    kept: list[str] = Field(description="flags and variables that are never taken away")


@probe()
def server_suspects(context: Context, args: ServerSuspectsArgs) -> ServerSuspects:
    """List what the search would take away, and what it never touches."""
    found = _Launch(context, args)
    items = [*found.changed_since_it_worked(), *found.variables(), *found.flags(), *found.draft_shape()]
    items += [*found.edits(), *found.default_features()]
    order = [*args.likeliest, *CLAIMS]
    items.sort(key=lambda suspect: (suspect.stage, order.index(suspect.kind)))
    return ServerSuspects(items=items, kept=list(dict.fromkeys(found.kept)))


class _Launch:
    def __init__(self, context: Context, args: ServerSuspectsArgs) -> None:
        self.context, self.args = context, args
        self.api = Api(context, adopt(context))
        self.launch, self.engine = self.api.server.launch, self.api.engine
        self.requested = requested_flags(context, self.api)
        self.running = Running(self.launch.command, self.launch.config, self.api.serving)
        self.kept: list[str] = []

    def may_go(self, name: str, value: Any) -> bool:
        needed_by_measure = self.args.keep_speculation and never.shapes_speculation(name)
        if never.is_off_limits(name, value) or needed_by_measure:
            self.kept.append(name)
            return False
        return True

    def is_read(self, variable: str) -> bool:
        """By this engine or its libraries. The rest came with someone's shell."""
        prefixes = [self.engine.variables, LIBRARY_VARIABLES, PYTHON_VARIABLES if self.engine.package else ""]
        return re.match(f"({'|'.join(filter(None, prefixes))})_", variable) is not None

    def variables(self) -> Iterator[Suspect]:
        env = self.launch.env or {}
        for name, value in sorted(env.items()):
            if not self.is_read(name):
                continue
            without = Command(self.launch.argv, {key: each for key, each in env.items() if key != name})
            flags = self.api.requested.keys() - self.engine.requested(without, self.launch.config).keys()
            if self.may_go(name, value) and all(self.may_go(flag, value) for flag in flags):
                yield self.in_launch(name, f"{name}={_short(value)}", {"env": {name: None}}, without)

    def flags(self) -> Iterator[Suspect]:
        typed = Command(self.launch.argv, {})
        only_from_variables = (
            self.api.requested.keys() - self.engine.requested(typed, self.launch.config).keys()
        )
        for flag, value in self.requested.items():
            if flag in only_from_variables or (flag not in self.api.requested and not self.is_typed(flag)):
                continue
            if flag in self.engine.draft_shape:
                continue
            parts = {f"{flag}.{key}": each for key, each in value.items()} if isinstance(value, dict) else {}
            for name, part in (parts or {flag: value}).items():
                if self.may_go(name, part) and (without := self.without(name)):
                    yield self.in_launch(name, _as_typed(name, part), {"unset": [name]}, without)

    def draft_shape(self) -> Iterator[Suspect]:
        """One suspect. Another shape is often faster at one load, but that is tuning, and no cause."""
        flags = [flag for flag in self.requested if flag in self.engine.draft_shape]
        if self.args.for_speed or self.args.keep_speculation:
            self.kept += flags
        elif flags and (without := self.without(*flags)):
            label = " ".join(_as_typed(flag, self.requested[flag]) for flag in flags)
            yield self.in_launch(flags[0], label, {"unset": flags}, without)

    def is_typed(self, flag: str) -> bool:
        without = self.without(flag)
        return without is not None and without.argv != self.launch.argv

    def without(self, *flags: str) -> Command | None:
        """None if it cannot be taken away, as when the server's config file sets it."""
        help_text = self.context.memory.values.get(("help", *self.launch.entry))
        try:
            command = self.engine.edit(self.launch.command, {}, list(flags), help_text, self.launch.config)
        except ToolError:
            self.kept += flags
            return None
        return command if command != self.launch.command else None

    def in_launch(self, name: str, label: str, change: dict[str, Any], without: Command) -> Suspect:
        old, new = self.engine.settings(self.running), self.engine.expected(without, self.running)
        changed = [each for each in Settings.model_fields if getattr(old, each) != getattr(new, each)]
        kind = kind_of(name, self.args.likeliest)
        return _suspect(kind, LAUNCH, label, f"Launch without {label}.", args=change, settings=changed)

    def changed_since_it_worked(self) -> Iterator[Suspect]:
        then = self.last_good()
        now = drift.Record(
            port=self.launch.port,
            model_path=self.launch.absolute(self.api.serving.model_path),
            arguments=self.requested,
            environment=self.launch.serving_env(),
        )
        if then is None or not (changes := drift.compare(then, now)).same_server:
            return
        ways_back: dict[str, tuple[Any, dict[str, Any]]] = {
            flag: (None, {"unset": [flag]}) for flag in changes.unset
        }
        ways_back |= {flag: (old, {"set": {flag: old}}) for flag, old in changes.set.items()}
        ways_back |= {
            name: (old, {"env": {name: old}}) for name, old in changes.env.items() if self.is_read(name)
        }
        for name, (old, change) in ways_back.items():
            new = (self.requested | self.launch.serving_env()).get(name)
            if not (self.may_go(name, old) and self.may_go(name, new)):
                continue
            if old is not None and never.grants_access(name):
                self.kept.append(name)
                continue
            if old is None:
                label, remedy = _as_typed(name, new), f"Launch without {_as_typed(name, new)}, as before."
            else:
                label = f"the {'removal' if new is None else 'change'} of {_as_typed(name, old)}"
                remedy = f"Go back to {_as_typed(name, old)}."
            yield _suspect("launch-changed", SINCE_IT_WORKED, label, remedy, args=change)

    def last_good(self) -> drift.Record | None:
        if self.args.earlier:
            try:
                return drift.Record.model_validate(self.args.earlier)
            except ValueError as error:
                raise ToolError(f"`earlier` is not a record of a server: {error}") from None
        started = launches.remembered(self.context) if self.args.for_start else None
        if started is None or started.engine != self.launch.engine:
            return None
        flags = self.engine.requested(
            started.command, started.config, self.context.memory.values.get(("help", *started.entry))
        )
        return drift.Record(port=started.port, arguments=flags, environment=started.serving_env())

    def edits(self) -> list[Suspect]:
        root = source_root(self.context, self.launch)
        try:
            found = git_suspects.run(self.context, SuspectsArgs(path=root)).items if root else []
        except InterruptedStepError:
            raise
        except ToolError:
            return []  # it does not run from a checkout
        return [
            _suspect(
                "local-edit",
                LAUNCH,
                edit.label,
                f"Take out or mend the change to {edit.label}.",
                tool="git_revert",
                args={"path": root, "ids": [edit.id]},
                diff=edit.diff,
            )
            for edit in found
        ]

    def default_features(self) -> list[Suspect]:
        """Losing graphs or a good draft costs so much speed that it would hide any gain beside it."""
        for_speed = self.args.for_speed
        stage = LIKELY_DEFAULTS if "feature-bug" in self.args.likeliest else DEFAULTS
        return [
            _suspect(
                "feature-bug",
                SLOW_SPECULATION if for_speed and "speculation" in settings else stage,
                label,
                f"As a workaround, do without {label}. Report it, or try another version of the engine.",
                args={"settings": settings},
                settings=list(settings),
            )
            for label, settings in self.engine.default_features(self.api.serving)
            if not (self.args.keep_speculation and "speculation" in settings)
            and not (for_speed and "cuda_graphs" in settings)
        ]


def _suspect(kind: Kind, stage: int, label: str, remedy: str, **more: Any) -> Suspect:
    return Suspect(kind=kind, stage=stage, label=label, claim=CLAIMS[kind], remedy=remedy, **more)


def _as_typed(name: str, value: Any) -> str:
    if value is True:
        return name
    return f"{name}{' ' if name.startswith('-') else '='}{_short(value)}"


def _short(value: Any) -> str:
    """A long value is left out whole, since part of a secret would no longer be recognised."""
    text = value if isinstance(value, str) else json.dumps(value)
    return text if len(text) <= LONGEST_VALUE and "\n" not in text else "…"
