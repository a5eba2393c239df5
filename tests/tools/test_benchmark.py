from dataclasses import replace

import pytest

from orchestrator.lab.traffic import accept_length
from orchestrator_tools import toolbox
from orchestrator_tools.context import Site
from orchestrator_tools.engines.base import Generation
from orchestrator_tools.measures.benchmark import BenchmarkArgs, _size


def test_a_server_at_three_tokens_a_second_is_measured_in_under_a_minute():
    requests, tokens = _size(BenchmarkArgs(), Generation("", 16, 30, 0, 1.0, 6.0, None))
    assert requests >= 3
    assert requests * (1 + tokens / 3) < 60


@pytest.mark.parametrize("concurrency", [1, 2, 3, 8])
def test_a_slow_server_is_still_sent_every_prompt_that_was_drawn(concurrency):
    args = BenchmarkArgs(prompts=list("abcdefgh"), concurrency=concurrency)
    assert _size(args, Generation("", 16, 30, 0, 1.0, 6.0, None))[0] >= 8


@pytest.mark.slow
def test_it_repeats_exactly_misses_the_cache_and_takes_its_arguments(context, make_lab):
    lab = make_lab("healthy")
    context = replace(context, site=Site(port=lab.port))

    def measure(**args):
        return toolbox.run_probe(context, "benchmark", {"requests": 4, "max_tokens": 64} | args)

    first, second = measure(), measure()
    assert (first["accept_length"], first["texts"]) == (second["accept_length"], second["texts"])
    assert (second["cache_hits"], second["disturbed"]) == (0, False)
    assert first["accept_length"] == pytest.approx(1 + sum(first["by_position"]), abs=0.01)
    assert first["accept_length"] == pytest.approx(accept_length(lab.port, ""), rel=0.2)
    assert measure(temperature=1.5)["texts"] != first["texts"]
    long = measure(prompts=["Say hello."], prompt_tokens=1000, concurrency=2)
    assert long["prompt_tokens"] == pytest.approx(1000, rel=0.15)
    assert "4 of your chat prompts" in long["workload"]
    question = {"role": "user", "content": "Say hello."}
    alone = measure(prompts=[[question]], requests=1)
    briefed = measure(prompts=[[{"role": "system", "content": "Be brief. " * 30}, question]], requests=1)
    assert briefed["prompt_tokens"] > alone["prompt_tokens"] + 50
