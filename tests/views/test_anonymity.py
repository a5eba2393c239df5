import pytest

from orchestrator.views.anonymity import prose_in, without_places, without_prompts


def test_hosts_addresses_and_homes_are_masked_and_versions_and_public_hosts_are_not():
    text = (
        "/data/ann/m /home/bob/venv/a.py /root/.cache gpu7:12:13 gpu7.corp.example 10.1.2.3:80 fd00:1::7 "
        "--dist-init-addr head-node:5 http://cache.corp.example/x ann@gpu7 host='0.0.0.0' 127.0.0.1 "
        "torch==2.4.0 nvidia-cublas-cu12 12.8.4.1 12:00:01 https://huggingface.co/m"
    )
    assert without_places(text, ["gpu7.corp.example"], ["/data/ann"], ["ann"]) == (
        "~/m ~/venv/a.py ~/.cache HOST:12:13 HOST HOST:80 HOST "
        "--dist-init-addr HOST:5 http://HOST/x USER@HOST host='0.0.0.0' 127.0.0.1 "
        "torch==2.4.0 nvidia-cublas-cu12 12.8.4.1 12:00:01 https://huggingface.co/m"
    )


def test_a_containers_id_is_masked_and_a_host_that_is_named_after_the_engine_is_not():
    said = without_places("3fa9c1d2:7 vllm/core.py 10 tokens", ["3fa9c1d2", "vllm", "10.1.2.3"], [], [])
    assert said == "HOST:7 vllm/core.py 10 tokens"


def test_a_prompt_that_an_error_quotes_in_part_is_left_out():
    body = {"messages": [{"role": "user", "content": "Dear Sir, the merger closes on Friday. Tell no one."}]}
    said = without_prompts(
        "ValueError: bad text 'the merger closes on Friday. Te...'", prose_in({"body": body})
    )
    assert said == "ValueError: bad text '[prompt text]...'"


def test_a_prompt_that_is_cut_in_the_middle_of_a_phrase_is_left_out_too():
    said = without_prompts("bad: …ger with Acme closes on Fr…", ["The merger with Acme closes on Friday"])
    assert said == "bad: …[prompt text]…"


@pytest.mark.parametrize(
    ("text", "masked"),
    [
        ("gpu-7:12:13 [0] NCCL INFO on gpu-7", "HOST:12:13 [0] NCCL INFO on HOST"),
        ("3fa9c1d2:12:13 [1] misc/socket.cc:49 NCCL WARN", "HOST:12:13 [1] misc/socket.cc:49 NCCL WARN"),
        ("closed by remote peer gpu8.corp<4711>", "closed by remote peer HOST<4711>"),
        ("NO_PROXY=localhost,.corp.example,vault a.corp.example", "NO_PROXY=localhost,HOST,HOST HOST"),
        ("no_proxy='*.corp.example, vault:8200'", "no_proxy='*HOST, HOST:8200'"),
        ("https_proxy=squid.corp:3128", "https_proxy=HOST:3128"),
        ("trying to connect to (head-0, 29500).", "trying to connect to (HOST, 29500)."),
        ("failed to connect to [head-0.corp]:29500", "failed to connect to [HOST]:29500"),
        ("  host      : gpu9", "  host      : HOST"),
        ("x.view(batch, 4096) at kernel.cu:12:13: error", "x.view(batch, 4096) at kernel.cu:12:13: error"),
    ],
)
def test_hosts_are_told_by_how_libraries_and_variables_write_them(text, masked):
    assert without_places(text, [], [], []) == masked
