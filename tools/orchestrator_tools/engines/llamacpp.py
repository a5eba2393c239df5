"""llama.cpp's llama-server: b9222, and later builds as far as their formats are known."""

import re
from itertools import pairwise
from typing import Any

from orchestrator_tools.engines import replies
from orchestrator_tools.engines.base import (
    Counters,
    Drafting,
    FlagValue,
    Generation,
    Get,
    Prompt,
    Serving,
    Speculation,
    json_body,
)
from orchestrator_tools.engines.common import TableEngine, integer, known, number
from orchestrator_tools.engines.logs import Line, fatal, plain
from orchestrator_tools.engines.options import Option, Syntax, switch, valued
from orchestrator_tools.engines.replies import Chunks, Metrics, dig
from orchestrator_tools.host.values import HttpReply

OPTIONS = (
    valued("--model", "-m", env="LLAMA_ARG_MODEL"),
    valued("--alias", "-a", env="LLAMA_ARG_ALIAS"),
    valued("--host", env="LLAMA_ARG_HOST"),
    valued("--port", env="LLAMA_ARG_PORT"),
    valued("--api-key", env="LLAMA_API_KEY"),
    valued("--log-file", env="LLAMA_LOG_FILE"),
    valued("--threads", "-t", env="LLAMA_ARG_THREADS"),
    valued("--threads-batch", "-tb"),
    valued("--ctx-size", "-c", env="LLAMA_ARG_CTX_SIZE"),
    valued("--parallel", "-np", env="LLAMA_ARG_N_PARALLEL"),
    valued("--batch-size", "-b", env="LLAMA_ARG_BATCH"),
    valued("--ubatch-size", "-ub", env="LLAMA_ARG_UBATCH"),
    valued("--gpu-layers", "-ngl", "--n-gpu-layers", env="LLAMA_ARG_N_GPU_LAYERS"),
    valued("--flash-attn", "-fa", env="LLAMA_ARG_FLASH_ATTN"),
    valued("--cache-type-k", "-ctk", env="LLAMA_ARG_CACHE_TYPE_K"),
    valued("--cache-type-v", "-ctv", env="LLAMA_ARG_CACHE_TYPE_V"),
    valued("--cache-ram", "-cram", env="LLAMA_ARG_CACHE_RAM"),
    valued("--rope-freq-base", env="LLAMA_ARG_ROPE_FREQ_BASE"),
    valued("--rope-freq-scale", env="LLAMA_ARG_ROPE_FREQ_SCALE"),
    valued("--rope-scale", env="LLAMA_ARG_ROPE_SCALE"),
    valued("--rope-scaling", env="LLAMA_ARG_ROPE_SCALING_TYPE"),
    valued("--chat-template", env="LLAMA_ARG_CHAT_TEMPLATE"),
    valued("--spec-type", env="LLAMA_ARG_SPEC_TYPE"),
    valued("--spec-draft-model", "-md", "--model-draft", env="LLAMA_ARG_SPEC_DRAFT_MODEL"),
    valued("--spec-draft-n-max", env="LLAMA_ARG_SPEC_DRAFT_N_MAX"),
    valued("--spec-draft-n-min", env="LLAMA_ARG_SPEC_DRAFT_N_MIN"),
    valued("--spec-draft-p-min", "--draft-p-min", env="LLAMA_ARG_SPEC_DRAFT_P_MIN"),
    valued("--spec-draft-threads", "-td", "--threads-draft"),
    valued(
        "--spec-draft-ngl",
        "-ngld",
        "--gpu-layers-draft",
        "--n-gpu-layers-draft",
        env="LLAMA_ARG_N_GPU_LAYERS_DRAFT",
    ),
    switch("--cache-prompt", env="LLAMA_ARG_CACHE_PROMPT"),
    switch("--no-cache-prompt"),
    switch("--kv-unified", "-kvu", env="LLAMA_ARG_KV_UNIFIED"),
    switch("--no-kv-unified", "-no-kvu"),
    switch("--context-shift", env="LLAMA_ARG_CONTEXT_SHIFT"),
    switch("--metrics", env="LLAMA_ARG_ENDPOINT_METRICS"),
    Option(("--draft-max", "--draft", "--draft-n"), 1, "LLAMA_ARG_DRAFT_MAX", "use --spec-draft-n-max"),
    Option(("--draft-min", "--draft-n-min"), 1, "LLAMA_ARG_DRAFT_MIN", "use --spec-draft-n-min"),
)

