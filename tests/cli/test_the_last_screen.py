"""What a person has before them when a run ends, or asks."""

import json
import textwrap

import pytest

from tests.support import llama
from tests.support.running import orchestrator
from tests.support.terminal import Terminal

pytestmark = pytest.mark.slow


def ending(done, headline):
    return done.stdout[done.stdout.rindex(f"\n{headline}") + 1 :]


def test_the_default_run_ends_on_forty_lines_and_its_file_has_the_rest(tmp_path):
    screen = ending(orchestrator(tmp_path, "run", "low_accept_length"), "Fixed.")
    lines = [line for line in screen.splitlines() if str(tmp_path) not in line]  # its paths are long
    assert sum(len(textwrap.wrap(line, 100)) or 1 for line in lines) + screen.count(str(tmp_path)) <= 40
    for words in (
        "accept length: 1.0",
        "+ --speculative-algorithm EAGLE3",
        "debug prints",
        "orchestrator undo",
    ):
        assert words in screen
    (report,) = tmp_path.glob("runs/*/report.md")
    assert " ruled out, 2 not tested." in screen and "draft-rope" not in screen
    assert "draft-rope" in report.read_text()


def test_a_read_only_run_is_refused_once(tmp_path):
    done = orchestrator(tmp_path, "run", "low_accept_length", "--read-only")
    assert done.stdout.count(" declined ") == 1 and "eagle3-run-as-eagle" in ending(done, "Diagnosed")


def test_an_approval_names_the_host_and_the_downtime_and_no_to_all_is_the_end(tmp_path, make_lab):
    lab = make_lab("wrong-layers")
    with Terminal(tmp_path, "run", "low_accept_length", "--local", "--port", lab.port) as screen:
        screen.sees("Go ahead?")
        assert "This is on this machine" in screen.text
        screen.type("no to all\r")
        assert screen.exit_status() == 1
    (record,) = tmp_path.glob("runs/*/transcript.jsonl")
    events = [json.loads(line) for line in record.read_text().splitlines()]
    (refused,) = (each["seq"] for each in events if each.get("granted") is False)
    assert not [each for each in events[refused:] if each["type"] in ("probed", "measured", "prepared")]


@pytest.mark.engine
def test_a_check_is_reported_by_its_figure_and_a_culprit_is_no_loss(tmp_path):
    (request := tmp_path / "ask.json").write_text(json.dumps({"prompt": "1, 2, 3, 4,", "temperature": 0}))
    with llama.llama_server(
        tmp_path, "-m", llama.parts.gguf_model("135M"), "-c", 128, "-n", 4, "-t", 1
    ) as server:
        check = ["--var", f"request={request}", "--var", "expect=9", "--quick"]
        done = orchestrator(
            tmp_path, "run", "failing_check", "--local", "--port", server.port, "--yes", *check
        )
    assert "generated tokens: 4 → " in ending(done, "Fixed") and "cost" not in done.stdout
