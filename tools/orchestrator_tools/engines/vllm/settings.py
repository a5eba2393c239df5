"""Settings as vLLM's flags, and its flags as settings."""

import math

from orchestrator_tools.engines import dumping
from orchestrator_tools.engines.base import Running, Serving
from orchestrator_tools.engines.command_line import CommandLine
from orchestrator_tools.engines.common import (
    THREADS_VARIABLE,
    in_hub_cache,
    integer,
    round_up,
    write_cache_type,
)
from orchestrator_tools.engines.profiling import new_folder
from orchestrator_tools.engines.settings import OFF, UNQUANTIZED, Settings
from orchestrator_tools.engines.vllm import profiling
from orchestrator_tools.engines.vllm.flags import size
from orchestrator_tools.errors import ToolError

METHODS = {"draft_model": "draft", "ngram_gpu": "ngram"}
OWN_NAMES = {"draft": "draft_model"}

SPECULATION = "--speculative-config"
METHOD, DRAFT, DEPTH = (f"{SPECULATION}.{key}" for key in ("method", "model", "num_speculative_tokens"))
GRAPH_MODE, GRAPH_TOKENS = "--compilation-config.cudagraph_mode", "--max-cudagraph-capture-size"
OTHER_GRAPH_SIZES = (
    "--cudagraph-capture-sizes",
    "--compilation-config.cudagraph_capture_sizes",
    "--compilation-config.max_cudagraph_capture_size",
    "--compilation-config.decode_cudagraph_capture_request_sizes",
    "--compilation-config.max_decode_cudagraph_capture_requests",
)
CACHE_OFF = ("--no-enable-prefix-caching", "--disable-prefix-caching")


def method_of(name: str | None) -> str | None:
    """Each model's own name for MTP, such as `deepseek_mtp`, is an alias."""
    return name and ("mtp" if str(name).endswith("_mtp") else METHODS.get(name, name))


def read(line: CommandLine, before: Running) -> Settings:
    method = line.value(METHOD)
    if line.value(SPECULATION) is None and not _serves_a_speculator(line, before.serving):
        method = OFF
    limit, ranks = integer(line.value("--max-num-seqs")), integer(line.value("--tensor-parallel-size"))
    graphs_off = line.value("--enforce-eager") or _graph_mode_is_none(line)
    graph_batch = (integer(line.value(GRAPH_TOKENS)) or 0) // _tokens_per_request(line, before.serving)
    cache_off = any(map(line.value, CACHE_OFF)) or line.value("--enable-prefix-caching") is False
    return Settings.found(
        speculation=method_of(method),
        draft_path=line.value(DRAFT),
        draft_depth=line.value(DEPTH),
        context_length=size(line.value("--max-model-len")),
        max_running=limit * _workers(line) if limit else None,
        cuda_graphs=False if graphs_off else None,
        graph_max_batch=None if graphs_off else graph_batch * _workers(line),
        prefix_cache=False if cache_off else None,
        prefill_batch=line.value("--max-num-batched-tokens"),
        threads=line.env.get(THREADS_VARIABLE),
        memory_share=line.value("--gpu-memory-utilization"),
        cache_type=line.value("--kv-cache-dtype"),
        attention_backend=line.value("--attention-backend"),
        ranks=ranks * _stages(line) if ranks else None,
        profiler=line.value(profiling.KIND) == "torch" or None,
        layer_dump=line.value(dumping.HOOK_FLAG) == dumping.HOOK or None,
    )


