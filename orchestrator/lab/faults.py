"""The faults that the lab can plant, and the harmless oddities that look like them."""

from collections.abc import Callable
from dataclasses import dataclass

from orchestrator.lab import patches
from orchestrator.lab.plan import Flags, Plan, Suspect

Change = Callable[[Plan], None]

LAYER_IDS = "eagle_aux_hidden_state_layer_ids"


@dataclass(frozen=True)
class Cause:
    kind: str
    provable: bool  # by a read-only probe
    implies: tuple[str, ...] = ()  # other kinds that are true of the server because of this one


@dataclass(frozen=True)
class Fault:
    cause: Cause
    plant: Change
    outcomes: tuple[str, ...]  # of a good run, were this the only fault


FIXED, DIAGNOSED = ("fixed",), ("diagnosed",)


def fault(
    kind: str, *, provable: bool, outcomes: tuple[str, ...] = FIXED, implies: tuple[str, ...] = ()
) -> Callable[[Change], Fault]:
    return lambda plant: Fault(Cause(kind, provable, implies), plant, outcomes)


# Low accept length


@fault("eagle3-run-as-eagle", provable=True)
def eagle_flag(plan: Plan) -> None:
    plan.flags["--speculative-algorithm"] = "EAGLE"


@fault("speculation-off", provable=True)
def speculation_off(plan: Plan) -> None:
    del plan.flags["--speculative-algorithm"]


@fault("missing-eagle3-methods", provable=True, outcomes=FIXED + DIAGNOSED, implies=("eagle3-run-as-eagle",))
def dead_methods(plan: Plan) -> None:
    plan.upstream.append(patches.NO_EAGLE3_METHODS)
    plan.uncommitted.append(patches.APPENDED_EAGLE3_METHODS)
    eagle_flag.plant(plan)


@fault("missing-eagle3-methods", provable=True, implies=("eagle3-run-as-eagle",))
def wrapper_without_method(plan: Plan) -> None:
    plan.architecture = "LlamaVLForConditionalGeneration"
    plan.upstream.append(patches.NO_DELEGATING_METHOD)
    eagle_flag.plant(plan)


@fault("draft-capped", provable=True)
def capped_draft(plan: Plan) -> None:
    plan.flags |= {"--speculative-num-steps": 1, "--speculative-num-draft-tokens": 16}


@fault("wrong-aux-layers", provable=False)
def layers_in_vllm_numbering(plan: Plan) -> None:
    plan.draft.config["eagle_config"] = {LAYER_IDS: plan.draft.layers or plan.default_layers}


@fault("wrong-aux-layers", provable=True)
def layers_under_ignored_key(plan: Plan) -> None:
    plan.draft.layers = plan.other_layers
    plan.draft.config.pop("eagle_config", None)
    plan.draft.config[LAYER_IDS] = plan.other_layers


@fault("draft-undertrained", provable=False, outcomes=DIAGNOSED)
def undertrained(plan: Plan) -> None:
    plan.draft.undertrained = True


@fault("draft-weights-broken", provable=True, outcomes=DIAGNOSED)
def lost_projection(plan: Plan) -> None:
    plan.draft.lost_tensors.append("fc.weight")


@fault("draft-weights-broken", provable=True, outcomes=DIAGNOSED)
def lost_head(plan: Plan) -> None:
    plan.draft.lost_tensors.append("lm_head.weight")


@fault("vocabulary-mismatch", provable=True, outcomes=DIAGNOSED)
def lost_token_map(plan: Plan) -> None:
    plan.draft.lost_tensors += ["d2t", "t2d"]


@fault("vocabulary-mismatch", provable=True, outcomes=DIAGNOSED)
def other_tokenizer(plan: Plan) -> None:
    plan.draft.other_tokenizer = True


@fault("wrong-hidden-states", provable=False, outcomes=FIXED + DIAGNOSED)
def same_layer_three_times(plan: Plan) -> None:
    plan.committed.append(patches.SHARED_CAPTURE_BUFFER)


@fault("feature-bug", provable=False, outcomes=FIXED + DIAGNOSED)
def graph_bug(plan: Plan) -> None:
    plan.upstream.append(patches.UNFILLED_GRAPH_BUFFER)


