"""What `model_inspect` says of a Llama 3 8B and its drafts, without the files."""

from orchestrator_tools.models import ModelReport
from orchestrator_tools.models.config import text_config


def model(path, config, **fields):
    text = text_config(config)
    lists = ("damage", "stop_token_ids", "stop_tokens", "template_marks")
    empty = dict.fromkeys(ModelReport.model_fields) | {name: [] for name in lists}
    from_config = {
        "hidden_size": text.get("hidden_size"),
        "layers": text.get("num_hidden_layers"),
        "vocab_size": text.get("vocab_size"),
        "rope_theta": text.get("rope_theta"),
        "max_positions": text.get("max_position_embeddings"),
    }
    whole = {"path": path, "config": config, "text_config": text, "generation_config": {}, "size_bytes": 1}
    return ModelReport(**empty | whole | fields | from_config)


def like(report, **changes):
    """With other fields, or other keys in its config."""
    own = {name: changes.pop(name) for name in list(changes) if name in ModelReport.model_fields}
    fields = report.model_dump(exclude={"path", "config", "text_config"}) | own
    return model(fields.pop("path", report.path), fields.pop("config", report.config) | changes, **fields)


SHARED = {"hidden_size": 4096, "vocab_size": 128256, "rope_theta": 5e5}
TARGET = model(
    "/target",
    SHARED | {"num_hidden_layers": 32, "max_position_embeddings": 131072},
    architecture="LlamaForCausalLM",
    is_eagle3=False,
    vocabulary="t",
    size_bytes=100,
)
DRAFT = model(
    "/draft",
    SHARED | {"draft_vocab_size": 32000, "max_position_embeddings": 2048},
    architecture="LlamaForCausalLMEagle3",
    is_eagle3=True,
    tensor_names=["fc.weight", "lm_head.weight", "d2t"],
)
GGUF = model(
    "/draft.gguf",
    SHARED | {"max_position_embeddings": 2048, "general.architecture": "llama"},
    architecture="llama",
    is_eagle3=False,
    vocabulary="nearly t",
    tensor_names=["token_embd.weight"],
)
