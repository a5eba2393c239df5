import shlex

import pytest

from orchestrator_tools.diagnostics.start_mends import mend_for
from orchestrator_tools.logs import read_error
from orchestrator_tools.values.launch import Launch

GONE = "was removed in SGLang 1.0;"
DP = f"--enable-dp-attention {GONE} use --attn-dp-size <N> instead of --dp-size <N> --enable-dp-attention."


def mend(flags, said, known=(), **env):
    launch = Launch(
        engine="sglang", argv=shlex.split(f"sglang serve --model-path m {flags}"), env=env, cwd="/"
    )
    error = read_error(said if said.startswith("ValueError") else f"sglang serve: error: {said}")
    found = mend_for(launch, error, {flag: flag for flag in known})
    return found and found.model_dump(exclude_defaults=True)


@pytest.mark.parametrize(
    ("flags", "said", "expected"),
    [
        (
            "--dp-size 8 --enable-dp-attention",
            DP,
            {"set": {"--attn-dp-size": 8}, "unset": ["--enable-dp-attention", "--dp-size"]},
        ),
        ("--enable-dp-attention", DP, {"unset": ["--enable-dp-attention"]}),
        (
            "--tool-call-parser qwen25",
            f"argument --tool-call-parser: qwen25 {GONE} use qwen",
            {"set": {"--tool-call-parser": "qwen"}},
        ),
        ("--fast", f"--fast {GONE} use --kind pil.", {"set": {"--kind": "pil"}, "unset": ["--fast"]}),
        (
            "--mono b",
            f"--mono {GONE} use --enable-a instead of --mono a, and --enable-b instead of --mono b.",
            {"set": {"--enable-b": True}, "unset": ["--mono"]},
        ),
    ],
)
def test_what_was_removed_gives_way_to_the_successor_that_the_message_names(flags, said, expected):
    assert mend(flags, said) == expected


def test_a_removed_variable_hands_its_value_on():
    said = f"ValueError: Environment variable SGL_X {GONE} "
    assert mend("", said + "use SGLANG_X.", SGL_X="3") == {"env": {"SGL_X": None, "SGLANG_X": "3"}}
    assert mend("", said + "pass --passes.", SGL_X="3")["set"] == {"--passes": "3"}
    assert mend("", said + "pass --enable-x.", SGL_X="1")["set"] == {"--enable-x": True}
    assert mend("", said + "pass --enable-x.", SGL_X="0") == {"env": {"SGL_X": None}}
    assert mend("", said + """pass --x '{"on": "cpu"}'.""", SGL_X="1")["set"] == {"--x": '{"on": "cpu"}'}
    assert mend("", said + "to do that, use the same --most value.", SGL_X="1") == {"env": {"SGL_X": None}}


def test_a_flag_that_protects_the_server_is_corrected_but_never_just_dropped():
    said = "unrecognized arguments: --api-keyy k"
    assert mend("--api-keyy k", said, known=["--api-key"])["set"] == {"--api-key": "k"}
    assert mend("--api-keyy k", said, known=["--port"]) is None


def test_advice_is_taken_only_if_this_version_knows_the_flag_and_the_launch_lacks_it():
    said = "ValueError: Please use --page-size 64."
    assert mend("", said, known=["--page-size"]) == {"set": {"--page-size": "64"}}
    assert mend("", said, known=["--port"]) is None
    assert mend("--page-size 64", said, known=["--page-size"]) is None


def test_what_the_owner_intends_may_get_a_new_name_and_is_never_dropped():
    unknown = "unrecognized arguments: --lora-path a"
    assert mend("--lora-path a", unknown, ["--port"]) is None
    assert mend("--lora-path a", unknown, ["--lora-paths"]) == {
        "set": {"--lora-paths": "a"},
        "unset": ["--lora-path"],
    }
