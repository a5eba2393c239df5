"""SGLang 0.5.9 and 1.0.1."""

import ast
import json
import re
import secrets
from contextlib import suppress
from typing import Any

from orchestrator_tools.engines import replies, sglang_legacy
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
from orchestrator_tools.engines.common import TableEngine, integer, known, number
from orchestrator_tools.engines.logs import Line, fatal
from orchestrator_tools.engines.options import Option, Syntax, switch, valued
from orchestrator_tools.engines.replies import DraftFields, Metrics, dig, latest
from orchestrator_tools.host.values import HttpReply

OLD, NEW = "0.5.9", "1.0.1"

# The main spelling is the one that /server_info uses.
OPTIONS = (
    valued("--model-path", "--model"),
    valued("--tp-size", "--tensor-parallel-size"),
    valued("--dp-size", "--data-parallel-size"),
    valued("--pp-size", "--pipeline-parallel-size"),
    valued("--ep-size", "--expert-parallel-size", "--ep"),
    valued("--speculative-draft-model-path", "--speculative-draft-model"),
    *map(valued, ["--host", "--port", "--api-key", "--config", "--served-model-name", "--chat-template"]),
    *map(valued, ["--context-length", "--max-running-requests", "--mem-fraction-static", "--page-size"]),
    *map(valued, ["--kv-cache-dtype", "--dtype", "--quantization", "--json-model-override-args"]),
    *map(valued, ["--speculative-algorithm", "--speculative-num-steps", "--speculative-eagle-topk"]),
    *map(valued, ["--speculative-num-draft-tokens", "--speculative-token-map", "--attention-backend"]),
    *map(valued, ["--speculative-accept-threshold-single", "--speculative-accept-threshold-acc"]),
    *map(valued, ["--cuda-graph-max-bs", "--cuda-graph-max-bs-decode"]),
    *map(switch, ["--disable-radix-cache", "--allow-auto-truncate", "--disable-decode-cuda-graph"]),
    Option(
        ("--disable-cuda-graph",), 0, removed="use --disable-decode-cuda-graph --disable-prefill-cuda-graph"
    ),
)

SERVER_ARGS = Line("server_args={rest}")
LOADED_CLASS = Line("Load weight end. {}type={word}")
CONTEXT = Line("context_len={n}")
MAX_RUNNING = Line("max_prefill_tokens={}max_running_requests={n}")
ACCEPT_LENGTH = Line("accept len: {n}")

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
METHODS = {"standalone": "draft", "nextn": "mtp", "frozen_kv_mtp": "mtp"}
SIMULATED_ACCEPTANCE = "SGLANG_SIMULATE_ACC_LEN"
LOSSY_BELOW_ONE = ("--speculative-accept-threshold-single", "--speculative-accept-threshold-acc")
# 0.5.9 shows its keys in clear text. The two kinds of config hold storage credentials.
SECRET = re.compile(r"api_key|password|watermark_key|extra_config|linker_config|launch_command")

SIGNATURES = [
    *fatal(
        "removed-flag",
        "Use what the message names instead.",
        Line("{flag} was removed in SGLang 1.0; {use}", NEW),
    ),
    *fatal(
        "no-kv-room",
        "Raise --mem-fraction-static, or spread the model over more GPUs.",
        "Not enough memory. Please try to increase --mem-fraction-static",
        Line("Loaded weights leave no GPU memory for the KV cache", NEW),
    ),
    *fatal(
        "graph-capture",
        "Lower --mem-fraction-static, or the largest batch that CUDA graphs capture.",
        "Capture cuda graph failed",
        Line("Capture prefill CUDA graph failed", NEW),
    ),
    *fatal(
        "gpu-occupied",
        "Find the process that holds memory on one of the GPUs.",
        "The memory capacity is unbalanced",
        raised=True,
    ),
    *fatal(
        "context-too-long",
        'Lower --context-length to the derived length. If it says "Target model\'s", the draft is shorter.',
        "is greater than the derived context_length ({limit})",
        raised=True,
    ),
    *fatal(
        "missing-eagle3-methods",
        "This target's model code cannot feed an EAGLE3 draft. Upgrade SGLang, or add the methods.",
        "set_eagle3_layers_to_capture",
        raised=True,
    ),
    *fatal(
        "tree-unsupported",
        "Set --speculative-eagle-topk 1, or choose another attention backend.",
        "trtllm_mha backend only supports topk = 1",
        "speculative_eagle_topk > 1 with page_size > 1",
    ),
    *fatal(
        "unknown-architecture",
        "Upgrade SGLang to a version that knows this model.",
        "has no SGlang implementation",
        "are not supported for now",
        raised=True,
    ),
    *fatal(
        "quantization-mismatch",
        "Remove --quantization: the checkpoint names its own.",
        "does not match the quantization",
    ),
    *fatal(
        "bad-tensor-parallel",
        "Choose a --tp-size that divides the model's attention heads.",
        " is not divisible by ",
        raised=True,
    ),
    *fatal("model-missing", "Correct the path, or finish the download.", "Cannot find any model weights"),
    *fatal(
        "port-taken",
        "Find what listens on the port, and stop it if it is a stale copy of this server.",
        "is used by a process already",
    ),
    *fatal(
        "killed",
        "The scheduler was killed, most often for want of host memory. Look for the OOM killer in dmesg.",
        Line("scheduler died during initialization (exit code: {}-9", NEW),
        Line("Exit code: {}-9", OLD),
        vague=True,
    ),
]


