"""Settings as SGLang's flags, and its flags as settings."""

import math
import secrets

from orchestrator_tools.engines import dumping
from orchestrator_tools.engines.base import Running, Serving
from orchestrator_tools.engines.command_line import CommandLine
from orchestrator_tools.engines.common import THREADS_VARIABLE, integer, round_up, write_cache_type
from orchestrator_tools.engines.settings import OFF, Settings
from orchestrator_tools.engines.sglang.profiling import ADMIN_KEY

METHODS = {"standalone": "draft", "nextn": "mtp", "frozen_kv_mtp": "mtp"}
ALGORITHMS = {"draft": "STANDALONE", "mtp": "NEXTN"}
BLOCK_METHODS = ("dflash", "dspark", "dfly", "ngram")  # they draft all tokens at once, whatever the steps say
SPARSE_BACKENDS = ("dsa", "nsa", "qsa", "dsv4")  # the model needs them, so there is no plainer one

ALGORITHM, DRAFT = "--speculative-algorithm", "--speculative-draft-model-path"
STEPS, TOPK, TOKENS = "--speculative-num-steps", "--speculative-eagle-topk", "--speculative-num-draft-tokens"
SPECULATING = ("--speculative-", "--no-speculative-", "--enable-multi-layer-eagle")
GRAPHS_OFF = ("--disable-decode-cuda-graph", "--disable-prefill-cuda-graph")
OLD_GRAPHS_OFF = "--disable-cuda-graph"
GRAPH_BACKENDS = ("--cuda-graph-backend-decode", "--cuda-graph-config.decode.backend")


def method_of(algorithm: str) -> str:
    return METHODS.get(algorithm.lower(), algorithm.lower())


def draft_depth(method: str | None, steps: int | None, tokens: int | None) -> int | None:
    by_tokens = tokens - 1 if tokens else None  # one of them is the token before the draft
    if _drafts_a_block(method, steps):
        return by_tokens
    return min((limit for limit in (steps, by_tokens) if limit), default=None)


