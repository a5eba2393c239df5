"""How SGLang treats a draft's files."""

import re

from orchestrator_tools.engines.drafts import Config, DraftRules, Target, whole_numbers
from orchestrator_tools.engines.http import dig

_PROCESS_TAG = re.compile(r"\[[\d-]+ [\d:.]+ ([^]]+)\]")  # such as DP1 TP0
# From 1.0, these classes guess the numbering from the ids. They are DeepSeek's and its heirs.
NUMBERED_AS_DEEPSEEK = (
    "DeepseekV2",
    "DeepseekV3",
    "Glm4MoeLite",
    "GlmMoeDsa",
    "KimiK25",
    "MistralLarge3",
    "MistralLarge4",
)
WRAPPED_DEEPSEEK = ("deepseek_v2", "deepseek_v3", "kimi_k2", "mistral_large_4")  # as in Pixtral and Kimi VL


class SGLangDrafts(DraftRules):
    layers_key = "eagle_config.eagle_aux_hidden_state_layer_ids"
    model_code = "srt/models"
    draft_input = "forward_batch.spec_info.hidden_states"
    stretches_context = True

    def default_layers(self, target: Target) -> list[int]:
        shift = 1 if target.model_class == "MiniMaxM3SparseForConditionalGeneration" else 0
        return [layer + shift for layer in super().default_layers(target)]

    def stated_ids(self, draft: Config) -> list[int] | None:
        return whole_numbers(dig(draft, *self.layers_key.split(".")))

    def layers(self, ids: list[int], target: Target) -> list[int]:
        """An id names a layer's output, which is the next one's input."""
        guesses = not (target.engine_version or "").startswith("0.")
        is_deepseek = (
            target.model_class.startswith(NUMBERED_AS_DEEPSEEK) or target.model_type in WRAPPED_DEEPSEEK
        )
        deepseek_takes_inputs = is_deepseek and ids[0] != 1
        gpt_oss_takes_inputs = target.model_class.startswith("GptOss") and max(ids) == target.layers
        if guesses and (deepseek_takes_inputs or gpt_oss_takes_inputs):
            return ids
        return [each + 1 for each in ids]

    def needs_own_head(self, draft: Config, target: Target) -> bool:
        """It builds a head of any size that is stated, even the target's, and never says that it is empty."""
        return bool(draft.get("draft_vocab_size")) and not draft.get("tie_word_embeddings")

    def loads_as(self, effective: Config) -> str:
        return str(effective.get("speculative_draft_model_quantization") or "")  # by default, the target's

    def loading_log(self, start_log: str, ranks: int) -> str:
        """Replicas load at their own pace, so each process is followed by the tag on its lines."""
        loaded, kept = [], []
        for line in start_log.splitlines():
            tag = found[1] if (found := _PROCESS_TAG.search(line)) else ""
            if "Load weight end." in line:
                loaded.append(tag)
            elif tag in loaded and len(loaded) >= ranks:
                kept.append(line)
        return "\n".join(kept)
