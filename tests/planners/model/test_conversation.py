import json
from threading import Event

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from orchestrator.ledger.fold import fold_all
from orchestrator.method.refusals import refusal
from orchestrator.planners import clipping, dispatch
from orchestrator.planners.functions import functions
from orchestrator.planners.model import conversation
from orchestrator.playbook import loader
from orchestrator.transcript import events as e
from tests.support.scripted_model import call


def test_the_system_prompt_and_all_schemas_stay_short():
    # SmolLM2's tokenizer takes 3.64 of these characters a token. test_real_model.py counts with it.
    assert len(conversation.system_prompt()) + conversation.size(conversation.schemas()) <= 3200 * 3.64


def test_a_model_is_told_of_every_shipped_playbook():
    assert all(name in functions()["run_playbook"].description for name in loader.shipped())


def test_every_tool_is_offered_or_can_be_found_with_its_arguments(hostless):
    talk = hostless([call("more_tools"), call("more_tools", name="grep"), "Done."]).say()
    offered = {tool["function"]["name"] for tool in talk.requests[0].body["tools"]}
    found, grep = (each["result"] for each in talk.results)
    assert offered | found.keys() == functions().keys() and not offered & found.keys()
    assert "pattern" in grep["args"]["required"]


@pytest.mark.slow
def test_a_tool_called_on_demand_is_bound_as_if_it_were_called_directly(in_lab, lab):
    path = lab.source / "version.py"
    read = call("more_tools", name="grep", args={"pattern": "__version__", "path": str(path)})
    edit = call("more_tools", name="file_edit", args={"path": str(path), "old": "__version__", "new": "V"})
    talk = in_lab([read, edit, call("more_tools", name="gerp", args={}), "Done."], consent="read_only").say()
    assert [each["ok"] for each in talk.results] == [True, False, False]
    assert "__version__" in json.dumps(talk.results[0]) and "__version__" in path.read_text()
    assert "grep" in talk.results[2]["error"]


@pytest.mark.parametrize(
    ("sizes", "share"), [([100, 100, 2400], clipping.CLIP), ([100, 9000, 9000], 2950), ([9000] * 3, 2000)]
)
def test_short_results_leave_their_room_to_the_long_ones(sizes, share):
    assert clipping.fair_share(sizes, 6000) == share


def test_words_spoken_while_the_model_answers_come_after_that_answer(hostless):
    def interrupted(request):
        talk.runner.journal.append(e.Said(text="Also this."))
        return "First answer."

    talk = hostless([interrupted, "Second answer."])
    talk.say("This.")
    assert [m["content"] for m in talk.requests[-1].messages[1:]] == ["This.", "First answer.", "Also this."]


def test_a_sub_task_has_its_own_prompt_and_only_its_tools_and_can_be_resumed(hostless):
    script = [
        [call("spawn_task", prompt="Count the sheep.", tools=["grep"]), call("join_task", task="t1")],
        [call("resume_task", task="t1", prompt="Again."), call("join_task", task="t1")],
        "Done.",
    ]
    sheep = [[call("server_restart"), call("spawn_task", prompt="x", tools=[])], "Three.", "Four."]
    talk = hostless(script, {"sheep": sheep}).say("A private remark.")
    last = [request for request in talk.requests if request.task][-1]
    assert {tool["function"]["name"] for tool in last.body["tools"]} == set(functions(["grep"]))
    assert ["There is no function" in each["error"] for each in last.results] == [True, True]
    assert "private" not in last.text and last.messages[-1]["content"] == "Again."
    assert [each["result"] for each in talk.results[1::2]] == [{"said": "Three."}, {"said": "Four."}]


def test_a_sub_task_that_ends_between_turns_is_news_for_the_model(hostless):
    go = Event()
    script = [call("spawn_task", prompt="Count the sheep.", tools=[]), "Started.", "It found three."]
    talk = hostless(script, {"sheep": [lambda request: go.wait(60) and "Three."]}).say()
    go.set()
    talk.runner.journal.wait(lambda state: state.lanes["t1"].ended)
    assert '"said":"Three."' in talk.drive().requests[-1].messages[-1]["content"]


@pytest.mark.parametrize(
    ("limit", "words"),
    [
        ({"max_steps": 3}, "3 steps"),
        ({"max_tokens": 5000}, "5,000 tokens"),
        ({"max_minutes": 1e-3}, "minutes"),
    ],
)
def test_a_model_that_loops_is_stopped_at_a_limit(hostless, limit, words):
    talk = hostless(lambda request: call("ledger"), **limit).say()
    assert words in talk.pause and not talk.state.lanes[e.MAIN].waiting()


