import os
import shutil
import tempfile
from pathlib import Path

import pytest

from orchestrator_tools.errors import ToolError
from orchestrator_tools.source import tree_state
from tests.support import acls

pytestmark = pytest.mark.slow

MODEL = "class Model:\n" + "".join(f"    def step_{n}(self):\n        return {n}\n\n" for n in range(8))
ODD = os.fsdecode(b'pkg/-odd "name\xff.bin')


def build(checkout):
    """Two commits, with staged, unstaged and untracked work on the second."""
    first = {
        "pkg/model.py": MODEL,
        "pkg/gone.py": "a = 1\n",
        "pkg/swap": "file\n",
        "run.sh": "true\n",
        ODD: b"\0\xff1",
    }
    old = checkout.commit("First", first)
    checkout.edit("pkg/model.py", "return 0", "return 'upstream'")
    (checkout.root / "run.sh").chmod(0o755)
    (checkout.root / "pkg/link").symlink_to("model.py")
    checkout.commit(
        "Second", {"pkg/gone.py": None, "pkg/swap": None, "pkg/swap/in.py": "b = 2\n", ODD: b"\0\xfe2"}
    )
    checkout.edit("pkg/model.py", "return 4", "return 'staged'")
    checkout.git("add", "pkg/model.py")
    checkout.edit("pkg/model.py", "return 7", "return 'unstaged'")
    checkout.write({"pkg/site.py": "c = 3\n"})
    (checkout.root / "pkg/model.py").chmod(0o640)
    return old


@pytest.fixture
def old(checkout):
    return build(checkout)


def test_patches_are_carried_and_undo_restores_everything(tools, checkout, old):
    before, git_files = checkout.state(), checkout.files(in_git=True)
    tools.prepare("git_checkout", path=checkout.root / "pkg", ref=old)
    assert (checkout.state(), checkout.files(in_git=True)) == (before, git_files)

    change = tools.change("git_checkout", path=checkout.root / "pkg", ref=old)
    assert change.preview.read_at_start
    assert "compiled packages" in change.verification.detail
    assert checkout.read(".git/HEAD").strip() == old
    staged = MODEL.replace("return 4", "return 'staged'")
    assert checkout.read("pkg/model.py") == staged.replace("return 7", "return 'unstaged'")
    assert checkout.git("show", ":pkg/model.py") == staged.rstrip()
    assert checkout.git("status", "--porcelain").splitlines() == ["MM pkg/model.py", "?? pkg/site.py"]
    assert checkout.git("for-each-ref") == before["refs"]
    checkout.git("prune")  # drops the blob that was staged before
    for _ in range(2):
        tools.undo(change)
        assert checkout.state() == before


def test_a_branch_name_attaches_and_the_same_place_is_no_change(tools, checkout, old):
    checkout.git("branch", "stable", old)
    refs = checkout.git("for-each-ref")
    assert not tools.prepare("git_checkout", path=checkout.root, ref="main").preview.needed
    assert not tools.prepare("git_checkout", path=checkout.root, ref="HEAD").preview.needed
    tools.change("git_checkout", path=checkout.root, ref="stable")
    assert (checkout.git("branch", "--show-current"), checkout.git("for-each-ref")) == ("stable", refs)
    assert tools.probe("git_history", path=checkout.root)["previous_head"] is None


@pytest.mark.parametrize(
    "local",
    [
        {"pkg/model.py": MODEL.replace("return 0", "return 'mine'")},
        {"pkg/gone.py": "untracked = True\n"},
        {"pkg/swap/notes.txt": "in the way\n"},
        {"pkg/swap/in.py": "b = 'edited'\n"},
    ],
)
def test_a_conflict_changes_nothing(tools, checkout, old, local):
    checkout.write(local)
    before = checkout.state()
    with pytest.raises(ToolError, match=f"conflict.*{next(iter(local))}"):
        tools.prepare("git_checkout", path=checkout.root, ref=old)
    assert checkout.state() == before


def test_a_clean_merge_that_kills_the_patch_is_a_conflict(tools, checkout):
    shadowed = checkout.commit("Override", {"m.py": MODEL + "    def step_1(self):\n        return -1\n"})
    checkout.commit("Drop the override", {"m.py": MODEL})
    checkout.edit("m.py", "return 1", "return 'patched'")
    with pytest.raises(ToolError, match="return 'patched'` is no longer live"):
        tools.prepare("git_checkout", path=checkout.root, ref=shadowed)


def test_a_patch_follows_a_rename_and_keeps_its_line_ends(tools, checkout):
    checkout.git("config", "core.autocrlf", "true")
    old = checkout.commit("First", {"a.py": MODEL})
    checkout.commit("Rename", {"a.py": None, "b.py": MODEL.replace("return 0", "return 9")})
    checkout.write({"b.py": checkout.read("b.py").replace("return 5", "return 55").replace("\n", "\r\n")})
    before = checkout.state()
    change = tools.change("git_checkout", path=checkout.root, ref=old)
    assert checkout.read("a.py") == MODEL.replace("return 5", "return 55").replace("\n", "\r\n")
    tools.undo(change)
    assert checkout.state() == before


