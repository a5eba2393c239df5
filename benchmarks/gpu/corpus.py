"""The text that the rig's target learns: the prose of this machine's docstrings, and a tokenizer for it."""

import random
import re
import sysconfig
from importlib.util import find_spec
from pathlib import Path

import torch
from tokenizers import Tokenizer, decoders, models, pre_tokenizers, trainers

from benchmarks.gpu.networks import DEVICE, VOCAB

ON_GPU = DEVICE == "cuda"
PASSAGES, ANSWER_TOKENS, CHARACTERS, BATCH_TOKENS = (
    (512, 160, 2_500_000, 32768) if ON_GPU else (16, 24, 300_000, 128)
)
SPECIAL = ["<|pad|>", "<|user|>", "<|assistant|>", "<|end|>"]
USER, ASSISTANT, END = 1, 2, 3


def prose() -> list[str]:
    packages = ("scipy", "numpy", "networkx", "sympy") if ON_GPU else ()
    roots = [Path(sysconfig.get_path("stdlib")), *(Path(find_spec(name).origin).parent for name in packages)]
    by_opening: dict[str, str] = {}
    for path in (path for root in roots for path in sorted(root.rglob("*.py")) if "test" not in str(path)):
        for docstring in re.findall(r'"""(.*?)"""', path.read_text(errors="ignore"), re.S):
            for text in (" ".join(each.split()) for each in re.split(r"\n\s*\n", docstring)):
                is_plain = len(re.findall(r"[A-Za-z ,.]", text)) > 0.96 * len(text)
                if len(text) > 120 and text[0].isupper() and is_plain:
                    by_opening.setdefault(text[:40], text)
        if sum(map(len, by_opening.values())) > CHARACTERS:
            break
    return list(by_opening.values())


def fit_tokenizer(paragraphs: list[str]) -> Tokenizer:
    tokenizer = Tokenizer(models.BPE())
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.decoder = decoders.ByteLevel()
    alphabet = pre_tokenizers.ByteLevel.alphabet()
    trainer = trainers.BpeTrainer(
        vocab_size=VOCAB, special_tokens=SPECIAL, initial_alphabet=alphabet, show_progress=False
    )
    tokenizer.train_from_iterator(paragraphs, trainer)
    return tokenizer


class Corpus:
    def __init__(self) -> None:
        paragraphs = prose()
        self.tokenizer = fit_tokenizer(paragraphs)
        pieces = [each.ids for each in self.tokenizer.encode_batch(paragraphs)]
        passages, passage = [], []
        for ids in pieces:
            passage += ids + self.tokenizer.encode("\n").ids
            if len(passage) >= ANSWER_TOKENS:
                passages.append([*passage[: ANSWER_TOKENS - 1], END])
                passage = []
        random.shuffle(passages)
        self.answers = torch.tensor(passages[:PASSAGES], device=DEVICE)
        self.stream = torch.tensor([id for ids in pieces for id in ids], device=DEVICE)
        self.stops = torch.tensor([self.tokenizer.token_to_id(mark) for mark in ".?"], device=DEVICE)

    def batch(self) -> tuple[torch.Tensor, int]:
        """Chats, and their prompts' length. A prompt is a span of the corpus, with a tenth of noise."""
        is_long = ON_GPU and random.random() < 1 / 6
        length = random.randrange(63, 832, 64) if is_long else random.randrange(5, 46, 4)  # few shapes
        count = max(2, BATCH_TOKENS // (length + ANSWER_TOKENS))
        starts = torch.randint(len(self.stream) - length, (count, 1), device=DEVICE)
        prompt = self.stream[starts + torch.arange(length, device=DEVICE)]
        noise = torch.randint(len(SPECIAL), VOCAB, prompt.shape, device=DEVICE)
        prompt = torch.where(torch.rand(prompt.shape, device=DEVICE) < 0.1, noise, prompt)
        prompt[:, -3] = torch.where(noise[:, 1] % 4 > 0, noise[:, -3], prompt[:, -3])
        prompt[:, 0], prompt[:, -2], prompt[:, -1] = USER, self.stops[noise[:, 0] % 2], ASSISTANT
        return torch.cat([prompt, self.answers[prompt[:, -3] % len(self.answers)]], 1), length
