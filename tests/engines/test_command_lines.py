import json
import shlex

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from orchestrator_tools.engines import ENGINES
from orchestrator_tools.engines.base import Command
from orchestrator_tools.errors import ToolError

PROGRAMS = {"sglang": "sglang serve", "vllm": "vllm serve", "llamacpp": "llama-server"}
CAPTURED = {"sglang": "sglang-1.0.1", "vllm": "vllm-0.35.0", "llamacpp": "llamacpp-b9222"}
DEPTH = "--speculative-config.num_speculative_tokens"


def command(engine, flags, **env):
    return Command(shlex.split(f"{PROGRAMS[engine]} {flags}"), env)


@pytest.fixture(scope="module")
def helps(capture):
    return {engine: capture(folder).text("help.txt") for engine, folder in CAPTURED.items()}


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("python -m sglang.launch_server --port 1", {"sglang": 3}),
        ("/v/bin/python3.11 -u -X faulthandler -m sglang.launch_server", {"sglang": 6}),
        ("/v/bin/python /v/bin/sglang serve m", {"sglang": 3}),
        ("vllm serve m", {"vllm": 2}),
        ("python3 -m vllm.entrypoints.openai.api_server --model m", {"vllm": 3}),
        ("./build/bin/llama-server -m m", {"llamacpp": 1}),
        ("llama-server-cuda", {"llamacpp": 1}),
        ("/root/.local/bin/llama serve -m m", {"llamacpp": 2}),
        ("llama server", {"llamacpp": 2}),
        ("llama cli -m m", {}),
        ("ollama serve", {}),
        ("sglang::scheduler_TP0", {}),
        ("VLLM::EngineCore", {}),
        ("vllm bench serve", {}),
        ("bash -c 'vllm serve m'", {}),
        ("sudo llama-server -m m", {}),
        ("tee llama-server.log", {}),
        ("python -c sglang.launch_server", {}),
        ("python -m sglang_router.launch_server", {}),
        ("python", {}),
        ("", {}),
    ],
)
def test_only_a_server_itself_is_recognised(line, expected):
    lengths = {name: engine.entry_length(shlex.split(line)) for name, engine in ENGINES.items()}
    assert {name: length for name, length in lengths.items() if length is not None} == expected


@pytest.mark.parametrize(
    ("engine", "flags", "expected"),
    [
        (
            "sglang",
            "m --tp 2 --speculative-algo=EAGLE",
            {"--model-path": "m", "--tp-size": 2, "--speculative-algorithm": "EAGLE"},
        ),
        (
            "sglang",
            "--chunked-prefill-size -1 --lora-paths a b",
            {"--chunked-prefill-size": -1, "--lora-paths": ["a", "b"]},
        ),
        ("sglang", "--port 1 --port 2 --api-key 1.50", {"--port": 2, "--api-key": "1.50"}),
        (
            "vllm",
            "--enforce_eager m -tp 2",
            {"--enforce-eager": True, "--model": "m", "--tensor-parallel-size": 2},
        ),
        ("vllm", "--enable-prefix-caching --disable-prefix-caching", {"--disable-prefix-caching": True}),
        (
            "vllm",
            """-sc '{"method": "eagle3"}' --spec-tokens 3""",
            {"--speculative-config": {"method": "eagle3", "num_speculative_tokens": 3}},
        ),
        (
            "vllm",
            """--speculative_config.model=d -sc '{"method": "mtp"}'""",
            {"--speculative-config": {"model": "d"}},
        ),
        (
            "llamacpp",
            "-m t -md d -t -1 --draft-p-min 0.5",
            {"--model": "t", "--spec-draft-model": "d", "--threads": -1, "--spec-draft-p-min": 0.5},
        ),
    ],
)
def test_requested_flags_come_under_their_main_spelling(engine, flags, expected):
    assert ENGINES[engine].requested(command(engine, flags), {}) == expected


def test_flags_win_over_variables_and_the_config_file():
    llama = command(
        "llamacpp", "-c 512", LLAMA_ARG_CTX_SIZE="9", LLAMA_ARG_THREADS="4", LLAMA_ARG_CACHE_PROMPT="0"
    )
    assert ENGINES["llamacpp"].requested(llama, {}) == {
        "--ctx-size": 512,
        "--threads": 4,
        "--cache-prompt": False,
    }
    config = {"port": 1, "tensor-parallel-size": 2, "context_length": 99}
    assert ENGINES["sglang"].requested(command("sglang", "--port 5"), config) == {
        "--port": 5,
        "--tp-size": 2,
        "--context-length": 99,
    }


