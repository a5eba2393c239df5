"""Which words of a launch are files, and which scripts would remove them."""

import shlex
from contextlib import closing
from pathlib import Path

import pytest

from orchestrator_tools.context import Site
from orchestrator_tools.host.target import Address, connect
from orchestrator_tools.server import way_back
from orchestrator_tools.server.way_back import missing_files, named_paths
from orchestrator_tools.supervisors.parent_scripts import first_removal, still_to_run, variables_of
from orchestrator_tools.toolbox import context_for
from orchestrator_tools.values.launch import Launch, engine_of

LLAMA_HELP = Path(__file__).parents[1] / "engines/captures/llamacpp-b9222/help.txt"


@pytest.mark.parametrize(
    ("line", "paths"),
    [
        (
            "llama-server -m weights -md ../d.gguf -a org/name --api-prefix /llm",
            ["/w/weights", "/w/../d.gguf"],
        ),
        ("llama-server -hf org/name -hff q4.gguf --log-file /var/log/l.txt", []),
        (
            "llama-server --lora a.gguf --lora b.gguf --api-key-file keys",
            ["/w/a.gguf", "/w/b.gguf", "/w/keys"],
        ),
        ("vllm serve ./m --served-model-name /m --chat-template t.jinja", ["/w/m", "/w/t.jinja"]),
        ("""vllm serve /m --speculative-config '{"model": "/d"}' --lora-modules x=/l""", ["/m", "/d", "/l"]),
        ("python -m sglang.launch_server --model-path=/m --chat-template chatml", ["/m"]),
    ],
)
def test_the_files_that_a_launch_reads_are_told_from_its_other_words(line, paths):
    argv = shlex.split(line)
    launch = Launch(engine=engine_of(argv), argv=argv, env={}, cwd="/w")
    help_text = LLAMA_HELP.read_text() if launch.engine == "llamacpp" else None
    assert sorted(named_paths(launch, help_text)) == sorted(paths)


@pytest.mark.parametrize(
    ("script", "removes"),
    [
        ("d=$(mktemp -d)\ntrap 'rm -rf $d' EXIT\nllama-server", True),
        ("tidy() {\n  rm /stage/*.gguf\n}\ntrap tidy EXIT\nllama-server", True),
        ('S=/stage\nllama-server\numount "${S}"', True),
        ("rm -rf /stage\ncp -r /models /stage\nllama-server", False),
        ('PID=/run/l.pid\nllama-server\nrm -f "$PID" 2>/dev/null', False),
        ("llama-server  # rm -rf /stage", False),
    ],
)
def test_only_a_later_removal_of_what_is_needed_counts(script, removes):
    removal = first_removal(still_to_run(script, []), ["/stage/m.gguf"], "/w", variables_of(script, {}))
    assert bool(removal) == removes


ONE, TWO = "model-00001-of-00002.safetensors", "model-00002-of-00002.safetensors"


@pytest.mark.parametrize(
    ("files", "flags", "gone"),
    [
        (["config.json", ONE, TWO], [], None),
        (["config.json", ONE, "model.safetensors"], [], None),
        (["params.json", "consolidated.safetensors"], [], None),
        (["config.json"], ["--load-format", "dummy"], None),
        (["config.json", ONE], [], TWO),
        ([ONE, TWO], [], "config.json"),
        (["config.json"], [], "every file of weights"),
    ],
)
def test_a_models_folder_must_still_hold_the_model(tmp_path, monkeypatch, files, flags, gone):
    monkeypatch.setattr(way_back, "installed_help", lambda *_: None)
    for name in files:
        (tmp_path / name).write_text("x")
    (tmp_path / "pytorch_model.bin").symlink_to(tmp_path / "blob-that-was-deleted")
    argv = ["python", "-m", "sglang.launch_server", "--model-path", str(tmp_path), *flags]
    launch = Launch(engine="sglang", argv=argv, env={}, cwd="/")
    with closing(connect(Address(state_dir=str(tmp_path / "state")))) as host:
        problems = missing_files(context_for(host, host, Site(port=1), "run"), launch)
    assert [gone in problem for problem in problems] == ([True] if gone else [])
