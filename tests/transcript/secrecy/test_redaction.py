import base64
import json
import shlex
import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from orchestrator.graph.journal import Journal
from orchestrator.playbook import loader
from orchestrator.transcript import actions as a
from orchestrator.transcript import events as e
from orchestrator.transcript.redaction import MASK, Redactor
from tests.support import parts
from tests.support.parts import wheel_source

PLACES = [
    "python -m sglang.launch_server --api-key SECRET --port 1",
    "vllm serve m --api-key=SECRET",
    "llama-server -hft SECRET",
    "root 7 1 0 redis-cli --password SECRET\nroot 8",
    "python\0--api-key\0SECRET\0--port\0",
    "['--api-key', 'SECRET', '--port']",
    "PATH=/bin\0VLLM_API_KEY=SECRET\0LANG=C\0",
    "export HF_TOKEN='SECRET'",
    "ServerArgs(api_key='SECRET', port=1)",
    "{'api_key': ['SECRET'], 'port': 1}",
    '{"admin_api_key": "SECRET"}',
    '"{\\"password\\": \\"SECRET\\"}"',
    "db:\n  password: SECRET  # rotated\n",
    "[db]\r\npassword = SECRET\r\n",
    "-api-key: SECRET\n+port: 1\n",
    "https://bot:SECRET@proxy:3128/",
    "bad secret password=SECRET",
    "GET /v1?api_key=SECRET&x=1",
    "http -a me:SECRET :8080",
    "docker exec web xh -a 'me:SECRET' :80",
    'api_key = f"SECRET"',
    "client(password=rb'SECRET', port=1)",
]


@pytest.mark.parametrize("secret", ["Zq8-x71Lm_02kf", "hunter2", "swordfish", "p@ss!w0rd"])
@pytest.mark.parametrize("place", PLACES)
def test_a_secret_is_found_beside_its_name_and_nothing_else_changes(place, secret):
    redactor, text = Redactor(), place.replace("SECRET", secret)
    masked = redactor.redact(text)
    assert MASK.sub("SECRET", masked) == place
    assert redactor.reveal(masked) == text and redactor.redact(masked) == masked


@pytest.mark.parametrize(
    "value",
    [
        {"--api-key": 31415926535},
        {"api_key": ["other", "31415926535"]},
        {"argv": ["--api-key", "31415926535"]},
        {"first": "bare 31415926535", "then": "--api-key 31415926535"},
        {"argv": ["http", "-a", "me:31415926535"]},
        {"set": {"--login": "me:31415926535"}},
        {"env": {"WANDB_KEY": "ab31415926535"}},
        {"signature": "def f(api_key='31415926535')"},
        "Authorization: Bearer 31415926535",
        "hf_" + "31415926535" * 3,
    ],
)
def test_a_secret_is_found_in_data_and_by_its_shape(value):
    assert "31415926535" not in json.dumps(Redactor().redact(value))


def test_a_known_secret_is_masked_however_it_is_quoted():
    redactor, secret = Redactor(), 'it\'s "9"/long'
    redactor.hide(secret)
    text = f"{secret} {shlex.quote(secret)} {json.dumps(secret)}"
    masked = redactor.redact(text)
    assert "long" not in masked and redactor.reveal(masked) == text


@pytest.mark.parametrize("form", [["-t", "ed25519"], ["-t", "rsa", "-b", "1024", "-m", "PEM"]])
def test_a_private_key_is_masked_whole_escaped_and_in_parts(tmp_path, form):
    subprocess.run([parts.program("ssh-keygen"), "-q", "-N", "", *form, "-f", tmp_path / "key"], check=True)
    key = (tmp_path / "key").read_text()
    lines = key.splitlines()
    views = [key, json.dumps({"k": key}), key.replace("\n", "\r\n"), "\n".join(lines[-2:])]
    views += ["\n".join(lines[3:-1]), lines[4], f"key:5:{lines[4]}", "\n".join(f"-{line}" for line in lines)]
    for view in views:
        redactor = Redactor()
        masked = redactor.redact(view)
        assert not [line for line in lines[1:-1] if len(line) > 4 and line in masked], masked
        assert masked.count("\n") == view.count("\n") and redactor.reveal(masked) == view


@pytest.mark.parametrize(
    "text",
    [
        "max_tokens=128 --speculative-num-draft-tokens 16 eos_token: </s> bos_token_id=1",
        "PAD_TOKEN='[PAD]'\nSGLANG_COST_PER_TOKEN=2 CACHE_KEY=default PLAN_KEY = 'minimax_h3_plan'",
        "Pass --api-key to the server. The secret code is 48213.",
        "usage: [--api-key API_KEY] [--hf-token [HF_TOKEN]]\n  --api-key API_KEY   Bearer authentication",
        "api_key: Optional[str] = None\npassword: str\nclient(api_key=key, secret=load())",
        "if api_key == expected:\n    self.api_key = server_args.api_key\n    secret = value\n",
        'header = "-----BEGIN RSA PRIVATE KEY-----"\nfor line in lines: parse(line)\n',
        "api_key=None api_key='<redacted>' --api-key $API_KEY http://user:{password}@host",
        "9f86d081884c7d659a2feaa0c55ad015a3bf4f1b2b0b822cd15d6c15b0f00a08\nflask-sk-learn-is-no-key-at-all",
        *(pytest.param(path.read_text(), id=name) for name, path in loader.shipped().items()),
    ],
)
def test_ordinary_text_is_left_alone(text):
    assert Redactor().redact(text) == text


