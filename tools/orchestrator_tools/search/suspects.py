"""Lists what a search may take away: flags, variables, uncommitted edits and default features."""

import json
import re
from collections.abc import Iterator
from typing import Any

from pydantic import BaseModel, Field
from pydantic.json_schema import SkipJsonSchema

from orchestrator_tools.comparing import bearing
from orchestrator_tools.comparing.description import describe_launch
from orchestrator_tools.comparing.differences import OF_THE_FILES, differences
from orchestrator_tools.comparing.probes import both_descriptions
from orchestrator_tools.comparing.reference import description_of_reference, is_the_model
from orchestrator_tools.context import Context
from orchestrator_tools.contract import Args, probe
from orchestrator_tools.diagnostics import drift
from orchestrator_tools.engines.base import Command, Running
from orchestrator_tools.engines.intent import owners_intent
from orchestrator_tools.engines.settings import Settings
from orchestrator_tools.errors import InterruptedStepError, ToolError
from orchestrator_tools.measures.answers.overrides import template_values
from orchestrator_tools.measures.answers.questioner import Questioner
from orchestrator_tools.measures.answers.template import holds_system_prompt
from orchestrator_tools.search import never, toward
from orchestrator_tools.search.priors import CLAIMS, Kind, kind_of
from orchestrator_tools.server import launch as launches
from orchestrator_tools.server.api import Api
from orchestrator_tools.server.flags import in_parts, requested_flags
from orchestrator_tools.server.launch_edit import help_if_known, installed_help
from orchestrator_tools.server.package import source_root
from orchestrator_tools.source.suspects import SuspectsArgs, git_suspects
from orchestrator_tools.supervisors.base import records

SINCE_IT_WORKED, LIKELY_DEFAULTS, LAUNCH, DEFAULTS, SLOW_SPECULATION, OWNERS_INTENT = range(6)
ADDED = SLOW_SPECULATION  # a search for speed adds nothing, so the two never meet
HOLDS_DRAFTS_BACK = SINCE_IT_WORKED  # under low accept length, nothing is likelier
BORROWED, ROUNDING = LIKELY_DEFAULTS, LAUNCH  # among the differences from a reference
LIBRARY_VARIABLES = "CUDA|CUBLAS|CUDNN|NVIDIA|NCCL|HIP|HSA|ROCM|OMP|GOMP|KMP|MKL|OPENBLAS|MALLOC"
PYTHON_VARIABLES = "TORCH[A-Z]*|PYTORCH|TRITON|FLASHINFER|TRANSFORMERS|TOKENIZERS|SAFETENSORS"
LONGEST_VALUE, MOST_NAMED = 60, 12


class ServerSuspectsArgs(Args):
    earlier: dict[str, Any] | None = Field(None, description="a good run's arguments and environment")
    likeliest: SkipJsonSchema[list[str]] = []
    keep_speculation: SkipJsonSchema[bool] = False
    for_start: SkipJsonSchema[bool] = False
    for_speed: SkipJsonSchema[bool] = False
    for_distance: SkipJsonSchema[bool] = (
        False  # from the reference, so only what differs from it is a suspect
    )
    own_check: SkipJsonSchema[bool] = False  # only that may blame what the owner intends


class Suspect(BaseModel):
    label: str
    kind: Kind
    stage: int = Field(description="the suspects of one stage are taken away together")
    claim: str
    remedy: str
    tool: str = "server_restart"
    args: dict[str, Any] = Field(description="the change that takes it away")
    settings: list[str] = []
    flags: list[str] = Field([], description="those that it takes out, as the launch spells them")
    diff: str = ""
    is_borrowed: bool = Field(False, description="it runs on the reference's files, so it is never kept")


class ServerSuspects(BaseModel):
    items: list[Suspect]
    kept: list[str] = Field(description="flags and variables that are never taken away")
    may_add: SkipJsonSchema[bool] = False  # server_additions has more, once the symptom has been seen


