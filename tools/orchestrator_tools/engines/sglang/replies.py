"""What SGLang's routes answer, in the words of `base`."""

import json
import re
from contextlib import suppress
from typing import Any

from orchestrator_tools.engines.activity import failed_requests, served_requests
from orchestrator_tools.engines.base import Serving, Speculation
from orchestrator_tools.engines.common import integer, known
from orchestrator_tools.engines.generating import DraftFields
from orchestrator_tools.engines.http import Get, dig, json_body
from orchestrator_tools.engines.load import Load
from orchestrator_tools.engines.metrics import Metrics
from orchestrator_tools.engines.sglang import logs
from orchestrator_tools.engines.sglang.flags import NEW, OLD
from orchestrator_tools.engines.sglang.settings import draft_depth, method_of

DRAFT_FIELDS = {
    OLD: DraftFields(
        ("meta_info",),
        "spec_accept_token_num",
        "spec_verify_ct",
        "spec_draft_token_num",
        "spec_accept_histogram",
    ),
    NEW: DraftFields(
        ("sglext", "spec_tokens_details"),
        "spec_num_correct_drafts",
        "spec_verify_ct",
        "spec_num_proposed_drafts",
        "spec_correct_drafts_histogram",
    ),
}
WARM_UP_REQUESTS = 1  # that it sends to itself
# 0.5.9 shows its keys in clear text. The two kinds of config hold storage credentials.
SECRET = re.compile(r"api_key|password|watermark_key|extra_config|linker_config|launch_command")


def serving(get: Get, log: str) -> Serving:
    info = json_body(get("/server_info"))
    args = _public(info if isinstance(info, dict) else logs.logged_args(log))
    graphs, graph_batch = _decode_graphs(args)
    graphs_off_because = logs.GRAPHS_OFF.first(log)
    if graphs_off_because and not isinstance(info, dict):  # the logged flags do not show it
        graphs, graph_batch = False, None
    workers = (args.get("dp_size") or 1) * (args.get("attn_dp_size") or 1)
    state = next(iter(dig(info, "internal_states") or []), None)
    per_worker = dig(state, "effective_max_running_requests_per_dp") or integer(logs.MAX_RUNNING.first(log))
    classes = logs.LOADED_CLASS.all(log)
    ranks = [args.get(size) for size in ("tp_size", "pp_size")]
    cache_type = args.get("kv_cache_dtype")
    return Serving(
        version=args.get("version"),
        model_path=args.get("model_path"),
        model_name=args.get("served_model_name"),
        model_class=next(iter(classes), None),
        context_length=args.get("context_length") or integer(logs.CONTEXT.first(log)) or _listed_context(get),
        max_running=per_worker * workers if per_worker else args.get("max_running_requests"),
        cuda_graphs=graphs,
        cuda_graph_max_batch=graph_batch * workers if graph_batch else None,
        graphs_off_because=None if graphs else graphs_off_because,
        cache_tokens=integer(args.get("max_total_num_tokens") or logs.CACHE_TOKENS.first(log)),
        prefix_cache=not args["disable_radix_cache"] if "disable_radix_cache" in args else None,
        truncates_prompts=args.get("allow_auto_truncate"),
        kv_cache_type=(logs.fp8_cache(log) or cache_type) if cache_type == "auto" else cache_type,
        ranks=ranks[0] * (ranks[1] or 1) if ranks[0] else None,
        attention_backend=args.get("decode_attention_backend") or args.get("attention_backend"),
        prefill_batch=args.get("chunked_prefill_size"),
        memory_share=args.get("mem_fraction_static"),
        speculation=_speculation(args, classes),
        effective=args,
    )


def load(get: Get) -> Load:
    """The gauges in /metrics are as old as the last log line, and need --enable-metrics."""
    from_metrics = _from_metrics(Metrics(get("/metrics")))
    workers = dig(json_body(get("/v1/loads")), "loads")
    if not isinstance(workers, list) or not workers:
        return from_metrics
    now = Load(
        running=sum(worker.get("num_running_reqs", 0) for worker in workers),
        waiting=sum(worker.get("num_waiting_reqs", 0) for worker in workers),
        kv_share=max((worker["token_usage"] for worker in workers if "token_usage" in worker), default=None),
    )
    return now.filled_from(from_metrics)


def _from_metrics(metrics: Metrics) -> Load:
    served = served_requests(
        metrics, "sglang:http_requests_total", "sglang:http_responses_total", "endpoint", "status_code"
    )
    prompt_tokens = metrics.total("sglang:prompt_tokens_total")
    cached_tokens = metrics.total("sglang:cached_tokens_total")
    if prompt_tokens is not None and cached_tokens is None:
        cached_tokens = 0  # the series is made at the first hit
    return Load(
        running=metrics.total("sglang:num_running_reqs"),
        waiting=metrics.total("sglang:num_queue_reqs"),
        kv_share=metrics.highest("sglang:token_usage"),
        requests=metrics.total("sglang:time_to_first_token_seconds_count"),
        served=None if served is None else max(0, served - WARM_UP_REQUESTS),
        errors=failed_requests(metrics, "sglang:http_responses_total", status_label="status_code"),
        preemptions=metrics.total("sglang:num_retracted_requests_total"),
        prompt_tokens=prompt_tokens,
        cached_tokens=cached_tokens,
        generated_tokens=metrics.count("sglang:generation_tokens_total"),
        first_token_s=metrics.total("sglang:time_to_first_token_seconds_sum"),
        queue_s=metrics.total("sglang:queue_time_seconds_sum"),
    )


def _public(info: dict[str, Any]) -> dict[str, Any]:
    args = {name: value for name, value in info.items() if not SECRET.search(name)}
    args.pop("internal_states", None)  # a second copy of all arguments, keys included
    with suppress(KeyError, TypeError, ValueError):
        args["json_model_override_args"] = json.loads(args["json_model_override_args"])
    return args


def _listed_context(get: Get) -> int | None:
    return integer(dig(next(iter(dig(json_body(get("/v1/models")), "data") or []), None), "max_model_len"))


def _decode_graphs(args: dict[str, Any]) -> tuple[bool | None, int | None]:
    """Whether decoding runs in CUDA graphs, and up to which batch size."""
    if args.get("device") == "cpu":  # its graph settings keep their defaults, and mean nothing
        return None, None
    decode = dig(args, "cuda_graph_config", "decode") or {}
    off = known({name: args.get(name) for name in ("disable_cuda_graph", "disable_decode_cuda_graph")})
    if any(off.values()) or decode.get("backend") == "disabled":
        return False, None
    largest = decode.get("max_bs") or args.get("cuda_graph_max_bs_decode") or args.get("cuda_graph_max_bs")
    return (True if off or decode else None), largest


def _speculation(args: dict[str, Any], classes: list[str]) -> Speculation:
    algorithm = args.get("speculative_algorithm")
    if not algorithm:
        return Speculation(active=False if "speculative_algorithm" in args else None)
    method = method_of(algorithm)
    return Speculation(
        active=True,
        method=method,
        draft_path=args.get("speculative_draft_model_path"),
        depth=draft_depth(
            method, args.get("speculative_num_steps"), args.get("speculative_num_draft_tokens")
        ),
        topk=args.get("speculative_eagle_topk"),
        draft_class=next((name for name in classes if name != classes[0]), None),
    )
