"""Settings and losses against a real llama-server."""

import json

import pytest

from orchestrator.transcript.store import Reader, find_run
from tests.support import llama
from tests.support.running import as_json

pytestmark = pytest.mark.engine


def test_aliases_settings_and_losses(tmp_path):
    flags = [*llama.model_flags(draft="135M"), "--special", "-nr", "-nocb", "-nkvo", "--no-warmup"]
    with llama.llama_server(tmp_path, *flags) as server:
        target = ["--local", "--port", server.port]

        def inspect():
            return as_json(tmp_path, "tool", "server_inspect", *target)["result"]

        def restart(**args):
            done = as_json(tmp_path, "tool", "server_restart", "--args", json.dumps(args), *target, "--yes")
            assert done["ok"], done
            events = Reader(find_run(done["run"], tmp_path / "runs")).read()
            return next(event.preview for event in events if event.type == "prepared")

        assert {"--no-repack", "--no-cont-batching", "--no-kv-offload"} < set(inspect()["requested"])

        preview = restart(settings={"speculation": "off", "max_running": 2}, unset=["--no-repack"])
        assert "--parallel 2" in preview.summary and "--ctx-size 4096" in preview.summary
        assert preview.losses == ["speculative decoding is turned off"]
        now = inspect()
        assert {"speculation": "off", "max_running": 2, "context_length": 2048}.items() < now[
            "settings"
        ].items()
        assert "--special" in now["requested"]

        preview = restart(set={"-np": 8})
        assert preview.losses == ["each request's context falls from 2048 to 512 tokens"]
        assert preview.settings == ["context_length", "max_running"]
        assert inspect()["settings"]["context_length"] == 512
