"""The chat in a real pseudo-terminal at 80 columns."""

import json
import re
import signal
import stat
from threading import Event

import pytest

from orchestrator.lab.processes import free_port
from orchestrator.ledger.fold import fold_all
from orchestrator.transcript import store
from orchestrator.views.summary import summarize
from tests.support.running import orchestrator
from tests.support.scripted_model import Raw, ScriptedModel, call, chunk
from tests.support.terminal import Terminal

pytestmark = pytest.mark.slow

TOKEN = "hf_" + "aB3" * 12
CTRL_C, CTRL_D, UP = "\x03", "\x04", "\x1b[A"
EAGLE3 = {"set": {"--speculative-algorithm": "EAGLE3"}}


def last_state(folder):
    return fold_all(store.Reader(store.find_run("last", folder / "runs")).read())


def test_commands_approvals_and_history_need_no_model(tmp_path):
    notes = tmp_path / "notes.txt"
    notes.write_text("one two three\n")

    def ask_to_edit(old, new, keys=""):
        screen.type(f"/tool file_edit path={notes} old={old} new={new}\r{keys}")

    def asked():
        screen.until(lambda: screen.prompt.startswith("Go ahead?"))

    with Terminal(tmp_path, "chat", "--local", "--port", free_port()) as screen:
        screen.idle()
        assert "No model is set" in screen.text and "approval first" in screen.text
        assert (
            re.match(r"── this machine, port \d+ · no hypotheses", screen.status) and len(screen.status) < 80
        )

        screen.type("/he")
        screen.sees("show the commands and keys")
        screen.type("\t\r")
        screen.sees("/run PLAYBOOK [NAME=VALUE] investigate by a playbook")
        screen.enter("/hypothesis", "Did you mean '/hypotheses'?")
        screen.enter("/tool file_read pth=x", "did you mean 'path'?")
        screen.enter("why is it slow?", "slash commands work")
        screen.enter(f"!cat {notes}", "one two three")
        screen.enter(f"!rm {notes}", "not known to only read")
        screen.enter(f"!echo {TOKEN}", "> !echo [secret:")

        screen.type("\x1b[200~Tier 1\r- the indexer patch\r- RoPE scaling\rTier 2\r- FP8 cache\x1b[201~")
        screen.until(lambda: screen.prompt == "  - FP8 cache")
        screen.type("\r")
        screen.sees("open tier 2 fp8-cache: Perhaps: FP8 cache")
        screen.type("High risk\r- FP8 cache\r- a new driver\r")  # a terminal that does not bracket a paste
        screen.sees("open tier 1 fp8-cache: Perhaps: FP8 cache")
        screen.until(lambda: "4 open" in screen.status)

        ask_to_edit("one", "ONE", keys="y")  # begun before the question, so it answers nothing
        screen.sees("+ONE two three")
        screen.pause(0.7)
        assert screen.prompt == "> y" and "Send or clear this line" in screen.text
        screen.type("\r")
        asked()
        screen.enter("yes please", "That is no answer")
        screen.type(CTRL_C)
        screen.enter("n it is right as it is", "declined by the user. it is right as it is")
        ask_to_edit("one", "ONE")
        asked()
        screen.type(CTRL_C)
        screen.sees("Stopped by Ctrl-C.")
        assert notes.read_text() == "one two three\n"

        for times, (word, answer) in enumerate([("one", "y"), ("two", "a"), ("three", None)], start=1):
            screen.idle()
            ask_to_edit(word, word.upper())
            if answer:
                asked()
                screen.type(f"{answer}\r")
            screen.sees(" verified ", times)
        assert notes.read_text() == "ONE TWO THREE\n"
        screen.enter("/changes", "(asked for)")
        screen.enter(f"/undo {list(last_state(tmp_path).changes)[-1]}", " verified ")

        screen.idle()
        screen.type(CTRL_C)
        screen.sees("There is no turn to stop.")
        screen.type(UP)
        screen.until(lambda: screen.prompt.startswith("> /undo c"))
        screen.type(CTRL_C + CTRL_D)
        assert screen.exit_status() == 0
        assert "Finished." in screen.text and "Still changed" in screen.text
        assert TOKEN not in screen.text and "Traceback" not in screen.text and not screen.status

    assert notes.read_text() == "ONE TWO three\n"
    history = tmp_path / "state/orchestrator/chat_history"
    assert stat.S_IMODE(history.stat().st_mode) == 0o600
    assert "+!echo [secret:" in history.read_text() and "right as it is" not in history.read_text()


def held_stream(first, gate, rest):
    def pieces():
        yield f"data: {json.dumps(chunk(content=first))}\n\n"
        gate.wait(120)
        yield f"data: {json.dumps(chunk('stop', content=rest))}\n\ndata: [DONE]\n\n"

    return Raw(pieces())


