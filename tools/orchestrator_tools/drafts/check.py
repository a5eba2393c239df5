"""The probe: reads the server, its target and its draft, and reports how they fit."""

from functools import partial
from typing import Any

from pydantic import BaseModel, Field

from orchestrator_tools.context import Context, together
from orchestrator_tools.contract import Args, probe
from orchestrator_tools.drafts import files
from orchestrator_tools.drafts.cost import Cost, estimate_cost
from orchestrator_tools.drafts.hidden_states import HiddenStates, plan_print
from orchestrator_tools.drafts.layers import Layers, examine_layers
from orchestrator_tools.engines.base import Engine, Running, Serving
from orchestrator_tools.engines.drafts import Target
from orchestrator_tools.engines.settings import Method, Settings
from orchestrator_tools.errors import ToolError
from orchestrator_tools.models import ModelArgs, ModelReport, model_inspect
from orchestrator_tools.models.config import differences
from orchestrator_tools.server.api import Api
from orchestrator_tools.server.launch_edit import in_flags
from orchestrator_tools.server.package import source_root

SET_LAYERS, SHARE_HEAD = "set_eagle3_layers_to_capture", "get_embed_and_head"
LONGEST_TRIAL_PROMPT = 8192


class DraftArgs(Args):
    trained_layers: list[int] | None = Field(None, min_length=1, description="whose inputs it learnt from")
    accept_length: float | None = Field(None, description="as measured; these two give `cost`")
    drafted_per_step: float | None = None


class Hooks(BaseModel):
    """The arguments of `python_check` for the methods that feed an EAGLE3 draft."""

    path: str
    class_name: str
    methods: list[str]


class DraftReport(BaseModel):
    right_method: Method | None = Field(description="the kind of speculation that the draft was made for")
    right_method_flags: str | None = None
    deeper_flags: str | None = Field(None, description="for twice the depth and one")
    overruled: str = Field("", description="in words, the speculative flags that the engine silently changed")
    config_file: str
    broken_weights: list[str] | None = Field(
        description="in words, the damaged files and missing tensors; null if it has no header to read"
    )
    forced_quantization: str = Field(description="of an unquantized draft; empty if none")
    loader_warnings: list[str] | None = Field(description="of the draft alone; null with no log")
    refused: bool = Field(description="the engine serves on without it")
    lacks_token_map: bool | None
    has_other_tokens: bool | None
    expects_width: int | None = Field(description="the target's hidden size, as the draft assumes it")
    cost: Cost | None
    long_prompt: int = Field(description="a length that passes the draft's context, if the target's allows")
    retraining: str = Field(description="what to do about a draft that is simply poor")
    differences: list[str] = Field(description="from the target's settings, sizes aside")
    layers: Layers | None = Field(description="null unless it fuses several of the target's")
    same_rope: dict[str, Any] | None = Field(description="model_copy's config for the target's RoPE base")
    same_context: dict[str, Any] | None = Field(description="null where that would change nothing")
    same_others: dict[str, Any] | None = Field(
        description="the same for all else that it should share; null unless it is of the target's family"
    )
    hooks: Hooks | None = None
    hidden_states: HiddenStates | None = None


@probe()
def draft_check(context: Context, args: DraftArgs) -> DraftReport:
    """Check the server's draft against its target: method, weights, tokens, settings and EAGLE3 layers."""
    api = Api(context, context.server())
    launch, engine, serving = api.server.launch, api.engine, api.serving
    settings = engine.settings(Running(launch.command, launch.config, serving))
    draft_path = settings.draft_path or (serving.model_path if settings.speculation == "mtp" else None)
    if not (draft_path and serving.model_path):
        raise ToolError("The server names no draft model, so there is nothing to check.")
    paths = [ModelArgs(path=launch.absolute(path) or path) for path in (serving.model_path, draft_path)]
    target, draft = together(*(partial(model_inspect.run, context, path) for path in paths))
    report = examine(engine, serving, api.log, target, draft, args)
    report.right_method_flags = in_flags(launch, serving, Settings(speculation=report.right_method))
    if depth := serving.speculation.depth:
        report.deeper_flags = in_flags(launch, serving, Settings(draft_depth=2 * depth + 1))
    report.overruled = _overruled(api)

    rules, target_class = engine.drafts, serving.model_class or target.architecture
    root = source_root(context, launch) if draft.is_eagle3 and rules.model_code else None
    if root is None or target_class is None:
        return report
    methods = [SET_LAYERS, SHARE_HEAD] if files.fuses_layers(draft) else [SHARE_HEAD]
    report.hooks = Hooks(path=f"{root}/{rules.model_code}", class_name=target_class, methods=methods)
    draft_class = serving.speculation.draft_class or draft.architecture
    if report.layers and rules.draft_input and draft_class and target.hidden_size:
        count = draft.config.get("num_aux_hidden_states") or len(report.layers.in_use)
        report.hidden_states = plan_print(
            context, report.hooks.path, draft_class, rules.draft_input, count, target.hidden_size
        )
    return report


