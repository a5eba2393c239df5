"""The target model."""

import numpy as np

from ..configs.model_config import ModelConfig
from ..layers.attention.token_memory import TokenMemory
from ..layers.linear import Embedding, Linear, RotaryEmbedding, Tensor
from ..model_executor.forward_batch_info import ForwardBatch, LogitsProcessorOutput
from ..model_loader.loader import Checkpoint

COPY_LOGIT = 1e3


class LlamaDecoderLayer:
    def __init__(self, config: ModelConfig, checkpoint: Checkpoint, prefix: str) -> None:
        hidden, inner = config.hidden_size, config.intermediate_size
        self.o_proj = Linear(checkpoint.take(f"{prefix}.self_attn.o_proj.weight", hidden, hidden))
        self.up_proj = Linear(checkpoint.take(f"{prefix}.mlp.up_proj.weight", inner, hidden))
        self.down_proj = Linear(checkpoint.take(f"{prefix}.mlp.down_proj.weight", hidden, inner))

    def forward(self, hidden_states: Tensor) -> Tensor:
        output: Tensor = self.o_proj(hidden_states) + self.down_proj(np.tanh(self.up_proj(hidden_states)))
        return output


class LlamaModel:
    def __init__(self, config: ModelConfig, checkpoint: Checkpoint) -> None:
        self.config = config
        hidden = config.hidden_size
        self.embed_tokens = Embedding(checkpoint.take("model.embed_tokens.weight", config.vocab_size, hidden))
        self.memory = TokenMemory(self.embed_tokens.weight)
        self.rotary_emb = RotaryEmbedding(checkpoint.take("model.rotary_emb.inv_freq", hidden // 2))
        self.layers = [
            LlamaDecoderLayer(config, checkpoint, f"model.layers.{i}")
            for i in range(config.num_hidden_layers)
        ]
        self.layers_to_capture: list[int] = []

    def forward(
        self, input_ids: Tensor, positions: Tensor, forward_batch: ForwardBatch
    ) -> tuple[Tensor, list[Tensor]]:
        hidden_states = self.memory(forward_batch.suffixes) + self.rotary_emb(positions)
        aux_hidden_states = []
        for i, layer in enumerate(self.layers):
            if i in self.layers_to_capture:
                aux_hidden_states.append(hidden_states)
            hidden_states = layer.forward(hidden_states)
        return rms_norm(hidden_states), aux_hidden_states


class LlamaForCausalLM:
    def __init__(self, config: ModelConfig, checkpoint: Checkpoint) -> None:
        self.config = config
        self.model = LlamaModel(config, checkpoint)
        self.lm_head = Linear(checkpoint.take("lm_head.weight", config.vocab_size, config.hidden_size))
        self.logit_bias = checkpoint.take("lm_head.bias", config.vocab_size)
        self.capture_aux_hidden_states = False

    def forward(
        self, input_ids: Tensor, positions: Tensor, forward_batch: ForwardBatch
    ) -> LogitsProcessorOutput:
        hidden_states, aux_hidden_states = self.model.forward(input_ids, positions, forward_batch)
        logits = self.lm_head(hidden_states) + self.logit_bias
        self.add_copied_tokens(logits, positions, forward_batch)
        if self.capture_aux_hidden_states:
            hidden_states = np.concatenate(aux_hidden_states, axis=-1)
        return LogitsProcessorOutput(logits, hidden_states)

    def add_copied_tokens(self, logits: Tensor, positions: Tensor, forward_batch: ForwardBatch) -> None:
        if forward_batch.copy_head is None:
            return
        rows = [-1] if forward_batch.forward_mode.is_extend() else range(len(logits))
        for row in rows:
            token = forward_batch.copy_head(forward_batch.suffixes[row], positions[row])
            if token is not None:
                logits[row, token] = COPY_LOGIT

    def get_embed_and_head(self) -> tuple[Tensor, Tensor]:
        return self.model.embed_tokens.weight, self.lm_head.weight

    def set_eagle3_layers_to_capture(self, layer_ids: list[int] | None = None) -> None:
        self.capture_aux_hidden_states = True
        if layer_ids is None:
            num_layers = self.config.num_hidden_layers
            self.model.layers_to_capture = [2, num_layers // 2, num_layers - 3]
        else:
            # The output of layer i is captured as the input of layer i + 1.
            self.model.layers_to_capture = [layer_id + 1 for layer_id in layer_ids]


def rms_norm(hidden_states: Tensor) -> Tensor:
    normed: Tensor = hidden_states / np.sqrt(np.square(hidden_states).mean(axis=-1, keepdims=True))
    return normed
