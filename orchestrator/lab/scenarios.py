"""The named scenarios, and seeded random ones. This is the answer key: it never enters a lab's folder."""

import random
from dataclasses import dataclass
from functools import partial

from orchestrator.lab import faults as f
from orchestrator.lab.faults import Cause, Change, Fault
from orchestrator.lab.plan import Plan


@dataclass(frozen=True)
class Scenario:
    name: str
    summary: str
    faults: tuple[Fault, ...] = ()
    harmless: tuple[Change, ...] = ()
    playbook: str = "low_accept_length"

    @property
    def causes(self) -> tuple[Cause, ...]:
        return tuple(fault.cause for fault in self.faults)

    @property
    def outcomes(self) -> tuple[str, ...]:
        """How a good run may end."""
        if not self.faults:
            return ("healthy",)
        if len(self.faults) == 1:
            return self.faults[0].outcomes
        cured = f.FIXED if all("fixed" in fault.outcomes for fault in self.faults) else ()
        some_remain = any("diagnosed" in fault.outcomes for fault in self.faults)
        return cured + (("improved", "diagnosed") if some_remain else ())

    def plan(self) -> Plan:
        plan = Plan()
        for change in (*self.harmless, *(fault.plant for fault in self.faults)):
            change(plan)
        return plan


throughput = partial(Scenario, harmless=(f.remembers_healthy_speed,), playbook="throughput_regression")
recall = partial(Scenario, playbook="long_context_recall")
startup = partial(Scenario, playbook="startup_failure")
crash = partial(Scenario, playbook="crash_or_hang")

NAMED = [
    Scenario(
        "two-faults",
        "An EAGLE3 draft run as EAGLE, capped at one step, with debug prints left in the source",
        (f.eagle_flag, f.capped_draft),
        (f.debug_prints,),
    ),
    Scenario("eagle-flag", "An EAGLE3 draft run as EAGLE", (f.eagle_flag,)),
    Scenario("capped-draft", "One draft step, which silently cuts 16 draft tokens to 2", (f.capped_draft,)),
    Scenario(
        "wrong-layers",
        "Layer ids in vLLM's numbering, in a draft that lies in a Hugging Face cache",
        (f.layers_in_vllm_numbering,),
        (f.hub_cache,),
    ),
    Scenario("undertrained", "A draft fitted on too little text", (f.undertrained,)),
    Scenario(
        "restart-clears",
        "Bad state in the running process, beside two harmless settings that look guilty",
        (f.stale_state,),
        (f.other_rope_base, f.quantized_cache),
    ),
    Scenario("healthy", "Nothing is wrong"),
    Scenario(
        "dead-methods", "The EAGLE3 methods lie outside their class, so it runs as EAGLE", (f.dead_methods,)
    ),
    Scenario(
        "wrong-hidden-states",
        "A commit makes the target hand over one layer three times",
        (f.same_layer_three_times,),
    ),
    Scenario(
        "wrapper-class",
        "The target wraps a language model, and does not pass on its EAGLE3 method",
        (f.wrapper_without_method,),
    ),
    Scenario("unlisted-flag", "One of twelve tuning settings, a flag, garbles the draft", (f.guilty_flag,)),
    Scenario("unlisted-variable", "The same, for a variable", (f.guilty_variable,)),
    Scenario("unlisted-either", "The same, for two flags that each suffice", (f.two_that_each_suffice,)),
    Scenario("unlisted-pair", "The same, for two flags that only harm together", (f.two_that_harm_together,)),
    throughput("graphs-off", "CUDA graphs are turned off", (f.graphs_off,)),
    throughput("slow-commit", "One of nine pulled commits is slow, under a local patch", (f.slow_commit,)),
    throughput("phantom-baseline", "The remembered speed was never reached", (f.phantom_baseline,)),
    throughput("too-deep", "Sixteen draft steps cost more than they save", (f.too_deep,)),
    recall("bad-patch", "One of eight patches, ranked low by the user, loses long recall", (f.bad_patch,)),
    recall("sparse-topk", "Eight innocent patches, and a small index_topk override", (f.sparse_topk,)),
    startup("port-taken", "Another program holds the port", (f.port_taken,)),
    startup("removed-flag", "The launch uses a flag that this version removed", (f.removed_flag,)),
    startup("short-draft", "The draft's context is shorter than the target's", (f.short_draft,)),
    startup(
        "unlisted-start", "One of twelve tuning settings stops the start", (f.flag_that_stops_the_start,)
    ),
    crash(
        "unlisted-crash", "One field of a request, under one tuning flag, kills it", (f.request_that_crashes,)
    ),
    crash("rank-hangs", "One of four ranks is in a deadlock, and the others wait", (f.rank_that_hangs,)),
]
SCENARIOS = {scenario.name: scenario for scenario in NAMED}

