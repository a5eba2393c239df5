"""What a model or an outside agent may ask for: every tool, and these functions over the ledger."""

from dataclasses import dataclass
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field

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


class Doctor(Args):
    """Start here. Check the server for anything that is off, and show its launch. It changes nothing."""


class Measure(Args):
    tool: str | None = Field(None, description="server_request, command_check, benchmark, answers...")
    args: dict[str, Any] = {}
    healthy_if: str | None = Field(
        None, description="over its result, as in `cached_tokens > 0` or `tok_s >= 40`; by default `passed`"
    )


class MeasureSymptom(Measure):
    """Only measure the symptom, as `measure` in experiment. Without arguments, as before."""


class ToolCall(Args):
    tool: str
    args: dict[str, Any] = {}


class RunExperiment(Args):
    """Test a claim in one call: measure, change, restart, measure again, and judge. Only a fix stays."""

    claim: str | None = Field(None, min_length=1, max_length=500)
    measure: Measure | None = Field(None, description="what shows the symptom; by default the last one")
    settings: dict[str, Any] = Field({}, description="settings, set, unset, env: as in server_restart")
    set: dict[str, Any] = {}
    unset: list[str] = []
    env: dict[str, Any] = {}
    changes: list[ToolCall] = Field([], description="made first, such as file_edit or model_copy")
    quick: bool = Field(False, description="keep a cure after one restart, even if unproved")
    hypothesis: str | None = Field(None, description="an id in the ledger, or one for the claim")
    sweep: list[dict[str, Any]] = Field([], max_length=20, description="several server_restart arguments")


class Search(Args):
    """With no guess: find the flag, variable, local edit or default to blame, and keep the cure."""

    measure: Measure | None = None
    quick: bool = False


def _as_typed(value: Any) -> Any:
    return str(value).lower() if isinstance(value, bool) else value


class RunPlaybook(Args):
    """Run a playbook:"""

    name: str
    vars: dict[str, Annotated[str, BeforeValidator(_as_typed)]] = {}


class SpawnTask(Args):
    """Start a background sub-task with only these tools."""

    prompt: str
    tools: list[str]


class AboutTask(Args):
    task: str


class JoinTask(AboutTask):
    """Wait for a `task` and get its result."""

    wait_s: float | None = Field(None, gt=0, le=3600, description="up to your own timeout for a call")


class CancelTask(AboutTask):
    """Stop a sub-task; it takes back its changes."""


class ResumeTask(AboutTask):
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


class MoreTools(Args):
    """List further tools; with a name, show its arguments; with `args` too, call it."""

    name: str | None = None
    args: dict[str, Any] | None = None


class Conclude(Args):
    """Finish. Fixes stay, and other experiments are put back."""

    summary: str = Field("", max_length=4000)


LEDGER_FUNCTIONS: dict[str, type[Args]] = {
    "doctor": Doctor,
    "experiment": RunExperiment,
    "search": Search,
    "run_playbook": RunPlaybook,
    "hypotheses": Hypotheses,
    "measure_symptom": MeasureSymptom,
    "spawn_task": SpawnTask,
    "join_task": JoinTask,
    "resume_task": ResumeTask,
    "cancel_task": CancelTask,
    "put_back": PutBack,
    "ledger": Ledger,
    "read_more": ReadMore,
    "more_tools": MoreTools,
    "conclude": Conclude,
}
FOR_SUB_TASKS = ("hypotheses", "ledger", "read_more", "conclude")
# Not measure_symptom: it first puts back the last experiment, which can take a restart.
ONLY_READING = ("doctor", "hypotheses", "join_task", "ledger", "read_more")
# A list of tools is paid for in every request, so the others are behind `more_tools`.
FIRST_FOR_A_MODEL = (
    "server_inspect",
    "ssh_exec",
    "file_read",
    "server_logs",
    "server_request",
    "server_restart",
)
RARE_FOR_AN_AGENT = (  # the check-up and the playbooks call these
    *("copy_room", "server_additions", "server_builds", "build_changes", "request_vary"),
    *("speed_ceiling", "speed_curve", "speed_profile", "model_score", "layer_compare"),
    *("self_check", "proxy_check"),
)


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


def on_demand(for_an_agent: bool) -> list[str]:
    if for_an_agent:
        return list(RARE_FOR_AN_AGENT)
    return [name for name in registry.TOOLS if name not in FIRST_FOR_A_MODEL]


def listed(for_an_agent: bool) -> list[Function]:
    unlisted = on_demand(for_an_agent)
    return [each for name, each in functions().items() if name not in unlisted]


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
        if "anyOf" in node and len(types := {form.get("type") for form in forms}) == 1 and None not in types:
            node = {"type": types.pop()} | node
        kept = {key: node[key] for key in ("type", "enum", "description", "required") if key in node}
        if "properties" in node:
            kept["properties"] = {name: compact(field) for name, field in node["properties"].items()}
        return kept | ({"items": compact(node["items"])} if "items" in node else {})

    return {key: value for key, value in compact(schema).items() if key != "description"}
