import hashlib
import os
import sys

import pytest

from orchestrator_tools.errors import ToolError


def sha(data):
    return hashlib.sha256(data).hexdigest()


def test_bytes_and_lines_are_read_in_ranges(host, tmp_path):
    file = tmp_path / "f"
    file.write_bytes(b"\xef\xbb\xbfone\r\ntw\xff\r\nthree")
    assert (host.read(str(file), -3), host.read(str(file), 3, 3)) == (b"ree", b"one")
    assert host.read_lines(str(file), 1, 2, 100) == (["one", "tw\\xff"], 3)
    assert host.read_lines(str(file), 3, 9, 100) == (["three"], 3)
    assert host.read_lines(str(file), 1, 9, 10) == (["one"], 3)
    assert host.read_lines(str(file), 7, 9, 100) == ([], 3)
    assert host.digests([str(file), str(tmp_path / "no")]) == [sha(file.read_bytes()), None]


def test_a_missing_path_is_answered_with_its_neighbours(host, tmp_path):
    for name in ("a.txt", "config.json"):
        (tmp_path / name).touch()
    path = str(tmp_path / "confg.json")
    assert host.stat(path) is None
    for ask in (host.read, host.walk, lambda p: host.grep("x", p), lambda p: host.read_lines(p, 1, 2, 9)):
        with pytest.raises(ToolError, match=r"holds: config\.json, a\.txt"):
            ask(path)


def test_a_fifo_never_blocks(host, tmp_path):
    os.mkfifo(tmp_path / "fifo")
    for ask in (host.read, lambda path: host.grep("x", path), lambda path: host.digests([path])):
        with pytest.raises(ToolError, match="not a regular file"):
            ask(str(tmp_path / "fifo"))
    assert host.grep("x", str(tmp_path)) == ([], False)
    assert [entry.kind for entry in host.walk(str(tmp_path))[0]] == ["other"]


def test_a_name_that_is_not_utf8_leads_back_to_its_file(host, tmp_path):
    (tmp_path / os.fsdecode(b"caf\xe9")).write_text("found")
    [match], _ = host.grep("found", str(tmp_path))
    assert match.path == f"{tmp_path}/caf\\xe9"
    assert host.read(match.path) == b"found"


def test_searches_skip_what_is_not_source_and_say_when_there_is_more(host, tmp_path):
    files = {
        "a.py": b"no\r\nhit\r\nhit\r\n",
        "b/c.py": b"x" * 9000 + b"hit",
        "bin": b"\0hit",
        ".git/d": b"hit",
    }
    for name, data in files.items():
        host.save(str(tmp_path / name), data)
    (tmp_path / "loop").symlink_to(tmp_path)
    root = str(tmp_path)
    matches, more = host.grep("hit$", root)
    assert ([match.line for match in matches], more) == ([2, 3, 1], False)
    assert len(matches[2].text) < 500 and matches[2].text.endswith("hit")
    assert host.grep("hit", root, limit=2)[1]
    assert len(host.grep(r"\Ahit", root, glob="**/*.py", names_only=True)[0]) == 1
    assert [entry.path for entry in host.walk(root, "*.py", depth=1)[0]] == [f"{root}/a.py"]
    assert host.walk(root, "d") == ([], False)
    assert host.walk(root, limit=2)[1]


@pytest.mark.slow
def test_a_bad_or_catastrophic_pattern_is_an_error(host, tmp_path):
    (tmp_path / "f").write_text("a" * 60 + "!")
    for pattern, message in (("(", "not a valid"), ("(a+)+$", "too long")):
        with pytest.raises(ToolError, match=message):
            host.grep(pattern, str(tmp_path))


@pytest.mark.root
def test_replace_keeps_mode_owner_and_links(host, tmp_path):
    file, link = tmp_path / "f", tmp_path / "link"
    file.write_text("old")
    os.chown(file, 1234, 5678)
    file.chmod(0o751)
    link.symlink_to(file)
    with file.open() as reader:
        host.replace(str(link), b"new", expect=sha(b"old"))
        assert reader.read() == "old"
    status = file.stat()
    assert (status.st_uid, status.st_gid, status.st_mode & 0o777) == (1234, 5678, 0o751)
    assert link.is_symlink() and file.read_text() == "new"


def test_replace_refuses_a_file_that_is_not_as_expected(host, tmp_path):
    path = str(tmp_path / "new/folder/f")
    host.replace(path, b"one", expect=None)
    for expect in (None, sha(b"other")):
        with pytest.raises(ToolError, match="left alone"):
            host.replace(path, b"two", expect=expect)
    host.replace(path, None, expect=sha(b"one"))
    assert os.listdir(tmp_path / "new/folder") == []


@pytest.mark.root
def test_a_full_disk_leaves_the_file_and_nothing_else(open_host, tmp_path):
    host = open_host(exec_prefix="unshare --mount", python=sys.executable)
    assert host.run(["mount", "-t", "tmpfs", "-o", "size=64k", "tmpfs", str(tmp_path)]).code == 0
    path = str(tmp_path / "f")
    host.save(path, b"old")
    assert 0 < host.free_bytes(str(tmp_path / "not/yet")) < 65536
    with pytest.raises(ToolError, match="No space left"):
        host.replace(path, bytes(100_000), expect=sha(b"old"))
    assert [entry.path for entry in host.walk(str(tmp_path))[0]] == [path]
    assert host.read(path) == b"old"


def test_saved_files_and_their_folders_are_private(host, tmp_path):
    host.save(str(tmp_path / "a/b/f"), b"secret")
    assert [host.stat(str(tmp_path / name)).mode for name in ("a", "a/b", "a/b/f")] == [0o700, 0o700, 0o600]


def test_a_linked_copy_never_touches_its_source(host, tmp_path):
    source, copy = tmp_path / "source", tmp_path / "copy"
    for name in ("weights", "config", "sub/config"):
        host.save(str(source / name), b"old")
    host.link_tree(str(source), str(copy), {"config": b"new", "sub/config": b"new"})
    assert (copy / "weights").is_symlink() and (copy / "sub/config").read_text() == "new"
    with pytest.raises(ToolError, match="already exists"):
        host.link_tree(str(source), str(copy), {})
    host.remove_tree(str(copy))
    assert os.listdir(tmp_path) == ["source"]
    assert len(host.grep("old", str(source))[0]) == 3
