"""The keys of a playbook. docs/playbooks.md says what each means."""

from typing import Annotated, Any, Literal, get_args

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, field_validator, model_validator

from orchestrator.playbook.variables import TYPES
from orchestrator.transcript.actions import BUILDS, Call, Fact, Severity
from orchestrator_tools.engines import EngineName

Expression = Annotated[str, BeforeValidator(lambda v: str(v).lower() if isinstance(v, bool) else v)]
Engines = Annotated[
    list[EngineName] | None,
    BeforeValidator(lambda value: [value] if isinstance(value, str) else value),
]


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", coerce_numbers_to_str=True)

    @model_validator(mode="before")
    @classmethod
    def _empty_keys_are_absent(cls, data: Any) -> Any:
        return (
            {key: value for key, value in data.items() if value is not None}
            if isinstance(data, dict)
            else data
        )


class Step(Section):
    """A tool's name, with its arguments beside it."""

    model_config = ConfigDict(extra="allow")

    tool: str
    when: Expression | None = None
    engines: Engines = None

    @property
    def call(self) -> Call:
        return Call(tool=self.tool, args=self.model_extra or {})

    @property
    def fact(self) -> Fact:
        conditions = [f"({self.when})"] if self.when else []
        if self.engines:
            conditions.append(f"engine in {self.engines}")
        return Fact(tool=self.tool, args=self.call.args, when=" and ".join(conditions) or None)


Steps = Annotated[list[Step], BeforeValidator(lambda value: [value] if isinstance(value, dict) else value)]


class Variable(Section):
    default: Any = None
    help: str = ""
    type: str | None = None

    @field_validator("type")
    @classmethod
    def _known_type(cls, name: str | None) -> str | None:
        if name not in TYPES:
            raise ValueError(f"there is no type {name!r}. Choose from: {', '.join(TYPES)}")
        return name


def _variable(value: Any) -> Any:
    return value if isinstance(value, dict) else {"default": value}


class Symptom(Section):
    measure: Step
    otherwise: Step | None = None
    metric: str = ""  # without one, the symptom is the yes or no of `healthy_if`
    healthy_if: Expression
    doubt_if: Expression | None = None
    cannot_tell_if: Expression | None = None
    keep_if: Expression | None = None


class Requirement(Section):
    that: Expression
    otherwise: str


class Sweep(Section):
    over: Any
    changes: Steps
    label: str = "{{ item }}"
    remedy: str | None = None  # takes the place of the hypothesis's, once this item is confirmed
    first_healthy: bool = False


class Bisect(Section):
    over: Any
    changes: Steps
    fix: Steps | None = None
    label: str = "{{ item.label }}"
    diff: str = "{{ item.diff }}"


class Design(Section):
    compare: Steps | None = None
    sweep: Sweep | None = None
    bisect: Bisect | None = None

    @model_validator(mode="after")
    def _exactly_one(self) -> "Design":
        if sum(part is not None for part in (self.compare, self.sweep, self.bisect)) != 1:
            raise ValueError("give a list of changes, or exactly one of compare, sweep and bisect")
        return self


def _design(value: Any) -> Any:
    return (
        {"compare": value}
        if isinstance(value, list) or (isinstance(value, dict) and "tool" in value)
        else value
    )


class Observation(Section):
    changes: Steps
    facts: dict[str, Step]


class Example(Section):
    given: dict[str, Any] = {}
    status: Literal["proved", "suspected", "open", "ruled_out", "skipped"]
    says: str | None = None
    sets: dict[str, Any] | None = None
    unsets: list[str] | None = None
    tries: list[str] | None = None


class InACheckup(Section):
    """What `doctor` makes of a hypothesis. All but `fine_if` are templates."""

    proved: str = "fault"
    suspected: str | None = None
    playbook: str | None = None
    vars: dict[str, Any] = {}
    fine: str | None = None
    fine_if: Expression | None = None

    @field_validator("proved", "suspected")
    @classmethod
    def _known_severity(cls, word: str) -> str:
        if word not in get_args(Severity) and "{{" not in word:
            raise ValueError(f"there is no severity {word!r}. Choose from: {', '.join(get_args(Severity))}")
        return word


class Hypothesis(Section):
    id: str = Field(pattern=r"^[\w.-]+$")
    claim: str
    engines: Engines = None
    tier: int = Field(2, ge=1)
    when: Expression | None = None
    facts: dict[str, Step] = {}
    observe: Observation | None = None
    proves_if: Expression | None = None
    gone_if: Expression | None = None
    suspect_if: Expression | None = None
    ruled_out_if: Expression | None = None
    last_resort: bool = False
    evidence: str | None = None
    because: str | None = None
    cleared_because: str | None = None
    skipped_because: str | None = None
    experiment: Annotated[Design | None, BeforeValidator(_design)] = None
    remedy: str = ""
    doctor: InACheckup = InACheckup()
    examples: list[Example] = []

    @model_validator(mode="after")
    def _evidence_speaks_either_way(self) -> "Hypothesis":
        self.because = self.because or self.evidence
        self.cleared_because = self.cleared_because or self.evidence
        return self


class Comparison(Section):
    when: Expression | None = None
    changes: Steps


class Note(Section):
    say: str
    when: Expression | None = None


class Search(Section):
    when: Expression | None = None
    likeliest: list[str] = []
    earlier: Any = None


def _search(value: Any) -> Any:
    if isinstance(value, bool):
        return {} if value else None
    return value


class Playbook(Section):
    name: str
    description: str = ""
    vars: dict[str, Annotated[Variable, BeforeValidator(_variable)]] = {}
    requires: list[Requirement] = []
    symptom: Symptom
    facts: dict[str, Step] = {}
    let: dict[str, Expression] = {}
    hypotheses: list[Hypothesis] = []
    search: Annotated[Search | None, BeforeValidator(_search)] = None
    while_restarting: Steps = []
    comparisons: dict[str, Comparison] = {}
    notes: list[Annotated[Note, BeforeValidator(lambda v: {"say": v} if isinstance(v, str) else v)]] = []

    @model_validator(mode="after")
    def _a_search_takes_builds(self) -> "Playbook":
        if self.search is not None:
            about = "Older builds to try, oldest first: programs, Python environments, images or releases."
            own = self.vars.get(BUILDS, Variable(help=about))
            self.vars[BUILDS] = own.model_copy(update={"type": own.type or "texts"})
        return self


KEYS = {key for section in Section.__subclasses__() for key in section.model_fields}
