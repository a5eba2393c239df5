import os

import pytest

from orchestrator_tools.errors import ToolError

LINES = "".join(f"value_{n} = {n}\n" for n in range(30))


def test_history_shows_the_log_stashes_and_status(tools, checkout):
    first = checkout.commit("First", {"pkg/a.py": "a = 1\n"})
    assert tools.probe("git_history", path=checkout.root)["stashes"] == []
    second = checkout.commit("Second", {"pkg/a.py": "a = 2\n"})
    checkout.write({"pkg/a.py": "a = 3\n"})
    checkout.git("stash", "push", "-m", "an idea")
    checkout.write({"pkg/a.py": "a = 4\n", "new file": ""})
    history = tools.probe("git_history", path=checkout.root / "pkg/a.py")
    assert (history["root"], history["head"], history["branch"]) == (str(checkout.root), second, "main")
    assert [(each["commit"], each["subject"]) for each in history["log"]] == [
        (second, "Second"),
        (first, "First"),
    ]
    assert (history["stashes"], history["status"]) == (["On main: an idea"], [" M pkg/a.py", "?? new file"])
    assert history["previous_head"] is None  # the stash's own reset went nowhere


@pytest.mark.parametrize(
    "move",
    [
        "merge --no-edit other",
        "rebase other",
        "pull --rebase . other",
        "checkout other",
        "reset --hard other",
    ],
)
def test_previous_head_is_where_the_latest_move_began(tools, checkout, move):
    checkout.commit("First", {"a": "1"})
    checkout.git("checkout", "-b", "other")
    checkout.commit("Theirs", {"b": "1"})
    checkout.git("checkout", "main")
    checkout.commit("Mine", {"c": "1"})
    before = checkout.commit("Mine too", {"d": "1"})
    checkout.git(*move.split())
    checkout.commit("Later", {"e": "1"})
    assert tools.probe("git_history", path=checkout.root)["previous_head"] == before


def test_no_checkout_is_said_plainly(tools, tmp_path, checkout):
    checkout.commit("Some other project", {".gitignore": "venv\n", "venv/site-packages/sglang/a.py": ""})
    for path in (tmp_path, checkout.root / "venv/site-packages/sglang"):
        with pytest.raises(ToolError, match="not in a git checkout"):
            tools.probe("git_history", path=path)
    with pytest.raises(ToolError, match="unknown"):
        tools.probe("diff_read", path=tmp_path)
    with pytest.raises(ToolError, match="holds: my engine/"):
        tools.probe("diff_read", path=tmp_path / "my engin")


def test_a_diff_covers_uncommitted_and_untracked_work_by_hunk(tools, checkout):
    odd = os.fsdecode(b"pkg/a b\xff.py")
    base = checkout.commit("First", {odd: LINES, "pkg/same.py": LINES, "README": "1"})
    checkout.commit("Second", {"pkg/new.py": "n = 1\n"})
    checkout.write({odd: LINES.replace("= 1\n", "= -1\n").replace("= 28", "= -28"), "pkg/mine.py": "m = 1"})
    checkout.write({"README": "2"})
    os.utime(checkout.root / "pkg/same.py", (1, 1))
    local = tools.probe("diff_read", path=checkout.root / "pkg")
    assert local["changed_files"] == ["pkg/a b\\xff.py", "pkg/mine.py"]
    edited, mine = local["files"]
    assert [each["number"] for each in edited["hunks"]] == [1, 2]
    assert "+value_28 = -28" in edited["hunks"][1]["text"]
    assert (mine["status"], "+m = 1" in mine["hunks"][0]["text"]) == ("untracked", True)

    assert len(tools.probe("diff_read", path=checkout.root / "pkg", range=base)["changed_files"]) == 3
    ranged = tools.probe("diff_read", path=checkout.root / "pkg", range=f"{base}..HEAD")
    assert (ranged["changed_files"], ranged["left_out_local"]) == (["pkg/new.py"], local["changed_files"])
    assert "leaves out local changes" in ranged["note"]


def test_a_large_diff_is_capped_and_says_so(tools, checkout):
    checkout.commit("First", {"a": ""})
    checkout.write({f"big_{n}.py": LINES * 30 for n in range(30)})
    diff = tools.probe("diff_read", path=checkout.root)
    assert (diff["capped"], len(diff["changed_files"]), diff["files"][-1]["hunks"]) == (True, 30, None)
    assert len(str(diff)) < 80_000


def test_probes_write_nothing_and_run_no_configured_viewer(tools, checkout, tmp_path):
    checkout.commit("First", {"a.py": "a = 1\n", "b.py": "b = 1\n", ".gitattributes": "* diff=mine\n"})
    checkout.write({"a.py": "a = 2  # [X-DEBUG]\n"})
    os.utime(checkout.root / "b.py", (1, 1))
    for setting in ("diff.external", "diff.mine.textconv", "core.pager", "core.fsmonitor"):
        checkout.git("config", setting, f"touch {tmp_path}/ran; cat")
    before = checkout.files(in_git=True)
    for tool in ("git_history", "diff_read", "git_suspects", "debug_print_find"):
        tools.probe(tool, path=checkout.root)
    with pytest.raises(ToolError, match="names no commit"):
        tools.probe("diff_read", path=checkout.root, range=f"--output={tmp_path}/ran")
    assert checkout.files(in_git=True) == before
    assert not (tmp_path / "ran").exists()
