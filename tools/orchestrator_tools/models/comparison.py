"""All that two models' files differ in, and what of them could not be compared."""

from collections import Counter
from dataclasses import dataclass, field
from typing import Any

from orchestrator_tools.models.chat_format import ChatFormat
from orchestrator_tools.models.config import ALWAYS_STATED, Config, same
from orchestrator_tools.models.headers import Extent, Tensor

MOST_NAMED = 8


@dataclass(frozen=True)
class Contents:
    is_gguf: bool
    settings: Config
    chat_format: ChatFormat
    tensors: dict[str, Tensor] | None  # None unless every header was read
    extents: dict[str, Extent]


@dataclass
class Comparison:
    differences: dict[str, list[Any]] = field(default_factory=dict)
    not_compared: list[str] = field(default_factory=list)

    def add(self, name: str, ours: Any, theirs: Any) -> None:
        if not same(ours, theirs):
            self.differences[name] = [ours, theirs]


def compare(ours: Contents, theirs: Contents) -> Comparison:
    result = Comparison()
    _compare_settings(result, ours, theirs)
    _compare_chat_formats(result, ours.chat_format, theirs.chat_format)
    if ours.tensors is None or theirs.tensors is None:
        result.not_compared.append("the tensors, since a header could not be read")
    elif ours.is_gguf != theirs.is_gguf:
        result.not_compared.append("the tensors one by one, since the two formats name them differently")
        result.add(
            "tensor_types", _types(ours.tensors, [*ours.tensors]), _types(theirs.tensors, [*theirs.tensors])
        )
    else:
        _compare_tensors(result, ours.tensors, theirs.tensors)
    result.not_compared.append("the values of the weights, which are never read")
    return result


def _compare_settings(result: Comparison, ours: Contents, theirs: Contents) -> None:
    if not (ours.settings and theirs.settings):
        result.not_compared.append("the settings, since a model has no config")
        return
    names = ours.settings.keys() | theirs.settings.keys()
    if ours.is_gguf != theirs.is_gguf:
        names = (ours.settings.keys() & theirs.settings.keys()) | set(ALWAYS_STATED)
        result.not_compared.append("the settings that only one of the two formats states")
    for name in sorted(names):
        result.add(name, ours.settings.get(name), theirs.settings.get(name))


def _compare_chat_formats(result: Comparison, ours: ChatFormat, theirs: ChatFormat) -> None:
    for name in ChatFormat.model_fields:
        if name != "template_marks":  # they follow from the template and the vocabulary
            result.add(name, getattr(ours, name), getattr(theirs, name))
    if ours.vocabulary is None and theirs.vocabulary is None:
        result.not_compared.append("the vocabulary, since no tokenizer could be read")


def _compare_tensors(result: Comparison, ours: dict[str, Tensor], theirs: dict[str, Tensor]) -> None:
    shared = [name for name in ours if name in theirs]
    retyped = [name for name in shared if ours[name].dtype != theirs[name].dtype]
    reshaped = [name for name in shared if ours[name].shape != theirs[name].shape][:MOST_NAMED]
    only_ours = [name for name in ours if name not in theirs][:MOST_NAMED]
    only_theirs = [name for name in theirs if name not in ours][:MOST_NAMED]
    result.add("tensor_count", len(ours), len(theirs))
    result.add("tensor_names", only_ours, only_theirs)
    result.add("tensor_shapes", _shapes(ours, reshaped), _shapes(theirs, reshaped))
    if retyped:  # the counts are equal where two tensors have swapped types
        result.differences["tensor_types"] = [_types(ours, retyped), _types(theirs, retyped)]


def _types(tensors: dict[str, Tensor], names: list[str]) -> dict[str, int]:
    return dict(Counter(tensors[name].dtype for name in names))


def _shapes(tensors: dict[str, Tensor], names: list[str]) -> dict[str, list[int]]:
    return {name: tensors[name].shape for name in names}