class SGLang(TableEngine):
    name = "sglang"
    package = "sglang"
    default_port = 30000
    passive_route = "/model_info"  # /health generates a token
    early_line = "server_args="  # at a log level that hides this, the ready line is hidden too
    ready_line = "The server is fired up and ready to roll!"
    config_flag = "--config"
    entries = (r"sglang\.launch_server", r"sglang(\.cli\.main)? serve")
    syntax = Syntax(OPTIONS, positional="--model-path", help_ends="--- Help for Diffusion Model Server ---")
    first_line = r"server_args=(ServerArgs\(|\{)"
    serving_frame = "launch_server"
    signatures = SIGNATURES
    wrappers = ("Scheduler hit an exception", "Received sigquit from a child", "Initialization failed")

    def serving(self, get: Get, log: str, requested: dict[str, FlagValue]) -> Serving:
        info = json_body(get("/server_info"))
        args = _settings(info if isinstance(info, dict) else _logged_args(log))
        state = next(iter(dig(info, "internal_states") or []), None)
        graphs, graph_batch = _decode_graphs(args)
        classes = LOADED_CLASS.all(log)
        ranks = [args.get(size) for size in ("tp_size", "pp_size")]
        return Serving(
            version=args.get("version"),
            model_path=args.get("model_path"),
            model_name=args.get("served_model_name"),
            model_class=next(iter(classes), None),
            context_length=args.get("context_length") or integer(CONTEXT.first(log)) or _listed_context(get),
            max_running=dig(state, "effective_max_running_requests_per_dp")
            or integer(MAX_RUNNING.first(log))
            or args.get("max_running_requests"),
            cuda_graphs=graphs,
            cuda_graph_max_batch=graph_batch,
            prefix_cache=not args["disable_radix_cache"] if "disable_radix_cache" in args else None,
            truncates_prompts=args.get("allow_auto_truncate"),
            kv_cache_type=args.get("kv_cache_dtype"),
            ranks=ranks[0] * (ranks[1] or 1) if ranks[0] else None,
            speculation=_speculation(args, classes),
            effective=args,
        )

    def fakes(self, requested: dict[str, FlagValue], env: dict[str, str]) -> list[str]:
        flags = self.canonical(requested)
        lossy = [flag for flag in LOSSY_BELOW_ONE if (v := number(flags.get(flag))) is not None and v < 1]
        return lossy + [SIMULATED_ACCEPTANCE] * ((number(env.get(SIMULATED_ACCEPTANCE)) or 0) > 0)

    def request(self, prompt: Prompt, serving: Serving) -> tuple[str, dict[str, Any]]:
        if (serving.version or "").startswith("0."):
            return sglang_legacy.request(prompt, serving)
        salt = {} if prompt.reuse_cache else {"cache_salt": secrets.token_hex(8)}
        return replies.openai_request(
            prompt, serving.model_name, {"return_spec_tokens_details": True, **salt}
        )

    def generation(self, reply: HttpReply) -> Generation:
        chunks = replies.read_chunks(reply)
        if latest(chunks, "meta_info"):
            return sglang_legacy.native_generation(chunks, DRAFT_FIELDS[OLD].read(chunks))
        return replies.openai_generation(
            chunks, DRAFT_FIELDS[NEW].read(chunks) or sglang_legacy.steps_from_usage(chunks)
        )

    def counters(self, get: Get) -> Counters:
        metrics = Metrics(get("/metrics"))
        # The gauges in /metrics are as old as the last log line, and need --enable-metrics.
        loads = dig(json_body(get("/v1/loads")), "loads")
        if loads:
            in_flight = sum(rank["num_running_reqs"] + rank["num_waiting_reqs"] for rank in loads)
        else:
            in_flight = metrics.total("sglang:num_running_reqs", "sglang:num_queue_reqs")
        return Counters(in_flight, metrics.total("sglang:generation_tokens_total"))

    def logged_accept_lengths(self, log: str) -> list[float]:
        return [float(length) for length in ACCEPT_LENGTH.all(log)]


def _logged_args(log: str) -> dict[str, Any]:
    """The plain values in `ServerArgs(a=1)` (0.5.9) or `{'a': 1}` (1.0.1), for when no route answers."""
    args: dict[str, Any] = {}
    for name, text in re.findall(r"(\w+)(?:=|': )('[^']*'|[\w.+-]+(?=[,)}]))", SERVER_ARGS.first(log) or ""):
        with suppress(ValueError, SyntaxError):
            args.setdefault(name, ast.literal_eval(text))
    return args


def _settings(info: dict[str, Any]) -> dict[str, Any]:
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
    steps, tokens = args.get("speculative_num_steps"), args.get("speculative_num_draft_tokens")
    limits = [limit for limit in (steps, tokens and tokens - 1) if limit]
    return Speculation(
        active=True,
        method=METHODS.get(algorithm.lower(), algorithm.lower()),
        draft_path=args.get("speculative_draft_model_path"),
        depth=min(limits, default=None),
        topk=args.get("speculative_eagle_topk"),
        draft_class=next((name for name in classes if name != classes[0]), None),
    )