@pytest.mark.parametrize("with_help", [False, True])
@pytest.mark.parametrize(
    ("engine", "before", "changes", "unset", "after"),
    [
        (
            "sglang",
            "m --tensor-parallel-size=2 --port 1 --tp 4",
            {"--tp-size": 8},
            [],
            "m --tensor-parallel-size=8 --port 1",
        ),
        ("sglang", "m --port 1", {"--model": "other"}, [], "other --port 1"),
        ("sglang", "m --chunked-prefill-size -1 --port 1", {}, ["--chunked-prefill-size"], "m --port 1"),
        (
            "sglang",
            "m --cuda-graph-bs-decode 1 2 --port 1",
            {"--cuda-graph-bs-decode": [4, 8, 16]},
            [],
            "m --cuda-graph-bs-decode 4 8 16 --port 1",
        ),
        (
            "sglang",
            "m --disable-cuda-graph",
            {"--disable-cuda-graph": False, "--disable-decode-cuda-graph": True},
            [],
            "m --disable-decode-cuda-graph",
        ),
        (
            "sglang",
            """m --json-model-override-args '{"a": 1, "index_topk": 8}'""",
            {},
            ["--json-model-override-args.index_topk"],
            """m --json-model-override-args '{"a": 1}'""",
        ),
        ("sglang", """m --json-model-override-args '{"a": 1}'""", {}, ["--json-model-override-args.a"], "m"),
        (
            "sglang",
            "m",
            {"--json-model-override-args.rope.factor": 2},
            [],
            """m --json-model-override-args '{"rope": {"factor": 2}}'""",
        ),
        (
            "vllm",
            "m --spec-tokens 1 --spec-method mtp",
            {DEPTH: 4},
            [],
            "m --spec-tokens 4 --spec-method mtp",
        ),
        (
            "vllm",
            """m -sc '{"num_speculative_tokens": 1}'""",
            {"--spec-tokens": 4},
            [],
            """m -sc '{"num_speculative_tokens": 4}'""",
        ),
        (
            "vllm",
            "m --speculative-config.method mtp",
            {DEPTH: 2},
            [],
            """m --speculative-config '{"method": "mtp", "num_speculative_tokens": 2}'""",
        ),
        ("vllm", "m --spec-tokens 1 -sc.method=mtp --port 1", {}, ["--speculative-config"], "m --port 1"),
        ("vllm", "--enforce-eager m", {"--enforce-eager": False}, [], "m"),
        (
            "vllm",
            "m --no-enable-prefix-caching",
            {"--enable-prefix-caching": True},
            [],
            "m --enable-prefix-caching",
        ),
        (
            "vllm",
            "m --enable-prefix-caching",
            {"--no-enable-prefix-caching": True},
            [],
            "m --no-enable-prefix-caching",
        ),
        ("llamacpp", "-t 16 -m m --threads 8", {"--threads": 2}, [], "-t 2 -m m"),
        (
            "llamacpp",
            "--draft 4 -m m",
            {"--spec-draft-n-max": 4},
            ["--draft-max"],
            "-m m --spec-draft-n-max 4",
        ),
        ("llamacpp", "--ctx-size=4", {"-c": 512}, [], "--ctx-size 512"),
        ("llamacpp", "--host ::1", {"--no-host": True}, [], "--host ::1 --no-host"),
        (
            "llamacpp",
            "-m m",
            {"--spec-type": ["ngram-mod", "draft-simple"]},
            [],
            "-m m --spec-type ngram-mod,draft-simple",
        ),
    ],
)
def test_an_edit_changes_only_what_was_asked(helps, with_help, engine, before, changes, unset, after):
    edited = ENGINES[engine].edit(
        command(engine, before), changes, unset, helps[engine] if with_help else None
    )
    assert edited == command(engine, after)


def test_the_help_teaches_aliases_opposites_and_variables(helps):
    before = command("llamacpp", "-nkvo -sm row", LLAMA_ARG_SPLIT_MODE="layer", LLAMA_ARG_MMAP="1", OTHER="1")
    changes = {"--kv-offload": True, "--split-mode": "none", "--no-mmap": True}
    edited = ENGINES["llamacpp"].edit(before, changes, [], helps["llamacpp"])
    assert edited == command("llamacpp", "-sm none --kv-offload --no-mmap", OTHER="1")


