"""Servers that the lab cannot be: other engines, methods and checkpoints, with invented figures."""

from dataclasses import replace

import pytest

from orchestrator.playbook import loader
from orchestrator.views.headlines import headline
from orchestrator_tools.drafts.check import DraftArgs, examine
from orchestrator_tools.engines import ENGINES
from orchestrator_tools.engines.base import Command, Running, Serving
from tests.support.checkpoints import DRAFT, GGUF, TARGET, like
from tests.support.paper import PaperWorld, run_playbook


class Engine(PaperWorld):
    """Its `flags` are the settings of its restarts. The adapter and the draft's check are the real ones."""

    def __init__(self, engine, speculation, measure, draft=DRAFT, log="", **server):
        super().__init__(lambda flags, starts: 1)
        self.engine, self.draft, self.benchmark, self.log = ENGINES[engine], draft, measure, log
        self.speculation = {"active": True, "draft_path": "/draft", "depth": 4, "topk": 1} | speculation
        self.server = {
            "engine": engine,
            "running": True,
            "version": "1.0.1",
            "port": 1,
            "pid": 2,
            "fakes": [],
        }
        self.server |= {"model_path": "/target", "state_dir": "/state", "context_length": 8192} | server

    def apply(self, lane, change):
        args = change.call.args
        as_flags = change.call.model_copy(
            update={"args": args | {"set": args.get("set", {}) | args.get("settings", {})}}
        )
        return super().apply(lane, replace(change, call=as_flags))

    def _result(self, call):
        if call.tool == "benchmark":
            figures = self.benchmark(self.flags, call.args)
            shares = figures.get("by_position", [0])
            usual = {"accept_length": 1 + sum(shares), "accept_rate": sum(shares) / 4, "drafted_per_step": 4}
            return usual | {"tok_s": 100, "prompt_tokens": 40, "repeat_with": {"max_tokens": 9}} | figures
        speculation = self.speculation | {"aux_layers": self.flags.get("captured_layers")}
        serving = Serving(**self.server, speculation=speculation)
        if call.tool == "server_inspect":
            settings = self.engine.settings(Running(Command([], {}), {}, serving))
            return self.server | serving.model_dump() | {"settings": settings.model_dump()}
        if call.tool not in ("model_inspect", "draft_check"):
            return None
        draft = TARGET if "/target" in call.key or speculation["draft_path"] is None else self.draft
        if draft and call.tool == "draft_check":
            return examine(self.engine, serving, self.log, TARGET, draft, DraftArgs(**call.args)).model_dump()
        return draft and draft.model_dump()


def investigate(world, **variables):
    text, playbook = loader.read("low_accept_length")
    summary, statuses = run_playbook(world, text, loader.bind(playbook, {}) | variables)
    return {each.id for each in summary.hypotheses if each.cause}, statuses


def always(*shares, **more):
    return lambda flags, args: {"by_position": list(shares), **more}


@pytest.mark.parametrize("engine", ["sglang", "vllm", "llamacpp"])
def test_ngram_has_no_draft_to_blame_or_to_switch(engine):
    world = Engine(engine, {"method": "ngram", "draft_path": None}, always(0.2, 0.1, 0, 0))
    assert investigate(world)[0] == set()
    assert not any(world.launches)


def test_a_draft_that_cannot_be_read_is_neither_switched_blindly_nor_called_undertrained():
    world = Engine("sglang", {"method": "eagle3"}, always(0.05, 0, 0, 0), draft=None)
    assert investigate(world)[0] == set()
    assert "speculation" not in " ".join(world.launches)


def test_llama_servers_default_threshold_is_no_proof_and_a_confident_draft_is_not_undertrained():
    speculation = {"method": "draft", "depth": 16, "min_probability": 0.75}
    found, statuses = investigate(
        Engine("llamacpp", speculation, always(0.42, 0.2, accept_rate=0.82, drafted_per_step=0.8), GGUF)
    )
    assert (found, statuses["drafting-suppressed"], statuses["vocabulary-mismatch"]) == (
        set(),
        "ruled_out",
        "ruled_out",
    )


def test_a_draft_that_llama_server_refused_is_a_vocabulary_mismatch():
    refusal = "E srv load_model: failed to initialize speculative decoding context"
    world = Engine("llamacpp", {"active": False}, always(accept_rate=None), GGUF, log=refusal)
    assert (investigate(world)[0], world.launches) == ({"vocabulary-mismatch"}, [])


def test_long_prompts_of_the_users_get_the_context_experiment():
    def measure(flags, args):
        if "prompts" not in args:
            return {"by_position": [0.8, 0.6, 0.4, 0.3]}
        lifted = "context" in flags.get("draft_path", "")
        return {"by_position": [0.8, 0.6, 0.4, 0.3] if lifted else [0.2, 0, 0, 0], "prompt_tokens": 5000}

    world = Engine("vllm", {"method": "eagle3"}, measure)
    found, statuses = investigate(world, prompts=["long"])
    assert (found, statuses["draft-context-short"]) == ({"draft-context-short"}, "confirmed")
    assert world.flags == {"draft_path": "/state/drafts/1-2-context"}


def test_poor_logged_traffic_blames_neither_a_cap_nor_batching_when_the_users_prompts_are_fine():
    def measure(flags, args):
        return {"by_position": [0.9, 0.8, 0.7, 0.6] if "prompts" in args else [0.7, 0.4, 0.1, 0]}

    world = Engine("sglang", {"method": "eagle3"}, measure, logged_accept_length=1.4)
    assert (investigate(world, prompts=["mine"])[0], world.launches) == (set(), [])


