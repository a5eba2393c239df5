"""What is wrong in a draft's own files, and the edits to its config that are worth a trial."""

import re
from typing import Any

from orchestrator_tools.engines.drafts import Config, DraftRules, Target
from orchestrator_tools.models import ModelReport
from orchestrator_tools.models.config import GGUF_NAMES, GGUF_SCALING, NESTS, section

_UNLOADED = re.compile(r"(?i)(weights?|param\w*) .*(not (found|initiali[sz]ed|loaded)|random)")


def fuses_layers(draft: ModelReport) -> bool:
    """Some EAGLE3 heads take only the target's last hidden state, and so have no `fc`."""
    takes_inner_layers = section(draft.config, "eagle_config").get("use_aux_hidden_state") is not False
    return bool(draft.is_eagle3) and takes_inner_layers


def missing_weights(rules: DraftRules, draft: ModelReport, target: Target) -> list[str]:
    """By the module's name alone: a quantized one is stored as `fc.qweight` or `fc.weight_packed`."""
    if draft.tensor_names is None or draft.damage:
        return []
    needed = {
        "fc": fuses_layers(draft),
        "lm_head": draft.is_eagle3 and rules.needs_own_head(draft.config, target),
    }
    modules = {part for name in draft.tensor_names for part in name.split(".")}
    return [f"{name}.weight" for name, is_needed in needed.items() if is_needed and name not in modules]


def loader_warnings(loading_log: str) -> list[str]:
    return [line.strip()[:300] for line in loading_log.splitlines() if _UNLOADED.search(line)][:2]


def lacks_token_map(draft: ModelReport, target: ModelReport) -> bool | None:
    """A head for fewer tokens than the target has needs `d2t`, which says which they are."""
    own = draft.config.get("draft_vocab_size")
    if not isinstance(own, int):
        return False
    if draft.tensor_names is None or target.vocab_size is None:
        return None
    return own < target.vocab_size and not any("d2t" in name for name in draft.tensor_names)


def has_other_tokens(draft: ModelReport, target: ModelReport) -> bool | None:
    if draft.vocabulary and target.vocabulary:
        return draft.vocabulary != target.vocabulary
    # A head with no tokenizer of its own goes by the target's.
    return False if draft.vocabulary is None and draft.is_eagle3 else None


def is_gguf(model: ModelReport) -> bool:
    return "general.architecture" in model.config


def like_the_target(draft: ModelReport, target: ModelReport, names: list[str]) -> dict[str, Any]:
    """What `model_copy` must set to give the draft the target's value of each of these settings."""
    edits: dict[str, Any] = {}
    for name in names:
        value = target.text_config.get(name)
        edits |= _gguf_edit(draft, name, value) if is_gguf(draft) else _config_edit(draft.config, name, value)
    return edits


def _gguf_edit(draft: ModelReport, name: str, value: Any) -> dict[str, Any]:
    if name == "rope_scaling":
        edits = {f"{draft.architecture}.{key}": (value or {}).get(part) for key, part in GGUF_SCALING.items()}
        return {key: new for key, new in edits.items() if new != draft.config.get(key)}
    own_name = next((key for key, known_as in GGUF_NAMES.items() if known_as == name), name)
    return {f"{draft.architecture}.{own_name}": value}


def _config_edit(config: Config, key: str, value: Any) -> dict[str, Any]:
    """Under each of its dotted names, so that every reader of `key` finds `value`."""
    nest = next((name for name in NESTS if section(config, name)), None)
    if nest:
        return {f"{nest}.{name}": new for name, new in _config_edit(config[nest], key, value).items()}
    rope = section(config, "rope_parameters")
    if key == "rope_scaling" and rope:
        base = {"rope_theta": rope["rope_theta"]} if "rope_theta" in rope else {}
        return {key: value, "rope_parameters": (value or {"rope_type": "default"}) | base}
    return dict.fromkeys([key, f"rope_parameters.{key}"] if key in rope else [key], value)
