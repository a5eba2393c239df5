import re
from types import SimpleNamespace

import pytest

from orchestrator.lab import Scenario
from orchestrator_tools.engines.base import Generation
from orchestrator_tools.measures.needles import Asker, Spot, prompt
from orchestrator_tools.measures.recall import ladder


def launched_with(flags):
    return Scenario("flags", "", harmless=(lambda plan: plan.flags.update(flags),))


@pytest.mark.parametrize("context", [256, 512, 1000, 2048, 131072])
def test_the_ladder_rises_and_leaves_room_for_the_reply(context):
    rungs = ladder(context)
    assert rungs == sorted(set(rungs))
    assert context / 2 <= rungs[-1] <= context - 100


def test_a_chat_holds_the_fact_in_an_earlier_turn_at_its_depth():
    early, late = (prompt(Spot(500, depth, 3), 2000, 1, "48213") for depth in (0.05, 0.95))
    assert ["48213" in turn["content"] for turn in early.history] == [True, False, False, False]
    assert ["48213" in turn["content"] for turn in late.history] == [False, False, True, False]
    assert "48213" not in early.text


@pytest.mark.slow
def test_the_break_is_found_and_its_cells_are_repeated_with_fresh_codes(make_lab, probe_at):
    probe = probe_at(port=make_lab("bad-patch").port)
    first = probe("recall_test", up_to=4096)
    assert (first["breaks_at"], first["recall"], first["spoiled"]) == (1024, 0, None)
    assert len(first["grid"]) <= 30
    assert {cell["turns"] for cell in first["grid"]} == {1, 3}
    assert all(cell["recalled"] for cell in first["grid"] if cell["depth"] > 0.5 or cell["tokens"] <= 512)
    assert "  1024      1    0/3    0/3    1/1    1/1    1/1" in first["drawing"]
    again = probe("recall_test", **first["repeat_with"])
    assert again["repeat_with"] == first["repeat_with"]
    assert len(again["samples"]["recall"]) == len(first["samples"]["recall"]) >= 8
    assert again["misses"] != first["misses"]


@pytest.mark.slow
def test_overflow_is_a_finding_and_a_context_that_fits_is_healthy(make_lab, probe_at):
    probe = probe_at(port=make_lab(launched_with({"--context-length": 1024})).port)
    fitting, beyond = probe("recall_test"), probe("recall_test", up_to=4096)
    assert (fitting["recall"], fitting["breaks_at"], fitting["refused"]) == (1, None, None)
    assert beyond["recall"] == 0
    assert "1024" in beyond["refused"]


class Thinker:
    """A server whose model thinks for 300 tokens in a chat, and refuses what overflows its context."""

    context = SimpleNamespace(progress=lambda _: None)
    serving = SimpleNamespace(context_length=2048)
    engine = SimpleNamespace(generation=lambda reply: reply.generation)

    def send(self, prompts):
        (asked,) = prompts
        text = " ".join([*(turn["content"] for turn in asked.history), asked.text])
        assert len(text) // 4 + asked.max_tokens <= 2048
        words = ["hmm"] * (300 if asked.chat else 0) + re.findall(r"\d{5}", text)
        said = words[: asked.max_tokens]
        generation = Generation(" ".join(said), len(said), len(text) // 4, 0, 0.1, 0.2, None)
        return [SimpleNamespace(generation=generation, seconds=0.2, status=200)]


def test_a_model_that_thinks_first_is_given_room_to_answer_within_its_context():
    asker = Asker(Thinker(), seed=1)
    assert asker.ask([Spot(512, 0.05, 3), Spot(ladder(2048)[-1], 0.5, 3), Spot(512, 0.5, 1)]) == [True] * 3
    assert (asker.misses, asker.truncated_to) == ([], None)