def test_a_model_is_talked_to_and_stopped_while_it_works_and_the_run_replays(tmp_path, make_lab):
    lab = make_lab("eagle-flag", start_seconds=4)
    speaking, never, reading, deciding = Event(), Event(), Event(), Event()
    hostile = "\x1b]0;owned\x07 [docs](http://x.test) <b>now</b>"
    script = [
        held_stream("A **plan** follows.\n\nFirst of all we", speaking, f" look. {hostile}"),
        "Noted, since Monday.",
        held_stream("Let me think about that", never, ""),
        call("spawn_task", prompt="read the log", tools=["server_logs"]),
        "A task is reading the log.",
        "The task found nothing.",
        lambda request: deciding.wait(120) and call("server_restart", **EAGLE3),
        "I will be careful.",
        "It is still starting.",
        "The restart is done. I have confirmed the cause.",
        call("server_restart", set={"--speculative-num-steps": 2}),
    ]
    task = [call("server_logs"), lambda request: reading.wait(120) and "The log is clean."]

    with ScriptedModel(script, {"read the log": task}) as model:
        with Terminal(tmp_path, "chat", "--lab", lab.folder, *model.flags) as screen:
            screen.idle()
            assert "This is the lab" in screen.text and screen.status.startswith("── LAB eagle-flag")
            screen.enter("It is slow.", "First of all")
            screen.sees("A plan follows.")
            assert screen.is_bold("plan follows") and not screen.is_bold("follows")
            screen.enter("Since Monday.")
            speaking.set()
            screen.sees("Noted, since Monday.")
            assert model.requests[-1].messages[-1] == {"role": "user", "content": "Since Monday."}
            assert r"we look. \x1b]0;owned\x07 [docs](http://x.test) <b>now</b>" in screen.text
            assert b"\x1b]" not in screen.raw

            screen.enter("Think.", "Let me think")
            screen.type(CTRL_C + "Read the log.\r")  # said while the turn is still stopping
            screen.sees("Stopped by Ctrl-C.")
            screen.sees("A task is reading the log.")
            assert "1 task" in screen.status
            screen.enter("/tasks", "t1 running read the log")
            reading.set()
            screen.sees("The task found nothing.")  # with nobody speaking

            screen.idle()
            screen.enter("Use EAGLE3.", "Thinking")
            screen.enter("Be careful.")  # said before the restart began, and not kept waiting for its end
            deciding.set()
            screen.sees("I will be careful.")
            screen.sees("change [t2] Restart the server")
            screen.enter("How is it going?", "It is still starting.")
            assert " verified " not in screen.text
            screen.sees("The restart is done.")

            screen.enter("Try two steps.", "change [t3] Restart the server")
            asked = len(model.requests)
            screen.type(CTRL_C)
            screen.sees("[t3] ended")
            screen.idle()
            screen.enter("!uname", "Linux")
            screen.idle()
            assert len(model.requests) == asked
            screen.type("/quit\r")
            assert screen.exit_status() == 0
            assert "Finished. No symptom was measured." in screen.text and "Cause" not in screen.text
        never.set()

    summary = summarize(last_state(tmp_path))
    assert [left.summary for left in summary.left_changed] == [
        "Restart the server with --speculative-algorithm EAGLE3"
    ]
    checked = orchestrator(tmp_path, "replay", "last", "--check")
    assert checked.returncode == 0, checked.stdout + checked.stderr


def test_a_hang_up_puts_the_experiment_back_and_a_resumed_chat_ends_on_sigterm(tmp_path, make_lab):
    lab = make_lab("eagle-flag", start_seconds=2)
    changes = [{"tool": "server_restart", "args": {"set": {"--speculative-num-steps": 2}}}]
    quick = {"requests": 2, "max_tokens": 32}
    script = [
        call("hypotheses", items=[{"id": "steps", "claim": "Too many draft steps."}]),
        call("measure_symptom", healthy_if="accept_length >= 2", args=quick),
        call("experiment", hypothesis="steps", changes=changes),
        "I remember.",
    ]
    with ScriptedModel(script) as model:
        with Terminal(tmp_path, "chat", "--lab", lab.folder, *model.flags) as screen:
            screen.idle()
            screen.enter("Accept length is low.", "change [t1] Restart the server")
            screen.child.ptyproc.fileobj.close()  # the window is closed
            assert screen.child.wait() == 1
        state = last_state(tmp_path)
        summary = summarize(state)
        assert (summary.outcome, summary.left_changed) == ("unexplained", [])
        assert [change.status for change in state.changes.values()] == ["undone"]
        assert "Unexplained" in (tmp_path / "runs" / summary.run / "report.md").read_text()

        with Terminal(tmp_path, "chat", "--resume", "last") as screen:
            screen.idle()
            assert "1 open" in screen.status and "accept length 1." in screen.status
            screen.enter("Where were we?", "I remember.")
            assert "Accept length is low." in model.requests[-1].text
            screen.child.kill(signal.SIGTERM)
            assert screen.exit_status() == 1
            assert "Unexplained: the symptom remains" in screen.text