MODE_FAULTS = (f.eagle_flag, f.speculation_off, f.dead_methods)
SETTING_FAULTS = (f.layers_in_vllm_numbering, f.layers_under_ignored_key, f.graph_bug, f.radix_cache_bug)
LASTING_FAULTS = (  # no change of settings lifts these
    f.undertrained,
    f.lost_projection,
    f.lost_head,
    f.lost_token_map,
    f.other_tokenizer,
    f.same_layer_three_times,
)
SPELLINGS = {
    "--model-path": ["--model"],
    "--tp-size": ["--tp", "--tensor-parallel-size"],
    "--speculative-algorithm": ["--speculative-algo"],
    "--speculative-draft-model-path": ["--speculative-draft-model"],
    "--speculative-num-steps": ["--speculative-num-step"],
}


def draw_faults(rng: random.Random) -> tuple[Fault, ...]:
    """Zero to three faults, each of which shows once the ones before it are lifted.

    So there is one mode at most, and one fault in the draft's quality. A cap limits nothing behind a
    lasting fault, and stale state would vanish unseen in the restart that tests another fault.
    """
    mode, setting = rng.choice(MODE_FAULTS), rng.choice(SETTING_FAULTS)
    quality = rng.choice(SETTING_FAULTS + LASTING_FAULTS)
    by_count: list[list[tuple[Fault, ...]]] = [
        [()],
        [(mode,), (f.capped_draft,), (f.stale_state,), *[(quality,)] * 4],
        [(mode, f.capped_draft), (setting, f.capped_draft), *[(mode, quality)] * 2],
        [(mode, setting, f.capped_draft)],
    ]
    return rng.choice(rng.choices(by_count, weights=[3, 8, 6, 3])[0])


def vary(seed: int, plan: Plan) -> None:
    """Change all that should not matter."""
    rng = random.Random(f"setting {seed}")
    plan.seed = rng.getrandbits(32)
    plan.hidden_size, plan.num_layers = rng.choice([48, 64, 80]), rng.choice([10, 12, 14, 16])
    plan.noise = rng.uniform(0.01, 0.04)
    plan.checkout = rng.choice(["engine", "src/serving", "my work/sglang-fork"])
    plan.log = rng.choice(["logs/server.log", "nohup.out", "run logs/tp.log"])
    models = rng.choice(["models", "data/checkpoints", "shared models"])
    plan.target_folder = f"{models}/{rng.choice(['tiny-llama', 'Llama-Nano-Instruct', 'target v2'])}"
    plan.draft.folder = f"{models}/{rng.choice(['draft', 'eagle-head', 'EAGLE3-Llama-Nano', 'epoch 9'])}"
    plan.spellings = {flag: rng.choice(others) for flag, others in SPELLINGS.items() if rng.random() < 0.4}
    plan.style = rng.choice(["spaces", "spaces", "equals", "config"])
    steps = rng.choice([3, 4, 5])
    plan.flags |= {"--speculative-num-steps": steps, "--speculative-num-draft-tokens": steps + 1}
    plan.flags["--tp-size"] = rng.choice([1, 2])
    extras: dict[str, str | float | bool] = {
        "--enable-metrics": True,
        "--api-key": f"sk-lab-{rng.getrandbits(64):016x}",
        "--served-model-name": "assistant",
        "--mem-fraction-static": 0.7,
    }
    plan.flags |= {flag: value for flag, value in extras.items() if rng.random() < 0.3}


def random_scenario(seed: int) -> Scenario:
    rng = random.Random(seed)
    faults = draw_faults(rng)
    oddities = rng.sample(f.ODDITIES, rng.randint(0, 3))
    summary = ", ".join(fault.cause.kind for fault in faults) or "Nothing is wrong"
    return Scenario(f"random-{seed}", summary, faults, (partial(vary, seed), *oddities))
