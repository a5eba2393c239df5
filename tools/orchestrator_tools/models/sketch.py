"""A model's files in a few kilobytes: its settings, its tensors by group, and samples of their content."""

import hashlib
import math
import re
from collections import Counter, defaultdict
from itertools import zip_longest
from typing import Any

from pydantic import BaseModel

from orchestrator_tools.context import Context
from orchestrator_tools.models.comparison import Contents
from orchestrator_tools.models.config import same
from orchestrator_tools.models.inspection import read_model

MOST_SAMPLED = 512  # tensors, however large the model
PIECES, PIECE_BYTES = 3, 1024  # of each
SHAPE = ("hidden_size", "num_hidden_layers", "vocab_size")
_NUMBER = re.compile(r"(?<=\.)\d+(?=\.)")
_GOES_WITHOUT_SAYING = re.compile(r"^(model\.)?(language_model\.)?((layers|blk|h)\.\*\.)?|\.weight$")
_BOOKKEEPING = re.compile(r"^_|_version$|^(use_cache|initializer_range|auto_map|pad(ding)?_token_id)$")


class Group(BaseModel):
    """The tensors of one name in all layers and experts."""

    types: dict[str, int]
    shapes: dict[str, int]
    samples: dict[str, str]  # digests, by the numbers in the tensor's name

    @property
    def count(self) -> int:
        return sum(self.types.values())


class Sketch(BaseModel):
    is_gguf: bool
    settings: dict[str, Any]
    sampling: dict[str, Any]  # the model's own defaults
    groups: dict[str, Group]
    parameters: int
    size_bytes: int

    def is_same_design(self, other: "Sketch") -> bool:
        return all(same(self.settings.get(name), other.settings.get(name)) for name in SHAPE)

    @property
    def design(self) -> str:
        width, layers, vocabulary = (self.settings.get(name) for name in SHAPE)
        return f"{layers} layers, {width} wide, with {vocabulary} tokens"


def sketch(context: Context, path: str) -> Sketch:
    report, contents = read_model(context, path)
    tensors, names = contents.tensors or {}, defaultdict(list)
    for name in sorted(tensors):
        names[_NUMBER.sub("*", name)].append(name)
    samples = _sample(context, contents, _chosen(list(names.values())))
    groups = {
        pattern: Group(
            types=Counter(tensors[name].dtype for name in members),
            shapes=Counter("x".join(map(str, tensors[name].shape)) for name in members),
            samples={".".join(_NUMBER.findall(name)): samples[name] for name in members if name in samples},
        )
        for pattern, members in names.items()
    }
    settings = {name: value for name, value in contents.settings.items() if not _BOOKKEEPING.search(name)}
    of_the_tokenizer = {
        "vocabulary": report.vocabulary,
        "chat_template": report.chat_template and _digest(report.chat_template),
        "stop_tokens": report.stop_tokens or report.stop_token_ids,
    }
    return Sketch(
        is_gguf=contents.is_gguf,
        settings=settings | of_the_tokenizer,
        sampling={
            name: each for name, each in report.generation_config.items() if not _BOOKKEEPING.search(name)
        },
        groups=groups,
        parameters=sum(math.prod(tensor.shape) for tensor in tensors.values()),
        size_bytes=report.size_bytes,
    )


def short_name(pattern: str) -> str:
    return _GOES_WITHOUT_SAYING.sub("", pattern)


def _chosen(groups: list[list[str]]) -> list[str]:
    """Some of every group, from all over it, and the same ones in any copy of the model."""
    in_turn = zip_longest(*(sorted(names, key=_digest) for names in groups))
    return [name for names in in_turn for name in names if name][:MOST_SAMPLED]


def _sample(context: Context, contents: Contents, names: list[str]) -> dict[str, str]:
    wanted = []
    for extent in (contents.extents[name] for name in names):
        length = min(PIECE_BYTES, extent.size)
        starts = [extent.start + (extent.size - length) * at // (PIECES - 1) for at in range(PIECES)]
        wanted.append((extent.path, starts, length))
    digests = context.host.sample(wanted)
    return {name: digest[:8] for name, digest in zip(names, digests, strict=True) if digest}


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()[:8]
