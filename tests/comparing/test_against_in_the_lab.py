import asyncio
import json
import os
import shutil
import signal
from pathlib import Path

import pytest

from orchestrator.session.recheck import check_run
from orchestrator.session.target import Target
from tests.doctor.test_in_the_lab import clients, doctor
from tests.support.mcp_client import finish, in_process
from tests.support.running import as_json, confirmed, events_of, orchestrator, run_playbook

pytestmark = pytest.mark.slow


def restart(folder, lab, **change):
    assert as_json(folder, "tool", "server_restart", "--args", json.dumps(change), "--lab", lab.folder)["ok"]


def spoil(folder, lab):
    """A patch that leaves the server fast and its output fluent, beside one that does nothing."""
    for file, old, new in [
        ("layers/attention/token_memory.py", "DECAY = 0.86", "DECAY = 0.8"),
        ("mem_cache/radix_cache.py", "CAPACITY = 64", "CAPACITY = 60"),
    ]:
        path = lab.source / "srt" / file
        path.write_text(path.read_text().replace(old, new))
    assert as_json(folder, "tool", "server_restart", "--lab", lab.folder, "--accept-changed")["ok"]


def faults(found):
    return {id for id, each in found.items() if each["severity"] == "fault"}


def test_a_patch_is_seen_against_a_replica_and_traced_and_the_replica_is_left_alone(tmp_path, make_lab):
    lab, good = make_lab("healthy"), make_lab("healthy")
    before, against = good.snapshot(), ["--lab", lab.folder, "--against", good.port]
    result, found = doctor(tmp_path, *against)
    assert (result["status"], faults(found), result["figures"]["divergence"]) == (0, set(), 0)
    assert {each["what"] for each in result["differences"]} <= {"commit"}
    assert result["server"]["port"] == lab.port

    spoil(tmp_path, lab)
    result, found = doctor(tmp_path, *against)
    assert (result["status"], faults(found)) == (1, {"quality-loss"})
    assert "changed-since-baseline" not in found  # the reference takes the baseline's place
    assert found["quality-loss"]["next"].endswith(f"--against {good.port}")
    cited = {event.call.tool for event in events_of(result) if event.seq in found["quality-loss"]["events"]}
    assert "divergence" in cited
    assert "sglang/srt/layers/attention/token_memory.py" in [each["what"] for each in result["differences"]]

    result, hypotheses = run_playbook(tmp_path, "quality_loss", *against)
    assert (result["outcome"], confirmed(result), result["after"]) == ("fixed", {"bad-patch"}, 0)
    assert hypotheses["bad-patch"]["culprit"].endswith("token_memory.py")
    assert good.snapshot() == before


def test_a_plain_check_up_holds_the_server_to_its_baseline_until_a_change_is_accepted(tmp_path, make_lab):
    lab = make_lab("healthy")
    first, _ = doctor(tmp_path, "--lab", lab.folder)
    pinned = Path(shutil.copytree(Path(first["transcript"]).parent, tmp_path / "pinned"))
    spoil(tmp_path, lab)
    for _ in range(2):  # neither the fault nor the loss of the first run moves the baseline
        result, found = doctor(tmp_path, "--lab", lab.folder)
        assert (result["status"], "--accept-quality" in found["quality-loss"]["remedy"]) == (1, True)
        shutil.rmtree(Path(first["transcript"]).parent, ignore_errors=True)

    retried = orchestrator(tmp_path, "doctor", "--lab", lab.folder, "--against", "last")
    assert (retried.returncode, "is no reference" in retried.stderr) == (2, True)

    assert "quality-accepted" in doctor(tmp_path, "--lab", lab.folder, "--accept-quality")[1]
    result, found = doctor(tmp_path, "--lab", lab.folder)
    assert (faults(found), result["figures"]["divergence"]) == (set(), 0)
    assert doctor(tmp_path, "--lab", lab.folder, "--against", pinned)[0]["status"] == 1


