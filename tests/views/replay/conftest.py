import json
import sys
from types import SimpleNamespace

import pytest
from playwright.sync_api import sync_playwright

from orchestrator import cli
from tests.support.browsing import WIDE
from tests.support.recordings import (
    HEALTHY,
    HOSTILE,
    LATENCY,
    TWO_FAULTS,
    chromium,
    lines_of,
    numbered,
    records_of,
    stored,
)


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


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        yield chromium(playwright)


@pytest.fixture(scope="module")
def shared_tab(browser):
    """A new tab costs more than most of these tests do."""
    tab = browser.new_page(permissions=["clipboard-read", "clipboard-write"])
    tab.trouble = []
    tab.on("console", lambda message: tab.trouble.append(message.text))
    tab.on("pageerror", lambda error: tab.trouble.append(error.stack))
    tab.on("request", lambda request: request.is_navigation_request() or tab.trouble.append(request.url))
    return tab


@pytest.fixture
def open_page(shared_tab, replay, tmp_path):
    def open_it(run, fragment="", viewport=WIDE):
        file = tmp_path / f"{run.name}.html"
        assert replay(run, "--html", file).status == 0
        shared_tab.set_viewport_size(viewport)
        shared_tab.goto(file.as_uri() + fragment)
        return shared_tab

    shared_tab.trouble.clear()
    yield open_it
    assert shared_tab.trouble == []


@pytest.fixture
def two_cases(tmp_path):
    """A healthy accept length, and then a look at latency, as one run."""
    first = [each for each in records_of(HEALTHY) if each["type"] not in ("looked", "ended")]
    first = [each for each in first if each.get("step", {}).get("kind") not in ("conclude", "look", "finish")]
    second, shift = records_of(LATENCY)[1:], first[-1]["seq"] - 1
    for each in second:
        each |= {"seq": each["seq"] + shift, "time": first[-1]["time"] + each["seq"]}
        for finding in each.get("step", {}).get("findings", []):
            finding["evidence"] = [seq + shift for seq in finding["evidence"]]
    return stored(tmp_path / "two-cases", first + second)
