"""What the docs show is what the product does."""

import re
import shlex
from pathlib import Path

import pytest

from orchestrator.graph.wiring import picture
from orchestrator.playbook.schema import KEYS
from tests.support.running import as_json, confirmed, orchestrator

PAGES = [Path("README.md"), *sorted(Path("docs").glob("*.md"))]


@pytest.mark.alone
def test_the_first_playbook_works_as_its_page_says(tmp_path, monkeypatch):
    page = Path("docs/playbooks.md").read_text()
    monkeypatch.chdir(tmp_path)
    Path("slow_server.yaml").write_text(re.search(r"```yaml\n(.*?)```", page, re.DOTALL)[1])
    commands = [shlex.split(line)[1:] for line in page.splitlines() if line.startswith("orchestrator ")]
    assert len(commands) == 6
    try:
        for words in commands:
            if words[0] == "run":
                assert confirmed(as_json(tmp_path, *words)) == {"graphs-off"}
            else:
                assert orchestrator(tmp_path, *words).returncode == 0
    finally:
        orchestrator(tmp_path, "lab", "down")


def test_every_playbook_key_is_documented():
    assert (
        set(re.findall(r"\w+", " ".join(re.findall("`([^`\n]+)`", Path("docs/playbooks.md").read_text()))))
        >= KEYS
    )


def test_the_picture_of_the_graph_is_drawn_from_the_compiled_graph():
    assert picture() in Path("docs/architecture.md").read_text()


@pytest.mark.parametrize("page", PAGES, ids=str)
def test_links_lead_somewhere(page):
    links = re.findall(r"\]\((?!https?:|#)([^)#]+)", page.read_text())
    assert [link for link in links if not (page.parent / link).exists()] == []


def test_the_readme_lists_every_page():
    assert [page for page in PAGES[1:] if f"({page})" not in PAGES[0].read_text()] == []
