import pytest

from orchestrator_tools.measures.latency.prefixes import changing_prefix
from orchestrator_tools.measures.workload import PROMPTS, filler

RULES = " ".join(filler(600, 0))


def chat(system, question):
    return [{"role": "system", "content": system}, {"role": "user", "content": question}]


def test_a_clock_before_the_shared_text_is_shown_where_it_is():
    words = changing_prefix([chat(f"It is 09:1{n}. {RULES}", question) for n, question in enumerate(PROMPTS)])
    assert "character 11, 'It is 09:10." in words


@pytest.mark.parametrize(
    "prompts",
    [
        PROMPTS,
        [RULES] * 3,
        [chat(f"{RULES} It is 09:1{n}.", question) for n, question in enumerate(PROMPTS)],
        [f"{' '.join(filler(900, n))} Summarize this." for n in range(4)],
    ],
    ids=["unrelated", "identical", "the clock comes last", "documents"],
)
def test_prompts_that_lose_nothing_are_left_alone(prompts):
    assert changing_prefix(prompts) is None
