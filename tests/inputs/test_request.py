import json

import pytest

from orchestrator.inputs.request import read_request
from orchestrator_tools.errors import UserError

BODY = {"messages": [{"role": "user", "content": "Où est Paris?\nSay it."}], "max_tokens": 8}
TEXT = json.dumps(BODY, ensure_ascii=False)
URL = "https://me:pw@llm.example.com/team/v1/chat/completions?key=abc"
ESCAPED = TEXT.replace("\\", "\\\\")
PASTES = {
    "a body": json.dumps(BODY, indent=2),
    "a body with its key": json.dumps(BODY | {"api_key": "sk-1"}),
    "a line of a batch file": json.dumps({"url": "/v1/chat/completions", "body": BODY}),
    "several lines": f"$ curl -s '{URL}' \\\n  -H 'Authorization: Bearer a/b' \\ \n  -d '{TEXT}' | jq -d .",
    "with its output": f"# it's broken\ncurl $BASE/v1/chat/completions --json '{TEXT}'\n{{\"it's\": 1}}",
    "from a browser": f"curl '{URL}' -H 'referer: http://a/b' --data-raw $'{ESCAPED}'",
    "from Windows": f'curl.exe -X POST "{URL}" ^\n -d {json.dumps(TEXT, ensure_ascii=False)}',
    "a here-document": f"curl localhost:8000/v1/chat/completions -d @- <<'EOF'\n{TEXT}\nEOF\n",
    "no route": f"curl $URL --data='{TEXT}'",
}


def read(tmp_path, text):
    (tmp_path / "request").write_text(text)
    return read_request(tmp_path / "request")


@pytest.mark.parametrize("text", PASTES.values(), ids=PASTES)
def test_only_the_route_and_body_of_a_paste_are_kept(tmp_path, text):
    assert read(tmp_path, text) == {"path": "/v1/chat/completions", "body": BODY}


@pytest.mark.parametrize(
    ("body", "route"),
    [
        ({"prompt": "a"}, "/v1/completions"),
        ({"prompt": "a", "n_predict": 4}, "/completion"),
        ({"input": ["a"]}, "/v1/embeddings"),
        ({"input": "a", "max_output_tokens": 4}, "/v1/responses"),
        ({"query": "a", "documents": ["b"]}, "/v1/rerank"),
        ({"text": "a", "sampling_params": {}}, "/generate"),
        ({"content": "a"}, "/tokenize"),
    ],
)
def test_the_shape_of_a_body_tells_its_route(tmp_path, body, route):
    assert read(tmp_path, json.dumps(body))["path"] == route


def test_a_substitution_is_not_run(tmp_path):
    prompt = f"$(touch {tmp_path}/ran)"
    text = f'curl h/v1/completions -d "{{\\"prompt\\": \\"{prompt}\\"}}"; touch {tmp_path}/ran'
    assert read(tmp_path, text)["body"] == {"prompt": prompt}
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("curl h/flush_cache -d '{}'", "not a route"),
        ("curl h/v1/models", "no JSON body"),
        ("curl h/v1/completions -d @body.json", "Paste the body"),
        ('curl h/v1/completions -d \'{"prompt": 1}', "never closed"),
        ('{"prompt": "a",}', "not JSON"),
        ('{"model": "a"}', "route is unknown"),
        ('{"prompt": "a", "lora_path": "/x"}', "loads an adapter"),
        ("", "not JSON"),
    ],
)
def test_a_file_that_is_no_request_says_why(tmp_path, text, words):
    with pytest.raises(UserError, match=words):
        read(tmp_path, text)