def examine(
    engine: Engine,
    serving: Serving,
    log: str | None,
    target: ModelReport,
    draft: ModelReport,
    args: DraftArgs,
) -> DraftReport:
    """All that needs no more of the host."""
    rules, speculation = engine.drafts, serving.speculation
    start_log = (log or "").split(engine.ready_line)[0]
    loading_log = rules.loading_log(start_log, serving.ranks or 1)
    model_class = serving.model_class or target.architecture or ""
    shape = Target(
        model_class,
        target.layers or 0,
        target.vocab_size,
        serving.version,
        target.text_config.get("model_type"),
    )

    missing = [f"{name} is not in its files." for name in files.missing_weights(rules, draft, shape)]
    if draft.mtp_missing and (speculation.method == "mtp" or draft.path == target.path):
        missing.append(draft.mtp_missing)
    broken = draft.damage + missing
    other_tokens = files.has_other_tokens(draft, target)
    refused = rules.refused(start_log)
    if rules.checks_vocabulary:  # it bears small differences, and past those it does not draft
        refused = refused or bool(speculation.active is False and other_tokens)
        other_tokens = refused
    layers = None
    if files.fuses_layers(draft) and target.layers:
        layers = examine_layers(rules, draft, shape, speculation.aux_layers, args.trained_layers)
    cost = None
    if args.accept_length and args.drafted_per_step and target.size_bytes:
        size_ratio, share = draft.size_bytes / target.size_bytes, rules.drafting_share(log or "")
        cost = estimate_cost(args.accept_length, args.drafted_per_step, size_ratio, share)
    is_shorter = (draft.max_positions or 0) < (target.max_positions or 0) and not rules.stretches_context
    is_unquantized = bool(draft.config) and draft.quantization is None
    differing = differences(draft.text_config, target.text_config)
    differing.pop("max_position_embeddings", None)  # most drafts are shorter, and none the worse
    right_method = _right_method(draft, target, speculation.method)
    # A head is a model of its own kind. Only a smaller model of the target's family should be like it.
    is_kin = right_method == "draft" and draft.architecture == target.architecture
    to_align = [name for name, pair in differing.items() if _shapes_the_output(name, pair[1])]
    like_the_target = partial(files.like_the_target, draft, target)

    return DraftReport(
        right_method=right_method,
        config_file=draft.path if files.is_gguf(draft) else f"{draft.path}/config.json",
        broken_weights=broken if broken or draft.tensor_names is not None else None,
        forced_quantization=rules.loads_as(serving.effective) if is_unquantized else "",
        loader_warnings=None if log is None else files.loader_warnings(loading_log),
        refused=refused,
        lacks_token_map=files.lacks_token_map(draft, target),
        has_other_tokens=other_tokens,
        expects_width=draft.text_config.get("target_hidden_size") or draft.hidden_size,
        cost=cost,
        long_prompt=_long_prompt(serving, draft),
        retraining=_retraining(speculation.method, layers),
        differences=[
            f"{name} is {_or_unset(ours)} in the draft and {_or_unset(theirs)} in the target"
            for name, (ours, theirs) in differing.items()
        ],
        layers=layers,
        same_rope=like_the_target(["rope_theta"]) if target.rope_theta else None,
        same_context=like_the_target(["max_position_embeddings"]) if is_shorter else None,
        same_others=like_the_target(to_align) if is_kin else None,
    )


def _or_unset(value: Any) -> Any:
    return "not set" if value is None else value


def _shapes_the_output(name: str, value: Any) -> bool:
    """Such as a norm's epsilon. The RoPE base has its own trial, and a whole number may be a token."""
    return name == "rope_scaling" or (isinstance(value, float) and name != "rope_theta")


def _long_prompt(serving: Serving, draft: ModelReport) -> int:
    leaves_room = int(0.7 * serving.context_length) if serving.context_length else LONGEST_TRIAL_PROMPT
    return min(leaves_room, 2 * (draft.max_positions or LONGEST_TRIAL_PROMPT), LONGEST_TRIAL_PROMPT)


def _retraining(method: Method | None, layers: Layers | None) -> str:
    if method == "draft":
        return "Use a draft that is closer to the target."
    advice = "Retrain the draft on the output of this target."
    if layers and layers.trained is None:
        return f"{advice} To settle its layers first, give --var trained_layers=A,B,C."
    return advice


def _overruled(api: Api) -> str:
    asked, in_force = api.engine.canonical(api.requested), api.engine.overridden(api.requested, api.serving)
    cuts = [flag for flag, value in in_force.items() if flag.startswith("--spec") and isinstance(value, int)]
    return " ".join(
        f"The engine silently cut {flag} from {asked[flag]} to {in_force[flag]}." for flag in cuts
    )


def _right_method(draft: ModelReport, target: ModelReport, in_force: str | None) -> str | None:
    name = (draft.architecture or "").lower()
    if draft.path == target.path:  # either its own MTP layer drafts, or all of it does
        return "draft" if in_force == "draft" else "mtp"
    if "nextn" in name or "mtp" in name:
        return "mtp"
    if draft.is_eagle3:
        return "eagle3"
    if block_method := next((method for method in ("dspark", "dflash") if method in name), None):
        return block_method
    if draft.tensor_names is None:
        return "eagle" if "eagle" in name else None
    return (
        "eagle"
        if any(each.removeprefix("model.").startswith("fc.") for each in draft.tensor_names)
        else "draft"
    )
