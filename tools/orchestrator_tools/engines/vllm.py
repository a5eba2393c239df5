"""vLLM 0.35.0."""

import re
import secrets
from typing import Any

from orchestrator_tools.engines import replies
from orchestrator_tools.engines.base import (
    Counters,
    FlagValue,
    Generation,
    Get,
    Prompt,
    Serving,
    Speculation,
    json_body,
)
from orchestrator_tools.engines.common import TableEngine, integer, known
from orchestrator_tools.engines.logs import Line, fatal
from orchestrator_tools.engines.options import Option, Syntax, switch, valued
from orchestrator_tools.engines.replies import DraftFields, Metrics, dig
from orchestrator_tools.host.values import HttpReply

OPTIONS = (
    valued("--speculative-config", "-sc"),
    valued("--compilation-config", "-cc"),
    valued("--tensor-parallel-size", "-tp"),
    valued("--pipeline-parallel-size", "-pp"),
    valued("--data-parallel-size", "-dp"),
    valued("--quantization", "-q"),
    *map(
        valued, ["--model", "--host", "--port", "--config", "--dtype", "--kv-cache-dtype", "--hf-overrides"]
    ),
    *map(valued, ["--max-model-len", "--max-num-seqs", "--gpu-memory-utilization"]),
    *map(switch, ["--enforce-eager", "--enable-prefix-caching", "--trust-remote-code"]),
    Option(("--api-key",)),
    Option(("--served-model-name",)),
)
SHORTCUTS = {
    "--spec-method": "--speculative-config.method",
    "--spec-model": "--speculative-config.model",
    "--spec-tokens": "--speculative-config.num_speculative_tokens",
}

VERSION = Line("Initializing a V1 LLM engine (v{word}) with config: ")
CONFIG = Line("Initializing a V1 LLM engine {}with config: {rest}")
ARCHITECTURE = Line("Resolved architecture: {word}")
AUX_LAYERS = Line("Using Eagle3 auxiliary layers from {}: {rest}")
ACCEPT_LENGTH = Line("Mean acceptance length: {n}")

# Names in the printed configuration, where they differ from their flag's.
PRINTED = {"max_model_len": "max_seq_len"} | {
    name: name
    for name in (
        "model",
        "served_model_name",
        "dtype",
        "quantization",
        "kv_cache_dtype",
        "tensor_parallel_size",
        "pipeline_parallel_size",
        "enforce_eager",
        "enable_prefix_caching",
        "enable_chunked_prefill",
        "max_cudagraph_capture_size",
    )
}
PRINTED_SPECULATION = {"method": "method", "model": "model", "num_speculative_tokens": "num_spec_tokens"}
SYNONYMS = {"half": "float16", "float": "float32"}
SIZE_SUFFIXES = {"k": 10**3, "K": 2**10, "m": 10**6, "M": 2**20}
METHODS = {"draft_model": "draft"}
LOSSY_SAMPLERS = ("synthetic", "fly")
DRAFT_FIELDS = DraftFields(
    ("metrics", "speculative_decoding"),
    "num_accepted_draft_tokens",
    "num_spec_steps",
    "num_draft_tokens",
    "acceptance_histogram",
)