def write(line: CommandLine, wanted: Settings, before: Running) -> None:
    _write_speculation(line, wanted, before.serving)
    _write_graphs(line, wanted, before)
    if wanted.context_length:
        line.set("--max-model-len", wanted.context_length)
    if wanted.max_running:
        line.set("--max-num-seqs", math.ceil(wanted.max_running / _workers(line)))
    if wanted.prefix_cache is not None:
        line.set("--enable-prefix-caching" if wanted.prefix_cache else CACHE_OFF[0], True)
    if wanted.prefill_batch:
        line.set("--max-num-batched-tokens", wanted.prefill_batch)
    if wanted.threads:
        line.env[THREADS_VARIABLE] = str(wanted.threads)
    if wanted.memory_share:
        line.drop("--kv-cache-memory-bytes")  # which would overrule the share
        line.set("--gpu-memory-utilization", wanted.memory_share)
    if wanted.cache_type:
        # It does not say when a checkpoint turns `auto` into FP8, so 16 bits are asked for by name.
        own = str(before.serving.effective.get("dtype"))
        by_name = wanted.cache_type == UNQUANTIZED and own in ("float16", "bfloat16")
        write_cache_type(line, own if by_name else wanted.cache_type, before.serving)
    if wanted.attention_backend:
        line.drop("--attention-config.backend")
        line.set("--attention-backend", wanted.attention_backend.upper())
    if wanted.ranks:
        line.set("--tensor-parallel-size", max(wanted.ranks // _stages(line), 1))
    if wanted.profiler and line.value(profiling.KIND) != "torch":
        line.set(
            profiling.CONFIG,
            {"profiler": "torch", "torch_profiler_dir": new_folder(), "ignore_frontend": True},
        )
    if wanted.layer_dump and line.value(dumping.HOOK_FLAG) != dumping.HOOK:
        _write_hook(line)


def _write_hook(line: CommandLine) -> None:
    if line.value(dumping.HOOK_FLAG):
        raise ToolError(f"The launch has a {dumping.HOOK_FLAG} of its own, and a dump needs that flag.")
    line.set(dumping.HOOK_FLAG, dumping.HOOK)
    line.set("--enforce-eager", True)  # no hook runs in a compiled model
    line.env["PYTHONPATH"] = ":".join(filter(None, [dumping.new_folder(), line.env.get("PYTHONPATH")]))


def plainer_attention(serving: Serving) -> str | None:
    backend = (serving.attention_backend or "").upper()
    if not backend or backend.startswith(("TRITON", "CPU")) or "SPARSE" in backend:
        return None
    return "TRITON_MLA" if "MLA" in backend else "TRITON_ATTN"


def on_graph_grid(tokens: int) -> int:
    """The next size that vLLM captures. It cuts any other down: 1, 2, 4, by 8s to 256, and then by 16s."""
    if tokens <= 4:
        return 4 if tokens == 3 else tokens
    return round_up(tokens, 8 if tokens <= 256 else 16)


def _write_speculation(line: CommandLine, wanted: Settings, serving: Serving) -> None:
    if (wanted.speculation or wanted.draft_path) and _serves_a_speculator(line, serving):
        _name_target_and_draft(line, serving)
    if wanted.speculation == OFF:
        line.drop(SPECULATION)
        return
    # Unless it is told, vLLM guesses the method from the draft's path.
    method = wanted.speculation or (serving.speculation.method if wanted.draft_path else None)
    if method and (wanted.speculation or not line.value(METHOD)):
        line.set(METHOD, OWN_NAMES.get(method, method))
    if wanted.draft_path:
        line.set(DRAFT, wanted.draft_path)
    if wanted.draft_depth:
        line.set(DEPTH, wanted.draft_depth)


def _serves_a_speculator(line: CommandLine, serving: Serving) -> bool:
    """`vllm serve` on a speculators checkpoint loads the target that it names, and speculates unasked."""
    model, speculation = line.value("--model"), serving.speculation
    if not speculation.active or speculation.method == "mtp":  # whose draft is the model itself
        return False
    if speculation.draft_path is None:  # there is no log, or the method has no draft
        return speculation.method is None and line.value(SPECULATION) is None
    is_the_draft = model == speculation.draft_path or in_hub_cache(model, speculation.draft_path)
    return is_the_draft and speculation.draft_path != serving.model_path


def _name_target_and_draft(line: CommandLine, serving: Serving) -> None:
    """The same server, with all spelled out that the checkpoint implied, so that it can be changed."""
    checkpoint, speculation = line.value("--model"), serving.speculation
    if not (serving.model_path and speculation.method and speculation.depth):
        raise ToolError(
            f"{checkpoint} speculates by itself, and without the server's log its target is unknown. "
            "Name the log with --log FILE."
        )
    if line.value("--served-model-name") is None:
        line.set("--served-model-name", serving.model_name or checkpoint)  # clients ask for it by this name
    line.drop("--revision")  # the checkpoint's, which the target does not have
    line.set("--model", serving.model_path)
    line.set(METHOD, speculation.method)
    line.set(DRAFT, checkpoint)
    line.set(DEPTH, speculation.depth)


def _write_graphs(line: CommandLine, wanted: Settings, before: Running) -> None:
    if wanted.cuda_graphs is False:
        line.set("--enforce-eager", True)
    elif wanted.cuda_graphs:
        if before.config.get("enforce-eager") or before.config.get("enforce_eager"):
            line.set("--no-enforce-eager", True)
        else:
            line.drop("--enforce-eager")
        if _graph_mode_is_none(line):
            line.drop(GRAPH_MODE)
    if wanted.graph_max_batch:
        requests = math.ceil(wanted.graph_max_batch / _workers(line))
        line.drop(*OTHER_GRAPH_SIZES)
        line.set(GRAPH_TOKENS, on_graph_grid(requests * _tokens_per_request(line, before.serving)))


def _tokens_per_request(line: CommandLine, serving: Serving) -> int:
    speculates = line.value(SPECULATION) or _serves_a_speculator(line, serving)
    depth = integer(line.value(DEPTH)) or serving.speculation.depth or 0
    return 1 + depth if speculates else 1


def _graph_mode_is_none(line: CommandLine) -> bool:
    return line.value(GRAPH_MODE) in ("NONE", "none", 0)


def cards(line: CommandLine) -> list[int] | None:
    if line.value("--device-ids") or line.value("--distributed-executor-backend") == "ray":
        return None
    ranks = integer(line.value("--tensor-parallel-size")) or 1
    return list(range(ranks * _stages(line) * _workers(line)))


def _workers(line: CommandLine) -> int:
    return integer(line.value("--data-parallel-size")) or 1


def _stages(line: CommandLine) -> int:
    return integer(line.value("--pipeline-parallel-size")) or 1
