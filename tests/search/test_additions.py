"""What the search may add, by the engines' own help and errors."""

from pathlib import Path

import pytest

from orchestrator_tools.engines import ENGINES, defaults
from orchestrator_tools.search import never
from tests.support import llama
from tests.support.running import as_json

CAPTURES = Path(__file__).parents[1] / "engines" / "captures"


@pytest.mark.parametrize(
    ("capture", "offered", "never_offered"),
    [
        (
            "llamacpp-b9222",
            "--no-repack --no-cont-batching --cache-ram=0 --checkpoint-every-n-tokens=-1 --ctx-checkpoints=0",
            "--no-slots --no-ui --no-webui --no-log-prefix --no-models-autoload --no-mmproj --no-jinja "
            "--no-kv-offload --no-mmap --top-k=0 --no-context-shift --no-kv-unified --no-host "
            "--no-prefill-assistant",
        ),
        (
            "vllm-0.35.0",
            "--disable-custom-all-reduce --no-async-scheduling --disable-chunked-prefill",
            "--disable-log-stats --disable-fastapi-docs --disable-uvicorn-access-log --disable-lora "
            "--no-use-tqdm-on-load --disable-sliding-window --no-enforce-eager",
        ),
        (
            "sglang-1.0.1",
            "--disable-overlap-schedule --disable-cuda-graph-padding --disable-custom-all-reduce",
            "--disable-multimodal --disable-normalize-embedding --media-url-max-file-size-mb=0",
        ),
    ],
)
def test_the_help_says_what_is_on_and_nothing_about_access_logs_or_routes_is_offered(
    capture, offered, never_offered
):
    options = ENGINES[capture.split("-")[0]].described_flags((CAPTURES / capture / "help.txt").read_text())
    found = {
        option.main if value is True else f"{option.main}={value}"
        for option, value in defaults.ways_to_switch_off(list(options.values()))
        if never.may_switch_off(option.main, option.description)
    }
    assert set(offered.split()) <= found
    assert not found & set(never_offered.split())


@pytest.mark.engine
def test_what_an_error_names_comes_first_unless_it_is_protected_or_not_understood(tmp_path):
    said = [
        "input (700 tokens) is too large to process. increase the physical batch size",
        "try increasing --threads-http or --ctx-checkpoints",
        "the request exceeds the available context size, try increasing --ctx-size",
        "Start it with --metrics, --props, --embeddings, --verbose, --no-slots or --ignore-eos",
    ]
    with llama.llama_server(tmp_path, *llama.model_flags()) as server:
        words = ["tool", "server_additions", "--local", "--port", server.port, "--args"]
        found = as_json(tmp_path, *words, '{"said": "' + "\\n".join(said) + '"}')["result"]
    named = [each["args"] for each in found["items"] if each["kind"] == "named-by-error"]
    assert named == [{"settings": {"prefill_batch": 1024}}, {"set": {"--ctx-checkpoints": 64}}]
    assert [each["args"] for each in found["items"][:2]] == named
    kept = "--ctx-size --metrics --props --verbose --no-slots --ignore-eos"
    assert {"the context length", *kept.split()} <= set(found["kept"])