@pytest.mark.slow
@pytest.mark.parametrize(("package", "version"), [("sglang", "1.0.1"), ("vllm", "0.35.0")])
def test_the_engines_own_handling_of_keys_reads_as_it_is(package, version):
    root, redactor = wheel_source(package, version) / package, Redactor()
    paths = [path for path in root.rglob("*.py") if {"entrypoints", "srt"} & set(path.parts[-3:-1])]
    texts = [text for text in map(Path.read_text, paths) if "api_key" in text]
    assert texts
    changed = [line for text in texts for line in redactor.redact(text).splitlines() if MASK.search(line)]
    assert changed == []


@pytest.mark.parametrize("secret", ["a", "decided", "calls", "server_restart", "EMPTY", "main", "30000"])
def test_a_secret_that_is_a_common_word_is_masked_beside_its_name_alone(secret):
    journal = Journal(None, Redactor())
    journal.redactor.hide(secret)
    call = a.Call(tool="server_restart", args={"set": {"--api-key": secret, "--port": "30000"}})
    stored = journal.append(e.Decided(by="outside", step=a.Calls(calls=[call]))).step.calls[0]
    assert (stored.tool, stored.args["set"]["--port"]) == ("server_restart", "30000")
    assert MASK.fullmatch(stored.args["set"]["--api-key"])
    assert MASK.sub("X", journal.redactor.redact(f"run --api-key {secret} now")) == "run --api-key X now"


def test_a_playbook_that_holds_secrets_means_the_same_once_masked():
    step = "{tool: server_restart, set: {--api-key: k3y-123456}, env: {DB: 'pg://u:pa55w0rd@db'}}"
    text = loader.read("low_accept_length")[0]
    text = f"\n{text}".replace("\nfacts:\n", f"\nfacts:\n  odd: {step}\n", 1)
    redactor = Redactor()
    masked = loader.parse(redactor.redact(text)).model_dump()
    assert len(MASK.findall(str(masked))) == 2
    assert redactor.reveal(masked) == loader.parse(text).model_dump()


def test_no_two_secrets_share_a_mask():
    redactor, text = Redactor(), "".join(f"password=w{n}\n" for n in range(12_000))
    assert redactor.reveal(redactor.redact(text)) == text


PIECES = ["--api-key", "password", "HF_TOKEN", "secret", "=", ": ", " ", "\n", "\0", '"', "'", "[", "]", "@"]
PIECES += ["://u:", "Bearer ", "x9y8z7w6v", "a1b2c3", "word", ",", "\\"]


@settings(derandomize=True, max_examples=400, deadline=None)
@given(st.lists(st.sampled_from(PIECES), max_size=12).map("".join))
def test_masking_can_be_repeated_and_reversed(text):
    redactor = Redactor()
    masked = redactor.redact(text)
    assert redactor.redact(masked) == masked
    assert redactor.reveal(masked) == text


HOSTILE = [
    "a",
    "A1",
    " ",
    "\n",
    "-",
    "password=",
    "api_key='",
    "--api-key ",
    "://a:",
    "sk-",
    "_TOKEN",
    "a_",
    "A.",
]
HOSTILE += ["curl -u ", "a_token=", "eyJ", "cookie: ", "machine a login ", "?sig=", "k3y123,", "…", "token>"]
HOSTILE += [
    " -a a:",
    " -u a -p a1b2c3",
    'key = f"',
    "secret=(",
    "A=",
    "exec -a ",
    "data:\n a: b\nkind: Secret\n",
]
HOSTILE += ["-----BEGIN PRIVATE KEY-----", "bearer ", "Abc", "{", "abcd\n"]


@pytest.mark.slow
def test_hostile_text_cannot_hang_it():
    """At this size anything quadratic takes minutes. In a child, since a match cannot be interrupted."""
    code = (
        "import json, sys; from orchestrator.transcript.redaction import Redactor\n"
        "for piece in json.loads(sys.argv[1]):\n"
        "    text = 'password=' + piece * (150_000 // len(piece)) + '!@ PRIVATE KEY-----'\n"
        "    Redactor().redact({'text': text, 'password': text[9:], 'A_KEY': text[9:]})\n"
    )
    subprocess.run([sys.executable, "-c", code, json.dumps(HOSTILE)], check=True, timeout=60)


def test_most_of_a_known_secret_never_shows_wherever_it_is_cut():
    redactor, secret = Redactor(), "Zq81xv0PLm39dkWu72hs"
    redactor.hide(secret)
    for piece in [part for at in range(len(secret)) for part in (secret[:at], secret[at:])]:
        assert len(MASK.sub("", redactor.redact(piece))) < len(secret) / 2


def test_the_middle_of_a_known_secret_does_not_show():
    redactor, secret = Redactor(), "Zq81xv0PLm39dkWu72hs"
    redactor.hide(secret)
    assert MASK.sub("X", redactor.redact(f"a {secret[5:14]} b")) == "a X b"


@pytest.mark.parametrize("before", ["", "a", "ab", "me:"])
def test_a_known_secret_is_masked_in_base64_and_hex(before):
    redactor, data = Redactor(), f"{before}hunter2-x9\n".encode()
    redactor.hide("hunter2-x9")
    for spelled in (base64.b64encode(data).decode(), data.hex()):
        masked = redactor.redact(f"it is {spelled}.")
        assert (
            len(MASK.sub("", masked)) <= len("it is .") + 9 and redactor.reveal(masked) == f"it is {spelled}."
        )


def test_the_whole_output_of_a_key_file_is_masked():
    assert MASK.fullmatch(Redactor().redact("Zq81xv0PLm39dkWu72hs\n").strip())
    assert Redactor().redact("Qwen2ForCausalLMWithEagle3\n") == "Qwen2ForCausalLMWithEagle3\n"
