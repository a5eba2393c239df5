"""A target that wraps a language model, as multimodal models do."""

from ..configs.model_config import ModelConfig
from ..layers.linear import Tensor
from ..model_executor.forward_batch_info import ForwardBatch, LogitsProcessorOutput
from ..model_loader.loader import Checkpoint
from .llama import LlamaForCausalLM


class LlamaVLForConditionalGeneration:
    def __init__(self, config: ModelConfig, checkpoint: Checkpoint) -> None:
        self.config = config
        self.language_model = LlamaForCausalLM(config, checkpoint)

    @property
    def model(self) -> LlamaForCausalLM:
        return self.language_model

    def forward(
        self, input_ids: Tensor, positions: Tensor, forward_batch: ForwardBatch
    ) -> LogitsProcessorOutput:
        return self.language_model.forward(input_ids, positions, forward_batch)

    def get_embed_and_head(self) -> tuple[Tensor, Tensor]:
        return self.language_model.get_embed_and_head()

    def set_eagle3_layers_to_capture(self, layer_ids: list[int] | None = None) -> None:
        self.language_model.set_eagle3_layers_to_capture(layer_ids)
