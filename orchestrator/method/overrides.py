"""Which changes to the launch a check's own request undoes.

Much of a launch is only a default for requests. A trial that takes such a setting out of the launch has not
taken it away from a request that brings its own, and so it clears nothing.
"""

import re
from typing import Any

from orchestrator.ledger import facts
from orchestrator.ledger.state import State
from orchestrator.transcript.actions import COMMAND_CHECK, RESTART, Call, Reason, because
from orchestrator.transcript.events import Probed
from orchestrator_tools.engines import ENGINES
from orchestrator_tools.engines.names import words_of

_LIMITS = ("n_predict", "max_tokens", "max_completion_tokens", "max_output_tokens", "max_new_tokens")
# A request's field is named like the flag, but for these.
_FIELDS = {
    "prefix_cache": ("cache_prompt",),
    "cache_reuse": ("n_cache_reuse",),
    "keep": ("n_keep",),
    "temp": ("temperature",),
    "typical": ("typical_p",),
    "top_nsigma": ("top_n_sigma",),
    "dynatemp_exp": ("dynatemp_exponent",),
    "mirostat_lr": ("mirostat_eta",),
    "mirostat_ent": ("mirostat_tau",),
    "sampling_seq": ("samplers",),
    "dry_sequence_breaker": ("dry_sequence_breakers",),
    "reverse_prompt": ("stop",),
    "reasoning": ("enable_thinking",),
    "reasoning_budget": ("thinking_budget_tokens",),
    "spec_draft_n_max": ("speculative.n_max",),
    "spec_draft_n_min": ("speculative.n_min",),
    "spec_draft_p_min": ("speculative.p_min",),
    "lora_scaled": ("lora",),
    **dict.fromkeys(("predict", "n_predict", "max_new_tokens"), _LIMITS),
    **dict.fromkeys(
        ("grammar", "grammar_file", "json_schema", "json_schema_file"),
        ("grammar", "json_schema", "response_format"),
    ),
}
_ONLY_A_DEFAULT = re.compile(
    r"^(temperature|top-|min-p|typical-|seed$|samplers|mirostat|dynatemp|xtc|dry-|adaptive-|repeat-|lora$)"
    r"|penalty|ignore-eos|logit-bias|cache-prompt|reasoning-format|sampling-params|generation-config|kwargs"
)


def overridden(state: State, changes: list[Call]) -> list[str]:
    """The flags, variables and settings of these changes that the request sets itself, or may."""
    assert state.goal is not None
    wanted = _wanted(changes)
    engine = ENGINES.get(_engine(state) or "")
    if engine and not engine.traits.requests_switch_cache:
        wanted.pop("prefix_cache", None)  # it starts without one, and no request brings it back
    if state.goal.measure.tool == COMMAND_CHECK:
        return [name for name in wanted if _is_only_a_default(name)]
    args = facts.measurement(state).args
    bodies = [*args.get("others", []), args.get("body") or {}]
    sent = {name: value for body in bodies for name, value in _fields_in(body).items()}
    return [
        name
        for name, value in wanted.items()
        if any(sent.get(field) not in (None, _as_a_field(name, value)) for field in _fields_for(name))
    ]


def why_not_cleared(state: State, names: list[str]) -> Reason:
    assert state.goal is not None
    if state.goal.measure.tool == COMMAND_CHECK:
        return because("command_may_override", names=names)
    return because("request_overrides", names=names)


def _wanted(changes: list[Call]) -> dict[str, Any]:
    """None stands for a removal."""
    wanted: dict[str, Any] = {}
    for call in changes:
        if call.tool == RESTART:
            wanted |= dict.fromkeys(call.args.get("unset", []))
            for part in ("set", "env", "settings"):
                wanted |= call.args.get(part, {})
    return wanted


def _spelling(name: str) -> str:
    is_setting = name.islower() and not name.startswith("-")
    return words_of(f"--{name}" if is_setting else name)


def _words(name: str) -> str:
    return _spelling(name).removeprefix("no-")


def _as_a_field(name: str, value: Any) -> Any:
    """`--no-cache-prompt` asks for `cache_prompt: false`."""
    return not value if isinstance(value, bool) and _spelling(name).startswith("no-") else value


def _field_like(name: str) -> str:
    return _words(name).rpartition(".")[2].replace("-", "_")


def _fields_for(name: str) -> tuple[str, ...]:
    return _FIELDS.get(_field_like(name), (_field_like(name),))


def _is_only_a_default(name: str) -> bool:
    return _field_like(name) in _FIELDS or _ONLY_A_DEFAULT.search(_words(name)) is not None


def _fields_in(body: dict[str, Any]) -> dict[str, Any]:
    """With those one level down, as in `sampling_params`."""
    fields = dict(body)
    for outer, value in body.items():
        if isinstance(value, dict):
            fields |= value | {f"{outer}.{key}": each for key, each in value.items()}
    return fields


def _engine(state: State) -> str | None:
    for event in state.events.values():
        if isinstance(event, Probed) and event.result and "engine" in event.result:
            return str(event.result["engine"])
    return None
