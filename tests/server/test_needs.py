"""Which words of a launch are files, and which scripts would remove them."""

import shlex
from pathlib import Path

import pytest

from orchestrator_tools.server.launch import Launch, engine_of
from orchestrator_tools.server.way_back import named_paths
from orchestrator_tools.server.wrappers import removes_any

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
    assert bool(removes_any(script, ["/stage/m.gguf"], "/w")) == removes
