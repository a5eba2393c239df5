"""What the server says about itself."""

import json
from dataclasses import asdict
from datetime import UTC, datetime

from ...version import __version__
from ..managers.tokenizer_manager import TokenizerManager
from ..server_args import public_settings
from .protocol import Json


def server_info(manager: TokenizerManager) -> Json:
    state: Json = {
        "last_gen_throughput": manager.stats.gen_throughput,
        "effective_max_running_requests_per_dp": manager.info.max_running_requests,
    }
    if manager.stats.avg_spec_accept_length is not None:
        state["avg_spec_accept_length"] = manager.stats.avg_spec_accept_length
    return public_settings(manager.server_args) | {
        "status": "ready",
        "max_total_num_tokens": manager.info.max_total_num_tokens,
        "max_req_input_len": manager.info.context_len - 1,
        "internal_states": [state],
        "version": __version__,
    }


def model_info(manager: TokenizerManager) -> Json:
    args = manager.server_args
    return {
        "model_path": args.model_path,
        "served_model_name": args.served_model_name,
        "tokenizer_path": args.tokenizer_path,
        "is_generation": True,
        "model_type": "llama",
        "architectures": ["LlamaForCausalLM"],
    }


def models(manager: TokenizerManager) -> Json:
    name = manager.server_args.served_model_name
    card = {"id": name, "object": "model", "owned_by": "sglang", "root": name}
    return {"object": "list", "data": [card | {"max_model_len": manager.info.context_len}]}


def loads(manager: TokenizerManager) -> Json:
    running, waiting = manager.load()
    load = {
        "dp_rank": 0,
        "num_running_reqs": running,
        "num_waiting_reqs": waiting,
        "max_total_num_tokens": manager.info.max_total_num_tokens,
        "max_running_requests": manager.info.max_running_requests,
        "gen_throughput": manager.stats.gen_throughput,
    }
    return {"timestamp": datetime.now(UTC).isoformat(), "version": __version__, "loads": [load]}


def metrics(manager: TokenizerManager) -> str:
    running, waiting = manager.load()
    gauges = asdict(manager.stats) | {"num_running_reqs": running, "num_queue_reqs": waiting}
    del gauges["avg_spec_accept_length"]
    series = [(name, "gauge", value) for name, value in gauges.items()]
    series += [(f"{name}_total", "counter", value) for name, value in dict(manager.totals).items()]
    labels = f"{{model_name={json.dumps(manager.server_args.served_model_name, ensure_ascii=False)}}}"
    return "".join(
        f"# TYPE sglang:{name} {kind}\nsglang:{name}{labels} {float(value)}\n" for name, kind, value in series
    )
