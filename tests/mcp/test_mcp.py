"""The real command, over stdio, with the official client."""

import json
import os
import signal
import subprocess
from pathlib import Path
from threading import Event

import anyio
import pytest
from mcp import Client, StdioServerParameters, types

from orchestrator.lab import SCENARIOS, Lab
from orchestrator.planners.model.settings import Settings
from orchestrator.session.recheck import check_run
from orchestrator.session.target import Target
from orchestrator.transcript import events as e
from orchestrator.transcript import store
from orchestrator_tools import toolbox
from orchestrator_tools.errors import CannotContinueError
from tests.support.mcp_client import ask, events, finish, in_process, the_run
from tests.support.running import COMMAND, environment, orchestrator
from tests.support.scripted_model import ScriptedModel

pytestmark = [pytest.mark.slow, pytest.mark.anyio]
MEASURE = {"healthy_if": "accept_length >= 2", "args": {"requests": 2, "max_tokens": 48}}
EAGLE3 = {"tool": "server_restart", "args": {"set": {"--speculative-algorithm": "EAGLE3"}}}


@pytest.fixture(scope="module")
def lab(tmp_path_factory):
    lab = Lab.create(SCENARIOS["eagle-flag"], tmp_path_factory.mktemp("mcp") / "eagle-flag", 0)
    yield lab
    lab.down()


@pytest.fixture
def as_real(lab):
    """The lab's server as any other on this machine, and so in need of consent."""
    return Target(local=True, port=lab.port, state_dir=str(lab.state_dir))


def edit_of(path, old="old", new="new"):
    if not path.exists():
        path.write_text("old\n")
    return {"path": str(path), "old": old, "new": new}


async def test_the_official_client_solves_eagle_flag_and_the_run_replays(tmp_path):
    words = [*COMMAND[1:], "mcp", "--lab", "eagle-flag", "--wait", "0.5"]
    async with Client(
        StdioServerParameters(command=COMMAND[0], args=words, env=environment(tmp_path))
    ) as client:
        assert "only it confirms" in client.instructions
        assert (await client.list_tools()).tools and not (tmp_path / "labs").exists()
        seen = await finish(client, "server_inspect")
        await finish(client, "measure_symptom", **MEASURE)
        finding = {"id": "mode", "claim": "EAGLE3 is run as EAGLE.", "evidence": [seen["event"]]}
        assert not (await finish(client, "hypotheses", items=[finding | {"status": "confirmed"}]))["ok"]
        assert (await finish(client, "hypotheses", items=[finding | {"status": "suspected"}]))["ok"]

        started = await ask(client, "experiment", hypothesis="mode", changes=[EAGLE3])
        assert started["running"]
        assert "Join or cancel" in (await finish(client, "server_restart"))["error"]
        verdict = (await finish(client, "join_task", task=started["task"]))["result"]
        assert (verdict["status"], verdict["symptom_gone"]) == ("confirmed", True)

        end = (await finish(client, "conclude", summary="The mode was wrong."))["result"]
        assert end["outcome"] == "fixed" and "Closing words: The mode" in Path(end["report"]).read_text()
        assert "mode" in (await finish(client, "ledger"))["result"]["hypotheses"]["confirmed"]
    with anyio.fail_after(60):
        while any((tmp_path / "labs").iterdir()) or store.is_being_written(the_run(tmp_path)):
            await anyio.sleep(0.1)
    assert [event.outcome for event in events(tmp_path, e.Ended) if event.lane == e.MAIN] == [
        "fixed",
        "fixed",
    ]
    assert check_run(the_run(tmp_path), None, [], False) == 0


async def test_a_playbook_runs_for_an_agent_and_its_verdicts_come_back(tmp_path, make_lab):
    lab = make_lab("eagle-flag")
    async with in_process(tmp_path, Target(lab=str(lab.folder))) as client:
        reply = await finish(client, "run_playbook", name="low_accept_length")
        assert [each["status"] for each in reply["result"]["verdicts"]] == ["confirmed"]
        assert (await finish(client, "ledger"))["result"]["symptom"]["gone"]
        assert (await finish(client, "put_back"))["ok"] and "EAGLE3" not in lab.snapshot().argv
    assert check_run(the_run(tmp_path), None, [], False) == 0


