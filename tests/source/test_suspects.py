from dataclasses import replace

import pytest
from ruamel.yaml import YAML

from orchestrator.lab import SCENARIOS, Lab
from orchestrator_tools.errors import ToolError

LINES = "".join(f"value_{n} = {n}\n" for n in range(40))


@pytest.fixture
def commits(checkout):
    """The second builds on the first. Local work lies on top."""
    made = [checkout.commit("Base", {"pkg/a.py": LINES, "pkg/old.sh": "true\n"})]
    for old, new in (("= 2\n", "= 'one'\n"), ("'one'", "'two'")):
        checkout.edit("pkg/a.py", old, new)
        made.append(checkout.commit(f"Set {new.strip()}"))
    made.append(checkout.commit("Swap files", {"pkg/old.sh": None, "pkg/new.py": "n = 1\n"}))
    checkout.edit("pkg/a.py", "= 20\n", "= 'local'\n")
    checkout.edit("pkg/a.py", "= 39\n", "= 'last'")
    checkout.write({"pkg/mine.py": "m = 1\n", "pkg/server.log": "started\n"})
    return made


def suspects(tools, checkout, **args):
    return tools.probe("git_suspects", path=checkout.root / "pkg", **args)


def revert(tools, checkout, items):
    return tools.change("git_revert", path=checkout.root / "pkg", ids=[each["id"] for each in items])


def test_commits_come_newest_first_and_then_local_files(tools, checkout, commits):
    found = suspects(tools, checkout, base=commits[0])
    assert [each["commit"] for each in found["items"]] == [*commits[:0:-1], None, None]
    assert [each["label"] for each in found["items"][3:]] == ["pkg/a.py", "pkg/mine.py"]
    assert (found["items"][0]["label"], found["items"][0]["parent"]) == (
        f"{commits[3][:8]} Swap files",
        commits[2],
    )
    assert "+value_2 = 'two'" in found["items"][1]["diff"]
    assert "left out" in found["note"]
    assert suspects(tools, checkout, base=commits[0], commits_only=True)["count"] == 3


def test_reverting_all_in_any_order_gives_the_base_and_leaves_git_alone(tools, checkout, commits):
    before, git_files = checkout.state(), checkout.files(in_git=True)
    change = revert(tools, checkout, suspects(tools, checkout, base=commits[0])["items"][::-1])
    assert sorted(path.name for path in (checkout.root / "pkg").iterdir()) == ["a.py", "old.sh", "server.log"]
    assert (checkout.read("pkg/a.py"), checkout.files(in_git=True)) == (LINES, git_files)
    tools.undo(change)
    assert checkout.state() == before


def test_a_commit_is_reverted_under_local_work(tools, checkout, commits):
    expected = checkout.read("pkg/a.py").replace("'two'", "'one'")
    revert(tools, checkout, suspects(tools, checkout, listed=[commits[2][:9]])["items"])
    assert checkout.read("pkg/a.py") == expected


def test_a_conflict_changes_nothing(tools, checkout, commits):
    before = checkout.state()
    with pytest.raises(ToolError, match=r"conflicts with later changes to pkg/a\.py"):
        revert(tools, checkout, suspects(tools, checkout, listed=[commits[1], commits[3]])["items"])
    assert checkout.state() == before


def test_a_hunk_is_found_again_after_the_file_has_moved_on(tools, checkout, commits):
    items = suspects(tools, checkout, base=commits[0], listed=["a.py#3", {"file": "pkg/a.py", "hunk": 1}])[
        "items"
    ]
    checkout.edit("pkg/a.py", "= 11\n", "= 11\nextra = 1\n")
    revert(tools, checkout, items)
    assert checkout.read("pkg/a.py") == LINES.replace("= 11\n", "= 11\nextra = 1\n").replace(
        "= 20\n", "= 'local'\n"
    )


def test_a_file_overlapping_a_commit_goes_back_to_the_base(tools, checkout, commits):
    listed = [commits[1], str(checkout.root / "pkg/a.py")]
    revert(tools, checkout, suspects(tools, checkout, base=commits[0], listed=listed)["items"])
    assert checkout.read("pkg/a.py") == LINES


