"""What vLLM's routes answer, in the words of `base`."""

import re
from typing import Any

from orchestrator_tools.engines.activity import failed_requests, served_requests
from orchestrator_tools.engines.base import Serving, Speculation
from orchestrator_tools.engines.common import integer, known, number
from orchestrator_tools.engines.generating import DraftFields
from orchestrator_tools.engines.http import Get, dig, json_body
from orchestrator_tools.engines.load import Load
from orchestrator_tools.engines.metrics import Metrics
from orchestrator_tools.engines.vllm import logs
from orchestrator_tools.engines.vllm.settings import method_of

DRAFT_FIELDS = DraftFields(
    ("metrics", "speculative_decoding"),
    "num_accepted_draft_tokens",
    "num_spec_steps",
    "num_draft_tokens",
    "acceptance_histogram",
)


def serving(get: Get, log: str, flags: dict[str, Any]) -> Serving:
    # /server_info prints the same text as the log, but only under VLLM_SERVER_DEV_MODE=1.
    printed = logs.CONFIG.first(log) or str(dig(json_body(get("/server_info")), "vllm_config") or "")
    card = next(iter(dig(json_body(get("/v1/models")), "data") or []), None)
    # The model's card is newer than the log's line: a context of "auto" is sized after it.
    effective = logs.printed_settings(printed) | known(
        {"max_model_len": dig(card, "max_model_len"), "served_model_name": dig(card, "id")}
    )
    speculation = _speculation(get, log, printed, effective, flags)
    graphs = logs.graphs_on(printed, effective)
    graph_batch = _graph_batch(effective, speculation) if graphs else None
    workers = integer(flags.get("--data-parallel-size")) or 1  # each has the limits to itself
    per_worker = integer(flags.get("--max-num-seqs"))
    ranks = [effective.get(size) for size in ("tensor_parallel_size", "pipeline_parallel_size")]
    return Serving(
        version=logs.VERSION.first(log) or dig(json_body(get("/version")), "version"),
        model_path=effective.get("model") or dig(card, "root"),
        model_name=effective.get("served_model_name"),
        model_class=logs.ARCHITECTURE.first(log),
        context_length=effective.get("max_model_len"),
        max_running=per_worker * workers if per_worker else None,
        cuda_graphs=graphs,
        cuda_graph_max_batch=graph_batch * workers if graph_batch else None,
        cache_tokens=logs.cache_tokens(log),
        prefix_cache=effective.get("enable_prefix_caching"),
        truncates_prompts=False,
        kv_cache_type=effective.get("kv_cache_dtype"),
        ranks=ranks[0] * (ranks[1] or 1) if ranks[0] else None,
        attention_backend=flags.get("--attention-backend") or logs.ATTENTION.first(log),
        prefill_batch=integer(logs.PREFILL_BATCH.first(log)),
        memory_share=number(flags.get("--gpu-memory-utilization")),
        speculation=speculation,
        effective=effective,
    )


def load(get: Get) -> Load:
    metrics = Metrics(get("/metrics"))
    return Load(
        running=metrics.total("vllm:num_requests_running"),
        waiting=metrics.total("vllm:num_requests_waiting"),
        kv_share=metrics.highest("vllm:kv_cache_usage_perc", "vllm:gpu_cache_usage_perc"),
        requests=metrics.total("vllm:time_to_first_token_seconds_count"),
        served=served_requests(metrics, "http_requests_total", "http_requests_total", "handler", "status"),
        errors=failed_requests(metrics, "http_requests_total", status_label="status"),
        preemptions=metrics.total("vllm:num_preemptions_total"),
        prompt_tokens=metrics.total("vllm:prefix_cache_queries_total"),
        cached_tokens=metrics.total("vllm:prefix_cache_hits_total"),
        generated_tokens=metrics.count("vllm:generation_tokens_total"),
        first_token_s=metrics.total("vllm:time_to_first_token_seconds_sum"),
        queue_s=metrics.total("vllm:request_queue_time_seconds_sum"),
        drafting=metrics.drafting("vllm"),
    )


def _graph_batch(effective: dict[str, Any], speculation: Speculation) -> int | None:
    """Graphs are sized in requests, or else in tokens: each request verifies its whole draft at once."""
    tokens = integer(effective.get("max_cudagraph_capture_size")) or 0
    return integer(effective.get("max_decode_cudagraph_capture_requests")) or tokens // (
        1 + (speculation.depth or 0)
    )


def _speculation(
    get: Get, log: str, printed: str, effective: dict[str, Any], flags: dict[str, Any]
) -> Speculation:
    config = effective.get("speculative_config")
    if printed and not config:
        return Speculation(active=False)
    active: bool | None = True
    if not config:  # No log: the counters exist only under speculation, and the rest is as requested.
        config = {key: flags.get(f"--speculative-config.{key}") for key in logs.PRINTED_SPECULATION}
        totals = load(get)
        active = None if totals.generated_tokens is None else totals.drafting is not None
    layers = logs.AUX_LAYERS.first(log)
    return Speculation(
        active=active,
        method=method_of(config.get("method")),
        draft_path=config.get("model"),
        depth=integer(config.get("num_speculative_tokens")),
        topk=1 if active else None,
        draft_class=next(iter(logs.ARCHITECTURE.all(log)[1:]), None),
        aux_layers=[int(layer) for layer in re.findall(r"\d+", layers)] if layers else None,
    )
