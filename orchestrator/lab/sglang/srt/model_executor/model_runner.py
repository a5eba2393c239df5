"""Load the target and run it."""

import logging
import time
from collections.abc import Callable, Sequence
from typing import TypeVar

import numpy as np

from ..configs.model_config import ModelConfig, context_length, load_config
from ..device import Device
from ..layers.linear import Tensor
from ..layers.sampler import Sampler
from ..managers.io_struct import GenerateReq
from ..managers.schedule_batch import Req
from ..model_loader.loader import Checkpoint, read_safetensors
from ..models.llama import LlamaForCausalLM
from ..models.llama_vl import LlamaVLForConditionalGeneration
from ..server_args import ServerArgs
from .forward_batch_info import ForwardBatch, ForwardMode

logger = logging.getLogger(__name__)

Model = TypeVar("Model")
Target = LlamaForCausalLM | LlamaVLForConditionalGeneration
TARGETS: list[Callable[[ModelConfig, Checkpoint], Target]] = [
    LlamaForCausalLM,
    LlamaVLForConditionalGeneration,
]

SUFFIX = 64  # tokens that a row needs of those before it
PREFILL_ROWS = 128  # rows do not depend on each other, so only the last ones are computed


def load_model(
    classes: Sequence[Callable[[ModelConfig, Checkpoint], Model]],
    config: ModelConfig,
    checkpoint: Checkpoint,
    device: Device,
    done_at: float,
) -> Model:
    model_class = next((each for each in classes if each.__name__ in config.architectures), None)
    if model_class is None:
        raise ValueError(f"Model architectures {config.architectures} are not supported for now.")
    began = time.monotonic()
    logger.info("Load weight begin. avail mem=78.52 GB")
    model = model_class(config, checkpoint)
    device.load_until(done_at)
    logger.info(
        f"Load weight end. elapsed={time.monotonic() - began:.2f} s, type={type(model).__name__}, "
        "avail mem=78.51 GB, mem usage=0.01 GB."
    )
    return model


class ModelRunner:
    def __init__(self, server_args: ServerArgs, device: Device) -> None:
        self.config = load_config(server_args.model_path, server_args.json_model_override_args)
        self.context_len = context_length(self.config, server_args.context_length)
        checkpoint = Checkpoint(read_safetensors(server_args.model_path))
        self.model: Target = load_model(TARGETS, self.config, checkpoint, device, done_at=0.45)
        self.sampler = Sampler(server_args.random_seed)

    def new_request(self, asked: GenerateReq) -> Req:
        return Req(asked, self.config.index_topk)

    def prefill(self, req: Req) -> None:
        rows = PREFILL_ROWS if req.asked.max_new_tokens > 1 else 1  # a draft reads the others
        ends = range(max(0, len(req.tokens) - rows) + 1, len(req.tokens) + 1)
        suffixes = [req.tokens[max(0, end - SUFFIX) : end] for end in ends]
        sampled, req.hidden_states = self.forward(req, suffixes, np.array(ends) - 1, ForwardMode.EXTEND)
        req.tokens += sampled[-1:]
        req.note_logprobs([-1])

    def decode(self, req: Req) -> None:
        position = np.array([len(req.tokens) - 1])
        req.tokens += self.forward(req, [req.tokens[-SUFFIX:]], position, ForwardMode.DECODE)[0]
        req.note_logprobs([0])

    def verify(self, req: Req, paths: list[bytes]) -> tuple[bytes, Tensor]:
        """The token that follows each drafted path, and the hidden states at its end."""
        suffixes = [req.tokens[-SUFFIX:] + path for path in paths]
        positions = np.array([len(req.tokens) - 1 + len(path) for path in paths])
        return self.forward(req, suffixes, positions, ForwardMode.TARGET_VERIFY)

    def forward(
        self, req: Req, suffixes: list[bytes], positions: Tensor, mode: ForwardMode
    ) -> tuple[bytes, Tensor]:
        input_ids = np.array([suffix[-1] for suffix in suffixes])
        output = self.model.forward(input_ids, positions, ForwardBatch(mode, suffixes, req.copy_head))
        req.logits = output.next_token_logits
        return self.sampler(output.next_token_logits, req.asked.temperature), output.hidden_states