async def test_a_playbook_gets_the_labs_variables_and_none_of_the_users_files(tmp_path, make_lab):
    lab = make_lab("phantom-baseline")
    async with in_process(tmp_path, Target(lab=str(lab.folder)), wait_s=0) as client:
        refused = await finish(client, "run_playbook", name="low_accept_length", vars={"prompts": __file__})
        assert "only the user" in refused["error"]
        reply = await ask(client, "run_playbook", name="throughput_regression")
        assert reply["running"]
    given = events(tmp_path, e.TaskStarted)[0].task.vars
    assert lab.vars and all(given[name] == float(value) for name, value in lab.vars.items())


async def test_calls_at_once_get_their_own_replies(tmp_path, lab, as_real):
    source = str(lab.source / "srt/server_args.py")
    calls = {
        "file_read": {"path": source},
        "grep": {"pattern": "^class ", "path": source},
        "python_outline": {"path": source},
        "model_inspect": {"path": str(lab.draft)},
        "git_history": {"path": str(lab.checkout)},
        "server_logs": {"lines": 2},
        "ssh_exec": {"command": "echo hello"},
        "file_enumerate": {"path": "/no/such/folder"},
        "no_such_tool": {},
    }
    replies = {}

    async def one(name):
        replies[name] = await finish(client, name, **calls[name])

    async with in_process(tmp_path, as_real) as client:
        async with anyio.create_task_group() as group:
            for name in calls:
                group.start_soon(one, name)
        assert (await finish(client, "read_more", **replies["file_read"]["result"]["read_more"]))["ok"]
    assert {name for name in calls if not replies[name]["ok"]} == {"file_enumerate", "no_such_tool"}
    assert replies["ssh_exec"]["result"]["stdout"] == "hello\n"


@pytest.mark.parametrize(("yes", "text"), [(False, "old\n"), (True, "new\n")])
async def test_a_client_that_cannot_ask_changes_nothing_without_yes(tmp_path, as_real, yes, text):
    async with in_process(tmp_path, as_real, yes=yes) as client:
        assert (await finish(client, "file_edit", **edit_of(tmp_path / "file")))["ok"] == yes
    assert (tmp_path / "file").read_text() == text


@pytest.mark.parametrize("mode", ["legacy", "auto"], ids=["by a request", "by input_required"])
async def test_each_change_is_put_to_the_clients_user_with_its_diff(tmp_path, as_real, mode):
    shown, path = [], tmp_path / "file"
    answers = [
        types.ElicitResult(action="accept", content={"answer": "no", "why": "Not today."}),
        types.ElicitResult(action="cancel"),
        types.ElicitResult(action="accept", content={}),
        types.ElicitResult(action="accept", content={"answer": "always"}),
        types.ElicitResult(action="decline"),
        types.ElicitResult(action="accept", content={"answer": "yes"}),
        types.ElicitResult(action="accept", content={"answer": "no", "why": "It is serving."}),
    ]

    async def user(context, params):
        shown.append(params.message)
        return answers.pop(0)

    async with in_process(tmp_path, as_real, wait_s=0, mode=mode, elicitation_callback=user) as client:
        declined = [await finish(client, "file_edit", **edit_of(path)) for _ in range(3)]
        assert "Not today." in declined[0]["error"] and not any(each["ok"] for each in declined)
        assert "-old\n+new" in shown[0] and path.read_text() == "old\n"
        await finish(client, "file_edit", **edit_of(path))
        await finish(client, "file_edit", **edit_of(path, "new", "newer"))
        assert not (await finish(client, "put_back"))["ok"] and path.read_text() == "newer\n"
        assert (await finish(client, "put_back"))["ok"] and path.read_text() == "old\n"

        started = await ask(client, "server_restart", **EAGLE3["args"])
        assert "It is serving." in (await finish(client, "join_task", task=started["task"]))["error"]
        assert "EAGLE3" in shown[-1] and not answers
    assert check_run(the_run(tmp_path), None, [], False) == 0


