"""What a tool is. A probe reads; a mutation changes the host, and cannot exist without its way back."""

import inspect
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Annotated, Any, ClassVar, Generic, Literal, TypeVar, get_type_hints

from pydantic import BaseModel, ConfigDict, Field

from orchestrator_tools.context import Context
from orchestrator_tools.values.typed_launch import LaunchPart, TypedLaunch

ShellText = Annotated[str, Field(json_schema_extra={"format": "shell"})]
"""An argument that a shell will read. Playbooks quote whatever they fill into one."""


class Args(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, coerce_numbers_to_str=True)


A = TypeVar("A", bound=Args)
R = TypeVar("R", bound=BaseModel)


class Metric(BaseModel):
    """A field of a probe's result that the judge can compare."""

    kind: Literal["ratio", "count", "yes_no", "distance"] = "ratio"
    higher_is_better: bool = True
    is_speed: bool = False
    is_start: bool = False  # it asks whether the server starts, so a failed start is a result
    unit: str = ""
    floor: float = 0  # of a distance: a smaller change is noise
    blind_to: list[str] = []  # settings whose effect it cannot see, and so cannot rule out
    needs_speculation: bool = False  # a search must leave the draft's settings alone


class Block(BaseModel):
    """What every measuring probe returns beside its metrics."""

    workload: str = Field(description="what was measured, in words")
    samples: dict[str, list[float]] = Field({}, description="each metric by request, in a fixed order")
    repeat_with: dict[str, Any] = Field({}, description="arguments that repeat this very workload")
    spoiled: str | None = Field(None, description="why this can never count as a fix")
    variety: float | None = Field(None, description="share of distinct trigrams in the output")
    from_log: bool = Field(False, description="read from live traffic, so comparable with no other block")
    disturbed: bool = Field(False, description="other people's requests ran meanwhile")


class Preview(BaseModel):
    """What a person sees before approving, and what the graph must know about the change."""

    model_config = ConfigDict(extra="allow")

    summary: str
    diff: str = ""
    diff_is_cut: bool = False
    warnings: list[str] = []
    losses: list[str] = []  # what the change takes away from the server's users
    settings: list[str] = []  # of a restart: the names of the settings that it changes
    replaced: list[str] = []  # of a restart: the flags and variables that it takes out, with their values
    touches: list[str] = []
    needed: bool = True  # False: the host is already as asked
    undoable: bool = True
    read_at_start: bool = False  # the server sees it only once restarted
    copied_from: str = ""  # of a copy of a model's folder
    launch_before: TypedLaunch | None = None  # of a restart, whose diff has only what changes
    old_variables: list[LaunchPart] = []  # of a restart: those that it changes; not typed if they were unset
    same_launch: bool = False  # of a restart: it changes no flag and no variable
    was_stopped: bool = False  # of a restart: undoing it starts nothing


@dataclass(frozen=True)
class Probe(Generic[A, R]):
    name: str
    description: str
    args: type[A]
    result: type[R]
    run: Callable[[Context, A], R]
    loads: bool = False  # sends generations, so it runs alone
    metrics: dict[str, Metric] = field(default_factory=dict)
    needs_approval: Callable[[A], Preview | None] | None = None  # what to show the user before it runs


def probe(
    *,
    loads: bool = False,
    metrics: dict[str, Metric] | None = None,
    needs_approval: Callable[[Any], Preview | None] | None = None,
) -> Callable[[Callable[[Context, A], R]], Probe[A, R]]:
    """Declare `def name(context, args) -> result` as a probe; its docstring describes it."""

    def declare(run: Callable[[Context, A], R]) -> Probe[A, R]:
        hints = get_type_hints(run)
        description = inspect.cleandoc(run.__doc__ or "")
        args, result = hints["args"], hints["return"]
        return Probe(run.__name__, description, args, result, run, loads, metrics or {}, needs_approval)

    return declare


class Verification(BaseModel):
    model_config = ConfigDict(extra="allow")

    ok: bool
    detail: str
    result: dict[str, Any] = {}
    launch: TypedLaunch | None = None  # of a server that was started
    untouched: bool = False  # it failed before anything changed, so there is nothing to put back
    host_replaced: bool = False  # the container is a new one, and earlier edits may be gone


class ServerStatus(BaseModel):
    """The server as a run leaves it."""

    model_config = ConfigDict(extra="allow")

    state: Literal["up", "down", "not_answering", "unknown"]
    detail: str = ""
    was_up: bool = False  # it was seen running earlier
    command: str | None = None
    launch_changes: list[str] | None = None  # against the launch that the run found; None is unknown


@dataclass(frozen=True)
class Plan(Generic[R]):
    """`record` and `files` are saved in the run's folder on the host before `apply` is called."""

    preview: Preview
    record: R
    files: dict[str, bytes] = field(default_factory=dict)


@dataclass(frozen=True)
class Writes:
    """The files that a change, or its undo, writes."""

    paths: list[str] = field(default_factory=list)  # a folder stands for all that is in it
    anywhere: bool = False  # and perhaps others, which nobody can list


class Mutation(ABC, Generic[A, R]):
    """The class's docstring describes the tool. After `prepare`, each step has only the record."""

    name: ClassVar[str]
    args: type[A]
    record: type[R]

    @property
    def description(self) -> str:
        return inspect.cleandoc(self.__doc__ or "")

    def as_probe(self, args: A) -> Probe[A, Any] | None:
        """The probe to run instead, when these arguments only read."""
        return None

    def writes(self, record: R) -> Writes:
        """Those that a running server may have read. A restart does not take them for someone else's."""
        return Writes()

    @abstractmethod
    def prepare(self, context: Context, args: A) -> Plan[R]:
        """Read the world and work out the change. Changes nothing."""

    @abstractmethod
    def apply(self, context: Context, record: R) -> str | None:
        """Make the change. What it returns is shown, and never believed."""

    @abstractmethod
    def verify(self, context: Context, record: R) -> Verification:
        """Read the world again and test the intended effect."""

    @abstractmethod
    def undo(self, context: Context, record: R) -> None:
        """Put things back. Safe to repeat, and after an `apply` that was cut short."""

    @abstractmethod
    def verify_undo(self, context: Context, record: R) -> Verification: ...


Tool = Probe[Any, Any] | Mutation[Any, Any]