# The first match is the target's; a draft's comes after it.
# Only later builds log n_max and p_min. RoPE and the cache types need `-lv 4`.
LOGGED = {
    "threads": Line("system_info: n_threads = {n}"),
    "threads_batch": Line("(n_threads_batch = {n})"),
    "spec_draft_model": Line("loading draft model '{rest}'"),
    "spec_type": Line("adding speculative implementation '{word}'"),
    "spec_draft_n_max": Line("- n_max={n}, n_min="),
    "spec_draft_p_min": Line("- n_max={}p_min={n}"),
    "rope_freq_base": Line("llama_context: freq_base {}= {n}"),
    "rope_freq_scale": Line("llama_context: freq_scale {}= {n}"),
    "cache_type_k": Line("llama_kv_cache: size ={}K ({word}):"),
    "cache_type_v": Line("llama_kv_cache: size ={}V ({word}):"),
}
SPECULATING = "speculative decoding context initialized"
REQUEST_COUNTS = re.compile(
    r"(?<!prompt) eval time =.*?/ *(\d+) tokens|draft acceptance.*?\( *(\d+) accepted"
)

# In b9222 no route or log line gives these. Later builds changed them, so there they are unknown.
LAST_BUILD_WITH_DEFAULTS = 9222
DEFAULTS = {"--spec-draft-n-max": 16, "--spec-draft-p-min": 0.75}
CONTEXT_PADDING = 256
METHODS = {"draft-simple": "draft", "draft-eagle3": "eagle3", "draft-mtp": "mtp"}

SIGNATURES = [
    *fatal(
        "removed-flag",
        "Use the flag that the message names instead.",
        'error while handling {} "{flag}": the argument has been removed. {use}',
    ),
    *fatal(
        "unknown-flag",
        "Remove the flag, or write it as --help does, with a space before its value.",
        "error: invalid argument: {flag}",
    ),
    *fatal("bad-value", "Give the flag a value that --help lists.", 'error while handling {} "{flag}"'),
    *fatal(
        "port-taken",
        "Find what listens on the port, and stop it if it is a stale copy of this server.",
        "couldn't bind HTTP server socket",
    ),
    *fatal("model-missing", "Correct the model's path.", "failed to open GGUF file"),
    *fatal(
        "model-damaged",
        "Download the GGUF file again and check its hash.",
        "data is not within the file bounds",
        "invalid magic characters",
    ),
    *fatal("unknown-architecture", "Install a newer build of llama.cpp.", "unknown model architecture"),
    *fatal(
        "needs-flash-attention",
        "Launch with --flash-attn on, or without a quantized --cache-type-v.",
        "V cache quantization requires flash_attn",
    ),
    *fatal("no-kv-room", "Lower --ctx-size.", "failed to allocate buffer for kv cache"),
    *fatal(
        "out-of-memory",
        "Lower --gpu-layers or --ctx-size, or free the device.",
        "unable to allocate {}buffer",
        "failed to allocate {}buffer",
        vague=True,
    ),
]


class LlamaCpp(TableEngine):
    name = "llamacpp"
    package = None
    default_port = 8080
    passive_route = "/health"
    ready_line = "server is listening on"
    entries = (r"llama[-_](cpp[-_])?server([-_]\w+)*",)
    syntax = Syntax(OPTIONS, argparse=False)
    first_line = r"verbosity = \d+ \(adjust|^build: \d+ \("
    signatures = SIGNATURES
    wrappers = ("failed to load model", "exiting due to", "while trying to fit params")

    def serving(self, get: Get, log: str, requested: dict[str, FlagValue]) -> Serving:
        props, slots = json_body(get("/props")), json_body(get("/slots"))
        context = dig(props, "default_generation_settings", "n_ctx")
        effective = known(
            {name: _logged_value(line.first(log)) for name, line in LOGGED.items()}
            | {
                "model": dig(props, "model_path"),
                "parallel": dig(props, "total_slots"),
                "ctx_size": _whole_context(context, dig(props, "total_slots"), requested),
                "metrics": dig(props, "endpoint_metrics"),
            }
        )
        speculation = _speculation(props, slots, log, effective, requested)
        if speculation.active is False:
            effective["spec_type"] = "none"
        # A cache type that the server cannot use stops the start, so the requested one is in force.
        caches = [effective.get(f"cache_type_{p}", requested.get(f"--cache-type-{p}", "f16")) for p in "kv"]
        return Serving(
            version=dig(props, "build_info"),
            model_path=effective.get("model"),
            model_name=dig(props, "model_alias"),
            context_length=context,
            max_running=effective.get("parallel"),
            prefix_cache=bool(requested.get("--cache-prompt", True)) and "--no-cache-prompt" not in requested,
            truncates_prompts=False,
            kv_cache_type="/".join(dict.fromkeys(map(str, caches))),
            threads=effective.get("threads") or max(integer(requested.get("--threads")) or 0, 0) or None,
            ranks=1,
            speculation=speculation,
            effective=effective,
        )

    def honours(self, flag: str, asked: Any, actual: Any, serving: Serving) -> bool:
        if number(asked) == 0:  # "from the model", or "as many as there are"
            return True
        if flag == "--ctx-size" and (size := integer(asked)):
            return bool(0 <= actual - size < CONTEXT_PADDING * (serving.max_running or 1))
        if flag == "--spec-type":  # several types may be given, and the log's first is the one read
            return actual in (asked if isinstance(asked, list) else str(asked).split(","))
        return super().honours(flag, asked, actual, serving)

    def fakes(self, requested: dict[str, FlagValue], env: dict[str, str]) -> list[str]:
        flags = [flag for flag in self.canonical(requested) if flag.startswith("--spec-synth-")]
        return flags + [name for name in env if name.startswith("LLAMA_ARG_SPEC_SYNTH_")]

    def request(self, prompt: Prompt, serving: Serving) -> tuple[str, dict[str, Any]]:
        # Never `cache_prompt: true`, which would hide a server that has its cache off.
        extra = {} if prompt.reuse_cache else {"cache_prompt": False}
        if serving.speculation.active:
            extra["timings_per_token"] = True
        return replies.openai_request(prompt, serving.model_name, extra)

    def generation(self, reply: HttpReply) -> Generation:
        chunks = replies.read_chunks(reply)
        return replies.openai_generation(chunks, _drafting(chunks))

    def counters(self, get: Get) -> Counters:
        metrics = Metrics(get("/metrics"))
        in_flight = metrics.total("llamacpp:requests_processing", "llamacpp:requests_deferred")
        if in_flight is None and isinstance(slots := json_body(get("/slots")), list):
            in_flight = sum(bool(dig(slot, "is_processing")) for slot in slots)
        return Counters(
            in_flight, metrics.total("llamacpp:tokens_predicted_total"), metrics.drafting("llamacpp")
        )

    def logged_accept_lengths(self, log: str) -> list[float]:
        """One a request. A request that drafted nothing logs no acceptance, and counts as 1."""
        if not re.search(f"draft acceptance|#gen drafts|{SPECULATING}", log):
            return []
        requests: list[list[int]] = []
        for tokens, accepted in REQUEST_COUNTS.findall(plain(log)):
            if tokens:
                requests.append([int(tokens), 0])
            elif requests:
                requests[-1][1] = int(accepted)
        return [1 + accepted / _steps(tokens, accepted) for tokens, accepted in requests if tokens > 1]

    def api_key(self, requested: dict[str, FlagValue], env: dict[str, str]) -> str | None:
        keys = super().api_key(requested, env)
        return keys and keys.split(",")[0]