@probe()
def server_suspects(context: Context, args: ServerSuspectsArgs) -> ServerSuspects:
    """List what the search would take away, and what it never touches."""
    found = _Launch(context, args)
    items = (
        list(found.unlike_the_reference()) if found.has_reference else list(found.changed_since_it_worked())
    )
    if not args.for_distance:
        items += [*found.variables(), *found.flags(), *found.draft_shape()]
        items += [*found.edits(), *found.default_features(), *found.other_caches()]
    elif is_the_model(context):  # which has no launch, no graphs and no cache to share with the server
        listed = [each.args for each in items]
        rest = [*found.variables(), *found.flags(), *found.default_features()]
        items += [each for each in rest if each.args not in listed]
    order = [*args.likeliest, *CLAIMS]
    items.sort(key=lambda suspect: (suspect.stage, order.index(suspect.kind)))
    for turn, suspect in enumerate(each for each in items if each.stage == OWNERS_INTENT):
        suspect.stage += turn  # each is tried alone
    # To switch a default off is tuning where a figure is the symptom, and a failed start names its own cause.
    may_add = not (args.for_speed or args.keep_speculation or args.for_distance or args.for_start)
    return ServerSuspects(items=items, kept=list(dict.fromkeys(found.kept)), may_add=may_add)


def changed_by_this_run(api: Api, help_text: str | None) -> set[str]:
    """Flags, variables and settings. None of them can be why the server that we found was faulty."""
    restarts = records(api.context)
    if not restarts:
        return set()
    running = Running(api.server.launch.command, api.server.launch.config, api.serving)
    sides = []
    for launch in (restarts[0].before, api.server.launch):
        settings = api.engine.expected(launch.command, running).given()
        whole_flags = api.engine.requested(launch.command, launch.config, help_text)
        sides.append(settings | whole_flags | launch.flags(help_text) | (launch.env or {}))
    found, now = sides
    return {name for name in found.keys() | now.keys() if found.get(name) != now.get(name)}


