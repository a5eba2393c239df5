"""Tools for a model's files: look inside without loading it, and try another config on a copy."""

import json
import re
from functools import partial
from typing import Any

from pydantic import BaseModel, Field

from orchestrator_tools.context import Context, together
from orchestrator_tools.contract import Args, Mutation, Plan, Preview, Verification, probe
from orchestrator_tools.errors import InterruptedStepError, ToolError, UserError
from orchestrator_tools.host.values import FileInfo
from orchestrator_tools.model_headers import Header, Tensor, read_header, vocabulary_digest
from orchestrator_tools.rewrite import Edit, digest, unified_diff
from orchestrator_tools.server.adopt import adopt

MOST_TENSORS = 64
_LATER_LAYER = re.compile(r"\.(?:layers|h|experts)\.[1-9]|^blk\.[1-9]")
_GGUF_KEYS = {
    "hidden_size": "embedding_length",
    "num_hidden_layers": "block_count",
    "max_position_embeddings": "context_length",
    "rope_theta": "rope.freq_base",
}


class ModelArgs(Args):
    path: str = Field(description="a model's folder, a GGUF file, or a hub name in the host's cache")


class ModelReport(BaseModel):
    path: str
    architecture: str | None
    is_eagle3: bool | None
    hidden_size: int | None
    layers: int | None
    vocab_size: int | None
    max_positions: int | None
    rope_theta: float | None
    quantization: str | None
    vocabulary: str | None = Field(description="a digest of the tokenizer's tokens, in order")
    config: dict[str, Any]
    tensors: dict[str, Tensor] | None = Field(description="without the layers after the first")
    tensor_names: list[str] | None = Field(description="of those tensors")
    tensor_count: int | None
    size_bytes: int
    damage: list[str] = Field(description="weight files that are missing, cut short or unreadable")


@probe()
def model_inspect(context: Context, args: ModelArgs) -> ModelReport:
    """Read a model's config, tokenizer, and tensor names and shapes, without loading weights."""
    place = locate(context, args.path)
    listed = context.host.walk(place.path, depth=1)[0] if place.kind == "directory" else [place]
    files = {info.path.rsplit("/", 1)[-1]: info for info in listed}
    weights = [
        info for name, info in files.items() if name.endswith((".safetensors", ".gguf")) or info is place
    ]
    if not weights and "config.json" not in files:
        raise ToolError(
            f"{place.path} holds no config.json and no weights. It holds: {', '.join(files)[:300]}"
        )
    config, index, vocabulary, *headers = together(
        lambda: _json(context, files.get("config.json")),
        lambda: _json(context, files.get("model.safetensors.index.json")),
        lambda: _vocabulary(context, files.get("tokenizer.json")),
        *(partial(_header, context, info) for info in weights),
    )
    damage = [header for header in headers if isinstance(header, str)]
    damage += [
        f"{name} is missing" for name in sorted(set(index.get("weight_map", {}).values()) - set(files))
    ]
    readable = [header for header in headers if isinstance(header, Header)]
    if readable and not config:
        config, tokens = _gguf_config(readable[0]), readable[0].vocabulary
        vocabulary = vocabulary_digest(tokens) if tokens else None
    tensors = {name: tensor for header in readable for name, tensor in header.tensors.items()}
    shown = dict([item for item in tensors.items() if not _LATER_LAYER.search(item[0])][:MOST_TENSORS])
    text = config | config.get("text_config", {}) | config.get("transformer_layer_config", {})
    architecture = next(iter(config.get("architectures") or []), None)
    return ModelReport(
        path=place.path,
        architecture=architecture,
        is_eagle3=_is_eagle3(architecture, config, tensors),
        hidden_size=text.get("hidden_size"),
        layers=text.get("num_hidden_layers"),
        vocab_size=text.get("vocab_size"),
        max_positions=text.get("max_position_embeddings"),
        rope_theta=(text.get("rope_parameters") or {}).get("rope_theta") or text.get("rope_theta"),
        quantization=(config.get("quantization_config") or {}).get("quant_method"),
        vocabulary=vocabulary,
        config=config,
        tensors=shown if readable else None,
        tensor_names=list(shown) if readable else None,
        tensor_count=len(tensors) if readable else None,
        size_bytes=sum(info.size for info in weights),
        damage=damage,
    )


def locate(context: Context, path: str) -> FileInfo:
    """A path as given; failing that, as the server would find it from its folder or its hub cache."""
    if path.startswith(("/", "~")):
        candidates = [path]
    else:
        try:
            launch = adopt(context).launch
            cwd, env = launch.cwd or "~", launch.env or {}
        except UserError:
            cwd, env = "~", {}
        home = env.get(
            "HF_HOME", f"{env.get('XDG_CACHE_HOME', env.get('HOME', '~') + '/.cache')}/huggingface"
        )
        repository = f"{env.get('HF_HUB_CACHE', f'{home}/hub')}/models--{path.replace('/', '--')}"
        candidates = [f"{cwd}/{path}", path]
        if context.host.stat(f"{repository}/refs/main"):
            revision = context.host.read(f"{repository}/refs/main").decode().strip()
            candidates.append(f"{repository}/snapshots/{revision}")
    for candidate in candidates:
        if info := context.host.stat(candidate):
            return info
    context.host.read(candidates[0], 0, 1)  # its error lists what is nearby
    raise ToolError(f"{path} is not on the host.")


