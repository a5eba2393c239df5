import pytest

from orchestrator_tools import toolbox
from orchestrator_tools.errors import ToolError
from tests.support import acls


def test_tilde_is_the_hosts_home(probe, tmp_path):
    (tmp_path / "notes.txt").write_text("one\ntwo\nthree\n")
    excerpt = probe("file_read", path="~/notes.txt", start=2, end=3)
    assert (excerpt["text"], excerpt["total_lines"], excerpt["capped"]) == ("two\nthree", 3, False)


def test_long_output_is_capped_and_says_so(probe, tmp_path):
    (tmp_path / "many").mkdir()
    for number in range(600):
        (tmp_path / "many" / f"{number}.txt").write_text("needle\n")
    (tmp_path / "long.txt").write_text("line\n" * 5000)
    assert probe("file_enumerate", path="~/many", pattern="*.txt")["capped"]
    assert probe("grep", pattern="needle", path="~/many")["capped"]
    assert probe("file_read", path="~/long.txt")["capped"]
    assert probe("ssh_exec", command="seq 100000")["capped"]


@pytest.mark.parametrize("tool", ["file_read", "file_enumerate", "model_inspect"])
def test_a_missing_path_is_answered_with_what_is_nearby(probe, tmp_path, tool):
    (tmp_path / "eagle_worker.py").touch()
    with pytest.raises(ToolError, match=r"eagle_worker\.py"):
        probe(tool, path="~/eagle_wroker.py")


def test_a_bad_pattern_or_argument_is_named(probe):
    with pytest.raises(ToolError, match="not a regular expression"):
        probe("grep", pattern="[EAGLE", path="~")
    with pytest.raises(ToolError, match="did you mean 'pattern'"):
        probe("grep", patern="x", path="~")


def test_a_command_that_writes_cannot_run_as_a_probe(probe, tmp_path):
    with pytest.raises(ToolError, match="cannot run as a probe"):
        probe("ssh_exec", command="touch ~/made")
    assert not (tmp_path / "made").exists()


def test_an_edit_keeps_mode_and_line_ends_and_undo_restores_the_bytes(context, change, tmp_path):
    (path := tmp_path / "run.py").write_bytes(b"a = 1\r\nb = 2\r\n")
    path.chmod(0o751)
    edit = change("file_edit", path="~/run.py", old="a = 1\nb", new="a = 3\nb")
    assert (path.read_bytes(), path.stat().st_mode & 0o777) == (b"a = 3\r\nb = 2\r\n", 0o751)
    edit.undo(context)
    assert edit.verify_undo(context).ok
    assert path.read_bytes() == b"a = 1\r\nb = 2\r\n"


@pytest.mark.parametrize(("name", "text"), [("a.py", "x = [1]\n"), ("a.json", "[1]"), ("a.yaml", "x: [1]\n")])
def test_an_edit_that_would_not_parse_is_refused(change, tmp_path, name, text):
    (tmp_path / name).write_text(text)
    with pytest.raises(ToolError, match="would break"):
        change("file_edit", path=f"~/{name}", old="]", new="")
    assert (tmp_path / name).read_text() == text


def test_text_that_is_not_unique_is_refused(change, tmp_path):
    (tmp_path / "a.txt").write_text("x x")
    with pytest.raises(ToolError, match="occurs 2 times"):
        change("file_edit", path="~/a.txt", old="x", new="y")


def test_a_file_that_changed_since_prepare_is_not_overwritten(context, tmp_path):
    (path := tmp_path / "a.txt").write_text("old")
    edit = toolbox.Change("c1")
    edit.prepare(context, "file_edit", {"path": str(path), "old": "old", "new": "ours"})
    edit.stage(context)
    path.write_text("theirs")
    with pytest.raises(ToolError):
        edit.apply(context)
    assert (edit.verify(context).ok, path.read_text()) == (False, "theirs")


def test_one_edit_is_taken_out_from_under_a_later_one_of_ours(context, change, tmp_path):
    (path := tmp_path / "a.txt").write_text("one\nmiddle\ntwo\n")
    first = change("file_edit", path=str(path), old="one", new="1")
    second = change("file_edit", path=str(path), old="two", new="2")
    first.undo(context)
    assert (first.verify_undo(context).ok, path.read_text()) == (True, "one\nmiddle\n2\n")
    second.undo(context)
    assert (second.verify_undo(context).ok, path.read_text()) == (True, "one\nmiddle\ntwo\n")


def test_an_edit_and_its_undo_keep_the_files_acl(context, change, tmp_path):
    (path := tmp_path / "run.py").write_text("a = 1\n")
    acls.let_read(path, 4242)
    found = acls.of(path)
    edit = change("file_edit", path=str(path), old="1", new="2")
    assert acls.of(path) == found
    edit.undo(context)
    assert acls.of(path) == found


@pytest.mark.parametrize("cache", [".cache/modelscope/hub/models", "elsewhere"])
def test_modelscopes_cache_is_not_edited(change, tmp_path, cache):
    (folder := tmp_path / cache / "Qwen" / "Qwen3-8B").mkdir(parents=True)
    (folder / "config.json").write_text('{"a": 1}')
    if cache == "elsewhere":
        (folder / ".msc").touch()
    with pytest.raises(ToolError, match="model cache's shared"):
        change("file_edit", path=str(folder / "config.json"), old="1", new="2")
