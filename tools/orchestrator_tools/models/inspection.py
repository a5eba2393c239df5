"""What a model's files say of it."""

import re
from functools import partial
from typing import Any

from pydantic import Field

from orchestrator_tools.context import Context, together
from orchestrator_tools.contract import probe
from orchestrator_tools.engines.shards import all_shards
from orchestrator_tools.errors import InterruptedStepError, ToolError
from orchestrator_tools.host.values import FileInfo
from orchestrator_tools.models import config as configs
from orchestrator_tools.models.chat_format import ChatFormat, format_in_folder, format_in_gguf
from orchestrator_tools.models.comparison import Contents, compare
from orchestrator_tools.models.config import Config, section
from orchestrator_tools.models.files import PathArgs, files_of, read_json
from orchestrator_tools.models.headers import Header, Tensor, read_header
from orchestrator_tools.models.holes import holes_in
from orchestrator_tools.supervisors.inside import with_the_servers_files

MOST_TENSORS = 64
_LATER_LAYER = re.compile(r"\.(?:layers|blocks|h|experts)\.[1-9]|^blk\.[1-9]")
_UNPACKED = ("F16", "BF16", "F32", "F8")


class ModelArgs(PathArgs):
    compare_to: str | None = Field(None, description="another model, such as a draft's target")
    find_holes: bool = Field(False, description="sample the weights for runs of zeros")


class ModelReport(ChatFormat):
    path: str
    architecture: str | None
    is_eagle3: bool | None
    hidden_size: int | None
    layers: int | None
    vocab_size: int | None
    max_positions: int | None
    rope_theta: float | None
    rope_scaling: dict[str, Any] | None
    sliding_window: int | None
    quantization: str | None
    damage: list[str] = Field(description="weight files that are missing, cut short or unreadable")
    holes: list[str] | None = None
    mtp_missing: str | None = Field(description="MTP layers that the config declares and the weights lack")
    differences: dict[str, list[Any]] | None = Field(
        None,
        description="each value here and in compare_to; tensor_types counts the tensors that differ, "
        "and tensor_names and tensor_shapes give the first few",
    )
    not_compared: list[str] | None = Field(None, description="what `differences` says nothing of")
    config: dict[str, Any]
    text_config: dict[str, Any] = Field(description="the language model's, flat, in Hugging Face's names")
    tensors: dict[str, Tensor] | None = Field(description="without the layers after the first")
    tensor_names: list[str] | None = Field(description="of those tensors")
    tensor_count: int | None
    size_bytes: int


@probe()
def model_inspect(context: Context, args: ModelArgs) -> ModelReport:
    """Read a model's config, tokenizer, and tensor names and shapes, without loading weights."""
    context = with_the_servers_files(context)
    report, contents = read_model(context, args.path)
    if args.find_holes and contents.tensors:
        report.holes = holes_in(context, contents)
    if args.compare_to:
        _, other = read_model(context, args.compare_to)
        comparison = compare(contents, other)
        report.differences, report.not_compared = comparison.differences, comparison.not_compared
    return report


