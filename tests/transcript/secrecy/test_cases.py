"""Cases are one a line, with ⏎ for a line end. Each <kind> becomes a random value of that kind."""

import json
import random
import re
import stat
import string
from pathlib import Path

import pytest

from orchestrator.transcript.redaction import MASK, Redactor
from orchestrator.transcript.secret_lines import under_prefixes
from orchestrator.transcript.store import Writer
from orchestrator_tools.host.agent.commands import CappedOutput

HEX, LETTERS = "0123456789abcdef", string.ascii_letters + string.digits
KINDS = {"hex40": (HEX, 40), "hex64": (HEX, 64), "any": (LETTERS, 35), "short": (LETTERS, 9)}


def cases(name):
    return (Path(__file__).parent / "cases" / name).read_text(encoding="utf-8").splitlines()


def filled(case):
    chance, values = random.Random(case), []

    def value(kind):
        alphabet, size = KINDS[kind[1]]
        values.append("".join(chance.choices(alphabet, k=size - 2)) + "7a")
        return values[-1]

    return re.sub(f"<({'|'.join(KINDS)})>", value, case.replace("⏎", "\n")), values


@pytest.mark.parametrize("case", cases("planted.txt"))
def test_a_planted_secret_is_masked(case):
    redactor, (text, secrets) = Redactor(), filled(case)
    masked = redactor.redact(text)
    assert secrets and not [secret for secret in secrets if secret[:6] in masked or secret[-6:] in masked]
    assert redactor.reveal(masked) == text and redactor.redact(masked) == masked


@pytest.mark.parametrize("password", ["correct.horse", "12345", "latest", "7b", "~tilde9", "/slash9"])
def test_a_password_that_looks_like_something_else_is_masked_in_a_login(password):
    assert password not in Redactor().redact(f"http -a me:{password} :8000")


@pytest.mark.parametrize("case", cases("innocent.txt"))
def test_hashes_revisions_and_flags_stay_readable(case):
    text, _ = filled(case)
    assert Redactor().redact(text) == text


PREFIXES = {
    "added": "+",
    "removed": "-",
    "unchanged": " ",
    "plain diff": "> ",
    "cat -n": "{n:6}\t",
    "grep -n": "{n}{mark}",
    "grep -r": "k8s/my-app.yaml{mark}",
    "grep -rn": "bin/start-llm{mark}{n}{mark}",
    "grep -n of a diff": "{n}{mark}+",
}


@pytest.mark.parametrize("prefix", PREFIXES.values(), ids=PREFIXES)
def test_a_prefix_on_each_line_hides_no_secret_and_makes_none(prefix):
    def prefixed(text):
        lines = enumerate(text.split("\n"), 9)
        return "\n".join(prefix.format(n=n, mark=":" if n == 9 else "-") + line for n, line in lines)

    for text, secrets in (filled(case) for case in cases("planted.txt") if "⏎" in case):
        redactor = Redactor()
        masked = redactor.redact(prefixed(text))
        assert not [secret for secret in secrets if secret[:6] in masked or secret[-6:] in masked], masked
        assert redactor.reveal(masked) == prefixed(text) and redactor.redact(masked) == masked
    for text, _ in (filled(case) for case in cases("innocent.txt") if "⏎" in case):
        assert not list(under_prefixes(prefixed(text), Redactor()._found_in))


@pytest.mark.parametrize(
    ("text", "left"),
    [
        ("--api-key k3y-123456 org/Llama-3-8B --port 1", "--api-key X org/Llama-3-8B --port 1"),
        ("api_key='k3y-123456', model='llama3-8b'", "api_key='X', model='llama3-8b'"),
        ('{"api_key": "k3y-123456", "top_k1": 1}', '{"api_key": "X", "top_k1": 1}'),
        ("f(api_key='k3y-123456', tp_size='2')", "f(api_key='X', tp_size='2')"),
        (
            " - name: HF_TOKEN\n-  value: k3y-123456\n+  value: k3y-654321\n - name: TP",
            " - name: HF_TOKEN\n-  value: X\n+  value: X\n - name: TP",
        ),
        (" --api-key \\\n-  k3y-123456\n+  k3y-654321\n", " --api-key \\\n-  X\n+  X\n"),
        ("API_KEY=k3y-123456 python3 serve", "API_KEY=X python3 serve"),
    ],
)
def test_what_follows_a_key_is_not_taken_for_another(text, left):
    assert MASK.sub("X", Redactor().redact(text)) == left


@pytest.mark.parametrize(
    "value",
    [
        {"argv": ["--api-key", "first-1", "Zq81xv0PLm39", "--port", "1"]},
        {"env": [{"name": "HF_TOKEN", "value": "Zq81xv0PLm39"}]},
        {"matches": [{"line": 3, "text": "- name: HF_TOKEN"}, {"line": 4, "text": "  value: Zq81xv0PLm39"}]},
        {"lines": ["+ serve --api-key \\", "+   Zq81xv0PLm39"]},
        {"headers": {"Cookie": "a=b; sid=Zq81xv0PLm39"}},
        {"headers": {"Authorization": "Basic Zq81xv0PLm39"}},
    ],
)
def test_a_secret_is_masked_in_structured_data(value):
    assert "Zq81xv0PLm39" not in json.dumps(Redactor().redact(value))


@pytest.mark.parametrize("kept", range(3, 10))
def test_a_short_secret_that_a_cap_cuts_does_not_show(kept):
    redactor, secret, output = Redactor(), "hunter2-x9", CappedOutput(2 * (kept + 4))
    redactor.hide(secret)
    output.add(f"abc {secret} and much more {secret} xyz".encode())
    assert re.fullmatch(r"abc X\n.*\nX xyz", MASK.sub("X", redactor.redact(output.text())))
    assert MASK.sub("X", redactor.redact(f"ps {secret[:9]}\nthe hunter\n")) == "ps X\nthe hunter\n"


def test_a_runs_folder_and_transcript_are_owner_only(tmp_path):
    Writer(run := tmp_path / "run").close()
    assert [stat.S_IMODE(path.stat().st_mode) for path in (run, *run.iterdir())] == [0o700, 0o600]
