"""Typed settings: into each engine's flags, back out of them, and what a change takes away."""

import json
import shlex

import pytest

from orchestrator_tools.engines import ENGINES
from orchestrator_tools.engines.base import Command, Running, Serving, Speculation
from orchestrator_tools.engines.options import Catalog
from orchestrator_tools.engines.settings import Settings, losses
from orchestrator_tools.errors import ToolError

PROGRAMS = {"sglang": "sglang serve", "vllm": "vllm serve", "llamacpp": "llama-server"}
HELPS = {"sglang": "sglang-1.0.1", "vllm": "vllm-0.35.0", "llamacpp": "llamacpp-b9222"}
EAGLE3 = "--speculative-algorithm EAGLE3 --speculative-draft-model-path D"
CHAIN = "--speculative-num-steps {} --speculative-eagle-topk 1 --speculative-num-draft-tokens {}"
TREE = "--speculative-num-steps {} --speculative-eagle-topk 4 --speculative-num-draft-tokens {}"
VLLM_DRAFT = """-sc '{"method": "eagle3", "model": "D", "num_speculative_tokens": %d}'"""


def running(engine, flags, **serving):
    return Running(Command(shlex.split(f"{PROGRAMS[engine]} {flags}"), {}), {}, Serving(**serving))


def flags_of(engine, command):
    return shlex.join(command.argv).removeprefix(PROGRAMS[engine]).strip()


@pytest.mark.parametrize(
    ("engine", "before", "settings", "after"),
    [
        (
            "sglang",
            f"M {EAGLE3} {CHAIN.format(1, 2)}",
            {"draft_depth": 3},
            f"M {EAGLE3} {CHAIN.format(3, 4)}",
        ),
        (
            "sglang",
            f"M {EAGLE3} {CHAIN.format(7, 8)}",
            {"draft_depth": 2},
            f"M {EAGLE3} {CHAIN.format(2, 3)}",
        ),
        ("sglang", f"M {EAGLE3}", {"draft_depth": 3}, f"M {EAGLE3} {CHAIN.format(3, 4)}"),
        ("sglang", f"M {EAGLE3} {TREE.format(5, 8)}", {"draft_depth": 3}, f"M {EAGLE3} {TREE.format(3, 8)}"),
        ("sglang", f"M {EAGLE3} {TREE.format(5, 8)}", {"draft_depth": 1}, f"M {EAGLE3} {TREE.format(1, 5)}"),
        (
            "sglang",
            "M --speculative-algorithm DFLASH --speculative-dflash-block-size 4",
            {"draft_depth": 7},
            "M --speculative-algorithm DFLASH --speculative-num-draft-tokens 8",
        ),
        ("sglang", f"M {EAGLE3} {CHAIN.format(1, 2)} --tp 2", {"speculation": "off"}, "M --tp 2"),
        ("sglang", "M", {"speculation": "mtp"}, "M --speculative-algorithm NEXTN"),
        ("sglang", "M", {"cuda_graphs": False}, "M --disable-decode-cuda-graph --disable-prefill-cuda-graph"),
        ("sglang", "M --cuda-graph-backend-decode disabled", {"cuda_graphs": True}, "M"),
        ("sglang", "M --enable-hicache", {"prefix_cache": False}, "M --disable-radix-cache"),
        ("sglang", "M --dp-size 8", {"max_running": 64}, "M --dp-size 8 --max-running-requests 8"),
        ("sglang", "M --attn-dp-size 8", {"max_running": 60}, "M --attn-dp-size 8 --max-running-requests 64"),
        ("sglang", "M --kv-cache-dtype fp8_e5m2", {"cache_type": "f16"}, "M"),
        ("sglang", "M --pp-size 2", {"ranks": 8}, "M --pp-size 2 --tp-size 4"),
        ("vllm", f"M {VLLM_DRAFT % 1}", {"draft_depth": 3}, f"M {VLLM_DRAFT % 3}"),
        (
            "vllm",
            f"M {VLLM_DRAFT % 1} --specialize-active-lora",
            {"speculation": "off"},
            "M --specialize-active-lora",
        ),
        ("vllm", "M --spec-model D --spec-tokens 2", {"speculation": "off"}, "M"),
        ("vllm", "M", {"graph_max_batch": 12}, "M --max-cudagraph-capture-size 16"),
        (
            "vllm",
            f"M {VLLM_DRAFT % 2}",
            {"graph_max_batch": 100},
            f"M {VLLM_DRAFT % 2} --max-cudagraph-capture-size 304",
        ),
        ("vllm", """M --enforce-eager -cc '{"cudagraph_mode": "NONE"}'""", {"cuda_graphs": True}, "M"),
        ("vllm", "M --enable-prefix-caching", {"prefix_cache": False}, "M --no-enable-prefix-caching"),
        ("vllm", "M --disable-prefix-caching", {"prefix_cache": True}, "M --enable-prefix-caching"),
        ("vllm", "M -dp 4", {"max_running": 32}, "M -dp 4 --max-num-seqs 8"),
        (
            "llamacpp",
            "-m M -md D -td 2 --spec-draft-n-max 4 --special",
            {"speculation": "off"},
            "-m M --special",
        ),
        ("llamacpp", "-m M -md D", {"draft_depth": 3}, "-m M -md D --spec-draft-n-max 3"),
        ("llamacpp", "-c 2048 -np 1", {"max_running": 4}, "-c 8192 -np 4"),
        ("llamacpp", "-c 2048", {"max_running": 8}, "-c 2048 --kv-unified --parallel 8"),
        ("llamacpp", "-c 2048 -np 4", {"context_length": 1024}, "-c 4096 -np 4"),
        ("llamacpp", "-b 8 -ub 8", {"prefill_batch": 512}, "-b 512 -ub 512"),
        ("llamacpp", "-ctk q4_0 -ctv q8_0", {"cache_type": "f16"}, ""),
        ("llamacpp", "-t 64 -tb 64 -td 1", {"threads": 2}, "-t 2 -tb 2 -td 1"),
        ("llamacpp", "-m M", {"attention_backend": "plain"}, "-m M --flash-attn off"),
    ],
)
def test_a_setting_becomes_flags_that_give_it(capture, engine, before, settings, after):
    adapter, old, wanted = ENGINES[engine], running(engine, before), Settings(**settings)
    command = adapter.configure(old.command, wanted, old, capture(HELPS[engine]).text("help.txt"))
    assert flags_of(engine, command) == after
    assert adapter.missed(wanted, Running(command, {}, Serving())) == {}


