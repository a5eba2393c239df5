"""What a copy's launch keeps of the server's, and what it gets for itself."""

import itertools
import shlex

import pytest

from orchestrator_tools.copies.isolation import Quarters, isolated, why_not
from orchestrator_tools.values.launch import Launch, engine_of

SGLANG, VLLM, LLAMA = "python -m sglang.launch_server --model-path m", "vllm serve m", "llama-server -m m"


def launch(line, **env):
    argv = shlex.split(line)
    return Launch(engine=engine_of(argv), argv=argv, env=env, cwd="/srv")


def copy(line, cards=None, written=(), **env):
    own = Quarters("/own", "/caches", itertools.count(20000).__next__, cards)
    return isolated(launch(line, **env), own, list(written), None)


@pytest.mark.parametrize(
    ("line", "theirs"),
    [
        (f"{LLAMA} --log-file /theirs/log --slot-save-path /theirs/slots", "/theirs"),
        (f"{LLAMA} --lookup-cache-dynamic theirs.bin", " theirs.bin"),
        (f"{SGLANG} --nccl-port 4711 --crash-dump-folder /theirs", "4711|/theirs"),
        (f"{SGLANG} --enable-trace --otlp-traces-endpoint theirs:4317", "theirs|trace"),
        (f"{VLLM} --uds /theirs/socket --data-parallel-rpc-port 4711", "/theirs|4711"),
        (f"""{VLLM} --kv-events-config '{{"endpoint": "tcp://*:4711"}}'""", "4711"),
        (f"{VLLM} --a-flag-of-next-year-output-dir /theirs", "/theirs"),
    ],
)
def test_it_shares_no_port_socket_or_output_and_keeps_the_key(line, theirs):
    made = copy(f"{line} --host 0.0.0.0 --port 8080 --api-key sesame")
    flags = made.requested()
    assert (flags["--host"], made.own_port >= 20000, "sesame" in made.argv) == ("127.0.0.1", True, True)
    assert not any(word in " ".join(made.argv) for word in theirs.split("|"))


def test_a_file_that_the_server_writes_is_moved_whatever_its_flag_is_called():
    assert copy(f"{VLLM} --ledger a.db", written=["/srv/a.db"]).requested()["--ledger"].startswith("/own/")


def test_what_it_only_reads_stays():
    line = f"{VLLM} --chat-template /theirs/t.jinja --log-config-file /theirs/log.json"
    assert set(shlex.split(line)) <= set(copy(line).argv)


def test_it_gets_its_own_cards_and_caches_and_does_not_speak_to_the_servers_supervisor():
    given = {"CUDA_VISIBLE_DEVICES": "0,1", "NOTIFY_SOCKET": "/run/n", "HF_TOKEN": "t", "VLLM_PORT": "4711"}
    made = copy(f"{SGLANG} --base-gpu-id 1", cards="3", **given)
    assert (made.env["CUDA_VISIBLE_DEVICES"], made.env["HF_TOKEN"]) == ("3", "t")
    assert made.env["TRITON_CACHE_DIR"].startswith("/caches/") and made.env["VLLM_PORT"] != "4711"
    assert "NOTIFY_SOCKET" not in made.env and "--base-gpu-id" not in made.argv


@pytest.mark.parametrize(
    ("line", "is_refused"),
    [
        (f"{LLAMA} --rpc gpu2:50052", True),
        (f"{SGLANG} --disaggregation-mode prefill", True),
        (f"{SGLANG} --nnodes 2", True),
        (f"""{VLLM} --kv-transfer-config '{{"kv_role": "kv_both"}}'""", True),
        (f"{VLLM} --distributed-executor-backend ray", True),
        (f"{VLLM} --distributed-executor-backend mp", False),
        (f"{VLLM} --data-parallel-rpc-port 4711", False),
        (f"{SGLANG} --nnodes 1 --tp 2", False),
    ],
)
def test_a_server_that_works_with_others_is_not_copied(line, is_refused):
    assert bool(why_not(launch(line))) == is_refused