def test_the_odd_one_out_is_named_and_a_dead_server_hides_no_other(tmp_path, make_lab):
    labs = [make_lab("healthy") for _ in range(3)]
    spoil(tmp_path, labs[1])
    urls = [word for port in (*(lab.port for lab in labs), 1) for word in ("--url", f"127.0.0.1:{port}")]
    result = as_json(tmp_path, "doctor", *urls, "--allow-live")
    odd = [
        [each["id"] for each in server["findings"] if each["severity"] == "fault"]
        for server in result["servers"]
    ]
    assert (result["status"], odd) == (1, [[], ["odd-one-out"], [], []])
    assert "odd one out" in result["servers"][1]["findings"][0]["claim"]
    assert "Nothing answers" in result["servers"][3]["error"]

    run = Path(result["servers"][1]["transcript"]).parent
    assert check_run(run, None, [], as_json=False) == 0
    assert "odd one out" in orchestrator(tmp_path, "replay", run).stdout
    alone = as_json(tmp_path, "doctor", *urls[2:4], "--allow-live")
    assert alone["against"] is None  # the spoiled one has not become its own baseline


def test_a_file_that_the_reference_runs_from_is_not_edited(tmp_path, make_lab):
    lab, good = make_lab("healthy"), make_lab("healthy")
    shared = good.source / "srt/layers/attention/token_memory.py"
    edit = json.dumps({"path": str(shared), "old": "DECAY = 0.86", "new": "DECAY = 0.8"})
    result = as_json(
        tmp_path, "tool", "file_edit", "--args", edit, "--lab", lab.folder, "--against", good.port
    )
    assert ("The reference runs from" in result["error"], "DECAY = 0.86" in shared.read_text()) == (
        True,
        True,
    )


def test_what_log_probabilities_cannot_show_is_a_warning_and_is_not_called_fine(tmp_path, make_lab):
    lab, good = make_lab("healthy"), make_lab("healthy")
    (lab.target / "generation_config.json").write_text('{"temperature": 1.4}')
    assert as_json(tmp_path, "tool", "server_restart", "--lab", lab.folder, "--accept-changed")["ok"]
    against = ["--lab", lab.folder, "--against", good.port]
    assert "temperature" in doctor(tmp_path, *against)[1]["samples-otherwise"]["evidence"]
    result, hypotheses = run_playbook(tmp_path, "quality_loss", *against)
    assert (hypotheses["samples-otherwise"]["status"], "with a lead" in result["report"]) == (
        "suspected",
        True,
    )

    (lab.target / "model.safetensors").touch()
    assert "model-replaced" in doctor(tmp_path, *against)[1]


def test_a_server_is_not_compared_with_itself_under_another_name(tmp_path, make_lab):
    lab = make_lab("healthy")
    done = orchestrator(tmp_path, "doctor", "--lab", lab.folder, "--against", f"http://127.0.0.1:{lab.port}")
    assert (done.returncode, "is the server that is examined" in done.stderr) == (2, True)


def test_a_check_up_of_an_earlier_release_serves_as_far_as_it_goes(tmp_path, make_lab):
    old = Path(__file__).parents[1] / "released/format_2/runs/doctor"
    result, _ = doctor(tmp_path, "--lab", make_lab("healthy").folder, "--against", old)
    assert (result["status"], "took no fingerprint" in result["error"], bool(result["differences"])) == (
        3,
        True,
        True,
    )


def test_a_reference_under_traffic_gets_nothing_and_there_is_no_verdict(tmp_path, make_lab):
    lab, busy = make_lab("healthy"), make_lab("healthy")
    with clients(busy.port, 2):
        result, _ = doctor(tmp_path, "--lab", lab.folder, "--against", busy.port)
    assert (result["status"], "live traffic" in result["error"]) == (3, True)
    assert '"POST /generate' not in busy.log.read_text()


