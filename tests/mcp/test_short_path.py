"""`doctor`, one `experiment`, `conclude`, and the waiting between them."""

import anyio
import pytest
from mcp import types

from orchestrator.lab import SCENARIOS, Lab
from orchestrator.mcp import protocol
from orchestrator.session.recheck import check_run
from orchestrator.session.target import Target
from orchestrator.transcript import events as e
from tests.support.mcp_client import ask, events, finish, in_process, the_run

pytestmark = [pytest.mark.slow, pytest.mark.anyio]
MEASURE = {"healthy_if": "accept_length >= 2", "args": {"requests": 2, "max_tokens": 48}}
CURE = {"claim": "EAGLE3 is run as EAGLE.", "set": {"--speculative-algorithm": "EAGLE3"}}
CHAT = {"path": "/v1/chat/completions", "body": {"messages": [{"role": "user", "content": "Hello"}]}}


@pytest.fixture(scope="module")
def lab(tmp_path_factory):
    """Shared, so each test leaves it as it found it."""
    lab = Lab.create(SCENARIOS["eagle-flag"], tmp_path_factory.mktemp("short") / "eagle-flag", 0)
    yield lab
    lab.down()


async def test_three_calls_and_one_restart_mend_a_server(tmp_path, make_lab):
    lab = make_lab("eagle-flag")
    async with in_process(tmp_path, Target(lab=str(lab.folder)), wait_s=0) as client:
        seen = (await finish(client, "doctor"))["result"]
        assert "eagle3-run-as-eagle" in {each["id"] for each in seen["findings"]} and seen["command"]

        started = await ask(client, "experiment", **CURE, measure=MEASURE, quick=True)
        assert started["running"] and started["result"]["doing"]
        verdict = (await finish(client, "join_task", task=started["task"], wait_s=300))["result"]
        assert verdict["symptom_gone"] and verdict["in_force"] and verdict["unproved"]
        assert verdict["before"]["accept_length"] < 2 <= verdict["after"]["accept_length"]

        end = (await finish(client, "conclude"))["result"]
    assert (end["outcome"], end["restarts"]) == ("fixed", 1)
    assert end["causes"] == [{"claim": CURE["claim"], "proved": False}]
    assert "EAGLE3" in lab.snapshot().argv and check_run(the_run(tmp_path), None, [], False) == 0


async def test_a_change_that_is_not_kept_says_that_it_is_still_in_force(tmp_path, lab, monkeypatch):
    monkeypatch.setattr(protocol, "PROGRESS_EVERY_S", 0.2)
    before, told = lab.snapshot().argv, []

    async def on_progress(done, total, words):
        told.append(words)

    idle = {"claim": "Too little memory.", "set": {"--mem-fraction-static": 0.7}, "measure": MEASURE}
    async with in_process(tmp_path, Target(lab=str(lab.folder)), wait_s=300) as client:
        reply = await client.call_tool("experiment", idle, progress_callback=on_progress)
        verdict = reply.structured_content["result"]
        assert (verdict["status"], verdict["kept"], verdict["in_force"]) == ("ruled_out", False, True)
        assert lab.snapshot().argv != before and told
        assert (await finish(client, "conclude"))["result"]["left_changed"] == []
    assert lab.snapshot().argv == before


async def test_a_mistaken_experiment_is_explained_before_any_restart(tmp_path, lab):
    request = {"tool": "server_request", "args": CHAT}
    mistakes = {
        "Give a `measure`": CURE,
        "Give a change": {"claim": "It is slow.", "measure": MEASURE},
        "Give a `claim`": {"set": CURE["set"], "measure": MEASURE},
        "does not measure the server": CURE | {"measure": {"tool": "server_inspect"}},
        "cached_tokens": CURE | {"measure": request | {"healthy_if": "cached > 0"}},
        "Jinja": CURE | {"measure": request | {"healthy_if": "text =="}},
    }
    async with in_process(tmp_path, Target(lab=str(lab.folder))) as client:
        for words, arguments in mistakes.items():
            assert words in (await finish(client, "experiment", **arguments))["error"]
    assert not events(tmp_path, e.Intent)


async def test_with_no_guess_the_search_names_the_flag(tmp_path, make_lab):
    (culprit,) = SCENARIOS["unlisted-flag"].plan().culprits
    async with in_process(tmp_path, Target(lab=str(make_lab("unlisted-flag").folder))) as client:
        verdict = (await finish(client, "search", measure=MEASURE, quick=True))["result"]
    assert culprit in verdict["culprit"] and verdict["symptom_gone"] and verdict["in_force"]


async def test_requests_logs_and_long_files_are_read_as_they_are_and_leave_no_change(tmp_path, lab):
    source = lab.source / "srt/server_args.py"
    async with in_process(tmp_path, Target(lab=str(lab.folder))) as client:
        assert (await finish(client, "server_request", **CHAT))["result"]["passed"]
        log = "Loading\nOSError: [Errno 98] Address already in use\n"
        assert (await finish(client, "explain", text=log))["result"]["error"]["number"] == 2
        read = (await finish(client, "file_read", path=str(source)))["result"]
        more = (await finish(client, "read_more", **read["read_more"]))["result"]
        text = read["clipped"] + more["text"]
        assert all(line in text for line in source.read_text().splitlines()[:120])
        assert (await finish(client, "conclude"))["result"]["left_changed"] == []


async def test_the_teams_own_playbook_is_offered_and_runs(tmp_path, lab, monkeypatch):
    (tmp_path / "ours.yaml").write_text(
        "name: ours\nsymptom: {measure: {tool: start_check}, metric: started, healthy_if: started}\n"
    )
    monkeypatch.setenv("ORCHESTRATOR_PLAYBOOKS", str(tmp_path))
    async with in_process(tmp_path, Target(lab=str(lab.folder))) as client:
        tools = {tool.name: tool for tool in (await client.list_tools()).tools}
        assert "ours" in tools["run_playbook"].description
        assert (await finish(client, "run_playbook", name="ours"))["result"]["before"]["started"]


async def test_an_approval_that_outlasts_the_wait_is_running_and_is_asked_once(tmp_path, lab):
    (path := tmp_path / "file").write_text("old\n")
    asked, is_back = [], anyio.Event()

    async def user(context, params):
        asked.append(params.message)
        await is_back.wait()
        return types.ElicitResult(action="accept", content={"answer": "yes"})

    target = Target(local=True, port=lab.port, state_dir=str(lab.state_dir))
    async with in_process(tmp_path, target, wait_s=0, mode="legacy", elicitation_callback=user) as client:
        reply = await ask(client, "file_edit", path=str(path), old="old", new="new")
        while reply["result"]["doing"] != "Waiting for the user's approval":
            reply = await ask(client, "join_task", task=reply["task"])
        is_back.set()
        assert (await finish(client, "join_task", task=reply["task"]))["ok"]
    assert len(asked) == 1 and path.read_text() == "new\n"