@pytest.mark.parametrize(
    ("said", "reply"),
    [("log " * 50_000, "Yes."), ("Go.", ["so " * 4000, call("ledger")]), ("Go.", [call("ledger")] * 150)],
    ids=["a long paste", "a long reply", "many calls"],
)
def test_one_huge_turn_does_not_overflow_the_context(hostless, said, reply):
    talk = hostless([reply], context_tokens=8192).say(said)
    assert all(request.tokens + request.body["max_tokens"] <= 8192 for request in talk.requests)


@pytest.mark.slow
@pytest.mark.parametrize("context", [8192, 32_000])
def test_a_clipped_result_can_be_read_to_its_end(in_lab, lab, context):
    pieces = []

    def read_on(request):
        if not request.results:
            return call("file_read", path=str(lab.source / "srt/server_args.py"))
        result = request.result["result"]
        pieces.append(result.get("clipped") or result["text"])
        return call("read_more", **result["read_more"]) if "read_more" in result else "That is all."

    talk = in_lab(read_on, context_tokens=context).say()
    assert len(pieces) > 1 and "".join(pieces) == clipping.whole_text(talk.events(e.Probed)[0].result)
    assert all(piece[-1].isspace() for piece in pieces[:-1])


@pytest.mark.slow
def test_500_steps_stay_within_the_context_and_keep_all_that_was_ruled_out(in_lab, lab):
    steps, context = iter(range(500)), 12_000

    def investigate(request):
        if (step := next(steps)) == 499:
            return "No luck."
        if step == 0:
            return call("file_edit", path=str(lab.source / "version.py"), old="__version__", new="VERSION")
        if step % 5 < 4:
            return call("file_read", path=str(lab.source / "srt/server_args.py"), start=step // 5 + 1)
        finding = {"id": f"suspect-{step}", "claim": f"Setting {step} is wrong. " * 8, "status": "ruled_out"}
        return call("hypotheses", items=[finding | {"evidence": [request.result["event"]]}])

    talk = in_lab(investigate, context_tokens=context, max_steps=500, max_tokens=10**9).say("Why so slow?")
    assert len(talk.requests) == 500
    assert max(request.tokens + request.body["max_tokens"] for request in talk.requests) <= context
    last = talk.requests[-1]
    ruled_out = [id for id, each in talk.state.case.hypotheses.items() if each.status == "ruled_out"]
    assert len(ruled_out) == 99 and all(f'"{id}"' in last.text for id in ruled_out)
    recap = json.loads(last.messages[1]["content"].removeprefix(conversation.FROM_ORCHESTRATOR))
    assert "version.py" in recap["ledger"]["changes_in_force"][0]
    assert recap["the_user_said"] == ["Why so slow?"] and len(recap["already_tried_newest_first"]) > 1
    asked = [each["id"] for message in last.messages for each in message.get("tool_calls", [])]
    assert asked == [message["tool_call_id"] for message in last.messages if message["role"] == "tool"]


WORDS = st.sampled_from(
    ["", "t1", "main", "confirmed", "tok_s", "grep", "low_accept_length", "{{ x }}", "\0"]
)
KEYS = st.sampled_from(["id", "claim", "status", "evidence", "tool", "args", "set", "min_accept_length"])
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers(-1, 3) | WORDS,
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(KEYS, inner, max_size=3),
    max_leaves=4,
)


@settings(max_examples=150, derandomize=True, deadline=None)
@given(st.sampled_from(sorted(functions())), st.data())
def test_any_call_is_taken_or_answered_and_never_breaks_the_planner(name, data):
    fields = {
        key: (field.is_required(), VALUES | WORDS)
        for key, field in functions()[name].args.model_fields.items()
    }
    required, optional = (
        {k: v for k, (needed, v) in fields.items() if needed == want} for want in (True, False)
    )
    request = e.Request(
        id="a", name=name, arguments=data.draw(st.fixed_dictionaries(required, optional=optional))
    )
    state = fold_all(
        [e.Started(seq=1, run="r", mode="mcp", consent="yes"), e.Requested(seq=2, request=request)]
    )
    decision = dispatch.plan(state, state.lanes[e.MAIN])
    refusal(state, state.lanes[e.MAIN], decision.step, decision.by)
    assert decision.requests == ["a"] or decision.step.kind == "goal"
