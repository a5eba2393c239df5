"""What a model or an outside agent may ask for: every tool, and these functions over the ledger."""

from dataclasses import dataclass
from typing import Any, Literal

from pydantic import Field

from orchestrator.playbook import library
from orchestrator_tools import registry
from orchestrator_tools.contract import Args, Probe, Tool


class Entry(Args):
    id: str = Field(pattern=r"^[\w.-]{1,60}$")
    claim: str | None = Field(None, max_length=500)
    tier: int | None = Field(None, ge=1, description="1 is likeliest")
    status: Literal["open", "suspected", "ruled_out", "skipped"] | None = None
    evidence: list[int] = Field([], description="event numbers")
    reason: str | None = Field(None, max_length=1000)
    remedy: str | None = Field(None, max_length=1000)


class Hypotheses(Args):
    """Add, rank or update hypotheses. A status needs evidence; only an experiment confirms."""

    items: list[Entry] = Field(min_length=1, max_length=100)


class MeasureSymptom(Args):
    """Measure the baseline that experiments are judged against. Without arguments, as before."""

    metric: str | None = Field(None, description="such as accept_length or tok_s")
    healthy_at: float | None = Field(None, allow_inf_nan=False, description="the worst value that is healthy")
    args: dict[str, Any] = Field({}, description="for the tool that measures it")


class ToolCall(Args):
    tool: str
    args: dict[str, Any] = {}


class RunExperiment(Args):
    """Test a hypothesis: apply changes, restart, measure, and let the judge decide. Only a fix stays."""

    hypothesis: str
    changes: list[ToolCall] = Field([], description="made together")
    sweep: list[dict[str, Any]] = Field([], max_length=20, description="or several server_restart arguments")


class Search(Args):
    """Find the flag, variable, local edit or default feature that causes the symptom, and keep the cure."""

    quick: bool = False


class RunPlaybook(Args):
    """Run a playbook:"""

    name: str
    vars: dict[str, str] = {}


class SpawnTask(Args):
    """Start a background sub-task with only these tools."""

    prompt: str
    tools: list[str]


class JoinTask(Args):
    """Wait for a sub-task and get its result."""

    task: str


class CancelTask(JoinTask):
    """Stop a sub-task; it takes back its changes."""


class ResumeTask(JoinTask):
    """Go on with a sub-task that has ended."""

    prompt: str | None = None


class PutBack(Args):
    """Undo one change by its id, or all."""

    change: str | None = None


class Ledger(Args):
    """Show hypotheses, changes in force and sub-tasks."""


class ReadMore(Args):
    """Read on in a clipped result."""

    event: int
    offset: int = Field(ge=0)


class Conclude(Args):
    """Finish. Unconfirmed experiments are put back."""

    summary: str = Field(max_length=4000)


LEDGER_FUNCTIONS: dict[str, type[Args]] = {
    "hypotheses": Hypotheses,
    "measure_symptom": MeasureSymptom,
    "experiment": RunExperiment,
    "search": Search,
    "run_playbook": RunPlaybook,
    "spawn_task": SpawnTask,
    "join_task": JoinTask,
    "resume_task": ResumeTask,
    "cancel_task": CancelTask,
    "put_back": PutBack,
    "ledger": Ledger,
    "read_more": ReadMore,
    "conclude": Conclude,
}
FOR_SUB_TASKS = ("hypotheses", "ledger", "read_more", "conclude")
# Not measure_symptom: it first puts back the last experiment, which can take a restart.
ONLY_READING = ("hypotheses", "join_task", "ledger", "read_more")


@dataclass(frozen=True)
class Function:
    name: str
    description: str
    args: type[Args]
    read_only: bool


def functions(only_tools: list[str] | None = None) -> dict[str, Function]:
    """All of them, or those of a sub-task that was given some tools."""
    tools = [tool for name, tool in registry.TOOLS.items() if only_tools is None or name in only_tools]
    own = {
        name: args for name, args in LEDGER_FUNCTIONS.items() if only_tools is None or name in FOR_SUB_TASKS
    }
    found = [Function(tool.name, tool.description, tool.args, _only_reads(tool)) for tool in tools]
    found += [Function(name, _description(args), args, name in ONLY_READING) for name, args in own.items()]
    return {function.name: function for function in found}


def _description(args: type[Args]) -> str:
    if args is RunPlaybook:  # the team's own are known only now
        return f"{args.__doc__} {', '.join(library.available())}."
    return args.__doc__ or ""


def _only_reads(tool: Tool) -> bool:
    return isinstance(tool, Probe) and tool.needs_approval is None


def compact_schema(args: type[Args]) -> dict[str, Any]:
    """A JSON Schema with no references or bounds, which every vendor takes. Arguments are checked here."""
    schema = args.model_json_schema()

    def compact(node: dict[str, Any]) -> dict[str, Any]:
        forms = [form for form in node.get("anyOf", []) if form.get("type") != "null"]
        node = (forms[0] if len(forms) == 1 else {}) | node
        node = schema["$defs"][node["$ref"].rsplit("/", 1)[-1]] | node if "$ref" in node else node
        kept = {key: node[key] for key in ("type", "enum", "description", "required") if key in node}
        if "properties" in node:
            kept["properties"] = {name: compact(field) for name, field in node["properties"].items()}
        return kept | ({"items": compact(node["items"])} if "items" in node else {})

    return {key: value for key, value in compact(schema).items() if key != "description"}