class _Launch:
    def __init__(self, context: Context, args: ServerSuspectsArgs) -> None:
        self.context, self.args = context, args
        self.api = Api(context, context.server())
        self.launch, self.engine = self.api.server.launch, self.api.engine
        self.requested = requested_flags(context, self.api)
        self.running = Running(self.launch.command, self.launch.config, self.api.serving)
        self.kept: list[str] = []
        is_given = bool(context.reference and context.reference.is_given) and not is_the_model(context)
        self.has_reference = args.for_distance or is_given
        self.ours = changed_by_this_run(self.api, self.help_text)

    @property
    def help_text(self) -> str | None:
        """If it has been asked for already."""
        return help_if_known(self.context, self.launch)

    def intent_in(self, name: str, value: Any) -> set[str]:
        """The names that say what the owner wants. A template does, if it holds a system prompt."""
        if str(value) in template_values(self.launch) and holds_system_prompt(Questioner(self.api)):
            return {name}
        return set(owners_intent({name: value}))

    def stage(self, usual: int, name: str, value: Any) -> int:
        if self.args.keep_speculation and never.holds_drafts_back(name, value):
            return HOLDS_DRAFTS_BACK
        return OWNERS_INTENT if self.intent_in(name, value) else usual

    def may_go(self, name: str, value: Any) -> bool:
        intent = self.intent_in(name, value)
        if name in self.ours or (intent and not self.args.own_check):
            is_kept = True
        elif name in intent:
            is_kept = False  # even if it names a file, as an adapter does
        else:
            is_its_shape = never.shapes_speculation(name) and not never.holds_drafts_back(name, value)
            is_kept = (self.args.keep_speculation and is_its_shape) or never.is_off_limits(name, value)
        if is_kept:
            self.kept.append(name)
        return not is_kept

    def is_read(self, variable: str) -> bool:
        """By this engine or its libraries. The rest came with someone's shell."""
        prefixes = [
            self.engine.variables,
            LIBRARY_VARIABLES,
            PYTHON_VARIABLES if self.engine.is_python else "",
        ]
        return re.match(f"({'|'.join(filter(None, prefixes))})_", variable) is not None

    def variables(self) -> Iterator[Suspect]:
        env = self.launch.env or {}
        for name, value in sorted(env.items()):
            if not self.is_read(name):
                continue
            without = Command(self.launch.argv, {key: each for key, each in env.items() if key != name})
            flags = self.api.requested.keys() - self.engine.requested(without, self.launch.config).keys()
            if self.may_go(name, value) and all(self.may_go(flag, value) for flag in flags):
                label, stage = f"{name}={_short(value)}", self.stage(LAUNCH, name, value)
                yield self.in_launch(name, label, stage, {"env": {name: None}}, without)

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
            for name, part in in_parts(flag, value).items():
                if self.may_go(name, part) and (without := self.without(name)):
                    label, stage = as_typed(name, part), self.stage(LAUNCH, name, part)
                    yield self.in_launch(name, label, stage, {"unset": [name]}, without)

    def draft_shape(self) -> Iterator[Suspect]:
        """One suspect. Another shape is often faster at one load, but that is tuning, and no cause."""
        flags = [flag for flag in self.requested if flag in self.engine.draft_shape]
        if self.args.for_speed or self.args.keep_speculation or self.ours & set(flags):
            self.kept += flags
        elif flags and (without := self.without(*flags)):
            label = " ".join(as_typed(flag, self.requested[flag]) for flag in flags)
            yield self.in_launch(flags[0], label, LAUNCH, {"unset": flags}, without)

    def is_typed(self, flag: str) -> bool:
        without = self.without(flag)
        return without is not None and without.argv != self.launch.argv

    def without(self, *flags: str) -> Command | None:
        """None if it cannot be taken away, as when the server's config file sets it."""
        try:
            command = self.engine.edit(
                self.launch.command, {}, list(flags), self.help_text, self.launch.config
            )
        except ToolError:
            self.kept += flags
            return None
        return command if command != self.launch.command else None

    def in_launch(
        self, name: str, label: str, stage: int, change: dict[str, Any], without: Command
    ) -> Suspect:
        old, new = self.engine.settings(self.running), self.engine.expected(without, self.running)
        changed = [each for each in Settings.model_fields if getattr(old, each) != getattr(new, each)]
        kind = kind_of(name, self.args.likeliest)
        gone = [word for word in self.launch.argv if word.startswith("-") and word not in without.argv]
        flags = [word.partition("=")[0] for word in gone]
        remedy = f"Launch without {label}."
        return _suspect(kind, stage, label, remedy, args=change, settings=changed, flags=flags)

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
        ours = self.requested | self.launch.serving_env()
        variables = {name: old for name, old in changes.env.items() if self.is_read(name)}
        for name, old in (dict.fromkeys(changes.unset) | changes.set | variables).items():
            if not self.may_take(step := toward.Step(name, ours.get(name), old)):
                continue
            if old is None:
                label, remedy = (
                    as_typed(name, step.ours),
                    f"Launch without {as_typed(name, step.ours)}, as before.",
                )
            else:
                label = f"the {'removal' if step.ours is None else 'change'} of {as_typed(name, old)}"
                remedy = f"Go back to {as_typed(name, old)}."
            stage = max(self.stage(SINCE_IT_WORKED, name, value) for value in (old, step.ours))
            yield _suspect("launch-changed", stage, label, remedy, args=step.change)

    def may_take(self, step: toward.Step) -> bool:
        if not (self.may_go(step.name, step.theirs) and self.may_go(step.name, step.ours)):
            return False
        if step.theirs is not None and never.grants_access(step.name):
            self.kept.append(step.name)
            return False
        return True

    def unlike_the_reference(self) -> Iterator[Suspect]:
        """In both directions. For a distance, what can change the numbers goes first."""
        if self.api.server.listener is None:
            theirs, ours = description_of_reference(self.context), describe_launch(self.api)
        else:
            theirs, ours = both_descriptions(self.context)
        found = differences(theirs, ours)
        for step in toward.in_the_launch(found):
            # A measure of speed or acceptance would not see what such a flag costs in quality.
            is_unchecked = self.args.for_speed or self.args.keep_speculation
            may_cost_quality = is_unchecked and step.theirs is not None and bearing.of(step.name) == "yes"
            if may_cost_quality or step.coarsens_the_cache or not self.may_take(step):
                continue
            if step.theirs is None and step.name.startswith("-") and not self.without(step.name):
                continue
            is_unlikely = self.args.for_distance and not step.can_matter
            usual = ROUNDING if is_unlikely else BORROWED if step.is_borrowed else SINCE_IT_WORKED
            stage = max(self.stage(usual, step.name, value) for value in (step.theirs, step.ours))
            yield self.toward_the_reference("unlike-reference", stage, step)
        if self.args.for_distance and (model := toward.to_its_model(self.context, theirs, ours)):
            suspect = self.toward_the_reference("model-files", BORROWED, model)
            in_files = "; ".join([each.words for each in found if each.kind in OF_THE_FILES][:MOST_NAMED])
            claim = (
                f"{suspect.claim} This server against the reference: {in_files or 'the samples are alike'}."
            )
            yield suspect.model_copy(update={"label": "this server's model files", "claim": claim})

    def toward_the_reference(self, kind: Kind, stage: int, step: toward.Step) -> Suspect:
        ours, theirs = (as_typed(step.name, value) for value in (step.ours, step.theirs))
        label = f"the lack of {theirs}" if step.ours is None else ours
        if isinstance(step.theirs, str) and isinstance(step.ours, str) and not step.is_borrowed:
            label += f" (the reference has {step.theirs})"
        remedy = (
            f"Launch {f'without {ours}' if step.theirs is None else f'with {theirs}'}, as the reference is."
        )
        if step.is_borrowed:
            remedy = f"Give this server its own copy of the reference's {step.theirs}, for {step.name}."
        flags = [step.name] if step.ours is not None and step.name in self.launch.argv else []
        return _suspect(
            kind, stage, label, remedy, args=step.change, flags=flags, is_borrowed=step.is_borrowed
        )

    def last_good(self) -> drift.Record | None:
        if self.args.earlier:
            try:
                return drift.Record.model_validate(self.args.earlier)
            except ValueError as error:
                raise ToolError(f"`earlier` is not a record of a server: {error}") from None
        started = launches.remembered(self.context) if self.args.for_start else None
        if started is None or started.engine != self.launch.engine:
            return None
        flags = self.engine.requested(started.command, started.config, help_if_known(self.context, started))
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
        stage = self.stage_of_defaults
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
            and not self.ours & settings.keys()
        ]

    def other_caches(self) -> Iterator[Suspect]:
        if self.launch.env is None or "prefix_cache" in self.ours:
            return  # another user's program is not ours to ask, and a cache that we turned on is no culprit
        for label, flags in self.engine.other_caches(self.requested):
            help_text = installed_help(self.context, self.launch) or ""
            if all(flag in help_text and flag not in self.ours for flag in flags):
                typed = " ".join(as_typed(flag, value) for flag, value in flags.items())
                remedy = (
                    f"Launch with {typed}. If memory was growing, that is no leak: the cache fills up to "
                    "this limit, and a small one will do. If replies were wrong, report it as a bug."
                )
                yield Suspect(
                    kind="feature-bug",
                    stage=self.stage_of_defaults,
                    label=label,
                    claim="The symptom is tied to a default cache: to its size, or to a bug in it.",
                    remedy=remedy,
                    args={"set": flags},
                    settings=["prefix_cache"],
                )

    @property
    def stage_of_defaults(self) -> int:
        return LIKELY_DEFAULTS if "feature-bug" in self.args.likeliest else DEFAULTS


def _suspect(kind: Kind, stage: int, label: str, remedy: str, **more: Any) -> Suspect:
    return Suspect(kind=kind, stage=stage, label=label, claim=CLAIMS[kind], remedy=remedy, **more)


def as_typed(name: str, value: Any) -> str:
    if value is True:
        return name
    return f"{name}{' ' if name.startswith('-') else '='}{_short(value)}"


def _short(value: Any) -> str:
    """A long value is left out whole, since part of a secret would no longer be recognised."""
    text = value if isinstance(value, str) else json.dumps(value)
    return text if len(text) <= LONGEST_VALUE and "\n" not in text else "…"