def _logged_value(text: str | None) -> Any:
    value = number(text)
    return text if value is None else int(value) if value.is_integer() else value


def _whole_context(per_slot: int | None, slots: int | None, requested: dict[str, FlagValue]) -> int | None:
    """Slots divide the context, unless they share one cache, as they do when their number is automatic."""
    automatic = (integer(requested.get("--parallel")) or -1) < 0
    if not per_slot or not slots:
        return None
    return per_slot if automatic or requested.get("--kv-unified") else per_slot * slots


def _speculation(
    props: Any, slots: Any, log: str, effective: dict[str, Any], requested: dict[str, FlagValue]
) -> Speculation:
    """/props says "none" even while drafting, and a mismatched draft is loaded and then left unused."""
    active = dig(slots[0], "speculative") if isinstance(slots, list) and slots else None
    if active is None and "new slot" in log:
        active = SPECULATING in log
    draft = effective.get("spec_draft_model", requested.get("--spec-draft-model"))
    kind = str(effective.get("spec_type") or requested.get("--spec-type") or "none")
    kind = "draft-simple" if kind == "none" and draft else kind
    if kind == "none":
        return Speculation(active=active)
    if kind.startswith("ngram"):
        return Speculation(active=active, method="ngram", topk=1)
    build = re.match(r"b(\d+)", dig(props, "build_info") or "")
    limits = (DEFAULTS if build and int(build[1]) <= LAST_BUILD_WITH_DEFAULTS else {}) | requested
    limits |= known({flag: effective.get(flag[2:].replace("-", "_")) for flag in DEFAULTS})
    return Speculation(
        active=active,
        method=METHODS.get(kind, kind),
        draft_path=None if draft is None else str(draft),
        depth=integer(limits.get("--spec-draft-n-max")),
        topk=1,
        min_probability=number(limits.get("--spec-draft-p-min")),
    )


def _steps(tokens: int, accepted: int) -> int:
    """The prompt gives the first token, and every later step gives one more than it accepts."""
    return max(tokens - 1 - accepted, 1)


def _drafting(chunks: Chunks) -> Drafting | None:
    timings = [chunk["timings"] for _, chunk in chunks if "timings" in chunk]
    # Totals so far, on every token: each rise is one step's. They are left out until something is drafted.
    totals = [(entry.get("draft_n", 0), entry.get("draft_n_accepted", 0)) for entry in timings]
    per_token = len(timings) > 1
    if not timings or timings[-1]["predicted_n"] < 2 or not (per_token or totals[-1][0]):
        return None
    rises = [(b[0] - a[0], b[1] - a[1]) for a, b in pairwise([(0, 0), *totals])]
    deepest = max(drafted for drafted, _ in rises)
    positions = [sum(kept > position for _, kept in rises) for position in range(deepest)]
    proposed, accepted = totals[-1]
    return Drafting(
        accepted, _steps(timings[-1]["predicted_n"], accepted), proposed, positions if per_token else None
    )