def test_each_key_goes_only_to_its_own_server(tmp_path, make_lab):
    lab, good = make_lab("healthy"), make_lab("healthy")
    for each in (lab, good):
        restart(tmp_path, each, set={"--api-key": "one-key-for-both"})
    subject, url = ["--url", f"127.0.0.1:{lab.port}", "--allow-live"], f"http://127.0.0.1:{good.port}"
    refused = as_json(
        tmp_path, "doctor", *subject, "--against", url, ORCHESTRATOR_SERVER_KEY="one-key-for-both"
    )
    assert (refused["status"], "key_variable" in refused["error"]) == (3, True)

    (tmp_path / "good.yaml").write_text(f"url: {url}\nkey_variable: GOOD_KEY\n")
    keys = dict.fromkeys(["ORCHESTRATOR_SERVER_KEY", "GOOD_KEY"], "one-key-for-both")
    result = as_json(tmp_path, "doctor", *subject, "--against", tmp_path / "good.yaml", **keys)
    assert result["figures"]["divergence"] == 0
    assert "one-key-for-both" not in Path(result["transcript"]).read_text()


def test_another_playbook_takes_its_baseline_and_first_suspects_from_the_reference(tmp_path, make_lab):
    lab, good = make_lab("healthy"), make_lab("healthy")
    restart(tmp_path, lab, set={"--speculative-num-steps": 1, "--speculative-num-draft-tokens": 2})
    restart(
        tmp_path,
        good,
        set={
            "--json-model-override-args": {"index_topk": 64},
            "--trust-remote-code": True,
            "--api-key": "the-references-own",
        },
    )
    against = ["--lab", lab.folder, "--against", good.port]
    listed = as_json(tmp_path, "tool", "server_suspects", *against)["result"]
    first = [each["args"] for each in listed["items"] if each["kind"] == "unlike-reference"]
    assert {"set": {"--speculative-num-steps": 4}} in first
    assert not any(word in str(first) for word in ("trust", "key", "port"))
    for_speed = as_json(tmp_path, "tool", "server_suspects", "for_speed=true", *against)["result"]
    assert "index_topk" in str(first) and "index_topk" not in str(for_speed)

    low_bar = ["--var", "min_accept_length=1.1", "--var", "max_slowdown=1"]
    result, _ = run_playbook(tmp_path, "low_accept_length", *against, *low_bar)
    assert (result["outcome"], result["before"] < 2 < result["after"]) == ("fixed", True)


def test_an_agent_gets_the_comparison_and_a_measure_for_its_experiment(tmp_path, make_lab):
    lab, good = make_lab("healthy"), make_lab("healthy")
    overrides = "--json-model-override-args"
    restart(tmp_path, lab, set={overrides: {"index_topk": 64}})

    async def talk():
        async with in_process(tmp_path, Target(lab=str(lab.folder), against=str(good.port))) as client:
            checkup = await finish(client, "doctor")
            measure = {"tool": "divergence"}
            return checkup, await finish(client, "experiment", claim="c", unset=[overrides], measure=measure)

    checkup, tested = asyncio.run(talk())
    assert "The server has lost quality" in json.dumps(checkup) and "index_topk" in json.dumps(checkup)
    assert "confirmed" in json.dumps(tested)


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("doctor --local --port 9 --against 9", "is the server that is examined"),
        ("doctor --local --port 9 --against http://localhost:9/v1", "is the server that is examined"),
        ("doctor --local --against 99999", "is no port"),
        ("doctor --local --against good.yaml", "'good.yaml' is none of these"),
        ("doctor --local --against http://me:secret@localhost:9", "Leave credentials"),
        ("doctor --local --port 8 --port 9 --fix", "takes one server"),
        ("doctor --local --port 9 --port 9", "named twice"),
        ("doctor --local --against 9 --accept-quality", "leave out --against"),
    ],
)
def test_bad_input_is_refused_before_anything_starts(tmp_path, words, message):
    done = orchestrator(tmp_path, *words.split())
    assert (done.returncode, message in done.stderr) == (2, True), done.stderr
    assert not (tmp_path / "runs").exists()


def test_with_no_reference_or_a_dead_one_it_says_what_to_do(tmp_path, make_lab):
    lab, gone = make_lab("healthy"), make_lab("healthy")
    done = orchestrator(tmp_path, "run", "quality_loss", "--lab", lab.folder)
    assert (done.returncode, "Give --against" in done.stderr) == (2, True)
    os.kill(gone.snapshot().pid, signal.SIGKILL)
    done = orchestrator(tmp_path, "doctor", "--lab", lab.folder, "--against", gone.port)
    assert (done.returncode, f"port {gone.port}, cannot be read" in done.stderr) == (3, True)