def test_a_list_is_put_in_tier_order_without_the_required(tools, checkout, commits):
    listed = [
        "mine.py",
        {"commit": commits[2], "tier": "Low", "note": "surely not"},
        {"commit": commits[3], "required": True},
        {"file": "pkg/a.py", "hunk": 2, "tier": "high"},
    ]
    found = suspects(tools, checkout, listed={"suspects": listed})
    assert [(each["label"][:10], each["tier"]) for each in found["items"]] == [
        ("pkg/a.py#2", 1),
        (f"{commits[2][:8]} S", 3),
        ("pkg/mine.p", None),
    ]
    assert found["required"] == [f"{commits[3][:8]} Swap files"]


@pytest.mark.parametrize(
    ("listed", "message"),
    [
        ({"patches": []}, "must be a list"),
        ([{"comit": "HEAD"}], "Did you mean 'commit'"),
        ([{"commit": "HEAD", "file": "a.py"}], "either `commit`"),
        ([{"commit": "HEAD", "tier": "scary"}], "high, medium or low"),
        (["HEAD", {"commit": "--all"}], "Suspect 2: '--all' names no commit"),
        (["pkg/b.py"], "Did you mean 'pkg/a.py'"),
        (["a.py#9"], "has 2 hunks"),
        (["HEAD", "main"], "listed twice"),
        (["HEAD~3"], "no parent"),
        (["a.py", {"file": "a.py", "hunk": 1, "required": True}], "which is required"),
        ([None], "Suspect 1 is None"),
    ],
)
def test_a_mistake_in_the_list_is_named(tools, checkout, commits, listed, message):
    with pytest.raises(ToolError, match=message):
        suspects(tools, checkout, listed=listed)


@pytest.mark.parametrize("form", ["{}", "commit:--all", "file:{}", "file:{}:../outside", "file:{}:.git/HEAD"])
def test_a_made_up_id_is_refused(tools, checkout, commits, form):
    with pytest.raises(ToolError, match="not a suspect's id"):
        tools.prepare("git_revert", path=checkout.root, ids=[form.format(commits[0])])


@pytest.mark.slow
def test_the_labs_patches_are_reverted_and_its_pulled_commits_checked_out(tools, tmp_path):
    lab = Lab.create(SCENARIOS["bad-patch"], tmp_path / "patched", start_seconds=0.1)
    try:
        before, listed = lab.snapshot(), YAML(typ="safe").load(lab.folder / "suspects.yaml")
        found = tools.probe("git_suspects", path=lab.source, base=lab.vars["base"], listed=listed)
        assert (found["count"], len(found["required"])) == (7, 1)
        change = tools.change("git_revert", path=lab.source, ids=[each["id"] for each in found["items"]])
        assert lab.snapshot().files != before.files
        tools.undo(change)
        assert lab.snapshot() == before
    finally:
        lab.down()
    lab = Lab.create(SCENARIOS["slow-commit"], tmp_path / "pulled", start_seconds=0.1)
    try:
        before, good = lab.snapshot(), tools.probe("git_history", path=lab.source)["previous_head"]
        found = tools.probe("git_suspects", path=lab.source, base=good, commits_only=True)
        assert found["count"] == 9
        change = tools.change("git_checkout", path=lab.source, ref=found["items"][-1]["parent"])
        assert (lab.snapshot().head, lab.snapshot().status) == (good, before.status)
        tools.undo(change)
        assert lab.snapshot() == before
    finally:
        lab.down()


def test_a_merge_that_leaves_the_suspect_in_fails_verification(tools, checkout, commits, monkeypatch):
    def faulty(repo, path, base, ours, theirs):
        return replace(ours, data=b"# merged\n" + ours.data)

    monkeypatch.setattr("orchestrator_tools.source.revert.three_way", faulty)
    change = tools.staged("git_revert", path=checkout.root, ids=[f"commit:{commits[2]}"])
    change.apply(tools.context)
    assert "`value_2 = 'two'` is still there" in change.verify(tools.context).detail
