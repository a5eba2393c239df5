"""Sorts a model's tensors by when they are read, and sizes them by their headers."""

import math
import re
from dataclasses import dataclass

from orchestrator_tools.models.comparison import Contents
from orchestrator_tools.models.config import Config, section
from orchestrator_tools.models.headers import Tensor
from orchestrator_tools.speed.unknown import NoCeilingError

LAYER = re.compile(r"(?:^|\.)(?:layers|blocks|blk|h)\.(\d+)\.")
_NOT_FOR_TEXT = re.compile(
    r"visual|vision|audio|speech|projector|talker|token2wav|code2wav|^(v|a|mm|mlp1)\.|mtp|nextn"
)
_INPUT = re.compile(r"(^|\.)(embed_tokens|token_embd|tok_embeddings|word_embeddings|wte|embed(dings|_in)?)\.")
_HEAD = re.compile(r"(^|\.)(lm_head|embed_out|output_layer)\.|^(output|head)\.")
_LOOKED_UP = re.compile(r"embed|embd|\.wpe\.")  # a step reads a row of such a table
_ROUTED_EXPERT = re.compile(r"\.experts\.|_exps\.")
_BESIDE_PACKED = re.compile(r"scale|zero|g_idx|absmax|quant_(map|state)|weight_shape|biases$")
_INTEGER_BYTES = {"I8": 1, "U8": 1, "I16": 2, "I32": 4, "U32": 4}


@dataclass
class Part:
    bytes: int = 0
    parameters: int = 0


@dataclass(frozen=True)
class Weights:
    """Those that write text. An untied input embedding, vision towers and MTP layers are left out."""

    always: Part  # what every token passes through, but for the head
    head: Part
    experts: Part  # all the routed ones
    names: list[str]
    bits: int | None  # of a weight; None if they are packed in a way that we do not know


def weights_of(contents: Contents, layers: int) -> Weights:
    tensors = _one_copy(contents)
    tensors = {name: each for name, each in tensors.items() if _writes_text(name, layers)}
    inputs = [name for name in tensors if _INPUT.search(name)]
    if len({name.rpartition(".")[0] for name in inputs}) != 1:
        raise NoCeilingError("the model's tensors are not named as those of one language model")
    heads = [name for name in tensors if _HEAD.search(name)] or inputs  # a tied embedding is the head too
    packed_bits = _packed_bits(contents.settings)
    always, head, experts = Part(), Part(), Part()
    is_counted = True
    for name, tensor in tensors.items():
        if name in heads:
            part = head
        elif name in inputs or _LOOKED_UP.search(name):
            continue
        else:
            part = experts if _ROUTED_EXPERT.search(name) else always
        parameters = _parameters(name, tensor, packed_bits)
        is_counted = is_counted and parameters is not None
        part.parameters += parameters or 0
        part.bytes += _bytes(name, tensor, contents)
    count = always.parameters + experts.parameters
    bits = round(8 * (always.bytes + experts.bytes) / count) if count and is_counted else None
    return Weights(always, head, experts, list(tensors), bits)


def _one_copy(contents: Contents) -> dict[str, Tensor]:
    """Mistral's folders hold the weights twice, in their own format and in Hugging Face's."""
    if not contents.tensors:
        raise NoCeilingError("the model has no safetensors or GGUF files whose headers can all be read")
    usual = {
        name: tensor
        for name, tensor in contents.tensors.items()
        if not contents.extents[name].path.rpartition("/")[2].startswith("consolidated")
    }
    return usual or contents.tensors


def _writes_text(name: str, layers: int) -> bool:
    layer = LAYER.search(name)
    return not _NOT_FOR_TEXT.search(name) and not (layer and int(layer[1]) >= layers)


def _bytes(name: str, tensor: Tensor, contents: Contents) -> int:
    if tensor.dtype.startswith("ggml type"):
        raise NoCeilingError(f"the size of {tensor.dtype} is not known")
    size = contents.extents[name].size
    is_halved_at_load = tensor.dtype == "F32" and not contents.is_gguf and not _BESIDE_PACKED.search(name)
    return size // 2 if is_halved_at_load else size


def _parameters(name: str, tensor: Tensor, packed_bits: int | None) -> int | None:
    if _BESIDE_PACKED.search(name):
        return 0
    values = math.prod(tensor.shape)
    if tensor.dtype not in _INTEGER_BYTES:
        return values
    return values * 8 * _INTEGER_BYTES[tensor.dtype] // packed_bits if packed_bits else None


def _packed_bits(settings: Config) -> int | None:
    """Of each weight, where a tensor of integers holds several."""
    quantization = section(settings, "quantization_config")
    groups = section(quantization, "config_groups").values()
    stated = {section(group, "weights").get("num_bits") for group in groups if isinstance(group, dict)}
    stated = stated or {quantization.get("bits")}
    if len(stated) == 1 and isinstance(bits := stated.pop(), int):
        return bits
    named = f"{quantization.get('quant_method')} {quantization.get('quant_algo')}".lower()
    if "fp4" in named or quantization.get("load_in_4bit"):
        return 4
    return 8 if quantization.get("load_in_8bit") else None
