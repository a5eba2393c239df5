import io
import json
import re
import shutil
import subprocess
import sys
import time

import pexpect
import pytest
from rich.console import Console

from orchestrator.graph.journal import Journal
from orchestrator.transcript import store
from orchestrator.transcript.redaction import Redactor
from orchestrator.views.terminal import TerminalView
from tests.support.recordings import TWO_FAULTS, WRONG_LAYERS, lines_of, on_an_h200, stored
from tests.support.running import COMMAND


def shown(text):
    return list(dict.fromkeys(int(seq) for seq in re.findall(r"(?m)^ *\d+:\d\d +#(\d+) ", text)))


def test_replay_tells_what_the_live_run_told_and_then_the_report(replay):
    live, journal = io.StringIO(), Journal(None, Redactor())
    journal.watchers.append(TerminalView(Console(file=live)).show)
    for event in store.Reader(TWO_FAULTS).read():
        with journal.turn(event.lane):
            journal.commit(event)
    done = replay(TWO_FAULTS)
    assert (done.status, done.err) == (0, "")
    assert len(shown(live.getvalue())) > 20
    assert done.out.startswith(live.getvalue() + "\nFixed.")


def test_a_moved_folder_replays_the_same_and_is_left_as_it_was(replay, tmp_path):
    shutil.copytree(TWO_FAULTS, tmp_path / "elsewhere")
    assert replay("last", "--transcripts", tmp_path).out == replay(TWO_FAULTS).out
    assert [path.name for path in (tmp_path / "elsewhere").iterdir()] == [store.TRANSCRIPT]


def test_json_is_the_summary(replay):
    summary = json.loads(replay(TWO_FAULTS, "--json").out)
    assert (summary["outcome"], summary["before"], summary["after"]) == ("fixed", 1.034, 2.673)
    assert (len(summary["left_changed"]), summary["damage"]) == (3, [])


def test_one_hypothesis_is_shown_with_its_evidence_and_its_test(replay):
    out = replay(TWO_FAULTS, "--hypothesis", "draft-capped").out
    assert {32, 34, 42, 43, 47, 49, 51, 60} <= set(shown(out))
    assert "eagle3-run-as-eagle" not in out
    assert "--speculative-algorithm" not in out
    assert out.rstrip().endswith("#32, #34, #51")


def test_changes_are_shown_with_diff_approval_and_verification(replay):
    out = replay(WRONG_LAYERS, "--changes").out
    assert re.search(r"(?s)prepared +Copy.*\n\+ +5,.*approved +the lab needs.*verified.*put back", out)
    assert not re.search(r"#\d+ (probe|measure)", out)
    assert out.count("left changed") == 2


def test_an_undone_restart_counts_those_that_go_with_it(replay, tmp_path):
    told = replay(stored(tmp_path / "run", on_an_h200("copy_mended"))).out
    assert " ".join(told.split()).count("and 1 later restart") == 1


def test_one_task_is_shown_alone_and_filters_combine(replay):
    assert shown(replay(TWO_FAULTS, "--task", "t1").out) == [1, 20, 24, 26, 29]
    assert shown(replay(TWO_FAULTS, "--task", "t1", "--changes").out) == [1, 22, 23, 24, 26]


@pytest.mark.parametrize(
    ("words", "advice"),
    [
        (["--hypothesis", "draft-caped"], "draft-capped"),
        (["--task", "t9"], "no task 't9'"),
        (["--speed", "0"], "above 0"),
        (["--speed", "nan"], "above 0"),
        (["--step"], "needs a terminal"),
        (["--step", "--follow"], "cannot be combined"),
        (["--html", "x.html", "--changes"], "cannot be combined"),
        (["--playbook", "x.yaml"], "needs --check"),
        (["--html", "/no/such/folder/x.html"], "Cannot write"),
    ],
)
def test_a_mistake_is_named_before_anything_is_shown(replay, words, advice):
    done = replay(TWO_FAULTS, *words)
    assert (done.status, done.out) == (2, "")
    assert advice in done.err


def test_the_page_never_overwrites_the_transcript(replay, tmp_path):
    stored(tmp_path, lines_of(TWO_FAULTS))
    assert replay(tmp_path, "--html", tmp_path / store.TRANSCRIPT).status == 2
    assert lines_of(tmp_path) == lines_of(TWO_FAULTS)


@pytest.mark.parametrize("words", [[], ["--changes"], ["--hypothesis", "eagle3-run-as-eagle"]])
def test_escape_sequences_and_markup_stay_text(replay, hostile_run, words):
    out = replay(hostile_run, *words).out
    assert r"[bold]{{7*7}} \x1b[2J\u202e" in out
    assert not re.search("[\x1b\u202e]", out)


def test_a_chat_replays_though_its_tool_and_an_event_type_are_unknown(replay, chat_run):
    done = replay(chat_run)
    assert (done.status, done.err) == (0, "")
    assert re.search(r"(?s)user +Why does it forget.*model +</script>.*probe +long_gone.*Friday", done.out)


def test_speed_scales_the_waits_and_cuts_long_pauses_short(replay, chat_run, monkeypatch):
    waits = []
    monkeypatch.setattr(time, "sleep", waits.append)
    assert replay(chat_run, "--speed", "4").out == replay(chat_run).out
    assert sum(waits) == pytest.approx(12 / 4)  # twelve gaps of a second; one was a day


@pytest.mark.slow
def test_step_shows_one_step_for_each_key_under_the_live_board():
    words = [*COMMAND[1:], "replay", str(TWO_FAULTS), "--step"]
    with pexpect.spawn(COMMAND[0], words, encoding="utf-8", timeout=30, dimensions=(40, 120)) as child:
        child.expect("practice server")
        assert child.expect(["#4", pexpect.TIMEOUT], timeout=0.3) == 1
        child.send(" ")
        child.expect("#4")
        assert child.expect(["#6", pexpect.TIMEOUT], timeout=0.3) == 1
        child.send("\r" * 6)
        child.expect(r"and \d+ ruled out")
        child.send("q")
        child.expect(pexpect.EOF)
        assert "Fixed." not in child.before
        assert child.wait() == 0


@pytest.mark.slow
def test_follow_shows_events_as_they_are_written_and_ends_with_the_run(tmp_path):
    events, writer = store.Reader(TWO_FAULTS).read(), store.Writer(tmp_path)
    for event in events[:12]:
        writer.append(event)
    with subprocess.Popen(
        [*COMMAND, "replay", tmp_path, "--follow"], stdout=subprocess.PIPE, text=True
    ) as child:
        try:
            assert any("#12 measure" in line for line in child.stdout)
            assert child.poll() is None
            for event in events[12:]:
                writer.append(event)
        finally:
            writer.close()
        rest = child.stdout.read()
    assert (child.returncode, shown(rest)[0]) == (0, 13)
    assert "\nFixed." in rest


@pytest.mark.slow
def test_replay_loads_no_heavy_library_and_no_tool(tmp_path):
    command = [
        sys.executable,
        "-X",
        "importtime",
        *COMMAND[1:],
        "replay",
        TWO_FAULTS,
        "--html",
        tmp_path / "p",
    ]
    imports = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    loaded = {line.split("|")[-1].strip() for line in imports.splitlines()}
    assert "orchestrator.views.terminal" in loaded
    assert not loaded & {"langgraph", "openai", "paramiko", "libcst", "numpy", "orchestrator_tools.registry"}