def test_the_older_sglang_gets_its_own_flags():
    old = running("sglang", "M --dp-size 4 --enable-dp-attention", version="0.5.9")
    wanted = Settings(cuda_graphs=False, graph_max_batch=64, max_running=30)
    added = flags_of("sglang", ENGINES["sglang"].configure(old.command, wanted, old, None)).split(
        "attention "
    )
    assert added[1] == "--disable-cuda-graph --cuda-graph-max-bs 16 --max-running-requests 32"


def test_an_auto_cache_that_is_fp8_is_given_16_bits_by_name():
    old = running("sglang", "M", kv_cache_type="fp8_e4m3")
    command = ENGINES["sglang"].configure(old.command, Settings(cache_type="f16"), old, None)
    assert flags_of("sglang", command) == "M --kv-cache-dtype bfloat16"


def test_a_speculators_checkpoint_gives_way_to_its_target_under_the_same_name():
    speculation = Speculation(active=True, method="eagle3", draft_path="org/draft", depth=3)
    old = running(
        "vllm", "org/draft", model_path="org/target", model_name="org/draft", speculation=speculation
    )
    off = ENGINES["vllm"].configure(old.command, Settings(speculation="off"), old, None)
    assert flags_of("vllm", off) == "org/target --served-model-name org/draft"
    assert ENGINES["vllm"].expected(off, old).speculation == "off"
    moved = ENGINES["vllm"].configure(old.command, Settings(draft_path="/copy"), old, None)
    assert json.loads(moved.argv[-1]) == {"method": "eagle3", "model": "/copy", "num_speculative_tokens": 3}


def test_vllm_is_told_the_method_when_its_draft_moves():
    speculation = Speculation(active=True, method="eagle3", draft_path="an-eagle3", depth=2)
    old = running("vllm", "M --spec-model an-eagle3", speculation=speculation)
    command = ENGINES["vllm"].configure(old.command, Settings(draft_path="/copy"), old, None)
    assert ENGINES["vllm"].requested(command, {})["--speculative-config"] == {
        "method": "eagle3",
        "model": "/copy",
    }


@pytest.mark.parametrize(
    ("engine", "settings", "words"),
    [
        ("llamacpp", {"memory_share": 0.5}, "llamacpp has no setting like memory_share"),
        ("llamacpp", {"speculation": "eagle"}, "Choose one of draft, eagle3"),
        ("sglang", {"speculation": "eagel3"}, "Did you mean 'eagle3'"),
        ("sglang", {"draft_depth": 3}, "With speculation off there is no draft"),
        ("vllm", {"captured_layers": [2, 6, 9]}, "config.json"),
    ],
)
def test_a_setting_that_cannot_be_had_is_refused(engine, settings, words):
    old = running(engine, "--model M")
    with pytest.raises(ToolError, match=words):
        ENGINES[engine].configure(old.command, Settings(**settings), old, None)


