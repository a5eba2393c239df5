import os
import re
import signal
import threading
from contextlib import contextmanager
from pathlib import Path

import pytest

from orchestrator.lab.processes import free_port
from orchestrator.lab.traffic import post
from orchestrator.session.earlier import with_earlier
from orchestrator.session.recheck import check_run
from orchestrator.session.target import Target
from tests.support import llama
from tests.support.recordings import records_of, stored
from tests.support.running import as_json, events_of, orchestrator

pytestmark = pytest.mark.slow


def doctor(folder, *words, **env):
    result = as_json(folder, "doctor", *words, **env)
    assert check_run(Path(result["transcript"]).parent, None, [], as_json=False) == 0
    return result, {each["id"]: each for each in result["findings"]}


@contextmanager
def clients(port, count, tokens=256):
    done = threading.Event()

    def keep_asking():
        while not done.is_set():
            post(port, "", "/v1/completions", {"prompt": "hello", "max_tokens": tokens})

    threads = [threading.Thread(target=keep_asking) for _ in range(count)]
    for thread in threads:
        thread.start()
    try:
        yield
    finally:
        done.set()
        for thread in threads:
            thread.join()


def test_a_healthy_run_is_the_baseline_and_a_later_one_says_what_changed(tmp_path, make_lab):
    lab = make_lab("healthy")
    result, found = doctor(tmp_path, "--lab", lab.folder)
    assert (result["status"], found) == (3, {})
    assert "prefix cache" in result["fine"]
    assert "too small" in result["error"]  # so its answers cannot be judged

    change = '{"settings": {"max_running": 1, "prefix_cache": false}}'
    assert as_json(tmp_path, "tool", "server_restart", "--args", change, "--lab", lab.folder)["ok"]
    with clients(lab.port, 4):
        result, found = doctor(tmp_path, "--lab", lab.folder)
    faults = {id for id, each in found.items() if each["severity"] == "fault"}
    assert (result["status"], faults) == (1, {"prefix-cache-off", "requests-queue"})
    assert "--disable-radix-cache" in found["changed-since-baseline"]["evidence"]
    with_the_load = (
        rf"orchestrator run high_latency --lab {re.escape(str(lab.folder))} --var concurrency=[234]"
    )
    assert re.fullmatch(with_the_load, found["requests-queue"]["next"])
    tools = {event.call.tool for event in events_of(result) if event.type == "probed"}
    assert not tools & {"answers", "benchmark"}


def test_a_slower_check_up_is_no_baseline_until_it_is_accepted(tmp_path, make_lab):
    def reference():
        return with_earlier({"earlier": None}, tmp_path / "runs", Target(lab=str(lab.folder)))["earlier"][
            "run"
        ]

    lab = make_lab("healthy")
    first, _ = doctor(tmp_path, "--lab", lab.folder)
    folder = Path(first["transcript"]).parent
    records = records_of(folder)
    for each in records:  # as if it had been ten times as fast, which no noise can hide
        if each["type"] == "probed" and each["call"]["tool"] == "benchmark":
            each["result"]["tok_s"] *= 10
            each["result"]["ttft_s"] /= 10
    stored(folder, records)
    result, found = doctor(tmp_path, "--lab", lab.folder)
    assert "slower-than-before" in found and "tok/s" not in str(result["fine"])
    assert reference() == first["run"]
    accepted, found = doctor(tmp_path, "--lab", lab.folder, "--accept-speed")
    assert ("speed-accepted" in found, reference()) == (True, accepted["run"])


def test_fix_goes_on_with_the_playbook_for_a_fault(tmp_path, make_lab):
    lab = make_lab("eagle-flag")
    result, found = doctor(tmp_path, "--lab", lab.folder, "--fix")
    assert found["eagle3-run-as-eagle"]["severity"] == "fault"
    assert (result["status"], result["fixes"]) == (0, {"low_accept_length": "fixed"})
    page = tmp_path / "page.html"
    assert orchestrator(tmp_path, "replay", "last", "--html", page).returncode == 0
    assert found["eagle3-run-as-eagle"]["next"] in re.sub(
        "<[^>]*>", "", page.read_text().partition("<script")[0]
    )

    assert orchestrator(tmp_path, "learn", "last", "-o", tmp_path / "team/mine.yaml").returncode == 0
    undone = orchestrator(tmp_path, "undo", "last").stdout
    assert (
        "Undone." in undone and "Still changed" in undone and "launch" not in undone.partition("Undone.")[2]
    )
    again = as_json(tmp_path, "doctor", "--lab", lab.folder, ORCHESTRATOR_PLAYBOOKS=str(tmp_path / "team"))
    assert [each["id"] for each in again["findings"] if each["severity"] == "fault"] == [
        "eagle3-run-as-eagle"
    ]


def test_a_url_needs_no_login_and_a_dead_one_cannot_be_looked_at(tmp_path, make_lab):
    lab = make_lab("healthy")
    url = f"http://127.0.0.1:{lab.port}/v1"
    result, found = doctor(tmp_path, "--url", url)  # SGLang, with no metrics to show that it is idle
    assert (result["status"], found) == (3, {})
    probed = {event.call.tool: event.result for event in events_of(result) if event.type == "probed"}
    assert probed["latency"]["sent_gently"] and "benchmark" not in probed
    assert "temperature" in result["fine"]
    assert "decoding speed" in str(result["not_checked"])
    assert "no login" in result["not_checked"][-1]["why"]
    result, found = doctor(tmp_path, "--url", url, "--allow-live")
    assert (result["status"], found) == (3, {})
    assert "no login" in result["not_checked"][-1]["why"]
    for pid in llama.listeners(lab.port):
        os.kill(pid, signal.SIGKILL)
    dead = as_json(tmp_path, "doctor", "--url", url)
    assert (dead["status"], "Nothing answers" in dead["error"]) == (3, True)


def test_for_a_server_that_is_down_it_goes_to_the_log(tmp_path, make_lab):
    lab = make_lab("removed-flag")
    result, found = doctor(tmp_path, "--lab", lab.folder)
    assert (result["status"], list(found)) == (1, ["server-down"])
    assert "startup_failure" in found["server-down"]["next"]
    _, by_log_alone = doctor(tmp_path, "--local", "--port", lab.port, "--log", lab.launch.log)
    assert by_log_alone["server-down"]["evidence"] == found["server-down"]["evidence"]


@pytest.mark.parametrize(
    "words",
    [("--url", "ftp://a"), ("--url", "http://me:pw@a"), ("--url", "a", "--local"), ("--url", "a", "--fix")],
)
def test_a_target_that_makes_no_sense_is_bad_input(tmp_path, words):
    done = orchestrator(tmp_path, "doctor", *words)
    assert (done.returncode, "--url" in done.stderr) == (2, True)


def test_a_load_that_makes_no_sense_is_bad_input(tmp_path):
    done = orchestrator(tmp_path, "doctor", "--local", "--port", free_port(), "--var", "rate=-1")
    assert (done.returncode, "rate" in done.stderr) == (2, True)
