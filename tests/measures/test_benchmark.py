from dataclasses import replace
from types import SimpleNamespace

import pytest

from orchestrator.lab.traffic import accept_length
from orchestrator_tools import toolbox
from orchestrator_tools.context import Site
from orchestrator_tools.engines.base import Generation
from orchestrator_tools.engines.drafts import Drafting
from orchestrator_tools.measures import benchmark
from orchestrator_tools.measures.benchmark import BenchmarkArgs, _size


def test_a_server_at_three_tokens_a_second_is_measured_in_under_a_minute():
    requests, tokens = _size(BenchmarkArgs(), Generation("", 16, 30, 0, 1.0, 6.0, None))
    assert requests >= 3
    assert requests * (1 + tokens / 3) < 60


@pytest.mark.parametrize("concurrency", [1, 2, 3, 8])
def test_a_slow_server_is_still_sent_every_prompt_that_was_drawn(concurrency):
    args = BenchmarkArgs(prompts=list("abcdefgh"), concurrency=concurrency)
    assert _size(args, Generation("", 16, 30, 0, 1.0, 6.0, None))[0] >= 8


@pytest.mark.parametrize(
    ("jitter", "age_s", "passes"),
    [(0, 600, 1), (0.05, 600, 4), (0.3, 600, 22), (0.3, 30, 5), (0.3, 5, 1)],
    ids=["steady", "until steady", "the whole budget", "a third of its age", "just started"],
)
def test_a_noisy_speed_is_measured_on_while_there_is_time(monkeypatch, jitter, age_s, passes):
    steps = range(40, 48)  # prompts differ in how well they are drafted, which is no noise
    seconds = [0.005 * count * (1 + jitter * (-1) ** count) for count in steps]
    one_pass = [
        Generation("", 128, 30, 0, 0, took, Drafting(127 - count, count, 3 * count))
        for count, took in zip(steps, seconds, strict=True)
    ]
    monkeypatch.setattr(benchmark, "_run", lambda *_: (one_pass, 2.0, False))
    api = SimpleNamespace(
        context=SimpleNamespace(host=SimpleNamespace(now=lambda: age_s)),
        server=SimpleNamespace(process=SimpleNamespace(started=0)),
    )
    assert len(benchmark._run_until_steady(api, [], 1)[0]) == 8 * passes


@pytest.mark.slow
def test_it_repeats_exactly_misses_the_cache_and_takes_its_arguments(context, make_lab):
    lab = make_lab("healthy")
    context = replace(context, site=Site(port=lab.port))

    def measure(**args):
        return toolbox.run_probe(context, "benchmark", {"requests": 4, "max_tokens": 64} | args)

    first, second = measure(), measure()
    assert (first["accept_length"], first["texts"]) == (second["accept_length"], second["texts"])
    assert (second["cache_hits"], second["counts_cached"], second["disturbed"]) == (0, False, False)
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
