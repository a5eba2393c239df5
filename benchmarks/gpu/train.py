"""Trains the rig's models: `python -m benchmarks.gpu.train FOLDER [TARGET_SECONDS DRAFT_SECONDS]`.

A tiny model decoded greedily falls into loops, which any draft predicts. So the target learns passages by
heart, and the last word of the prompt picks the passage. The draft is then distilled from the target.
"""

import json
import random
import sys
import time
from pathlib import Path

import torch
from safetensors.torch import save_file
from torch.nn.functional import cross_entropy

from benchmarks.gpu import networks
from benchmarks.gpu.corpus import END, ON_GPU, USER, Corpus
from benchmarks.gpu.networks import DEVICE, DRAFT_VOCAB, VOCAB, Draft, Target

DRAFT_STEPS = 3
# Of first tokens right: as good as a published draft. It would reach 0.98.
GOOD_DRAFT = 0.83 if ON_GPU else 1  # a CPU's batches are too small to judge by
CLOCK = time.monotonic if ON_GPU else time.process_time  # so that a busy CPU trains as far as an idle one
TEMPLATE = (
    "{% for m in messages %}{{ '<|assistant|>' if m.role == 'assistant' else '<|user|>' }}{{ m.content }}"
    "{{ '<|end|>' if m.role == 'assistant' else '' }}{% endfor %}"
    "{% if add_generation_prompt %}<|assistant|>{% endif %}"
)
TOKENIZER_CONFIG = {
    "tokenizer_class": "PreTrainedTokenizerFast",
    "eos_token": "<|end|>",
    "pad_token": "<|pad|>",
    "chat_template": TEMPLATE,
    "model_max_length": networks.CONTEXT,
}
CONFIG = {
    "model_type": "llama",
    "vocab_size": VOCAB,
    "hidden_size": networks.WIDTH,
    "num_attention_heads": networks.HEADS,
    "head_dim": networks.HEAD,
    "num_key_value_heads": networks.KV_HEADS,
    "hidden_act": "silu",
    "max_position_embeddings": networks.CONTEXT,
    "rms_norm_eps": networks.EPS,
    "rope_theta": networks.THETA,
    "tie_word_embeddings": False,
    "torch_dtype": "bfloat16",
    "bos_token_id": USER,
    "eos_token_id": END,
}


def fit(model, loss_of, seconds: float, rate: float, enough: float = 1) -> None:
    """`loss_of` gives a batch's loss, and the share of its tokens that were right."""
    optimizer = torch.optim.AdamW(model.parameters(), rate, (0.9, 0.95), weight_decay=0.01, fused=True)
    began, step, done = CLOCK(), 0, 0.0
    while done < 1:
        step += 1
        optimizer.param_groups[0]["lr"] = rate * min(step / 50, 1, 0.03 + 3 * (1 - done))
        with torch.autocast(DEVICE, torch.bfloat16, enabled=ON_GPU):
            loss, right = loss_of()
        loss.backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 1)
        optimizer.step()
        optimizer.zero_grad()
        done = 1 if step % 5 == 0 and right > enough else (CLOCK() - began) / seconds
    print(
        f"{type(model).__name__}: {step} steps, loss {loss.item():.3f}, {right.item():.0%} right", flush=True
    )


def target_loss(corpus: Corpus, target: Target):
    ids, length = corpus.batch()
    logits, _ = target(ids[:, :-1], length - 1)
    wanted = ids[:, length:]
    losses = cross_entropy(logits.flatten(0, 1), wanted.flatten(), reduction="none").view_as(wanted)
    opening = losses[:, :3].mean()  # it picks the passage
    return losses.mean() + 0.3 * opening, (logits.argmax(-1) == wanted).float().mean()


def draft_loss(corpus: Corpus, target: Target, draft: Draft, hot: torch.Tensor):
    """At step k, place t holds token t + k + 1, and predicts what the target does there."""
    ids, length = corpus.batch()
    logits, captured = target(ids)
    places = ids.shape[1] - DRAFT_STEPS - 1
    x, earlier, loss, right = draft.fc(torch.cat(captured, -1)[:, :places]), [], 0, []
    for k in range(DRAFT_STEPS):
        x = draft(x, target.model.embed_tokens(ids[:, k + 1 : k + 1 + places]), earlier)
        ours, theirs = draft.lm_head(draft.norm(x[:, length - 1 :])), logits[:, length + k : k + 1 + places]
        loss += 0.8**k * cross_entropy(ours.flatten(0, 1), theirs[..., hot].softmax(-1).flatten(0, 1))
        right.append((hot[ours.argmax(-1)] == theirs.argmax(-1)).float().mean())
    return loss, right[0]


def save(folder: Path, tensors: dict[str, torch.Tensor], **config: object) -> None:
    folder.mkdir(parents=True)
    halved = {name: each.bfloat16() if each.is_floating_point() else each for name, each in tensors.items()}
    on_cpu = {name: each.cpu().contiguous() for name, each in halved.items()}
    save_file(on_cpu, folder / "model.safetensors", {"format": "pt"})
    (folder / "config.json").write_text(json.dumps(CONFIG | config, indent=1))


def train(folder: Path, target_seconds: float = 50, draft_seconds: float = 35) -> None:
    random.seed(0)
    torch.manual_seed(0)
    torch.backends.cuda.enable_cudnn_sdp(False)  # it plans anew for every shape
    corpus, target, draft = Corpus(), Target().to(DEVICE), Draft().to(DEVICE)

    fit(target, lambda: target_loss(corpus, target), target_seconds, 2e-3)
    sizes = {"num_hidden_layers": networks.LAYERS, "intermediate_size": networks.INNER}
    save(folder / "target", target.state_dict(), architectures=["LlamaForCausalLM"], **sizes)
    corpus.tokenizer.save(str(folder / "target/tokenizer.json"))
    (folder / "target/tokenizer_config.json").write_text(json.dumps(TOKENIZER_CONFIG))

    target.requires_grad_(False)
    hot = corpus.answers.flatten().bincount(minlength=VOCAB).topk(DRAFT_VOCAB).indices.sort().values
    fit(draft, lambda: draft_loss(corpus, target, draft, hot), draft_seconds, 3e-3, enough=GOOD_DRAFT)
    maps = {
        "d2t": hot - torch.arange(DRAFT_VOCAB, device=DEVICE),
        "t2d": torch.isin(torch.arange(VOCAB, device=DEVICE), hot),
    }
    sizes = {"num_hidden_layers": 1, "intermediate_size": 4 * networks.WIDTH, "draft_vocab_size": DRAFT_VOCAB}
    save(folder / "draft", draft.state_dict() | maps, architectures=["LlamaForCausalLMEagle3"], **sizes)


if __name__ == "__main__":
    train(Path(sys.argv[1]), *map(float, sys.argv[2:]))
