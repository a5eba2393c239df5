"""What `learn` writes, from stored runs and from causes that a model or an agent could confirm."""

import json
import subprocess
from pathlib import Path

import pytest
from typer.testing import CliRunner

from orchestrator.cli import app
from orchestrator.doctor.scopes import own_request
from orchestrator.lab import SCENARIOS
from orchestrator.learning import hypotheses, portable, writing
from orchestrator.learning.causes import Cause, Symptom
from orchestrator.ledger.entries import Hypothesis
from orchestrator.ledger.state import State
from orchestrator.playbook import loader, trials
from orchestrator.playbook.calls import fill
from orchestrator.playbook.probes import what_probes_say
from orchestrator.transcript.actions import Call, Goal
from orchestrator_tools.errors import UserError
from tests.support.recordings import records_of, stored
from tests.support.running import COMMAND, as_json, confirmed, environment, run_playbook

RUNS = Path("tests/released/runs")
SERVER = {
    "engine": "sglang",
    "model_path": "/data/target",
    "speculation": {"draft_path": "/data/draft"},
    "requested": {"--page-size": 64},
    "env": {},
    "settings": {"draft_depth": 1},
}
ACCEPTANCE = Goal(measure=Call(tool="benchmark"), metric="accept_length", healthy_if="accept_length >= 2.5")


def learn(*words):
    return CliRunner().invoke(app, ["learn", *map(str, words)], catch_exceptions=False)


def restart(**args):
    return Call(tool="server_restart", args=args)


def learned(*fix, goal=ACCEPTANCE, before=SERVER, claim="It is so."):
    cause = Cause(Hypothesis("h1", claim, fix=list(fix)), before, {})
    book = writing.playbook(Symptom(goal, None, {}, [cause]), State(), None)
    Path("book.yaml").write_text(book.text)
    checked = loader.check("book.yaml")
    assert checked.warnings == []
    return book, checked.playbook