SIGNATURES = [
    *fatal(
        "gpu-occupied",
        "Free the GPU, or lower --gpu-memory-utilization.",
        "Free memory on device {}is less than",
    ),
    *fatal(
        "gpu-occupied",
        "Another process changed its GPU memory during the start. Start again.",
        "Error in memory profiling",
    ),
    *fatal(
        "no-kv-room",
        "Raise --gpu-memory-utilization, or spread the model over more GPUs.",
        "No available memory for the cache blocks",
    ),
    *fatal(
        "context-too-long",
        "Lower --max-model-len to a length that the model and the KV cache can hold.",
        "To serve at least one request{}the estimated maximum model length is {limit}",
        "To serve at least one request with the model's max seq len",
        "User-specified max_model_len {}is greater than the derived max_model_len ({}={limit}",
    ),
    *fatal(
        "bad-tensor-parallel",
        "Choose a --tensor-parallel-size that divides the attention heads and fits the visible GPUs.",
        "must be divisible by tensor parallel size",
        "World size ({}is larger than the number of available GPUs ({limit}",
    ),
    *fatal(
        "wrong-speculative-method",
        "The draft is not of the kind that --speculative-config names. Correct its method.",
        "Model architectures {}Eagle{} are not supported for now",
    ),
    *fatal(
        "unknown-architecture",
        "Upgrade vLLM to a version that knows this model.",
        "are not supported for now",
    ),
    *fatal(
        "missing-eagle3-methods",
        "This target's model code cannot feed an EAGLE3 draft. Use another method, or upgrade vLLM.",
        "Model does not support EAGLE3 interface",
    ),
    *fatal(
        "vocabulary-mismatch",
        "Use a draft with the target's tokenizer.",
        "Target and draft model should have the same vocabulary size",
    ),
    *fatal(
        "model-missing",
        "Correct the model's path, or log in to the hub that holds it.",
        "Invalid repository ID or local directory specified",
        "Cannot find any model weights",
    ),
    *fatal(
        "quantization-mismatch",
        "Remove --quantization: the checkpoint names its own.",
        "does not match the quantization",
    ),
    *fatal(
        "no-gpu", "Check the driver, and that the container can see a GPU.", "Failed to infer device type"
    ),
    *fatal("unsupported-dtype", "Launch with --dtype half.", "Bfloat16 is only supported on GPUs"),
]


class VLLM(TableEngine):
    name = "vllm"
    package = "vllm"
    default_port = 8000
    passive_route = "/health"
    ready_line = "Application startup complete."
    help_flag = "--help=all"
    config_flag = "--config"
    key_variable = "VLLM_API_KEY"
    entries = (r"vllm\.entrypoints\.openai\.api_server", r"vllm(\.entrypoints\.cli\.main)? serve")
    syntax = Syntax(OPTIONS, positional="--model", shortcuts=SHORTCUTS, negatable=True)
    first_line = "non-default args: "
    serving_frame = "run_server"
    signatures = SIGNATURES
    wrappers = (
        "EngineCore failed to start",
        "WorkerProc failed to start",
        "Engine core initialization failed",
        "validation error for",
    )

    def serving(self, get: Get, log: str, requested: dict[str, FlagValue]) -> Serving:
        # /server_info prints the same text as the log, but only under VLLM_SERVER_DEV_MODE=1.
        printed = CONFIG.first(log) or str(dig(json_body(get("/server_info")), "vllm_config") or "")
        card = next(iter(dig(json_body(get("/v1/models")), "data") or []), None)
        # The model's card is newer than the log's line: a context of "auto" is sized after it.
        effective = _settings(printed) | known(
            {"max_model_len": dig(card, "max_model_len"), "served_model_name": dig(card, "id")}
        )
        speculation = _speculation(get, log, printed, effective, self.canonical(requested))
        graphs = _graphs(printed, effective)
        graph_tokens = effective.get("max_cudagraph_capture_size") if graphs else None
        ranks = [effective.get(size) for size in ("tensor_parallel_size", "pipeline_parallel_size")]
        return Serving(
            version=VERSION.first(log) or dig(json_body(get("/version")), "version"),
            model_path=effective.get("model") or dig(card, "root"),
            model_name=effective.get("served_model_name"),
            model_class=ARCHITECTURE.first(log),
            context_length=effective.get("max_model_len"),
            max_running=integer(requested.get("--max-num-seqs")),
            cuda_graphs=graphs,
            # Graphs are sized in tokens, and each request verifies its whole draft at once.
            cuda_graph_max_batch=graph_tokens // (1 + (speculation.depth or 0)) if graph_tokens else None,
            prefix_cache=effective.get("enable_prefix_caching"),
            truncates_prompts=False,
            kv_cache_type=effective.get("kv_cache_dtype"),
            ranks=ranks[0] * (ranks[1] or 1) if ranks[0] else None,
            speculation=speculation,
            effective=effective,
        )

    def honours(self, flag: str, asked: Any, actual: Any, serving: Serving) -> bool:
        if f"/models--{str(asked).replace('/', '--')}/snapshots/" in str(actual):
            return True  # offline, a hub name becomes its folder in the cache
        if flag == "--served-model-name" and isinstance(asked, list):
            asked = asked[0]
        elif size := re.fullmatch(r"(\d+(?:\.\d+)?)([kKmM])", str(asked)):
            asked = float(size[1]) * SIZE_SUFFIXES[size[2]]
        return super().honours(flag, SYNONYMS.get(str(asked), asked), actual, serving)

    def fakes(self, requested: dict[str, FlagValue], env: dict[str, str]) -> list[str]:
        sampler = "--speculative-config.rejection_sample_method"
        return [sampler] if self.canonical(requested).get(sampler) in LOSSY_SAMPLERS else []

    def request(self, prompt: Prompt, serving: Serving) -> tuple[str, dict[str, Any]]:
        salt = {} if prompt.reuse_cache else {"cache_salt": secrets.token_hex(8)}
        return replies.openai_request(prompt, serving.model_name, salt)

    def generation(self, reply: HttpReply) -> Generation:
        chunks = replies.read_chunks(reply)
        return replies.openai_generation(chunks, DRAFT_FIELDS.read(chunks))

    def counters(self, get: Get) -> Counters:
        metrics = Metrics(get("/metrics"))
        return Counters(
            in_flight=metrics.total("vllm:num_requests_running", "vllm:num_requests_waiting"),
            generated_tokens=metrics.total("vllm:generation_tokens_total"),
            drafting=metrics.drafting("vllm"),
        )

    def logged_accept_lengths(self, log: str) -> list[float]:
        return [float(length) for length in ACCEPT_LENGTH.all(log)]