def _json(context: Context, info: FileInfo | None) -> dict[str, Any]:
    try:
        content = json.loads(context.host.read(info.path, 0, 64 << 20)) if info else {}
    except ValueError as error:
        raise ToolError(f"{info.path if info else ''} is not valid JSON: {error}.") from None
    return content if isinstance(content, dict) else {}


def _vocabulary(context: Context, info: FileInfo | None) -> str | None:
    def read() -> str | None:
        vocab = _json(context, info).get("model", {}).get("vocab")
        return (
            vocabulary_digest(sorted(vocab, key=vocab.__getitem__) if isinstance(vocab, dict) else vocab)
            if vocab
            else None
        )

    return context.memory.recall(("vocabulary", info.real_path, info.changed), read) if info else None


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
    return (
        header
        if info.size >= header.size
        else f"{info.path} is cut short: {info.size} of {header.size} bytes"
    )


def _gguf_config(header: Header) -> dict[str, Any]:
    architecture = header.metadata.get("general.architecture")
    common = {name: header.metadata.get(f"{architecture}.{key}") for name, key in _GGUF_KEYS.items()}
    known = {k: v for k, v in header.metadata.items() if not k.startswith("tokenizer.chat_template")}
    size = len(header.vocabulary) if header.vocabulary else None
    return {"architectures": [architecture], "vocab_size": size, **common, **known}


def _is_eagle3(architecture: str | None, config: dict[str, Any], tensors: dict[str, Tensor]) -> bool | None:
    """By its name, or by the layer that fuses three hidden states where EAGLE fuses two."""
    if "eagle3" in f"{architecture} {config.get('speculators_model_type')}".lower():
        return True
    if (fc := tensors.get("fc.weight") or tensors.get("model.fc.weight")) and len(fc.shape) == 2:
        return fc.shape[1] == 3 * fc.shape[0]
    if not tensors and "draft_vocab_size" in config:  # weights in a .bin file, which has no header to read
        return True
    return False if tensors else None


class CopyArgs(ModelArgs):
    to: str = Field(description="the new folder")
    config: dict[str, Any] = Field({}, description="config.json keys to set; a.b is nested, null removes")


class CopyRecord(BaseModel):
    source: str
    to: str
    config: str


class ModelCopy(Mutation[CopyArgs, CopyRecord]):
    """Make a folder with an edited config.json and links to a model's other files, to serve from."""

    name = "model_copy"
    args = CopyArgs
    record = CopyRecord

    def prepare(self, context: Context, args: CopyArgs) -> Plan[CopyRecord]:
        source = locate(context, args.path).path
        if context.host.stat(args.to):
            raise ToolError(f"{args.to} already exists. Name a new folder, or remove that one.")
        if context.host.stat(f"{source}/config.json") is None:
            raise ToolError(f"{source} has no config.json to edit.")
        config = _json(context, context.host.stat(f"{source}/config.json"))
        before = (json.dumps(config, indent=2) + "\n").encode()
        for dotted, value in args.config.items():
            _set(config, dotted.split("."), value)
        after = json.dumps(config, indent=2) + "\n"
        preview = Preview(
            summary=f"Copy {source} to {args.to}, linking to its weights",
            diff=unified_diff(Edit(f"{args.to}/config.json", before, after.encode())),
            touches=[args.to],
        )
        return Plan(preview, CopyRecord(source=source, to=args.to, config=after))

    def apply(self, context: Context, record: CopyRecord) -> None:
        context.host.link_tree(record.source, record.to, {"config.json": record.config.encode()})

    def verify(self, context: Context, record: CopyRecord) -> Verification:
        if context.host.digests([f"{record.to}/config.json"]) != [digest(record.config.encode())]:
            return Verification(ok=False, detail=f"{record.to}/config.json does not hold the new config.")
        original, copy = (
            {i.path.rsplit("/", 1)[-1]: i.real_path for i in context.host.walk(folder, depth=1)[0]}
            for folder in (record.source, record.to)
        )
        if wrong := [
            name for name in original if (original[name] == copy.get(name)) == (name == "config.json")
        ]:
            return Verification(ok=False, detail=f"In {record.to}, {wrong[0]} is not as it should be.")
        return Verification(ok=True, detail="The copy has its own config, and links to the same weights.")

    def undo(self, context: Context, record: CopyRecord) -> None:
        if context.host.stat(record.to) is None:
            return
        own = [
            i
            for i in context.host.walk(record.to, depth=1)[0]
            if i.real_path.rsplit("/", 1)[0] == _real(context, record.to)
        ]
        if context.host.digests([info.path for info in own]) != [digest(record.config.encode())]:
            raise ToolError(f"{record.to} was changed by someone else since, so it was left alone.")
        context.host.remove_tree(record.to)

    def verify_undo(self, context: Context, record: CopyRecord) -> Verification:
        gone = context.host.stat(record.to) is None
        return Verification(ok=gone, detail=f"{record.to} is {'gone' if gone else 'still there'}.")


def _real(context: Context, path: str) -> str | None:
    info = context.host.stat(path)
    return info.real_path if info else None


def _set(config: dict[str, Any], keys: list[str], value: Any) -> None:
    if len(keys) > 1:
        if not isinstance(config.get(keys[0]), dict):
            config[keys[0]] = {}
        _set(config[keys[0]], keys[1:], value)
    elif value is None:
        config.pop(keys[0], None)
    else:
        config[keys[0]] = value
