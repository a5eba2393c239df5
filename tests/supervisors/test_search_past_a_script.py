"""The search on a real llama-server whose unit runs a wrapper script."""

import json

import pytest

from tests.support.testhost.deployments import Unit

pytestmark = [pytest.mark.engine, pytest.mark.heavy, pytest.mark.timeout(900)]


def test_flags_in_the_script_are_skipped_and_the_culprit_in_the_unit_is_found(deployed, tmp_path):
    server = deployed(Unit)
    in_script = " ".join(server.arguments(server.models, "-c", "512"))
    server.host.write(
        "/srv/run.sh", f'#!/bin/sh\nexec {server.engine}/bin/llama-server {in_script} "$@"\n', "755"
    )
    server.deploy(exec_start="/srv/run.sh --rope-freq-scale 0.01")
    server.wait_until_up()
    question = {"prompt": "The capital of France is", "max_tokens": 3, "temperature": 0}
    (tmp_path / "ask.json").write_text(json.dumps(question))

    done = server.run("failing_check", "--var", f"request={tmp_path / 'ask.json'}", "--var", "expect=Paris")

    (found,) = [each for each in done["hypotheses"] if each["cause"]]
    assert (done["outcome"], found["culprit"]) == ("fixed", "--rope-freq-scale 0.01"), done["report"]
    assert "were skipped: --threads 1; --parallel 1." in found["reason"]
