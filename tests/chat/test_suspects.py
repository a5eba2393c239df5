import pytest

from orchestrator.chat import suspects
from orchestrator.planners.functions import Hypotheses

THREE = [(1, "the indexer patch"), (1, "RoPE scaling"), (2, "FP8 KV cache")]


@pytest.mark.parametrize(
    "shape",
    [
        "Tier 1\n- {}\n- {}\nTier 2\n- {}",
        "\ufeffTier 1:\r\n1. {}\r\n2. {}\r\n\r\nTier 2:\r\n3. {}\r\n",
        "My list:\n\n## Tier 1 \u2014 most likely\n\n* {}\n* {}\n\n## Tier 2\n* {}\n\nStart at the top.",
        "**TIER I (likely)**\n• {}\n• {}\n---\n**TIER II (less so)**\n•\t{}",
        "🔴 High risk\n1) {}\n2) {}\n🟡 Medium risk\n3) {}",
        "1. High priority\n   - {}\n   - {}\n2. Medium priority\n   - {}",
        "Most likely:\n{}\n{}\n\nPossible:\n{}\n\nThanks!",
        "Tier 1: {}, {}\nTier 2: {}\n\nWhat do you think?",
        "P0: {}; {}\nP1: {}",
        "- [high] {}\n- [high] {}\n- [medium] {}",
        "- {} (tier 1)\n- {} (tier 1)\n- {} (tier 2)",
        "| Tier | Suspect |\n|---|---|\n| Tier 1 | {} |\n| Tier 1 | {} |\n| Tier 2 | {} |",
        "> Tier 1 to revert first\n> - [ ] {}\n> - [ ] {}\n> Tier 2\n> - [ ] {}\nAlready ruled out:\n- disk",
        "=== Tier A ===\n 9. {}\n10. {}\n=== Tier B ===\na) {}",
    ],
)
def test_a_list_is_read_however_it_is_written(shape):
    assert suspects.find(shape.format(*(claim for _, claim in THREE))) == THREE


def test_what_is_indented_under_an_item_belongs_to_it():
    text = (
        "High risk\n- High memory use\n  in the scheduler\n    - since Monday\nLow risk\n- low-rank adapters"
    )
    assert suspects.find(text) == [
        (1, "High memory use in the scheduler; since Monday"),
        (3, "low-rank adapters"),
    ]


@pytest.mark.parametrize(
    "text",
    [
        "High latency since Monday.\nLow accept length too.",
        "Steps:\n1. start the server\n2. send a request",
        "Tier 1 is what I would look at",
        "high: 3.1\nlow: 1.1",
        "p50: 120 ms\np99: 900 ms",
        "Maybe: it is the draft, though I have not looked at its config yet",
    ],
)
def test_ordinary_talk_is_no_list(text):
    assert suspects.find(text) == []


def test_ids_are_valid_and_distinct_and_a_known_claim_keeps_its_id():
    found = suspects.find(
        f"Tier 1\n- KV cache is FP8 here\n- KV cache is FP8 there\n- 索引 ../x\n- {'y' * 900}"
    )
    made = suspects.entries(found, {"kv-cache-fp8": "KV cache is FP8 there"})
    assert [each.id for each in Hypotheses(items=made).items] == [
        "kv-cache-fp8-2",
        "kv-cache-fp8",
        "索引-x",
        "y" * 24,
    ]
