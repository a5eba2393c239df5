import threading
import time

import pytest

from orchestrator.lab import SCENARIOS, Lab
from orchestrator.lab.lab import post
from orchestrator_tools.errors import ToolError
from orchestrator_tools.server.api import Api

pytestmark = pytest.mark.slow

TAG = "[WIDTH-DEBUG]"
EXPRESSIONS = ["hidden_states.shape[-1]", "nothing.here", "bool(input_ids.any())"]


@pytest.fixture
def lab(tmp_path):
    lab = Lab.create(SCENARIOS["healthy"], tmp_path / "lab", start_seconds=0.1)
    yield lab
    lab.down()


def add_print(run, lab):
    return run.change(
        "debug_print_add",
        path=lab.source / "srt/models/llama_eagle3.py",
        function="LlamaModel.forward",
        after="hidden_states = forward_batch.spec_info.hidden_states",
        expressions=EXPRESSIONS,
        tag=TAG,
    )


def arms(run, lab):
    return run.context.host.walk(run.context.host.identity.state_dir, "orchestrator-armed-*")[0]


def test_a_print_skips_the_warm_up_and_fires_on_our_request_on_both_ranks(tools, lab):
    run, files = tools.other_run(port=lab.port), lab.snapshot().files
    assert "holds a print with this tag" in run.probe("debug_print_read", tag=TAG)["note"]
    added = add_print(run, lab)
    early = run.probe("debug_print_read", tag=TAG)
    assert (early["prints"], early["values"]) == (None, None)
    assert "not been restarted" in early["note"]

    run.change("server_restart")
    assert TAG not in lab.log.read_text()
    later_run = tools.other_run(port=lab.port)
    read = later_run.probe("debug_print_read", tag=TAG)
    assert [each["rank"] for each in read["prints"]] == [0, 1]
    assert read["values"] == [192, None, True]
    assert not arms(run, lab)

    again = run.probe("debug_print_read", tag=TAG)
    assert (again["prints"], "earlier" in again["note"]) == (read["prints"], True)
    run.undo(added)
    assert lab.snapshot().files == files


def test_no_request_is_sent_under_other_peoples_traffic(tools, lab):
    run = tools.other_run(port=lab.port)
    body = {"text": "Tell me a story.", "sampling_params": {"max_new_tokens": 1500, "temperature": 0}}
    other = threading.Thread(target=post, args=(lab.port, "", "/generate", body))
    api = Api.of_running_server(run.context)
    other.start()
    while other.is_alive() and not api.load().in_flight:
        time.sleep(0.02)
    with pytest.raises(ToolError, match="--allow-live"):
        run.probe("debug_print_read", tag=TAG)
    assert run.allowing_live().probe("debug_print_read", tag=TAG)["values"] is None
    other.join()
