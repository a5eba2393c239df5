"""Speculative decoding: draft a tree of tokens, and keep the path that the target agrees with."""

from typing import Any

import numpy as np

from ..configs.model_config import context_length, load_config
from ..device import Device
from ..layers.linear import Tensor
from ..layers.sampler import log_softmax
from ..managers.schedule_batch import Req
from ..model_executor.forward_batch_info import (
    EagleDraftInput,
    ForwardBatch,
    ForwardMode,
    LogitsProcessorOutput,
)
from ..model_executor.model_runner import ModelRunner, load_model
from ..model_loader.loader import Checkpoint, read_safetensors
from ..models.llama_eagle3 import LlamaForCausalLMEagle3
from ..server_args import ServerArgs


class EAGLEWorker:
    def __init__(self, server_args: ServerArgs, target: ModelRunner, device: Device) -> None:
        self.server_args = server_args
        self.target = target
        self.device = device
        config = load_config(server_args.speculative_draft_model_path)
        context_length(config, target.context_len, is_draft=True)
        self.checkpoint = Checkpoint(read_safetensors(server_args.speculative_draft_model_path))
        self.draft = load_model([LlamaForCausalLMEagle3], config, self.checkpoint, device, done_at=0.6)
        if server_args.speculative_algorithm == "EAGLE3":
            self.attach_eagle3()
        else:
            self.attach_eagle()

    def attach_eagle(self) -> None:
        """EAGLE drafts from the last layer, with the target's embeddings and head."""
        text_model: Any = getattr(self.target.model, "language_model", self.target.model)
        self.draft.model.embed_tokens.weight = text_model.model.embed_tokens.weight
        self.draft.lm_head.weight = text_model.lm_head.weight
        self.draft.hot_token_id = None

    def attach_eagle3(self) -> None:
        model = self.target.model
        if not hasattr(model, "set_eagle3_layers_to_capture"):
            raise ValueError(
                f"Model {type(model).__name__} does not implement set_eagle3_layers_to_capture, "
                "which EAGLE3 aux hidden-state capture requires."
            )
        eagle_config = getattr(self.draft.config, "eagle_config", None) or {}
        model.set_eagle3_layers_to_capture(eagle_config.get("eagle_aux_hidden_state_layer_ids"))
        self.draft.model.embed_tokens.weight, _ = model.get_embed_and_head()

    def step(self, req: Req) -> int:
        """Add at least one token to `req`. Returns how many drafts were accepted."""
        paths = [b"", *self.propose(req)]
        sampled, hidden_states = self.target.verify(req, paths)
        row_of = {path: row for row, path in enumerate(paths)}
        rows, kept = [], b""
        while kept in row_of:
            rows.append(row_of[kept])
            kept += sampled[rows[-1] : rows[-1] + 1]
        req.tokens += kept
        req.hidden_states = hidden_states[rows]
        req.note_logprobs(rows)
        req.count_accepted(len(kept) - 1)
        return len(kept) - 1

    def propose(self, req: Req) -> list[bytes]:
        """The likeliest paths of a beam search by the draft."""
        args = self.server_args
        output = self.draft_extend(req)
        scores, paths = np.zeros(1), [b""]
        candidates: list[tuple[float, bytes]] = []
        for depth in range(args.speculative_num_steps):
            totals = scores[:, None] + log_softmax(output.next_token_logits)
            best = np.argsort(-totals, axis=None)[: args.speculative_eagle_topk]
            parents, ids = np.divmod(best, totals.shape[1])
            tokens = ids if self.draft.hot_token_id is None else self.draft.hot_token_id[ids]
            scores = totals[parents, ids]
            paths = [paths[parent] + bytes([token]) for parent, token in zip(parents, tokens, strict=True)]
            candidates += zip(scores.tolist(), paths, strict=True)
            if depth + 1 < args.speculative_num_steps:
                positions = np.full(len(tokens), len(req.tokens) + depth)
                output = self.forward(tokens, positions, output.hidden_states[parents], ForwardMode.DECODE)
        candidates.sort(key=lambda candidate: -candidate[0])
        return [path for _, path in candidates[: args.speculative_num_draft_tokens - 1]]

    def draft_extend(self, req: Req) -> LogitsProcessorOutput:
        """Catch the draft up with the target. Returns its last row."""
        hidden_states = req.hidden_states
        positions = np.arange(len(req.tokens) - len(hidden_states), len(req.tokens))
        input_ids = np.array(list(req.tokens[-len(hidden_states) :]))
        mode = ForwardMode.DRAFT_EXTEND_V2 if req.histogram else ForwardMode.EXTEND
        output = self.forward(input_ids, positions, hidden_states, mode)
        return LogitsProcessorOutput(output.next_token_logits[-1:], output.hidden_states[-1:])

    def forward(
        self, input_ids: Tensor, positions: Tensor, hidden_states: Tensor, mode: ForwardMode
    ) -> LogitsProcessorOutput:
        forward_batch = ForwardBatch(mode, spec_info=EagleDraftInput(hidden_states))
        return self.draft.forward(input_ids, positions, forward_batch)
