import json

import pytest

from orchestrator.inputs.prompts import read_prompts
from orchestrator.inputs.text import read_text
from orchestrator.playbook import loader
from orchestrator_tools.engines.base import Prompt
from orchestrator_tools.engines.generating import openai_request
from orchestrator_tools.errors import UserError
from orchestrator_tools.measures import workload

A, B = "Why, then?", 'Say "hi".'
CHAT = [
    {"role": "system", "content": "Be brief."},
    {"role": "user", "content": "Hello."},
    {"role": "assistant", "content": "Hi."},
    {"role": "user", "content": A},
]
ANSWERED = [*CHAT, {"role": "assistant", "content": "Because."}]
SPEAKERS = {"system": "system", "user": "human", "assistant": "gpt"}
SHAREGPT = [{"from": SPEAKERS[each["role"]], "value": each["content"]} for each in ANSWERED]


def lines(*records):
    return "".join(json.dumps(record) + "\n" for record in records)


@pytest.fixture
def read(tmp_path):
    def read(name, text):
        (tmp_path / name).write_text(text)
        return read_prompts(tmp_path / name)

    return read


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("p.csv", 'id,prompt,answer\n1,"Why, then?",x\n,,\n2,"Say ""hi"".",y\n'),
        ("p.csv", 'Exported prompts\n\nID;Question\n1;Why, then?\n2;"Say ""hi""."\n'),
        ("p.csv", f"prompt\n{A}\n{B}\n"),
        ("p.csv", '"Why, then?"\n"Say ""hi""."\n'),
        ("p.tsv", f"id\ttext\n1\t{A}\n2\t{B}\n"),
        ("p.txt", f"id\tprompt\n1\t{A}\n2\t{B}\n"),
        ("p.txt", json.dumps([A, B], indent=1)),
        ("p.jsonl", lines({"question": A, "answer": "x"}, {"instruction": B, "input": "", "text": "x"})),
        ("p.jsonl", lines({"question_id": 1, "turns": [A, "Again."]}, {"turns": [{"content": B}]})),
        ("p.jsonl", lines({"custom_id": "1", "body": {"prompt": A}}, {"body": {"input": B}})),
        ("p.json", json.dumps({"data": [{"Prompt": A}, {"conversations": []}, {"query": B}]})),
    ],
)
def test_texts_are_read_from_tables_and_data_sets(read, name, text):
    assert read(name, text) == [A, B]


@pytest.mark.parametrize(
    "text",
    [
        lines({"messages": ANSWERED}),
        lines({"id": 1, "conversations": ANSWERED}),
        json.dumps([{"id": "x", "conversations": SHAREGPT}], indent=2),
        lines({"custom_id": "1", "url": "/v1/chat/completions", "body": {"model": "m", "messages": CHAT}}),
        lines({"system": "Be brief.", "messages": CHAT[1:]}),
        lines(CHAT),
        lines([CHAT]),
        lines(*CHAT),
    ],
)
def test_a_chat_reaches_the_request_with_its_system_prompt_and_history(read, text):
    [chat] = read("p.json", text)
    _, body = openai_request(workload.request(chat, Prompt("", 8), 0, 1), "m", {})
    assert body["messages"] == CHAT


def test_an_instruction_keeps_its_input(read):
    assert read("p.jsonl", lines({"instruction": "Translate.", "input": "Tea"})) == ["Translate.\n\nTea"]


@pytest.mark.parametrize(
    ("name", "text", "said"),
    [
        ("p.csv", "question,prompt\na,b\n", "`question` or `prompt`"),
        ("p.jsonl", lines({"question": "a", "text": "b"}), "`question` or `text`"),
        ("p.csv", "left,right\na,b\n", "which column.*'left', 'right'"),
        ("p.csv", "utterance\nWhy?\n", "which column"),
        ("p.csv", "id,prompt\n1,Why, then?\n", "p.csv:2: this row has more cells"),
        ("p.csv", 'id,prompt\n1,"Why\n2,b\n', "not closed"),
        ("p.jsonl", lines({"ask": "a"}), "it has 'ask'"),
    ],
)
def test_what_is_ambiguous_is_said(read, name, text, said):
    with pytest.raises(UserError, match=said):
        read(name, text)


def test_a_run_keeps_only_what_it_sends_drawn_from_the_whole_file(tmp_path):
    (tmp_path / "p.txt").write_text("".join(f"{n}\n" for n in range(4000)))
    _, playbook = loader.read("low_accept_length")
    given = {"prompts": str(tmp_path / "p.txt")}
    kept = loader.bind(playbook, given)["prompts"]
    assert [int(prompt) // 500 for prompt in kept] == list(range(8))
    assert loader.bind(playbook, given)["prompts"] == kept
    assert len(loader.bind(playbook, given | {"concurrency": "32"})["prompts"]) == 32


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16", "utf-16-le", "utf-16-be", "cp1252"])
@pytest.mark.parametrize("text", ["“Hi”, it is 5 €\n", "¿Qué? ¡Sí! ñ\n", "ÀÉÎÕÜ àéîõü\n"])
def test_a_short_text_is_not_taken_for_another_encoding(tmp_path, text, encoding):
    (tmp_path / "p.txt").write_bytes(text.encode(encoding))
    assert read_text(tmp_path / "p.txt") == text