@pytest.fixture
def elsewhere(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def status(playbook, **server):
    return what_probes_say(playbook.hypotheses[0], {"server": server}).status


def test_a_stored_run_becomes_a_playbook_that_extends_the_one_it_followed(tmp_path):
    path = tmp_path / "playbooks" / "topk.yaml"
    assert learn(RUNS / "sparse-topk", "-o", path).exit_code == 0
    checked = loader.check(str(path))
    assert (checked.playbook.name, checked.own, checked.warnings) == ("topk", ["learned-sparse-topk"], [])
    assert "extends: long_context_recall" in path.read_text() and "/srv" not in path.read_text()
    flag = "--json-model-override-args"
    assert status(checked.playbook, requested={flag: {"index_topk": 512, "other": 1}}) == "suspected"
    assert status(checked.playbook, requested={flag: {"index_topk": 256}}) == "open"
    assert status(checked.playbook, requested={flag: {"other": 1}}) == "ruled_out"
    with pytest.raises(UserError, match="already exists"):
        learn(RUNS / "sparse-topk", "-o", path)


def test_a_successor_flag_that_healthy_servers_lack_is_no_sign():
    text = learn(RUNS / "removed-flag").stdout
    assert "suspect_if: server.requested['--disable-cuda-graph'] is defined\n" in text


@pytest.mark.parametrize(
    ("run", "words"), [("port-taken", "no confirmed cause"), ("bad-patch", "git_revert")]
)
def test_a_run_with_nothing_to_pass_on_says_why(run, words):
    done = learn(RUNS / run, "--json")
    assert done.exit_code == 1 and words in json.loads(done.stdout)["error"]


def test_a_quick_result_is_not_used(tmp_path):
    records = records_of(RUNS / "sparse-topk")
    for verdict in (each["verdict"] for each in records if each["type"] == "judged"):
        if verdict["status"] == "confirmed":
            verdict |= {"status": "inconclusive", "unproved": True}
    done = learn(stored(tmp_path / "run", records))
    assert (done.exit_code, done.stdout) == (1, "") and "--quick" in done.stderr


def test_a_symptom_that_an_agent_stated_keeps_its_threshold_and_says_that_it_stores_prompts(elsewhere):
    goal = ACCEPTANCE.model_copy(update={"measure": Call(tool="benchmark", args={"prompts": ["{{ x }}"]})})
    book, playbook = learned(restart(settings={"draft_depth": 3}), goal=goal)
    variables = loader.bind(playbook, {})
    assert "extends: low_accept_length" in book.text and "your prompts" in book.notices[0]
    assert variables["min_accept_length"] == 2.5
    assert fill(playbook.symptom.measure.call, variables) == goal.measure
    assert [status(playbook, settings={"draft_depth": n}) for n in (1, 2, 3)] == [
        "suspected",
        "open",
        "ruled_out",
    ]


def test_a_request_with_a_condition_is_kept_whole(elsewhere):
    args = {"path": "/v1/completions", "body": {"prompt": "a {{ b"}, "warm_up": True, "expect": "{{"}
    goal = Goal(measure=Call(tool="server_request", args=args), metric="", healthy_if="cached_tokens > 0")
    _, playbook = learned(restart(unset=["-nr"]), goal=goal, before={})
    assert fill(playbook.symptom.measure.call, loader.bind(playbook, {})) == goal.measure
    assert (playbook.symptom.healthy_if, playbook.symptom.otherwise) == (goal.healthy_if, None)
    assert status(playbook, requested={}, command="llama-server -nr") == "suspected"


@pytest.mark.parametrize(("healthy_if", "is_sent"), [("cached_tokens > 0", True), ("status == 200", False)])
def test_doctor_sends_a_learned_request_unless_it_may_be_known_for_crashing(elsewhere, healthy_if, is_sent):
    request = Call(tool="server_request", args={"path": "/v1/completions", "body": {"prompt": "a"}})
    _, playbook = learned(
        restart(unset=["-nr"]), goal=Goal(measure=request, metric="", healthy_if=healthy_if)
    )
    assert own_request(playbook, loader.bind(playbook, {})) == (request if is_sent else None)


@pytest.mark.parametrize(
    ("command", "is_stored"),
    [
        ('curl -sf "$ORCHESTRATOR_URL"/v1/models > /dev/null', True),
        ("python3 /home/ann/check.py", False),
        ("curl -H 'Authorization: Bearer [secret:0a1b2c]' $ORCHESTRATOR_URL/health", False),
        ("curl http://127.0.0.1:8080/health", False),
        ("curl https://llm.corp.example/health", False),
        ("nc -z 10.0.0.7 80", False),
    ],
)
def test_a_command_is_stored_and_announced_unless_it_belongs_to_one_host(elsewhere, command, is_stored):
    goal = Goal(measure=Call(tool="command_check", args={"command": command}), metric="", healthy_if="passed")
    book, playbook = learned(restart(unset=["--page-size"]), goal=goal)
    assert loader.bind(playbook, {})["check"] == (command if is_stored else None)
    assert ("stores your command" if is_stored else "--var check=") in book.notices[0]


def test_a_fix_on_a_copy_of_the_draft_finds_the_next_servers_own_draft(elsewhere):
    copy = Call(tool="model_copy", args={"path": "/data/draft", "to": "/data/x", "config": {"rope_theta": 5}})
    book, playbook = learned(copy, restart(settings={"draft_path": "/data/x"}), claim="/data/draft is {{ bad")
    server = {"speculation": {"draft_path": "/other"}, "state_dir": "/state", "pid": 7}
    made, restarted = trials.experiment(playbook.hypotheses[0], {"server": server}, False).arms[0].changes
    assert "/data" not in book.text and book.notices == []
    assert (made.args["path"], made.args["config"]) == ("/other", {"rope_theta": 5})
    assert restarted.args["settings"]["draft_path"] == made.args["to"] == "/state/drafts/7-learned-h1-1"


def test_a_request_that_looks_like_a_template_is_stored_as_it_was_sent(elsewhere):
    args = {"path": "/v1/completions", "body": {"prompt": "{{ name }}"}}
    stated = Call(tool="server_request", args=args | {"body": "{{ given_body }}"})
    goal = Goal(measure=stated, metric="", healthy_if="passed", vars={"given_body": args["body"]})
    _, playbook = learned(restart(unset=["-nr"]), goal=goal)
    assert fill(playbook.symptom.measure.call, loader.bind(playbook, {})).args == args


def test_a_remedy_keeps_its_versions_and_public_links():
    remedy = "Pin nvidia-cublas 12.8.4.1, see https://github.com/vllm-project/vllm/issues/1"
    assert portable.prose(f"{remedy} on 10.0.0.7") == f"{remedy} on the server"


def test_a_folder_at_the_root_is_a_path():
    assert portable.obstacle({"--slot-save-path": "/scratch"}) == "a path of that host"


def test_a_path_or_a_secret_in_a_fix_becomes_a_variable(elsewhere):
    book, playbook = learned(
        restart(set={"--chat-template": "/home/ann/t.jinja"}, env={"KEY": "[secret:0a1b2c]"})
    )
    assert "/home" not in book.text and "[secret" not in book.text
    assert {"your_chat_template", "your_key"} <= playbook.vars.keys() and len(book.notices) == 2


@pytest.mark.parametrize("text", ["km/h and/or m/s", "</s><|im_end|>", "/completion", "3/4/2025"])
def test_ordinary_slashes_are_no_path(text):
    assert portable.obstacle(text) is None


@pytest.mark.slow
def test_what_a_chat_confirmed_mends_another_server(tmp_path, make_lab):
    change = {"tool": "server_restart", "args": {"unset": SCENARIOS["unlisted-flag"].plan().culprits}}
    lines = [
        '/tool measure_symptom {"healthy_if": "accept_length >= 2"}',
        '/tool hypotheses {"items": [{"id": "flag", "claim": "A flag garbles the draft."}]}',
        f"/tool experiment {json.dumps({'hypothesis': 'flag', 'changes': [change]})}",
    ]
    chat = [*COMMAND, "chat", "--lab", make_lab("unlisted-flag").folder, "--json"]
    done = subprocess.run(
        chat, input="\n".join(lines), env=environment(tmp_path), capture_output=True, text=True
    )
    assert confirmed(json.loads(done.stdout)) == {"flag"}
    assert as_json(tmp_path, "learn", "last", "-o", tmp_path / "flag.yaml")["ok"]
    other = make_lab("unlisted-flag")
    result, _ = run_playbook(
        tmp_path, tmp_path / "flag.yaml", "--lab", other.folder, "--var", "max_slowdown=1"
    )
    assert (result["outcome"], confirmed(result)) == ("fixed", {"learned-flag"})
    assert result["restarts"] <= 3


def test_no_rule_is_made_of_a_flag_that_the_run_itself_had_added():
    later = SERVER | {"requested": SERVER["requested"] | {"--parallel": 4}}

    def why_not(flag):
        return hypotheses.why_not(Cause(Hypothesis("h", fix=[restart(unset=[flag])]), later, {}, SERVER))

    assert "itself had added" in why_not("--parallel") and why_not("--page-size") is None
