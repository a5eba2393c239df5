"""Which model is asked, where a server has several: llama-server's real router, and the engines' lists."""

import json
import os
import signal
from contextlib import suppress
from pathlib import Path

import pytest

from orchestrator.session.checkup import flags_for
from orchestrator.session.options import TargetOptions
from orchestrator.session.target import resolve
from orchestrator_tools.engines import ENGINES
from orchestrator_tools.host.values import HttpReply
from tests.support import llama, parts
from tests.support.launching import invoke, wait_until
from tests.support.running import as_json

CAPTURES = Path(__file__).parents[1] / "engines/captures"


@pytest.mark.parametrize(("capture", "asked_as"), [("vllm-0.35.0", "sql"), ("sglang-1.0.1", "{}:sql")])
def test_adapters_and_aliases_are_no_second_model(capture, asked_as):
    (base,) = json.loads((CAPTURES / capture / "models.json").read_text())["data"]
    cards = [base, base | {"id": "alias"}, {"id": "sql", "root": "/adapters/sql", "parent": base["id"]}]
    reply = HttpReply(200, json.dumps({"data": cards}), [], 0, 0)
    engine = ENGINES[capture.partition("-")[0]]
    (model,) = engine.models(lambda route: reply)
    assert engine.name_in_requests(model, "sql") == asked_as.format(base["id"])
    assert (model.name, model.other_names, model.on_demand) == (base["id"], ["alias", "sql"], False)


def test_a_command_to_go_on_with_names_the_model(tmp_path):
    (file := tmp_path / "target.yaml").write_text("url: http://localhost:9931\nserved_model: a b\n")
    typed = TargetOptions(target=file)
    assert (
        flags_for(typed, resolve(typed, takes_url=True), None) == "--local --port 9931 --served-model 'a b'"
    )


class Router:
    def __init__(self, server, folder):
        self.server, self.folder = server, folder

    def statuses(self):
        with llama.direct.open(f"{self.server.url}/v1/models") as reply:
            return {card["id"]: card["status"]["value"] for card in json.load(reply)["data"]}

    def order(self, what, model):
        llama.direct.open(f"{self.server.url}/models/{what}", json.dumps({"model": model}).encode()).close()
        wait_until(lambda: self.statuses()[model] == f"{what}ed")

    def tool(self, name, *options, **args):
        target = ["--local", "--port", self.server.port, "--transcripts", self.folder / "runs"]
        return invoke("tool", name, "--args", json.dumps(args), *target, *options, "--json")


@pytest.fixture
def router(tmp_path):
    (models := tmp_path / "models").mkdir()
    for name in ("one", "two"):
        (models / f"{name}.gguf").symlink_to(parts.gguf_model("135M"))
    (tmp_path / "presets.ini").write_text(
        "[one]\nctx-size = 2048\n[two]\nctx-size = 768\ncache-type-k = q8_0\n"
    )
    flags = ["--models-dir", models, "--models-preset", "presets.ini", "-t", 1, "-np", 1]
    with llama.llama_server(tmp_path, *flags, env={"LLAMA_CACHE": str(tmp_path / "cache")}) as server:
        try:
            yield Router(server, tmp_path)
        finally:
            with suppress(ProcessLookupError):
                os.killpg(server.pid, signal.SIGKILL)  # with its children


@pytest.mark.engine
def test_a_router_is_asked_for_its_loaded_model_and_never_made_to_load_one(router):
    def said(done):
        return done.stdout + done.stderr

    assert "None of the server's models is loaded" in said(router.tool("server_inspect"))
    router.order("load", "one")
    assert "two is not loaded" in said(router.tool("server_inspect", "--served-model", "two"))
    route, request = "/v1/completions", {"prompt": "Hello", "max_tokens": 1}
    assert (
        json.loads(router.tool("server_request", path=route, body=request).stdout)["result"]["status"] == 200
    )
    assert "two is not loaded" in said(
        router.tool("server_request", path=route, body=request | {"model": "two"})
    )
    assert "would unload them all" in said(router.tool("server_restart", "--yes"))
    assert router.statuses() == {"one": "loaded", "two": "unloaded"}

    router.order("load", "two")
    assert "Several models are loaded: one, two" in said(router.tool("server_inspect"))
    for name, context, cache in (("one", 2048, "f16"), ("two", 768, "q8_0/f16")):
        found = json.loads(router.tool("server_inspect", "--served-model", name).stdout)["result"]
        assert (found["model_name"], found["context_length"], found["kv_cache_type"]) == (
            name,
            context,
            cache,
        )


@pytest.mark.engine
@pytest.mark.heavy
@pytest.mark.timeout(1200)
def test_a_healthy_router_gets_no_finding_and_each_model_has_its_own_baseline(router):
    def doctor(*target):
        result = as_json(router.folder, "doctor", *target, timeout=1100)
        by_the_clock = ("slow-prefill", "slower-than-before")
        assert [each for each in result["findings"] if each["id"] not in by_the_clock] == []
        assert "answers" in result["fine"]
        return result

    router.order("load", "one")
    doctor("--url", router.server.url)
    doctor("--local", "--port", router.server.port)
    assert router.statuses() == {"one": "loaded", "two": "unloaded"}
    router.order("load", "two")
    assert doctor("--url", router.server.url, "--served-model", "one")["against"]["divergence"] < 0.01
    router.order("unload", "one")
    assert doctor("--url", router.server.url)["against"] is None