def read(line: CommandLine, before: Running) -> Settings:
    algorithm = line.value(ALGORITHM)
    method = method_of(str(algorithm)) if algorithm else OFF
    replicas, groups = _workers(line)
    limit, ranks = integer(line.value("--max-running-requests")), integer(line.value("--tp-size"))
    graph_batch = integer(line.value("--cuda-graph-max-bs-decode") or line.value("--cuda-graph-max-bs"))
    graphs_off = line.value(GRAPHS_OFF[0]) or line.value(OLD_GRAPHS_OFF) or _disabled_backends(line)
    return Settings.found(
        speculation=method,
        draft_path=line.value(DRAFT),
        draft_depth=draft_depth(method, integer(line.value(STEPS)), integer(line.value(TOKENS))),
        context_length=line.value("--context-length"),
        max_running=max(limit // groups, 1) * groups * replicas if limit else None,
        cuda_graphs=False if graphs_off else None,
        graph_max_batch=graph_batch * replicas * groups if graph_batch and not graphs_off else None,
        prefix_cache=not line.value("--disable-radix-cache"),
        prefill_batch=(integer(line.value("--chunked-prefill-size")) or 0) // groups,
        threads=line.env.get(THREADS_VARIABLE),
        memory_share=line.value("--mem-fraction-static"),
        cache_type=line.value("--kv-cache-dtype"),
        attention_backend=line.value("--attention-backend"),
        ranks=ranks * _stages(line) if ranks else None,
        profiler=bool(line.value(ADMIN_KEY)) or None,
        layer_dump=bool(line.value(dumping.FOLDER_FLAG)) or None,
    )


def write(line: CommandLine, wanted: Settings, before: Running) -> None:
    _write_speculation(line, wanted, before.serving)
    _write_graphs(line, wanted, before.serving)
    if wanted.context_length:
        line.set("--context-length", wanted.context_length)
    if wanted.max_running:
        # Each replica gets the whole limit, and the attention groups inside one share it.
        replicas, groups = _workers(line)
        line.set("--max-running-requests", round_up(math.ceil(wanted.max_running / replicas), groups))
    if wanted.prefix_cache is not None:
        line.set("--disable-radix-cache", not wanted.prefix_cache)
    if wanted.prefix_cache is False:
        line.drop("--enable-hierarchical-cache")  # SGLang refuses it without the prefix cache
    if wanted.prefill_batch:
        line.set("--chunked-prefill-size", wanted.prefill_batch * _workers(line)[1])  # which the groups share
    if wanted.threads:
        line.env[THREADS_VARIABLE] = str(wanted.threads)
    if wanted.memory_share:
        line.set("--mem-fraction-static", wanted.memory_share)
    if wanted.cache_type:
        write_cache_type(line, wanted.cache_type, before.serving)
    if wanted.attention_backend:
        line.drop("--decode-attention-backend", "--prefill-attention-backend")
        line.set("--attention-backend", wanted.attention_backend)
    if wanted.ranks:
        line.set("--tp-size", max(wanted.ranks // _stages(line), 1))
    if wanted.profiler and not line.value(ADMIN_KEY):
        line.set(ADMIN_KEY, f"k{secrets.token_hex(24)}")
    if wanted.layer_dump and not line.value(dumping.FOLDER_FLAG):
        line.set(dumping.FOLDER_FLAG, dumping.new_folder())


def plainer_attention(serving: Serving) -> str | None:
    backend = serving.attention_backend
    if backend in (None, "torch_native", *SPARSE_BACKENDS) or serving.effective.get("device") == "cpu":
        return None
    if backend != "triton":
        return "triton"
    return None if serving.speculation.active else "torch_native"  # which cannot verify a draft


def _write_speculation(line: CommandLine, wanted: Settings, serving: Serving) -> None:
    if wanted.speculation == OFF:
        line.drop(*(flag for flag in line.requested() if flag.startswith(SPECULATING)))
        return
    if wanted.speculation:
        line.set(ALGORITHM, ALGORITHMS.get(wanted.speculation, wanted.speculation.upper()))
    if wanted.draft_path:
        line.set(DRAFT, wanted.draft_path)
    if wanted.draft_depth:
        _write_depth(line, wanted.draft_depth, serving)


def _write_depth(line: CommandLine, depth: int, serving: Serving) -> None:
    method = method_of(str(line.value(ALGORITHM)))
    in_force = {} if serving.speculation.method in BLOCK_METHODS else serving.effective
    if _drafts_a_block(method, integer(line.value(STEPS)) or 1):
        line.set(TOKENS, depth + 1)
        if method == "dspark":  # its block is otherwise the checkpoint's, and must agree with the tokens
            line.set("--speculative-dspark-block-size", depth)
        else:
            line.drop(f"--speculative-{method}-block-size")
        return
    # SGLang takes these three together or not at all.
    topk = integer(line.value(TOPK)) or in_force.get("speculative_eagle_topk") or 1
    tokens = integer(line.value(TOKENS)) or in_force.get("speculative_num_draft_tokens") or 0
    whole_tree = 1 + topk + (depth - 1) * topk**2
    line.set(STEPS, depth)
    line.set(TOPK, topk)
    line.set(TOKENS, min(max(tokens, depth + 1), whole_tree))


def _write_graphs(line: CommandLine, wanted: Settings, serving: Serving) -> None:
    offered = line.offers(GRAPHS_OFF[0])
    old = (serving.version or "").startswith("0.") if offered is None else not offered
    if wanted.cuda_graphs:
        line.drop(OLD_GRAPHS_OFF, *GRAPHS_OFF, *_disabled_backends(line))
    elif wanted.cuda_graphs is False:
        line.drop(*GRAPH_BACKENDS)
        for flag in [OLD_GRAPHS_OFF] if old else GRAPHS_OFF:
            line.set(flag, True)
    if wanted.graph_max_batch:
        phase = "" if old else "-decode"
        line.drop(
            f"--cuda-graph-bs{phase}", "--cuda-graph-config.decode.max_bs", "--cuda-graph-config.decode.bs"
        )
        line.set(f"--cuda-graph-max-bs{phase}", math.ceil(wanted.graph_max_batch / math.prod(_workers(line))))


def _drafts_a_block(method: str | None, steps: int | None) -> bool:
    return method in BLOCK_METHODS or (method == "uno" and steps == 1)


def _disabled_backends(line: CommandLine) -> list[str]:
    return [flag for flag in GRAPH_BACKENDS if line.value(flag) == "disabled"]


def cards(line: CommandLine) -> list[int]:
    count = (integer(line.value("--tp-size")) or 1) * _stages(line) * _workers(line)[0]
    first, step = integer(line.value("--base-gpu-id")) or 0, integer(line.value("--gpu-id-step")) or 1
    return [first + step * rank for rank in range(count)]


def _workers(line: CommandLine) -> tuple[int, int]:
    """How many replicas there are, and how many attention groups in each."""
    size = integer(line.value("--dp-size")) or 1
    if line.requested().get("--enable-dp-attention"):  # 0.5.9's way to say --attn-dp-size
        return 1, size
    return size, integer(line.value("--attn-dp-size")) or 1


def _stages(line: CommandLine) -> int:
    return integer(line.value("--pp-size")) or 1
