"""Make up a target network, and fit a draft to it."""

import string
from collections.abc import Sequence
from typing import Any

import numpy as np

from orchestrator.lab.sglang.srt.configs.model_config import ModelConfig
from orchestrator.lab.sglang.srt.layers.linear import Tensor
from orchestrator.lab.sglang.srt.model_executor.forward_batch_info import ForwardBatch, ForwardMode
from orchestrator.lab.sglang.srt.model_loader.loader import Checkpoint
from orchestrator.lab.sglang.srt.models.llama import LlamaForCausalLM

Weights = dict[str, Tensor]

VOCABULARY = 256
ALPHABET = np.array(list((" " + string.ascii_lowercase).encode()))  # all that the target says unprompted
TURN = 1.2  # radians per layer: enough that a neighbouring layer is no stand-in
BRANCH = 1.55  # the weight of all nonlinear branches together, which a linear draft cannot follow
LOGIT_SCALE = 4.0
MOST_REPEATS = 0.12
STREAMS, LENGTH = 64, 48  # the training text


def rotation(rng: np.random.Generator, size: int) -> Tensor:
    """Turns every vector by TURN, in random planes."""
    basis, _ = np.linalg.qr(rng.normal(size=(size, size)))
    plane = [[np.cos(TURN), -np.sin(TURN)], [np.sin(TURN), np.cos(TURN)]]
    matrix: Tensor = basis @ np.kron(np.eye(size // 2), plane) @ basis.T
    return matrix


def make_target(config: dict[str, Any], rng: np.random.Generator) -> Weights:
    """A random network whose text does not fall into loops, which any draft could predict."""
    while True:
        weights = random_weights(config, rng)
        tokens = transcribe(LlamaForCausalLM(ModelConfig(**config), Checkpoint(weights)), rng)[0]
        if all(np.mean(tokens[period:] == tokens[:-period]) < MOST_REPEATS for period in range(1, 9)):
            return weights


def random_weights(config: dict[str, Any], rng: np.random.Generator) -> Weights:
    hidden, inner, layers = config["hidden_size"], config["intermediate_size"], config["num_hidden_layers"]
    head, bias = np.zeros((VOCABULARY, hidden)), np.full(VOCABULARY, -1e4)
    # Orthogonal rows make all letters about as likely; a longer row for the space makes words.
    head[ALPHABET] = LOGIT_SCALE * np.linalg.qr(rng.normal(size=(hidden, len(ALPHABET))))[0].T
    head[ord(" ")] *= 1.8
    bias[ALPHABET] = 0
    embeddings = rng.normal(size=(VOCABULARY, hidden))
    embeddings[ALPHABET] -= embeddings[ALPHABET].mean(axis=0)
    weights = {
        "model.embed_tokens.weight": embeddings,
        "model.rotary_emb.inv_freq": rng.uniform(0.2, 3, hidden // 2),
        "lm_head.weight": head,
        "lm_head.bias": bias,
    }
    for layer in range(layers):
        prefix = f"model.layers.{layer}"
        weights[f"{prefix}.self_attn.o_proj.weight"] = rotation(rng, hidden)
        weights[f"{prefix}.mlp.up_proj.weight"] = rng.normal(0, hidden**-0.5, (inner, hidden))
        branch = BRANCH / np.sqrt(inner * layers)
        weights[f"{prefix}.mlp.down_proj.weight"] = rng.normal(0, branch, (hidden, inner))
    return {name: values.astype(np.float32) for name, values in weights.items()}


def transcribe(model: LlamaForCausalLM, rng: np.random.Generator) -> list[Tensor]:
    """Let the target talk. Returns tokens, positions, captured states and logits, by step and stream."""
    texts = [bytes(rng.choice(ALPHABET, 32).tolist()) for _ in range(STREAMS)]
    positions = rng.integers(32, 8192, STREAMS)
    steps = []
    for _ in range(LENGTH):
        tokens = np.array([text[-1] for text in texts])
        output = model.forward(tokens, positions, ForwardBatch(ForwardMode.DECODE, texts))
        steps.append((tokens, positions, output.hidden_states, output.next_token_logits[:, ALPHABET]))
        said = output.next_token_logits.argmax(axis=-1)
        texts = [text + bytes([token]) for text, token in zip(texts, said, strict=True)]
        positions = positions + 1
    return [np.stack(column) for column in zip(*steps, strict=True)]


def ridge(inputs: Tensor, outputs: Tensor) -> Tensor:
    """The weight of the linear layer that best maps `inputs` to `outputs`."""
    gram = inputs.T.astype(np.float64) @ inputs + 10 * np.eye(inputs.shape[1])
    weight: Tensor = np.linalg.solve(gram, inputs.T @ outputs).T.astype(np.float32)
    return weight


def fit_draft(
    config: dict[str, Any], target: Weights, layers: Sequence[int], tokens: int, rng: np.random.Generator
) -> Weights:
    """Fit on `tokens` of the target's own text, reading the inputs of the three `layers`.

    The draft's hidden state stands for the target's state before its first layer.
    """
    model = LlamaForCausalLM(ModelConfig(**config), Checkpoint(target))
    model.capture_aux_hidden_states, model.model.layers_to_capture = True, [0, *layers]
    columns = transcribe(model, rng)
    now, then = (
        [column[steps].reshape(-1, *column.shape[2:])[:tokens] for column in columns]
        for steps in (slice(None, -1), slice(1, None))
    )
    hidden = config["hidden_size"]
    state, captured = np.split(now[2], [hidden], axis=-1)
    next_tokens, next_positions, next_state = then[0], then[1], then[2][:, :hidden]
    inputs = [model.model.embed_tokens(next_tokens), state, model.model.rotary_emb(next_positions)]
    midlayer = ridge(np.concatenate(inputs, axis=-1), next_state)
    return {
        "fc.weight": ridge(captured, state),
        "midlayer.rotary_emb.inv_freq": target["model.rotary_emb.inv_freq"],
        "midlayer.self_attn.v_proj.weight": midlayer[:, : 2 * hidden],
        "midlayer.self_attn.o_proj.weight": midlayer[:, 2 * hidden :],
        "lm_head.weight": ridge(next_state, then[3]),
        "d2t": ALPHABET - np.arange(len(ALPHABET)),
        "t2d": np.isin(np.arange(VOCABULARY), ALPHABET),
    }
