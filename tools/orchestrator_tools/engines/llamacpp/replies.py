"""What llama-server's routes answer, in the words of `base`."""

import re
from itertools import pairwise
from typing import Any

from orchestrator_tools.engines.base import FlagValue, Serving, Speculation
from orchestrator_tools.engines.common import integer, known, number
from orchestrator_tools.engines.drafts import Drafting
from orchestrator_tools.engines.http import Get, dig, json_body
from orchestrator_tools.engines.llamacpp import logs
from orchestrator_tools.engines.llamacpp.settings import METHODS, attention_backend
from orchestrator_tools.engines.load import Load
from orchestrator_tools.engines.metrics import Metrics
from orchestrator_tools.engines.reply import Chunks

# In b9222 no route or log line gives these. Later builds changed them, so there they are unknown.
LAST_BUILD_WITH_DEFAULTS = 9222
DEFAULTS = {"--spec-draft-n-max": 16, "--spec-draft-p-min": 0.75}


def serving(get: Get, log: str, requested: dict[str, FlagValue]) -> Serving:
    props, slots = json_body(get("/props")), json_body(get("/slots"))
    context = dig(props, "default_generation_settings", "n_ctx")
    effective = known(
        logs.logged_settings(log)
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
        total_context=effective.get("ctx_size"),
        max_running=effective.get("parallel"),
        prefix_cache=bool(requested.get("--cache-prompt", True)) and "--no-cache-prompt" not in requested,
        truncates_prompts=False,
        kv_cache_type="/".join(dict.fromkeys(map(str, caches))),
        threads=effective.get("threads") or max(integer(requested.get("--threads")) or 0, 0) or None,
        ranks=1,
        attention_backend=attention_backend(requested.get("--flash-attn")),
        speculation=speculation,
        effective=effective,
    )


def load(get: Get) -> Load:
    metrics = Metrics(get("/metrics"))
    running = metrics.total("llamacpp:requests_processing")
    if running is None and isinstance(slots := json_body(get("/slots")), list):
        running = sum(bool(dig(slot, "is_processing")) for slot in slots)
    return Load(
        running=running,
        waiting=metrics.total("llamacpp:requests_deferred"),
        generated_tokens=metrics.count("llamacpp:tokens_predicted_total"),
        drafting=metrics.drafting("llamacpp"),
    )


def drafting(chunks: Chunks) -> Drafting | None:
    timings = [chunk["timings"] for chunk in chunks if "timings" in chunk]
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
        accepted, logs.steps(timings[-1]["predicted_n"], accepted), proposed, positions if per_token else None
    )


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
        active = logs.SPECULATING in log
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