async def test_a_call_sent_right_behind_conclude_goes_on_in_the_same_run(tmp_path, as_real):
    async with in_process(tmp_path, as_real) as client, anyio.create_task_group() as group:
        group.start_soon(client.call_tool, "conclude", {"summary": "Bye."})
        await anyio.wait_all_tasks_blocked()
        assert "hypotheses" in (await ask(client, "ledger"))["result"]
    assert len(events(tmp_path, e.Resumed)) == 1 and len(events(tmp_path, e.Ended)) == 2


async def test_a_lost_host_is_the_reply_and_the_next_call_tries_again(tmp_path, as_real, monkeypatch):
    def lost(*_):
        raise CannotContinueError("The host is gone.")

    async with in_process(tmp_path, as_real) as client:
        with monkeypatch.context() as patched:
            patched.setattr(toolbox, "run_probe", lost)
            assert (await ask(client, "server_logs"))["error"] == "The host is gone."
        assert (await ask(client, "server_logs"))["ok"]


async def test_a_slow_probe_gives_an_id_to_wait_on(tmp_path, as_real, monkeypatch):
    may_end, run_probe = Event(), toolbox.run_probe
    monkeypatch.setattr(toolbox, "run_probe", lambda *call: may_end.wait(120) and run_probe(*call))
    async with in_process(tmp_path, as_real, wait_s=0) as client:
        reply = await ask(client, "ssh_exec", command="echo at last")
        may_end.set()
        assert reply["running"]
        assert (await finish(client, "join_task", task=reply["task"]))["result"]["stdout"] == "at last\n"


async def test_with_a_model_an_agent_can_hand_it_a_sub_task(tmp_path, as_real):
    with ScriptedModel([], {"sheep": ["Three."]}) as model:
        async with in_process(tmp_path, as_real, model=Settings(model="m", base_url=model.url)) as client:
            reply = await finish(client, "spawn_task", prompt="Count the sheep.", tools=[])
    assert reply["result"] == {"said": "Three."} and len(model.requests) == 1


async def test_a_target_that_cannot_be_opened_is_the_reply_to_every_call(tmp_path):
    async with in_process(tmp_path, Target(lab=str(tmp_path / "gone"))) as client:
        assert ["gone" in (await finish(client, "ledger"))["error"] for _ in range(2)] == [True, True]


def test_a_wrong_lab_is_named_at_once_and_not_on_stdout(tmp_path):
    done = orchestrator(tmp_path, "mcp", "--lab", "eagle-flags")
    assert (done.returncode, done.stdout) == (2, "") and "eagle-flag" in done.stderr


@pytest.mark.parametrize("leaving", ["a signal", "killed after the end of stdin"])
def test_a_client_that_leaves_in_mid_experiment_gets_its_host_put_back(tmp_path, lab, leaving):
    before = lab.snapshot()
    process = subprocess.Popen(
        [*COMMAND, "mcp", "--lab", lab.folder, "--wait", "0", "--verbose"],
        env=environment(tmp_path),
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        text=True,
        start_new_session=True,
    )

    def send(method, **params):
        print(
            json.dumps({"jsonrpc": "2.0", "id": 1, "method": method, "params": params}),
            file=process.stdin,
            flush=True,
        )
        return json.loads(process.stdout.readline())["result"]

    def call(name, **arguments):
        reply = send("tools/call", name=name, arguments=arguments)["structuredContent"]
        return call("join_task", task=reply["task"]) if reply.get("task", "").startswith("r") else reply

    with process:
        send(
            "initialize",
            protocolVersion="2025-06-18",
            capabilities={},
            clientInfo={"name": "t", "version": "1"},
        )
        call("measure_symptom", **MEASURE)
        call("hypotheses", items=[{"id": "mode", "claim": "The mode is wrong."}])
        call("experiment", hypothesis="mode", changes=[EAGLE3])
        while not events(tmp_path, e.Intent):
            call("server_logs", lines=1)
        if leaving == "a signal":
            process.terminate()
            assert process.wait() == 0
        else:
            process.stdin.close()
            os.killpg(process.pid, signal.SIGKILL)
        assert process.stdout.read() == ""
    assert events(tmp_path, e.Ended)[-1].outcome == "stopped" and lab.snapshot().argv == before.argv
    assert "Stopped before the end" in (the_run(tmp_path) / "report.md").read_text()