@pytest.mark.parametrize(
    ("model_class", "ids"), [("DeepseekV3ForCausalLM", [2, 16, 29]), ("LlamaForCausalLM", [1, 15, 28])]
)
def test_layer_ids_are_read_in_the_numbering_of_the_targets_class(model_class, ids):
    draft = like(DRAFT, eagle_config={"eagle_aux_hidden_state_layer_ids": ids})
    world = Engine("sglang", {"method": "eagle3"}, always(0.4, 0.1, 0, 0), draft, model_class=model_class)
    found, statuses = investigate(world, trained_layers=[2, 16, 29])
    assert (found, statuses["wrong-aux-layers"]) == ({"draft-undertrained"}, "ruled_out")


def test_a_proved_mismatch_whose_repair_gains_nothing_is_not_named_beside_the_last_resort():
    world = Engine("sglang", {"method": "eagle3"}, always(0.4, 0.1, 0, 0))
    assert investigate(world, trained_layers=[3, 16, 29])[0] == {"draft-undertrained"}


def test_one_step_of_mtp_at_88_percent_is_healthy():
    world = Engine("sglang", {"method": "eagle", "draft_path": None, "depth": 1}, always(0.88))
    text, playbook = loader.read("low_accept_length")
    summary, _ = run_playbook(world, text, loader.bind(playbook, {}))
    assert (summary.outcome, world.launches) == ("healthy", [])


def test_a_log_a_little_under_the_threshold_is_not_healthy():
    world = Engine("sglang", {"method": "eagle3"}, always(0.8, 0.6, 0.5), logged_accept_length=1.82)
    assert investigate(world)[1]["traffic-unlike-training"] == "suspected"


def test_the_headline_says_when_only_the_log_shows_the_symptom():
    world = Engine("sglang", {"method": "eagle3"}, always(0.8, 0.6, 0.5), logged_accept_length=1.2)
    text, playbook = loader.read("low_accept_length")
    summary, _ = run_playbook(world, text, loader.bind(playbook, {}))
    assert headline(summary) == "Unexplained: our measure is healthy, but other evidence shows the symptom."


def test_a_proved_fault_is_tested_though_the_log_is_worse_than_our_healthy_figure():
    def measure(flags, args):
        return {"by_position": [0.8, 0.7, 0.5] if flags.get("captured_layers") else [0.7, 0.4, 0.21]}

    draft = like(DRAFT, eagle_config={"eagle_aux_hidden_state_layer_ids": [2, 16, 29]})
    world = Engine("sglang", {"method": "eagle3"}, measure, draft, logged_accept_length=1.82)
    assert investigate(world, trained_layers=[2, 16, 29])[1]["wrong-aux-layers"] == "confirmed"


def test_unusual_layers_under_a_middling_draft_are_a_lead_over_the_threshold_too():
    draft = like(DRAFT, eagle_config={"eagle_aux_hidden_state_layer_ids": [0, 1, 2]})
    world = Engine("sglang", {"method": "eagle3"}, always(0.65, 0.3, 0.15), draft)
    assert (investigate(world)[1]["wrong-aux-layers"], world.launches) == ("suspected", [])


def test_a_cost_that_nothing_measured_is_not_ruled_out():
    world = Engine("llamacpp", {"method": "ngram", "draft_path": None, "depth": 48}, always(0.9, 0.8))
    assert investigate(world)[1]["speculation-does-not-pay"] == "skipped"


def test_the_usual_layers_are_tried_first():
    def measure(flags, args):
        return {"by_position": [0.8, 0.7, 0.5] if flags.get("captured_layers") == [2, 16, 29] else [0.1]}

    draft = like(DRAFT, eagle_config={"eagle_aux_hidden_state_layer_ids": [0, 1, 2]})
    world = Engine("sglang", {"method": "eagle3"}, measure, draft)
    assert (investigate(world)[0], len(world.launches)) == ({"wrong-aux-layers"}, 3)  # there, back and there


def test_a_costly_draft_is_named_though_its_accept_length_is_good():
    speculation = {"method": "draft", "depth": 16, "min_probability": 0}
    world = Engine(
        "llamacpp", speculation, always(0.9, 0.8, 0.7, drafted_per_step=16), like(GGUF, size_bytes=40)
    )
    text, playbook = loader.read("low_accept_length")
    summary, _ = run_playbook(world, text, loader.bind(playbook, {}))
    (lead,) = [each for each in summary.hypotheses if each.status == "suspected"]
    assert (lead.id, world.launches) == ("speculation-does-not-pay", [])
    assert "at best 0.46 times" in lead.reason and "throughput_regression" in lead.remedy
    assert "with a lead" in headline(summary)


def test_a_cause_reached_by_elimination_is_called_a_guess():
    world = Engine("sglang", {"method": "eagle3"}, always(0.4, 0.1, 0, 0))
    text, playbook = loader.read("low_accept_length")
    summary, _ = run_playbook(world, text, loader.bind(playbook, {}) | {"trained_layers": [2, 16, 29]})
    assert [each.id for each in summary.hypotheses if each.guess] == ["draft-undertrained"]
    assert "guess" in headline(summary) and "a cause was found" not in headline(summary)