def read_model(context: Context, path: str) -> tuple[ModelReport, Contents]:
    place, files = files_of(context, path)
    is_folder = place.kind == "directory"
    weights = {
        name: info
        for name, info in sorted(files.items())
        if name.endswith((".safetensors", ".gguf")) or not is_folder
    }
    if not weights and "config.json" not in files:
        raise ToolError(
            f"{place.path} holds no config.json and no weights. It holds: {', '.join(files)[:300]}"
        )
    config, index, chat_format, *headers = together(
        lambda: read_json(context, files.get("config.json")),
        lambda: read_json(context, files.get("model.safetensors.index.json")),
        lambda: format_in_folder(context, files),
        *(partial(_header, context, info) for info in weights.values()),
    )
    expected = set(section(index, "weight_map").values())
    expected = expected or {shard for name in weights for shard in all_shards(name)}
    damage = [header for header in headers if isinstance(header, str)]
    lost = [name for name in sorted(expected - set(files)) if not context.host.stat(f"{place.path}/{name}")]
    damage += [f"{name} is missing" for name in lost]
    readable = [header for header in headers if isinstance(header, Header)]
    gguf = next((header for header in readable if header.metadata and not config), None)
    text = configs.gguf_text_config(gguf) if gguf else configs.text_config(config)
    if gguf:
        config, chat_format = configs.gguf_config(gguf), format_in_gguf(gguf)
    tensors = {name: tensor for header in readable for name, tensor in header.tensors.items()}
    every_name = [] if damage else [*tensors, *section(index, "weight_map")]
    shown = _outermost(tensors)
    architecture = next(iter(config.get("architectures") or []), None)
    report = ModelReport(
        **chat_format.model_dump(),
        path=place.path,
        architecture=architecture,
        is_eagle3=_is_eagle3(architecture, config, tensors),
        hidden_size=_whole(text.get("hidden_size")),
        layers=_whole(text.get("num_hidden_layers")),
        vocab_size=_whole(text.get("vocab_size")),
        max_positions=_whole(text.get("max_position_embeddings")),
        rope_theta=text.get("rope_theta") if isinstance(text.get("rope_theta"), int | float) else None,
        rope_scaling=text.get("rope_scaling"),
        sliding_window=None
        if text.get("use_sliding_window") is False
        else _whole(text.get("sliding_window")),
        quantization=section(text, "quantization_config").get("quant_method"),
        damage=damage,
        mtp_missing=configs.missing_mtp(text, every_name, is_gguf=gguf is not None),
        config=config,
        text_config=text,
        tensors=shown if readable else None,
        tensor_names=list(shown) if readable else None,
        tensor_count=len(tensors) if readable else None,
        size_bytes=sum(info.size for info in weights.values()),
    )
    extents = {name: extent for header in readable for name, extent in header.extents.items()}
    whole = tensors if readable and not damage else None
    return report, Contents(gguf is not None, text, chat_format, whole, extents)


def _whole(value: Any) -> int | None:
    """Some configs give a list, with a value for each layer."""
    return int(value) if isinstance(value, int | float) else None


def _outermost(tensors: dict[str, Tensor]) -> dict[str, Tensor]:
    """The shortest names come first, so that a large model's head is never cut off the list."""
    names = [name for name in tensors if not _LATER_LAYER.search(name)]
    return {name: tensors[name] for name in sorted(names, key=lambda name: name.count("."))[:MOST_TENSORS]}


def _header(context: Context, info: FileInfo) -> Header | str:
    """A weight file's header, or what is wrong with the file."""
    try:
        header = context.memory.recall(
            ("header", info.real_path, info.changed), lambda: read_header(context.host, info.path)
        )
    except InterruptedStepError:
        raise
    except ToolError as error:
        return str(error)
    if info.size < header.size:
        return f"{info.path} is cut short: {info.size} of {header.size} bytes"
    return header


def _is_eagle3(architecture: str | None, config: Config, tensors: dict[str, Tensor]) -> bool | None:
    """By its name, or by the layer that fuses three hidden states where EAGLE fuses two."""
    name = f"{architecture} {config.get('speculators_model_type')}".lower()
    if "eagle3" in name:
        return True
    if "dflash" in name or "dspark" in name:  # these fuse several hidden states too
        return False
    if any(each.removeprefix("model.").startswith("midlayer.") for each in tensors):
        return True
    fc = tensors.get("fc.weight") or tensors.get("model.fc.weight")
    if fc and len(fc.shape) == 2 and fc.dtype.startswith(_UNPACKED):
        return fc.shape[1] == 3 * fc.shape[0]
    if "draft_vocab_size" in config:  # the weights are packed, or in a .bin file, which has no header
        return True
    return False if tensors else None