@pytest.mark.parametrize("files_written", [None, 3])
def test_undo_after_an_apply_that_was_cut_short(tools, checkout, old, monkeypatch, files_written):
    before = checkout.state()
    change = tools.staged("git_checkout", path=checkout.root, ref=old)
    set_files = tree_state.set_files

    def cut_short(repo, now, wanted):
        set_files(repo, now, dict(tree_state._removals_first(wanted)[:files_written]))
        (checkout.root / "pkg/.orchestrator-part").write_text("half a fi")
        raise ToolError("The link dropped.")

    if files_written is not None:
        with monkeypatch.context() as patch, pytest.raises(ToolError, match="link dropped"):
            patch.setattr(tree_state, "set_files", cut_short)
            change.apply(tools.context)
    verification = change.verify(tools.context)
    assert (verification.ok, verification.untouched) == (False, files_written is None)
    tools.undo(change)
    assert checkout.state() == before


@pytest.mark.parametrize("theirs", ["file", "commit", "branch"])
def test_undo_leaves_alone_what_someone_changed_since(tools, checkout, old, theirs):
    change = tools.change("git_checkout", path=checkout.root, ref=old)
    {
        "file": lambda: checkout.edit("pkg/model.py", "return 2", "return 'theirs'"),
        "commit": lambda: checkout.commit("Theirs"),
        "branch": lambda: checkout.git("branch", "--force", "main", old),
    }[theirs]()
    state = checkout.state()
    with pytest.raises(ToolError, match="left alone"):
        change.undo(tools.context)
    assert checkout.state() == state
    assert not change.verify_undo(tools.context).ok


def test_apply_refuses_a_tree_that_changed_after_approval(tools, checkout, old):
    change = tools.staged("git_checkout", path=checkout.root, ref=old)
    checkout.edit("pkg/model.py", "return 2", "return 'theirs'")
    state = checkout.state()
    with pytest.raises(ToolError, match="changed since"):
        change.apply(tools.context)
    assert change.verify(tools.context).untouched
    assert checkout.state() == state


def test_undo_keeps_a_later_change_of_the_same_run(tools, checkout, old):
    expected = checkout.read("pkg/model.py").replace("return 2", "return 22")
    change = tools.change("git_checkout", path=checkout.root, ref=old)
    tools.change("file_edit", path=checkout.root / "pkg/model.py", old="return 2", new="return 22")
    assert change.verify(tools.context).ok
    for _ in range(2):
        tools.undo(change)
        assert checkout.read("pkg/model.py") == expected


@pytest.mark.parametrize("ref", ["--orphan=x", "", "main\nHEAD", "HEAD:run.sh"])
def test_a_ref_is_never_an_option(tools, checkout, ref):
    checkout.commit("First", {"run.sh": "true\n"})
    with pytest.raises(ToolError, match="names no commit"):
        tools.prepare("git_checkout", path=checkout.root, ref=ref)


def test_an_unfinished_merge_is_refused(tools, checkout):
    old = checkout.commit("First", {"a": "1\n"})
    checkout.commit("Second", {"a": "2\n"})
    checkout.git("revert", "--no-commit", "HEAD")
    with pytest.raises(ToolError, match="under way"):
        tools.prepare("git_checkout", path=checkout.root, ref=old)


@pytest.mark.root
def test_root_works_as_the_owner_of_another_users_checkout(tools, new_checkout):
    folder = Path(tempfile.mkdtemp())  # pytest's own folders are closed to other users
    try:
        old = build(new_checkout(folder / "engine"))
        for path in (folder, *folder.rglob("*")):
            os.lchown(path, 54321, 54321)
        change = tools.change("git_checkout", path=folder / "engine", ref=old)
        assert tools.probe("git_history", path=folder / "engine")["head"] == old
        assert {path.lstat().st_uid for path in folder.rglob("*")} == {54321}
        tools.undo(change)
        assert {path.lstat().st_uid for path in folder.rglob("*")} == {54321}
    finally:
        shutil.rmtree(folder)


def test_a_checkout_and_its_undo_keep_acls_and_the_mode_of_a_folder_that_comes_and_goes(tools, checkout):
    old = checkout.commit("First", {"a.py": "a = 1\n"})
    checkout.commit("Second", {"a.py": "a = 2\n", "private/b.py": "b = 1\n"})
    (checkout.root / "private").chmod(0o2750)
    files = [checkout.root / "a.py", checkout.root / "private/b.py"]
    for path in files:
        acls.let_read(path, 4242)
    before, found = checkout.state(), list(map(acls.of, files))

    change = tools.change("git_checkout", path=checkout.root, ref=old)
    assert acls.of(files[0]) == found[0] and not (checkout.root / "private").exists()
    tools.undo(change)

    assert (checkout.state(), list(map(acls.of, files))) == (before, found)
