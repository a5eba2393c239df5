"""How vLLM treats a draft's files."""

from orchestrator_tools.engines.drafts import Config, DraftRules, whole_numbers
from orchestrator_tools.engines.http import dig


class VLLMDrafts(DraftRules):
    layers_key = "eagle_aux_hidden_state_layer_ids"

    def stated_ids(self, draft: Config) -> list[int] | None:
        outputs = whole_numbers(draft.get("target_layer_ids")) or []
        return (
            whole_numbers(draft.get(self.layers_key))
            or [each + 1 for each in outputs]
            or whole_numbers(dig(draft, "eagle_config", "layer_ids"))
        )

    def loading_log(self, start_log: str, ranks: int) -> str:
        return start_log.partition("Loading weights took")[2]  # only the first rank logs it
