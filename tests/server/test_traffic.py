"""Live traffic, on a real llama-server through a real sshd."""

import json
from pathlib import Path
from types import SimpleNamespace

import pytest

from orchestrator_tools.engines import ENGINES
from orchestrator_tools.host.values import HttpReply
from orchestrator_tools.server import traffic
from orchestrator_tools.server.traffic_notes import Notes, Reading
from tests.support import crashing, llama

CAPTURES = Path(__file__).parents[1] / "engines" / "captures"


def on_llama_server(test):
    return pytest.mark.slow(pytest.mark.engine(test))


@on_llama_server
@pytest.mark.parametrize(
    ("flags", "log", "words"),
    [
        ([], None, "live traffic"),
        (["--no-slots"], None, "live traffic"),
        pytest.param([], "/dev/null", "live traffic", marks=pytest.mark.heavy),
        (["--no-slots"], "/dev/null", "may be in use"),
    ],
    ids=["plain", "no-slots", "no-log", "no-slots-and-no-log"],
)
def test_a_client_every_three_seconds_is_not_cut_off(host, flags, log, words):
    host.start(*flags, log=log)
    host.ask()
    with host.every(3, host.ask) as errors:
        refusal = host.refused_restart()
    assert words in refusal and "--allow-live" in refusal and not errors


@on_llama_server
def test_probes_a_curl_and_our_own_requests_are_not_traffic_and_undo_obeys_the_rule(host, monkeypatch):
    def scrape():
        for route in ("health", "metrics"):
            llama.direct.open(f"http://127.0.0.1:{host.port}/{route}", timeout=30).close()

    host.start("--metrics")
    found = host.argv
    host.ask()
    host.ask()
    with host.every(0.3, scrape), monkeypatch.context() as patch:
        patch.setattr(traffic, "QUIET_S", 1)
        small = json.dumps({"requests": 3, "max_tokens": 2})
        measured = host.command("tool", "benchmark", "--args", small, *host.target(), "--read-only")
        assert not (measured["result"]["from_log"] or measured["result"]["disturbed"])
        patch.setattr(traffic._Watcher, "watch", lambda *_, **__: pytest.fail("Its history should answer."))
        done = host.restart()
    assert done["ok"] and host.warnings(done) == ""

    changed = host.pid
    with host.every(1, host.ask) as errors:
        refused = host.command("undo", done["run"])
        assert (refused["status"], host.pid, errors) == (3, changed, [])
        assert "--allow-live" in refused["left_changed"][0]["why"]
        undone = host.command("undo", done["run"], "--allow-live")
    assert (undone["status"], undone["left_changed"], host.argv) == (0, [], found)


@on_llama_server
def test_a_request_of_ours_that_was_refused_is_not_traffic(host, monkeypatch):
    host.start("-c", "256")
    too_long = json.dumps({"path": "/completion", "body": {"prompt": " the" * 300}})
    failed = host.command("tool", "server_request", "--args", too_long, *host.target(), "--read-only")
    assert failed["result"]["failure"].startswith("http 400")
    monkeypatch.setattr(traffic._Watcher, "watch", lambda *_, **__: pytest.fail("Its history should answer."))
    assert host.restart()["ok"]


@on_llama_server
def test_a_request_that_begins_while_the_approval_waits_stops_the_restart(host):
    host.start("--no-slots")
    pid = host.pid
    with crashing.Command(host.folder, *host.restart_words(), at=crashing.pause("approval")) as command:
        command.wait_for_pause()
        with host.every(0, lambda: host.ask(tokens=30)) as errors:
            command.go_on()
            done = command.result()
    assert not done["ok"] and "--allow-live" in done["stderr"]
    assert (host.pid, errors) == (pid, [])


@on_llama_server
def test_a_server_that_is_down_is_put_back_whoever_knocks(host):
    host.start()
    found, done = host.argv, host.restart()
    with host.every(0.2, host.ask):
        host.stop()
        undone = host.command("undo", done["run"])
    assert (undone["status"], host.argv) == (0, found)


@pytest.mark.parametrize(("engine", "requests"), [("sglang-1.0.1", 4), ("vllm-0.35.0", 3)])
def test_only_requests_for_work_are_counted_in_real_metrics(engine, requests):
    metrics = HttpReply(200, (CAPTURES / engine / "metrics.txt").read_text(), [], 0, 0)
    assert ENGINES[engine.split("-")[0]].load(lambda route: metrics).served == requests


def test_only_requests_for_work_are_counted_in_a_real_access_log():
    log = (CAPTURES / "vllm-0.35.0" / "server.log").read_text()
    assert len(ENGINES["vllm"].signs.request_line.findall(log)) == 3 < log.count(" HTTP/1.1")


@pytest.mark.parametrize(
    ("counted", "progress", "ours", "others"),
    [(0, "7", 0, 0), (0, "8", 0, 1), (3, "8", 0, 3), (2, "8", 2, 0), (0, "8", 2, None)],
)
def test_work_that_no_log_or_count_shows_is_traffic_unless_we_sent_some(counted, progress, ours, others):
    now = Reading(counted=counted, progress=progress)
    watcher = SimpleNamespace(sample=SimpleNamespace(reading=now), _lines=[])
    assert traffic._Watcher._others_since(watcher, Reading(progress="7"), Notes(ours=ours)) == others


def test_our_refused_requests_hide_nobodys():
    watcher = SimpleNamespace(sample=SimpleNamespace(reading=Reading(counted=5, progress="8")), _lines=[])
    assert traffic._Watcher._others_since(watcher, Reading(progress="7"), Notes(refused=5)) == 5


@pytest.mark.parametrize(("counted", "others"), [(2, 0), (6, 0), (7, 1)])
def test_requests_that_we_gave_up_on_are_not_traffic_whether_or_not_they_are_counted(counted, others):
    watcher = SimpleNamespace(sample=SimpleNamespace(reading=Reading(counted=counted)), _lines=[])
    assert traffic._Watcher._others_since(watcher, Reading(), Notes(ours=2, unanswered=4)) == others