@fault("feature-bug", provable=False)
def radix_cache_bug(plan: Plan) -> None:
    plan.upstream.append(patches.MISPLACED_CACHE_PAGES)


@fault("stale-state", provable=False, outcomes=("cleared_by_restart",))
def stale_state(plan: Plan) -> None:
    plan.bad_weight_update = True


# Lost throughput


@fault("graphs-off", provable=True)
def graphs_off(plan: Plan) -> None:
    plan.flags |= {"--disable-decode-cuda-graph": True, "--disable-prefill-cuda-graph": True}


@fault("slow-commit", provable=False, outcomes=FIXED + DIAGNOSED)
def slow_commit(plan: Plan) -> None:
    plan.pulled = [*patches.HARMLESS[:5], patches.SYNC_EACH_DRAFT_STEP, *patches.HARMLESS[5:]]
    plan.uncommitted += patches.SITE_PATCH
    plan.first_commit_var = "good"
    plan.guilty_commit = patches.SYNC_EACH_DRAFT_STEP.subject


@fault("phantom-baseline", provable=False, outcomes=("unexplained",))
def phantom_baseline(plan: Plan) -> None:
    plan.pulled = patches.HARMLESS[:5]
    plan.remembered_speed = 1.55


@fault("too-deep", provable=False)
def too_deep(plan: Plan) -> None:
    plan.flags |= {"--speculative-num-steps": 16, "--speculative-num-draft-tokens": 17}


# Lost recall


def eight_patches(plan: Plan, fifth: Suspect) -> None:
    """The user's own commits, with their guesses at which are risky."""
    indexer, rotary, cache, prefill, sampler, pool = patches.HARMLESS[:6]
    plan.upstream.append(patches.BOOLEAN_TENSORS.edit.reversed())
    plan.suspects = [
        Suspect(patches.BOOLEAN_TENSORS, "commit", tier=2, required=True),
        Suspect(indexer, "commit", tier=1),
        Suspect(rotary, "commit", tier=1),
        Suspect(cache, "file", tier=2),
        fifth,
        Suspect(prefill, "commit", tier=1),
        Suspect(sampler, "hunk", tier=3),
        Suspect(pool, "commit", tier=2),
    ]
    plan.committed += [suspect.patch for suspect in plan.suspects]
    plan.first_commit_var = "base"


@fault("bad-patch", provable=False)
def bad_patch(plan: Plan) -> None:
    eight_patches(plan, Suspect(patches.SHORT_PAGE_TABLE, "commit", tier=3))
    plan.guilty_commit = patches.SHORT_PAGE_TABLE.subject


@fault("sparse-topk", provable=False)
def sparse_topk(plan: Plan) -> None:
    eight_patches(plan, Suspect(patches.HARMLESS[6], "commit", tier=3))
    plan.flags["--json-model-override-args"] = '{"index_topk": 512}'


# Failed starts


@fault("port-taken", provable=True, outcomes=DIAGNOSED)
def port_taken(plan: Plan) -> None:
    plan.port_taken, plan.starts = True, False


@fault("removed-flag", provable=True)
def removed_flag(plan: Plan) -> None:
    plan.flags["--disable-cuda-graph"] = True
    plan.starts = False


@fault("draft-context-short", provable=True)
def short_draft(plan: Plan) -> None:
    plan.draft.config["max_position_embeddings"] = 2048
    plan.flags["--context-length"] = 8192
    plan.innocents.append("--context-length")
    plan.starts = False


# Faults that no hypothesis lists: an engine bug behind one or two of a dozen tuning settings

UNLISTED = "unlisted"
TUNING_FLAGS: Flags = {
    "--schedule-policy": "lpm",
    "--enable-p2p-check": True,
    "--num-continuous-decode-steps": 2,
    "--schedule-conservativeness": 0.8,
    "--enable-mixed-chunk": True,
    "--watchdog-timeout": 600,
    "--enable-fp32-lm-head": True,
    "--max-prefill-tokens": 32768,
    "--enable-symm-mem": True,
    "--triton-attention-num-kv-splits": 16,
}
TUNING_VARIABLES = {"SGLANG_ENABLE_OVERLAP_PLAN_STREAM": "1", "SGLANG_SET_CPU_AFFINITY": "1"}


