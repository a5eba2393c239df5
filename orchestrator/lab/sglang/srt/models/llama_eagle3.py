"""The EAGLE3 draft: from the target's hidden states and the next token to the token after it."""

import numpy as np

from ..configs.model_config import ModelConfig
from ..layers.linear import Embedding, Linear, RotaryEmbedding, Tensor
from ..model_executor.forward_batch_info import ForwardBatch, LogitsProcessorOutput
from ..model_loader.loader import Checkpoint


class LlamaDecoderLayer:
    def __init__(self, config: ModelConfig, checkpoint: Checkpoint) -> None:
        hidden = config.hidden_size
        self.rotary_emb = RotaryEmbedding(checkpoint.take("midlayer.rotary_emb.inv_freq", hidden // 2))
        self.v_proj = Linear(checkpoint.take("midlayer.self_attn.v_proj.weight", hidden, 2 * hidden))
        self.o_proj = Linear(checkpoint.take("midlayer.self_attn.o_proj.weight", hidden, hidden))

    def forward(self, positions: Tensor, embeds: Tensor, hidden_states: Tensor) -> Tensor:
        both = np.concatenate([embeds, hidden_states], axis=-1)
        output: Tensor = self.v_proj(both) + self.o_proj(self.rotary_emb(positions))
        return output


class LlamaModel:
    def __init__(self, config: ModelConfig, checkpoint: Checkpoint) -> None:
        self.config = config
        hidden = config.hidden_size
        self.embed_tokens = Embedding(np.zeros((config.vocab_size, hidden)))  # the target's replace these
        self.fc = Linear(checkpoint.take("fc.weight", hidden, 3 * hidden))
        self.midlayer = LlamaDecoderLayer(config, checkpoint)

    def forward(self, input_ids: Tensor, positions: Tensor, forward_batch: ForwardBatch) -> Tensor:
        embeds = self.embed_tokens(input_ids)

        hidden_states = forward_batch.spec_info.hidden_states
        if hidden_states.shape[-1] != embeds.shape[-1]:
            hidden_states = self.fc(hidden_states)

        return self.midlayer.forward(positions, embeds, hidden_states)


class LlamaForCausalLMEagle3:
    def __init__(self, config: ModelConfig, checkpoint: Checkpoint) -> None:
        self.config = config
        self.model = LlamaModel(config, checkpoint)
        self.lm_head = Linear(checkpoint.take("lm_head.weight", config.draft_vocab_size, config.hidden_size))
        # d2t holds the difference between a draft id and the target's id.
        d2t = checkpoint.tensors.get("d2t")
        self.hot_token_id = None if d2t is None else d2t + np.arange(len(d2t))

    def forward(
        self, input_ids: Tensor, positions: Tensor, forward_batch: ForwardBatch
    ) -> LogitsProcessorOutput:
        hidden_states = self.model.forward(input_ids, positions, forward_batch)
        return LogitsProcessorOutput(self.lm_head(hidden_states), hidden_states)
