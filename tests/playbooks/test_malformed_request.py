"""A request in a form that a real llama-server drops, or that its template refuses."""

import json

import pytest

from orchestrator_tools import toolbox
from orchestrator_tools.context import Site
from orchestrator_tools.host.target import Address, connect
from tests.support import llama
from tests.support.running import as_json, causes, orchestrator, run_playbook

pytestmark = [pytest.mark.engine, pytest.mark.timeout(600)]

CHAT = "/v1/chat/completions"
# As Mistral's and Qwen's do, it wants one system message at the start, and then the two roles in turn.
STRICT = (
    "{% for m in messages %}"
    "{% if m.role == 'system' and not loop.first %}{{ raise_exception('System goes first.') }}{% endif %}"
    "{% if not loop.first and m.role == messages[loop.index0 - 1].role %}"
    "{{ raise_exception('Roles must alternate.') }}{% endif %}"
    "{{ '<|im_start|>' + m.role + '\n' + m.content + '<|im_end|>\n' }}{% endfor %}"
    "{% if add_generation_prompt %}{{ '<|im_start|>assistant\n' }}{% endif %}"
)
TOWN = {"type": "object", "properties": {"town": {"type": "string"}}, "required": ["town"]}
WEATHER = {"name": "weather", "description": "The weather", "parameters": TOWN}


def chat(*turns, **more):
    messages = [{"role": role, "content": content} for role, content in turns or [("user", "The Louvre?")]]
    return {"messages": messages, "temperature": 0, "max_tokens": 3} | more


LATE_SYSTEM = [
    ("system", "Be brief."),
    ("user", "Hi"),
    ("assistant", "Hi."),
    ("system", "Go."),
    ("user", "Red?"),
]
MISPLACED_SCHEMA = chat(response_format={"type": "json_schema", "schema": TOWN})


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    folder = tmp_path_factory.mktemp("strict")
    with llama.llama_server(folder, *llama.model_flags(), "-c", 512, "--chat-template", STRICT) as running:
        yield running


@pytest.fixture
def vary(server, tmp_path):
    host = connect(Address(state_dir=str(tmp_path / "state")))
    context = toolbox.context_for(host, host, Site(port=server.port, allow_live=True), "run")
    yield lambda body, **more: toolbox.run_probe(
        context, "request_vary", {"path": CHAT, "body": body, **more}
    )
    host.close()


def given(tmp_path, server, body):
    (tmp_path / "request.json").write_text(json.dumps(body))
    return ["--local", "--port", server.port, "--allow-live", "--var", f"request={tmp_path / 'request.json'}"]


@pytest.mark.parametrize(
    ("playbook", "body", "advice"),
    [
        ("failing_check", MISPLACED_SCHEMA, "at `response_format.json_schema.schema`"),
        pytest.param("crash_or_hang", chat(*LATE_SYSTEM), "merge all system", marks=pytest.mark.heavy),
    ],
)
def test_a_malformed_request_is_diagnosed_with_no_restart(tmp_path, server, playbook, body, advice):
    result, found = run_playbook(tmp_path, playbook, *given(tmp_path, server, body), "--yes")
    assert (result["outcome"], causes(result), result["restarts"]) == ("diagnosed", {"malformed-request"}, 0)
    assert advice in found["malformed-request"]["remedy"]
    (note,) = [each for each in result["notes"] if each.startswith("The request that works")]
    args = json.dumps({"path": CHAT, "body": json.loads(note[note.index("{") :])})
    words = ["tool", "server_request", "--local", "--port", server.port, "--allow-live", "--args", args]
    assert as_json(tmp_path, *words)["result"]["passed"]


def test_several_wrong_forms_are_mended_together_and_no_more_than_those(vary):
    parts = [{"type": "input_text", "text": "A town?"}]
    found = vary(chat(("user", "Hi"), ("user", parts), extra_body={"guided_json": TOWN}, stop=None))
    works = found["right_form"]["body"]
    assert found["malformed"] and works["messages"] == [{"role": "user", "content": "Hi\n\nA town?"}]
    assert works["response_format"]["json_schema"]["schema"] == TOWN and "stop" in works


def test_a_form_that_ends_the_refusal_is_given_though_the_template_then_drops_the_tools(vary):
    found = vary(chat(*LATE_SYSTEM, tools=[{"type": "function", "function": WEATHER}]), shrink=False)
    assert found["malformed"] and "never reach the model" in found["right_form"]["still"]


def test_a_form_that_is_dropped_in_its_turn_is_no_cure(vary):
    found = vary(chat(functions=[WEATHER]))
    assert (found["fails"], found["malformed"], found["workaround"]) == (True, False, None)


def test_a_request_that_only_avoids_the_fault_is_a_workaround(vary):
    too_long = vary(chat(("user", "red green " * 300)), shrink=False)
    assert not too_long["malformed"] and "cut its long texts" in too_long["workaround"]["advice"]
    # llama-server b9222 documents JSON mode, and ignores it.
    json_mode = vary(chat(response_format={"type": "json_object"}))
    assert not json_mode["malformed"] and "json_schema" in json_mode["workaround"]["advice"]


@pytest.mark.heavy
def test_doctor_reports_a_failing_request_or_check_with_the_next_command(tmp_path, server):
    target = ["--local", "--port", server.port, "--allow-live"]
    for words in (given(tmp_path, server, MISPLACED_SCHEMA), [*target, "--var", "check=false", "--yes"]):
        result = as_json(tmp_path, "doctor", *words)
        (fault,) = [each for each in result["findings"] if each["id"] == "your-check-fails"]
        assert (result["status"], fault["severity"]) == (1, "fault")
        assert fault["next"].startswith("orchestrator run failing_check --local")
        assert words[words.index("--var") + 1] in fault["next"]


@pytest.mark.parametrize(
    ("words", "said"),
    [(["check=touch ran"], "needs an approval"), (["expect=Paris"], "Say what fails")],
)
def test_doctor_refuses_a_check_that_it_may_not_run_or_that_is_incomplete(tmp_path, server, words, said):
    done = orchestrator(tmp_path, "doctor", "--local", "--port", server.port, "--var", *words)
    assert done.returncode == 2 and said in done.stderr