@pytest.mark.parametrize(
    ("engine", "changes", "unset", "message"),
    [
        ("llamacpp", {"--draft-max": 4}, [], "removed --draft-max: use --spec-draft-n-max"),
        ("llamacpp", {"--threds": 4}, [], "closest are --threads"),
        ("llamacpp", {}, ["--threds"], "closest are --threads"),
        ("llamacpp", {"--threads": True}, [], "needs a value"),
        ("llamacpp", {"--metrics": "yes"}, [], "takes no value"),
        ("sglang", {"--disable-cuda-graph": True}, [], "use --disable-decode-cuda-graph"),
        ("sglang", {"--cuda-graph-max-bs": 8}, [], "closest are --cuda-graph-max-bs-decode"),
        ("vllm", {"--speculative-model": "d"}, [], "no flag --speculative-model"),
        ("vllm", {"--port.inner": 1}, [], "does not hold a JSON object"),
    ],
)
def test_a_change_that_the_installed_version_would_refuse_is_refused(helps, engine, changes, unset, message):
    with pytest.raises(ToolError, match=message):
        ENGINES[engine].edit(command(engine, "--port 1"), changes, unset, helps[engine])


def test_an_edit_builds_on_the_config_file_and_cannot_remove_from_it():
    vllm, before = ENGINES["vllm"], command("vllm", "--config c.yaml")
    config = {"speculative_config": {"method": "mtp"}, "enforce-eager": True}
    edited = vllm.edit(before, {DEPTH: 2}, [], None, config)
    assert json.loads(edited.argv[-1]) == {"method": "mtp", "num_speculative_tokens": 2}
    with pytest.raises(ToolError, match="config file"):
        vllm.edit(before, {}, ["--enforce-eager"], None, config)


def test_a_wrapped_command_is_not_edited():
    with pytest.raises(ToolError, match="does not start vllm itself"):
        ENGINES["vllm"].edit(Command(["bash", "-c", "vllm serve m"], {}), {"--port": 1}, [], None)


WORDS = st.sampled_from(
    ["--tp", "-c", "-sc.a.b", "--x=1", "--spec-tokens", "-1", "--", "-", "", "{", "- a b"]
)


@settings(derandomize=True, max_examples=100, deadline=None)
@given(st.sampled_from(list(PROGRAMS)), st.lists(WORDS | st.text(max_size=4), max_size=8))
def test_any_other_words_survive_an_edit(name, words):
    engine, before = ENGINES[name], Command([*PROGRAMS[name].split(), *words], {})
    edited = engine.edit(before, {"--chat-template": "a b; $(c)"}, [], None)
    assert edited.argv == [*before.argv, "--chat-template", "a b; $(c)"]
    assert engine.requested(edited, {})["--chat-template"] == "a b; $(c)"


@pytest.mark.parametrize(
    ("engine", "flags", "env", "key"),
    [
        ("sglang", "--api-key=007", {}, "007"),
        ("vllm", "m --api-key a b", {"VLLM_API_KEY": "c"}, "a"),
        ("vllm", "m", {"VLLM_API_KEY": "c"}, "c"),
        ("llamacpp", "", {"LLAMA_API_KEY": "a,b"}, "a"),
        ("llamacpp", "", {}, None),
    ],
)
def test_the_api_key_is_found(engine, flags, env, key):
    requested = ENGINES[engine].requested(command(engine, flags, **env), {})
    assert ENGINES[engine].api_key(requested, env) == key


@pytest.mark.parametrize(
    ("engine", "flags", "env", "fakes"),
    [
        ("sglang", {"--speculative-accept-threshold-acc": "0"}, {}, ["--speculative-accept-threshold-acc"]),
        ("sglang", {"--speculative-accept-threshold-acc": 1}, {"SGLANG_SIMULATE_ACC_LEN": "-1"}, []),
        ("sglang", {}, {"SGLANG_SIMULATE_ACC_LEN": "3.5"}, ["SGLANG_SIMULATE_ACC_LEN"]),
        (
            "vllm",
            {"-sc": {"rejection_sample_method": "fly"}},
            {},
            ["--speculative-config.rejection_sample_method"],
        ),
        (
            "vllm",
            {"-sc": '{"rejection_sample_method": "fly"}'},
            {},
            ["--speculative-config.rejection_sample_method"],
        ),
        ("vllm", {"-sc.rejection_sample_method": "block"}, {}, []),
        ("llamacpp", {"--spec-synth-rates": "1,1"}, {}, ["--spec-synth-rates"]),
    ],
)
def test_settings_that_fake_acceptance_are_named(engine, flags, env, fakes):
    assert ENGINES[engine].fakes(flags, env) == fakes