def _printed_value(text: str, name: str) -> Any:
    match = re.search(rf"(?<![\w.]){name}(?:=|': )(?:'([^']*)'|([^,)}}]*))", text)
    if match is None or match[1] is not None:
        return match and match[1]
    word = match[2].removeprefix("torch.")
    return int(word) if word.isdigit() else {"True": True, "False": False, "None": None}.get(word, word)


def _settings(printed: str) -> dict[str, Any]:
    settings = known({flag: _printed_value(printed, name) for flag, name in PRINTED.items()})
    if draft := re.search(r"SpeculativeConfig\((.*?num_spec_tokens=\w+)", printed):
        values = {key: _printed_value(draft[1], name) for key, name in PRINTED_SPECULATION.items()}
        settings["speculative_config"] = known(values)
    return settings


def _graphs(printed: str, effective: dict[str, Any]) -> bool | None:
    if "enforce_eager" not in effective:
        return None
    return not effective["enforce_eager"] and not re.search(r"'cudagraph_mode': <CUDAGraphMode.NONE", printed)


def _speculation(
    get: Get, log: str, printed: str, effective: dict[str, Any], flags: dict[str, Any]
) -> Speculation:
    config = effective.get("speculative_config")
    if printed and not config:
        return Speculation(active=False)
    active: bool | None = True
    if not config:  # No log: the counters exist only under speculation, and the rest is as requested.
        config = {key: flags.get(f"--speculative-config.{key}") for key in PRINTED_SPECULATION}
        metrics = Metrics(get("/metrics"))
        has_statistics = metrics.total("vllm:generation_tokens_total") is not None
        active = metrics.drafting("vllm") is not None if has_statistics else None
    layers = AUX_LAYERS.first(log)
    return Speculation(
        active=active,
        method=METHODS.get(config.get("method") or "", config.get("method")),
        draft_path=config.get("model"),
        depth=integer(config.get("num_speculative_tokens")),
        topk=1 if active else None,
        draft_class=next(iter(ARCHITECTURE.all(log)[1:]), None),
        aux_layers=[int(layer) for layer in re.findall(r"\d+", layers)] if layers else None,
    )
