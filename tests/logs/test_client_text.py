import json
import re
import subprocess
import sys
from pathlib import Path

import pytest

from orchestrator.graph.journal import Journal
from orchestrator.transcript import actions as a
from orchestrator.transcript import events as e
from orchestrator.transcript.redaction import Redactor
from orchestrator_tools.contract import Preview, Verification
from orchestrator_tools.logs import read_text
from orchestrator_tools.logs.client_text import without_client_text
from orchestrator_tools.logs.loose_lines import cut_as_in_log
from tests.support.parts import wheel_source

HERE = Path(__file__).parent
LINES = (HERE / "client_text.txt").read_text(encoding="utf-8").splitlines()
CASES = [line.replace("⏎", "\n").split(" ⇒ ") for line in LINES if not line.startswith("#")]
LOGGED = [case for case in CASES if not re.search("id_task|is_processing|Thread", case[0])]
REFUSED = CASES[0][0]
PREFIXES = {
    "journald": "Jan 02 10:00:00 gpu1 llm[412]: ",
    "docker": "2027-01-02T10:00:00.123456789Z ",
    "compose": "llm-1  | ",
    "grep": "/var/log/llm.log:12:",
    "cat -n": "    12\t",
}


def leaks(text):
    return "ZEBRA" in text or "16722" in text


@pytest.mark.parametrize(("log", "kept"), CASES, ids=[kept for _, kept in CASES])
def test_a_clients_text_is_cut_and_the_engines_words_stay(log, kept):
    cut = without_client_text(log)
    assert not leaks(cut) and kept in cut, cut
    assert cut.count("\n") == log.count("\n") and without_client_text(cut) == cut


@pytest.mark.parametrize("prefix", PREFIXES.values(), ids=PREFIXES)
def test_a_collectors_prefix_changes_nothing(prefix):
    for log, kept in LOGGED:
        lines = [prefix + line for line in log.split("\n")]
        cut = without_client_text("\n".join(lines))
        assert not leaks(cut) and kept in cut, cut
        for line in lines:
            assert not leaks(without_client_text(cut_as_in_log([line], log)[0])), line


def test_a_log_in_dockers_json_is_cut():
    for log, _ in LOGGED:
        lines = [json.dumps({"log": f"{line}\n", "stream": "stderr"}) for line in log.split("\n")]
        assert not leaks(cut := without_client_text("\n".join(lines))), cut


@pytest.mark.parametrize(
    "line",
    [
        "ValueError: Too long. Pass '--max-model-len 4096' or run 'pip install flash attn'.",
        "RuntimeError: shape '[1, 32, 128]' is invalid for input of size 12",
        "FileNotFoundError: [Errno 2] No such file or directory: '/srv/my best models/a.gguf'",
        "[2027-01-02 10:00:00 TP0] Capture cuda graph bs [1, 2, 4, 8, 16, 24, 32, 40, 48]",
        "0.00.993.484 E srv    send_error: task id = 30, error: request (12000 tokens) exceeds the context",
        'srv  operator(): got exception: {"error":{"message":"Jinja Exception: roles must alternate"}}',
        "llama-server: error: unrecognized arguments: --no-such-flag",
        'INFO:     10.0.0.1:5 - "POST /v1/chat/completions HTTP/1.1" 200 OK',
        '{"prompt": "A request of the user\'s own", "messages": []}',
    ],
)
def test_what_is_no_clients_stays(line):
    assert without_client_text(line) == line


def test_real_logs_without_clients_text_stay_whole():
    for path in [*HERE.glob("starts/*.log"), *HERE.parent.glob("engines/captures/*/*.log")]:
        assert without_client_text(path.read_text()) == path.read_text(), path


@pytest.mark.slow
@pytest.mark.parametrize(("package", "version"), [("sglang", "1.0.1"), ("vllm", "0.35.0")])
def test_the_source_that_logs_requests_reads_as_it_is(package, version):
    root = wheel_source(package, version) / package
    paths = [*root.rglob("*log*.py"), *root.rglob("*_detector.py"), *root.rglob("*tool_parser.py")]
    assert paths
    assert [path for path in paths if without_client_text(text := path.read_text()) != text] == []


def test_an_error_keeps_its_kind_and_one_in_a_prompt_is_not_the_servers():
    died = "terminate called after throwing\n  what():  Failed to parse input at pos 3: ZEBRA\nZEBRA\n"
    reading = read_text(died)
    assert reading.error.cause == "output-parsing" and not leaks(reading.model_dump_json())
    assert read_text(f"main: model loaded\n{REFUSED}\n").error.cause == "bad-request"
    asked = (
        "0.01.000.000 I main: model loaded\n0.01.000.001 D srv  log_server_r: request:  Why this?\n"
        "torch.OutOfMemoryError: CUDA out of memory.\n0.01.000.002 D srv  log_server_r: response: {}\n"
    )
    assert read_text(asked).error is None


@pytest.mark.parametrize(
    "event",
    [
        e.Probed(call=a.Call(tool="any_new_tool"), result={"deep": [{"lines": [REFUSED]}]}),
        e.Measured(call=a.Call(tool="benchmark"), error=e.Failure(message=f"It died: {REFUSED}")),
        e.Said(text=f"What is this?\n{REFUSED}"),
        e.Probed(call=a.Call(tool="explain", args={"text": REFUSED})),
        e.Requested(request=e.Request(id="1", name="explain", arguments={"text": REFUSED})),
        e.Applied(change="c1", output=REFUSED),
        e.Verified(change="c1", check=Verification(ok=False, detail=REFUSED)),
    ],
    ids=lambda event: event.type,
)
def test_no_event_is_written_with_a_clients_text(event, monkeypatch):
    monkeypatch.setattr(Journal, "commit", lambda self, event: None)
    written = Journal(None, Redactor()).append(event).model_dump_json()
    assert not leaks(written) and "parse error at line 2" in written


def test_a_command_is_approved_and_run_whole(monkeypatch):
    monkeypatch.setattr(Journal, "commit", lambda self, event: None)
    command = "echo 'parse error; last read: x'; rm -r old"
    call, preview = a.Call(tool="ssh_exec", args={"command": command}), Preview(summary=command)
    written = Journal(None, Redactor()).append(e.Prepared(change="c1", call=call, preview=preview))
    assert (written.call, written.preview) == (call, preview)


@pytest.mark.slow
def test_long_odd_lines_cannot_hang_it():
    """At this size anything quadratic takes minutes. In a child, since a match cannot be interrupted."""
    pieces = [
        "'",
        ' "',
        " '",
        "a ",
        "text=",
        "text='a', ",
        "text=[",
        "[1, ",
        "a_",
        " 1",
        "\\",
        "{",
        "got ",
        ": ",
    ]
    code = (
        "import sys; from orchestrator_tools.logs.client_text import without_client_text\n"
        "for start in ('', 'ValueError: ', 'got exception: ', 'slot a: | task 1 |', '0.00.000.000 D '):\n"
        "    for piece in sys.argv[1:]: without_client_text(start + piece * (100_000 // len(piece)) + '!')\n"
    )
    subprocess.run([sys.executable, "-c", code, *pieces], check=True, timeout=120)
