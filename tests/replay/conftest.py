import json
import sys
from types import SimpleNamespace

import pytest

from orchestrator import cli
from tests.support.recordings import HOSTILE, TWO_FAULTS, lines_of, numbered, stored


@pytest.fixture
def replay(capsys, monkeypatch):
    """The real command line, in this process."""

    def run(*words):
        monkeypatch.setattr(sys, "argv", ["orchestrator", "replay", *map(str, words)])
        with pytest.raises(SystemExit) as ended:
            cli.main()
        out, err = capsys.readouterr()
        return SimpleNamespace(status=ended.value.code or 0, out=out, err=err)

    return run


@pytest.fixture
def hostile_run(tmp_path):
    """The default run, with markup and escape sequences in its paths, outputs, ids and claims."""
    text = "\n".join(lines_of(TWO_FAULTS))
    for word in ("/srv/lab", "draft-capped", "owns port", "two-faults", "while restarting", "is good"):
        text = text.replace(word, word + json.dumps(HOSTILE)[1:-1])
    return stored(tmp_path / "hostile", text.split("\n"))


@pytest.fixture
def chat_run(tmp_path):
    """A chat that reads a file, tests recall with a tool since removed, and is refused a change."""
    read = {"tool": "file_read", "args": {"path": f"/srv/{HOSTILE}"}}
    grid = [
        {"tokens": tokens, "depth": depth, "turns": 1, "recalled": tokens < 4096 or depth > 0.5}
        for tokens in (128, 4096)
        for depth in (0.1, 0.9)
    ]
    recall = {"recall": 0.75, "samples": {"recall": [1, 1, 0, 1]}, "grid": grid}
    request = {"id": "a", "name": "file_read", "arguments": read["args"]}
    edit = {"summary": "Edit a.py", "diff": "--- a.py\n+++ a.py\n-old\r\n+new\r\n"}
    records = [
        {"type": "started", "run": "chat", "mode": "chat", "consent": "ask", "where": "gpu7"},
        {"type": "said", "text": "Why does it forget?"},
        {"type": "decided", "by": "model", "step": {"kind": "consult"}},
        {"type": "replied", "message": {"content": HOSTILE}, "requests": [request], "prompt_tokens": 900},
        {"type": "decided", "by": "model", "step": {"kind": "call", "calls": [read]}, "requests": ["a"]},
        {"type": "probed", "call": read, "result": {"text": f"{HOSTILE}\nmore", HOSTILE: {"constructor": 1}}},
        {"type": "probed", "call": {"tool": "long_gone"}, "result": recall},
        {"type": "prepared", "change": "c7", "call": {"tool": "file_edit"}, "preview": edit},
        {"type": "approval", "change": "c7", "granted": False, "reason": "not on a Friday"},
        {"type": "said", "text": "Enough.", "time": 1e9 + 86_400},
        {"type": "sang", "song": "from a later version", "time": 1e9 + 86_401},
        {
            "type": "decided",
            "by": "model",
            "step": {"kind": "conclude", "words": HOSTILE},
            "time": 1e9 + 86_402,
        },
        {"type": "ended", "time": 1e9 + 86_403},
    ]
    return stored(tmp_path / "chat", numbered(records))
