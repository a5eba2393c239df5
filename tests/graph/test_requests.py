"""An outside planner's calls, in orders that no playbook would choose."""

import json
import re
from pathlib import Path

from orchestrator.graph.journal import Journal
from orchestrator.graph.runner import Runner
from orchestrator.planners import answers, dispatch
from orchestrator.planners.functions import RunPlaybook
from orchestrator.transcript import events as e
from orchestrator.transcript.redaction import Redactor
from orchestrator.views.summary import summarize
from tests.support.paper import HEAD, PaperWorld, hypothesis

SYMPTOM = {"healthy_if": "accept_length >= 2"}
PROMPT = Path("orchestrator/planners/model/system_prompt.md")
EDIT = {"path": "/x.py", "old": "a", "new": "b"}


class Agent:
    def __init__(self, cure=None, mode="mcp"):
        self.world = PaperWorld(lambda flags, starts: 3 if cure in flags else 1)
        self.journal = Journal(None, Redactor())
        self.world.wait = self.journal.wait
        self.journal.append(e.Started(run="r", mode=mode, consent="yes"))
        self.runner = Runner(self.journal, self.world, dispatch.plan)
        self.queue("measure_symptom", **SYMPTOM)
        self.queue("hypotheses", items=[{"id": "h", "claim": "x is missing.", "remedy": "Set x."}])

    def queue(self, function, by_user=False, **arguments):
        request = e.Request(
            id=f"r{self.journal.state.seq}", name=function, arguments=arguments, by_user=by_user
        )
        return self.journal.append(e.Requested(request=request)).request.id

    def call(self, function, **arguments):
        id, state = self.queue(function, **arguments), self.journal.state
        self.runner.drive()
        assert self.runner.errors == []
        return answers.answer(state, state.lanes[e.MAIN].exchanges[id])

    def test(self, flag):
        return self.call(
            "experiment", hypothesis="h", changes=[{"tool": "server_restart", "args": {"set": {flag: 1}}}]
        )

    def end(self):
        self.call("conclude", summary="")
        return summarize(self.journal.state)


def test_undoing_a_restart_does_not_bring_back_the_experiment_that_it_replaced():
    agent = Agent()
    agent.test("x")
    agent.call("put_back", change=agent.call("server_restart", set={"y": 1})["result"]["change"])
    assert (agent.end().left_changed, agent.world.flags) == ([], {})


def test_an_edit_that_is_put_back_but_still_loaded_is_in_the_report():
    agent = Agent()
    edit = agent.call("file_edit", **EDIT)["result"]["change"]
    agent.call("server_restart", set={"y": 1})
    agent.call("put_back", change=edit)
    assert agent.end().notes[0].startswith("Put back on disk, but loaded until the next start")


def test_a_command_with_no_undo_becomes_part_of_the_baseline():
    agent = Agent(cure="x", mode="run")
    agent.queue("ssh_exec", command="touch f", verify="ls", expect="f")
    assert agent.test("x")["result"]["status"] == "confirmed"
    assert agent.world.starts == 3


def test_an_unmeasured_edit_does_not_hide_that_the_symptom_was_redefined():
    agent = Agent()
    agent.call("file_edit", **EDIT)
    agent.world.measure = lambda flags, starts: 3
    agent.call("measure_symptom", **SYMPTOM, args={"prompts": ["a a a a"]})
    assert "redefined while it still failed" in agent.end().notes[0]


def test_a_confirmed_remedy_is_what_was_tested_and_the_earlier_verdict_is_not_dropped():
    agent = Agent(cure="y")
    assert [agent.test(flag)["result"]["status"] for flag in "xy"] == ["ruled_out", "confirmed"]
    (found,) = agent.end().hypotheses
    assert '"set": {"y": 1}' in found.remedy and "had ruled it out" in found.reason


def test_an_agent_cannot_resume_the_users_playbook():
    agent = Agent()
    text = HEAD + hypothesis("a")
    agent.call("run_playbook", by_user=True, name="mine", text=text, vars={"max_slowdown": 0.1})
    assert "nothing to resume" in agent.call("resume_task", task="t1")["error"]


def test_putting_back_a_restart_that_is_already_gone_brings_nothing_back():
    agent = Agent()
    first, second = (agent.call("server_restart", set={flag: 1})["result"]["change"] for flag in "xy")
    assert [agent.call("put_back", change=each)["ok"] for each in (first, second)] == [True, False]
    assert agent.world.flags == {}


def test_a_verdict_says_when_the_launch_that_it_was_given_on_is_gone():
    agent = Agent()
    restart = agent.call("server_restart", set={"y": 1})["result"]["change"]
    agent.test("x")
    agent.call("put_back", change=restart)
    assert agent.end().hypotheses[0].reason.startswith("Only with a change that has since been put back.")


def test_a_new_measure_that_also_passes_the_old_condition_redefines_nothing():
    agent = Agent(cure="x")
    agent.call("measure_symptom", healthy_if="accept_length >= 2.5 and accept_length < 9")
    agent.queue("hypotheses", items=[{"id": "h", "claim": "x is missing."}])
    agent.test("x")
    summary = agent.end()
    assert (summary.outcome, [note for note in summary.notes if "redefined" in note]) == ("fixed", [])


def test_the_system_prompts_measures_and_a_true_among_the_variables_are_taken():
    measures = re.findall(r'\{"(?:tool|healthy_if)":"[^"]*"\}', PROMPT.read_text())
    assert len(measures) >= 2
    for measure in measures:
        agent = Agent()
        agent.call("measure_symptom", **SYMPTOM)
        assert "healthy_if" not in agent.call("measure_symptom", **json.loads(measure)).get("error", "")
    assert RunPlaybook(name="p", vars={"a": True, "b": 2}).vars == {"a": "true", "b": "2"}
