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
    said = without_prompts("ValueError: bad text 'the merger closes on Friday. Te...'", prose_in(body))
    assert said == "ValueError: bad text '[prompt text]...'"


def test_a_prompt_that_is_cut_in_the_middle_of_a_phrase_is_left_out_too():
    said = without_prompts("bad: …ger with Acme closes on Fr…", ["The merger with Acme closes on Friday"])
    assert said == "bad: …[prompt text]…"