def test_a_setting_that_the_server_did_not_take_is_missed():
    speculating = Speculation(active=True, method="eagle3", draft_path="D", depth=1)
    server = running("vllm", "M --max-model-len 8192", context_length=2048, speculation=speculating)
    wanted = Settings(speculation="off", context_length=8192, threads=2)
    assert ENGINES["vllm"].missed(wanted, server) == {"speculation": "eagle3", "context_length": 2048}


@pytest.mark.parametrize(
    ("engine", "before", "after", "lost"),
    [
        (
            "llamacpp",
            "-c 2048 -np 1",
            "-c 2048 -np 4",
            ["each request's context falls from 2048 to 512 tokens"],
        ),
        ("llamacpp", "-c 2048 -np 1", "-c 8192 -np 4", []),
        ("llamacpp", "-c 2048", "-c 2048 -np 1", ["the requests that run at once fall from 4 to 1"]),
        ("llamacpp", "-m M", "-m M -ctv q4_0", ["the KV cache's precision falls from f16 to f16/q4_0"]),
        ("llamacpp", "-ctk q4_0", "-ctk q8_0", []),
        ("llamacpp", "-md D", "-m M", ["speculative decoding is turned off"]),
        (
            "sglang",
            "M",
            "M --kv-cache-dtype fp8_e5m2",
            ["the KV cache's precision falls from 16 bits to fp8_e5m2"],
        ),
        (
            "vllm",
            "M --max-model-len 32K",
            "M --max-model-len 4096",
            ["each request's context falls from 32768 to 4096 tokens"],
        ),
    ],
)
def test_what_raw_flags_take_away_is_told(engine, before, after, lost):
    adapter, old = ENGINES[engine], running(engine, before)
    assert losses(adapter.settings(old), adapter.expected(running(engine, after).command, old)) == lost


@pytest.mark.parametrize("before", ["M", "M --kv-cache-dtype fp8"])
def test_vllm_is_told_16_bits_by_name_since_its_auto_may_be_fp8_unseen(before):
    old = running("vllm", before, kv_cache_type="auto", effective={"dtype": "float16"})
    command = ENGINES["vllm"].configure(old.command, Settings(cache_type="f16"), old, None)
    assert flags_of("vllm", command) == "M --kv-cache-dtype float16"


def test_a_context_that_only_the_server_knows_is_lost_too():
    old = running("sglang", "M", context_length=131072)
    new = ENGINES["sglang"].expected(running("sglang", "M --context-length 2048").command, old)
    assert losses(ENGINES["sglang"].settings(old), new) == [
        "each request's context falls from 131072 to 2048 tokens"
    ]


@pytest.mark.parametrize(
    ("engine", "backend", "plainer"),
    [("sglang", "fa3", "triton"), ("vllm", "FLASHMLA", "TRITON_MLA"), ("llamacpp", "auto", "plain")],
)
def test_default_features_come_with_the_settings_that_turn_them_off(engine, backend, plainer):
    serving = Serving(
        cuda_graphs=True, prefix_cache=True, attention_backend=backend, speculation=Speculation(active=True)
    )
    assert [settings for _, settings in ENGINES[engine].default_features(serving)] == [
        {"cuda_graphs": False},
        {"prefix_cache": False},
        {"attention_backend": plainer},
        {"speculation": "off"},
    ]
    assert ENGINES[engine].default_features(Serving(cuda_graphs=False)) == []


@pytest.mark.parametrize("engine", HELPS)
def test_every_alias_in_the_help_is_reported_under_one_spelling(capture, engine):
    adapter, help_text = ENGINES[engine], capture(HELPS[engine]).text("help.txt")
    options = set(Catalog(adapter.syntax, help_text).installed.values())
    aliased = [option for option in options if len(option.spellings) > 1]
    assert len(aliased) > 10
    for option in aliased:
        for alias in option.spellings[1:]:
            old = running(engine, alias if option.words == 0 else f"{alias} 1")
            asks = adapter.needs_help(old.command, {}, old.serving, "")
            assert list(adapter.requested(old.command, {}, help_text if asks else None)) == [option.main]


def test_help_is_not_asked_for_flags_that_the_server_repeats():
    old = running(
        "sglang", "M --random-seed 1 --enable-metrics", effective={"random_seed": 1, "enable_metrics": True}
    )
    assert not ENGINES["sglang"].needs_help(old.command, {}, old.serving, "")
