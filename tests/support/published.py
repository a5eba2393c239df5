"""The tensor headers of published models, built from their configs."""

import math

from orchestrator_tools.models.chat_format import ChatFormat
from orchestrator_tools.models.comparison import Contents
from orchestrator_tools.models.config import text_config
from orchestrator_tools.models.headers import Extent, Tensor

BYTES = {"BF16": 2, "F16": 2, "F32": 4, "I32": 4, "U8": 1, "F8_E4M3": 1}


def config(width, inner, layers, heads, kv_heads, vocabulary, **more):
    names = (
        "hidden_size intermediate_size num_hidden_layers num_attention_heads num_key_value_heads vocab_size"
    )
    return dict(zip(names.split(), (width, inner, layers, heads, kv_heads, vocabulary), strict=True)) | more


LLAMA_8B = config(4096, 14336, 32, 32, 8, 128256)
LLAMA_70B = config(8192, 28672, 80, 64, 8, 128256)
LLAMA_1B = config(2048, 8192, 16, 32, 8, 128256, tie_word_embeddings=True)
MIXTRAL = config(4096, 14336, 32, 32, 8, 32000, num_local_experts=8, num_experts_per_tok=2)
QWEN3_30B = config(2048, 768, 48, 32, 4, 151936, head_dim=128, num_experts=128, num_experts_per_tok=8)
GEMMA3_27B = config(5376, 21504, 62, 32, 16, 262208, head_dim=128, tie_word_embeddings=True) | {
    "sliding_window": 1024,
    "sliding_window_pattern": 6,
}
GPT_OSS_20B = config(2880, 2880, 24, 64, 8, 201088, head_dim=64) | {
    "num_local_experts": 32,
    "num_experts_per_tok": 4,
    "sliding_window": 128,
    "layer_types": ["sliding_attention", "full_attention"] * 12,
    "quantization_config": {"quant_method": "mxfp4"},
}
DEEPSEEK_V3 = config(7168, 18432, 61, 128, 128, 129280) | {
    "n_routed_experts": 256,
    "num_experts_per_tok": 8,
    "n_shared_experts": 1,
    "moe_intermediate_size": 2048,
    "first_k_dense_replace": 3,
    "q_lora_rank": 1536,
    "kv_lora_rank": 512,
    "qk_nope_head_dim": 128,
    "qk_rope_head_dim": 64,
    "v_head_dim": 128,
    "num_nextn_predict_layers": 1,
    "quantization_config": {"quant_method": "fp8"},
}
LLAMA_8B_AWQ = LLAMA_8B | {"quantization_config": {"quant_method": "awq", "bits": 4, "group_size": 128}}


def tensors_of(settings, dtype="BF16"):
    width, table = settings["hidden_size"], [settings["vocab_size"], settings["hidden_size"]]
    tensors = {"model.embed_tokens.weight": (table, dtype), "model.norm.weight": ([width], dtype)}
    if not settings.get("tie_word_embeddings"):
        tensors["lm_head.weight"] = (table, dtype)
    for number in range(settings["num_hidden_layers"] + settings.get("num_nextn_predict_layers", 0)):
        layer = {f"{name}_layernorm.weight": ([width], dtype) for name in ("input", "post_attention")}
        for name, shape in (_attention(settings) | _feed_forward(settings, number)).items():
            layer |= _stored(settings, name, *shape, dtype)
        tensors |= {f"model.layers.{number}.{name}": each for name, each in layer.items()}
    return tensors


def contents_of(settings, tensors=None, files=None):
    """`files` names the file of each tensor that is not in the usual one."""
    tensors = tensors or tensors_of(settings)
    return Contents(
        is_gguf=False,
        settings=text_config(settings),
        chat_format=ChatFormat.model_construct(),
        tensors={name: Tensor(shape=shape, dtype=dtype) for name, (shape, dtype) in tensors.items()},
        extents={
            name: Extent((files or {}).get(name, "/m/model.safetensors"), 0, math.prod(shape) * BYTES[dtype])
            for name, (shape, dtype) in tensors.items()
        },
    )


def _attention(settings):
    width, heads = settings["hidden_size"], settings["num_attention_heads"]
    if latent := settings.get("kv_lora_rank"):
        plain, turned, value = (settings[f"{each}_head_dim"] for each in ("qk_nope", "qk_rope", "v"))
        shapes = {
            "q_a_proj": (settings["q_lora_rank"], width),
            "q_b_proj": (heads * (plain + turned), settings["q_lora_rank"]),
            "kv_a_proj_with_mqa": (latent + turned, width),
            "kv_b_proj": (heads * (plain + value), latent),
            "o_proj": (width, heads * value),
        }
    else:
        size = settings.get("head_dim", width // heads)
        keys = (settings["num_key_value_heads"] * size, width)
        shapes = {"q_proj": (heads * size, width), "k_proj": keys, "v_proj": keys}
        shapes["o_proj"] = (width, heads * size)
    return {f"self_attn.{name}": shape for name, shape in shapes.items()}


def _feed_forward(settings, number):
    width = settings["hidden_size"]

    def block(prefix, inner):
        shapes = {"gate_proj": (inner, width), "up_proj": (inner, width), "down_proj": (width, inner)}
        return {f"{prefix}.{name}": shape for name, shape in shapes.items()}

    counts = (settings.get(name) for name in ("num_local_experts", "num_experts", "n_routed_experts"))
    experts = next(filter(None, counts), 0)
    if not experts or number < settings.get("first_k_dense_replace", 0):
        return block("mlp", settings["intermediate_size"])
    inner = settings.get("moe_intermediate_size", settings["intermediate_size"])
    shapes = {"mlp.gate": (experts, width)}
    for expert in range(experts):
        shapes |= block(f"mlp.experts.{expert}", inner)
    return shapes | (block("mlp.shared_experts", inner) if settings.get("n_shared_experts") else {})


def _stored(settings, name, rows, columns, dtype):
    method = settings.get("quantization_config", {}).get("quant_method")
    if method == "awq":
        return {
            f"{name}.qweight": ([columns, rows // 8], "I32"),
            f"{name}.qzeros": ([columns // 128, rows // 8], "I32"),
            f"{name}.scales": ([columns // 128, rows], "F16"),
        }
    if method == "fp8" and name != "mlp.gate":
        blocks = [math.ceil(rows / 128), math.ceil(columns / 128)]
        return {f"{name}.weight": ([rows, columns], "F8_E4M3"), f"{name}.weight_scale_inv": (blocks, "F32")}
    if method == "mxfp4" and ".experts." in name:
        return {
            f"{name}_blocks": ([rows, columns // 32, 16], "U8"),
            f"{name}_scales": ([rows, columns // 32], "U8"),
        }
    return {f"{name}.weight": ([rows, columns], dtype)}