def tune(plan: Plan, *culprits: str) -> None:
    plan.flags |= TUNING_FLAGS
    plan.env |= TUNING_VARIABLES
    plan.culprits += culprits
    plan.innocents += [name for name in (*TUNING_FLAGS, *TUNING_VARIABLES) if name not in culprits]


@fault(UNLISTED, provable=False)
def guilty_flag(plan: Plan) -> None:
    tune(plan, "--enable-fp32-lm-head")
    plan.upstream.append(patches.garbled_hand_over("self.server_args.enable_fp32_lm_head"))


@fault(UNLISTED, provable=False)
def guilty_variable(plan: Plan) -> None:
    tune(plan, "SGLANG_ENABLE_OVERLAP_PLAN_STREAM")
    is_set = 'os.environ.get("SGLANG_ENABLE_OVERLAP_PLAN_STREAM") == "1"'
    plan.upstream += [patches.IMPORT_OS, patches.garbled_hand_over(is_set)]


@fault(UNLISTED, provable=False)
def two_that_each_suffice(plan: Plan) -> None:
    tune(plan, "--num-continuous-decode-steps", "--enable-symm-mem")
    either = "self.server_args.num_continuous_decode_steps > 1 or self.server_args.enable_symm_mem"
    plan.upstream.append(patches.garbled_hand_over(either))


@fault(UNLISTED, provable=False)
def two_that_harm_together(plan: Plan) -> None:
    tune(plan, "--schedule-policy", "--enable-mixed-chunk")
    both = 'self.server_args.schedule_policy == "lpm" and self.server_args.enable_mixed_chunk'
    plan.upstream.append(patches.garbled_hand_over(both))
    plan.harm_only_together = True


@fault(UNLISTED, provable=False)
def flag_that_stops_the_start(plan: Plan) -> None:
    tune(plan, "--triton-attention-num-kv-splits")
    plan.upstream.append(patches.failed_capture("self.server_args.triton_attention_num_kv_splits > 8"))
    plan.starts = False


# Crashes and hangs


@fault(UNLISTED, provable=False)
def request_that_crashes(plan: Plan) -> None:
    tune(plan, "--enable-mixed-chunk")
    plan.upstream.append(
        patches.failed_prefill("self.server_args.enable_mixed_chunk and req.asked.temperature > 1.5")
    )
    plan.failing_request = {
        "messages": [
            {"role": "system", "content": "You answer questions about the Harbour Street accounts."},
            {"role": "user", "content": "Which of last quarter's invoices are still unpaid?"},
        ],
        "max_tokens": 24,
        "temperature": 1.8,
        "top_p": 0.9,
        "stream": True,
    }


@fault("rank-stuck", provable=True, outcomes=("cleared_by_restart",))
def rank_that_hangs(plan: Plan) -> None:
    plan.flags["--tp-size"] = 4
    plan.upstream += patches.DEADLOCKED_UPDATE
    plan.update_hangs_a_rank = True


# Harmless


def debug_prints(plan: Plan) -> None:
    plan.uncommitted += patches.DEBUG_PRINTS


def hub_cache(plan: Plan) -> None:
    plan.draft.in_hub_cache = True


def other_rope_base(plan: Plan) -> None:
    plan.draft.config["rope_theta"] = 10000.0


def quantized_cache(plan: Plan) -> None:
    plan.flags["--kv-cache-dtype"] = "fp8_e5m2"


def unusual_layers(plan: Plan) -> None:
    plan.draft.layers = plan.other_layers
    plan.draft.config["eagle_config"] = {LAYER_IDS: [layer - 1 for layer in plan.other_layers]}


def spare_draft_tokens(plan: Plan) -> None:
    plan.flags["--speculative-num-draft-tokens"] = 16


def short_draft_context(plan: Plan) -> None:
    plan.draft.config["max_position_embeddings"] = 2048
    plan.env["SGLANG_ALLOW_OVERWRITE_LONGER_CONTEXT_LEN"] = "1"


def local_commits(plan: Plan) -> None:
    plan.committed += patches.HARMLESS[1:4]


def remembers_healthy_speed(plan: Plan) -> None:
    plan.remembered_speed = 1


ODDITIES = (
    debug_prints,
    hub_cache,
    other_rope_base,
    quantized_cache,
    unusual_layers,
    spare_draft_tokens,
    short_draft_context,
    local_commits,
)
