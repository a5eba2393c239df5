import json

import pytest

from orchestrator.lab.processes import free_port
from orchestrator.transcript import events as e
from orchestrator.transcript import store
from tests.support import crashing
from tests.support.crashing import After, crash, run

pytestmark = pytest.mark.slow


def tool(name, **args):
    return ["tool", name, "--args", json.dumps(args)]


def here(folder):
    """This machine, with a port that no server has: these tests change only their own files."""
    return ["--local", "--yes", "--port", free_port(), "--state-dir", folder / "undo"]


def append_a_line(file, undoable=True):
    undo = {"undo": f"sed -i '$d' {file}"} if undoable else {}
    return tool("ssh_exec", command=f"echo added >> {file}", verify=f"cat {file}", expect="added", **undo)


@pytest.fixture
def notes(tmp_path):
    path = tmp_path / "notes.txt"
    path.write_text("mine\n")
    return path


def test_an_undo_that_is_killed_again_and_again_gets_there_and_then_does_nothing(tmp_path, lab, investigate):
    found = lab.snapshot()
    crashing.assert_two_faults_fixed(run(tmp_path, *investigate), lab)
    crash(tmp_path, "undo", "last", at=After("intent"))
    crash(tmp_path, "undo", "last", at=After("writing.replace"))
    crash(tmp_path, "undo", "last", at=After("handover.perform"))
    crash(tmp_path, "resume", "last", at=After("undone"))  # an undo is resumed as an undo
    crashing.assert_undoes(tmp_path, lab, found)
    assert crashing.starts(lab) == 4

    undone = lab.snapshot()
    crashing.assert_undoes(tmp_path, lab, found)
    assert lab.snapshot() == undone
    crashing.assert_nothing_written_twice(tmp_path)


def test_a_file_that_someone_changed_is_left_alone_until_they_take_that_back(tmp_path, lab, investigate):
    found = lab.snapshot()
    crash(tmp_path, *investigate, at=After("judged", 2))
    name = next(name for name, digest in lab.snapshot().files.items() if digest != found.files[name])
    file, cleaned = lab.folder / name, (lab.folder / name).read_bytes()
    file.write_bytes(cleaned + b"# theirs\n")
    running = lab.snapshot().pid

    refused = run(tmp_path, "undo", "last")

    assert refused["status"] == 3
    assert file.read_bytes() == cleaned + b"# theirs\n"
    assert lab.snapshot().pid == running  # a restart would have deployed their edit
    (left,) = [each for each in refused["left_changed"] if each["tool"] != "server_restart"]
    assert f"{file} was changed by someone else" in left["why"]
    assert str(lab.state_dir) in left["why"]
    assert f"/files/{found.files[name].split()[0]}" in left["why"]

    file.write_bytes(cleaned)
    starts = crashing.starts(lab)
    assert run(tmp_path, "undo", "last", "--accept-changed")["status"] == 0
    crashing.assert_as_found(lab, found)
    assert crashing.starts(lab) == starts + 1  # the server had loaded the file that is now put back


def test_undo_stops_a_server_that_was_found_stopped(tmp_path, lab):
    assert run(tmp_path, *tool("server_restart"), "--lab", lab.folder)["ok"]  # its launch is remembered
    crashing.stop_server(lab)
    assert run(tmp_path, *tool("server_restart"), "--lab", lab.folder)["ok"]
    assert lab.snapshot().pid

    undone = run(tmp_path, "undo", "last")

    assert (undone["status"], undone["left_changed"], lab.snapshot().pid) == (0, [], None)


def test_undo_brings_back_the_branch_and_its_files(tmp_path, make_lab):
    lab = make_lab("slow-commit")
    found = lab.snapshot()
    checkout = tool("git_checkout", path=str(lab.checkout), ref="HEAD~3")
    crash(tmp_path, *checkout, "--lab", lab.folder, at=After("applied"))
    assert lab.snapshot().head != found.head

    crashing.assert_undoes(tmp_path, lab, found)


def test_a_shell_command_with_no_undo_is_listed_as_such(tmp_path, notes):
    assert run(tmp_path, *append_a_line(notes, undoable=False), *here(tmp_path))["ok"]

    undone = run(tmp_path, "undo", "last")

    assert undone["status"] == 1
    assert [left["why"] for left in undone["left_changed"]] == ["a shell command that declared no undo"]
    assert notes.read_text() == "mine\nadded\n"


# `verify` takes the first two runs: one looks for pipes, and one reads.
@pytest.mark.parametrize("point", [After("commands.run", 3), After("applied")], ids=str)
def test_a_shell_command_is_run_once_and_so_is_its_undo(tmp_path, notes, point):
    crash(tmp_path, *append_a_line(notes), *here(tmp_path), at=point)
    assert notes.read_text() == "mine\nadded\n"

    assert run(tmp_path, "resume", "last")["status"] == 0
    assert notes.read_text() == "mine\nadded\n"

    crash(tmp_path, "undo", "last", at=After("commands.run"))
    assert notes.read_text() == "mine\n"
    assert run(tmp_path, "undo", "last")["status"] == 0
    assert notes.read_text() == "mine\n"


@pytest.mark.parametrize("command, status", [("undo", 0), ("resume", 1)])
def test_the_undo_of_a_command_that_never_ran_is_not_run(tmp_path, notes, command, status):
    crash(tmp_path, *append_a_line(notes), *here(tmp_path), at=After("intent"))

    done = run(tmp_path, command, "last")

    assert (done["status"], done["left_changed"]) == (status, [])
    assert notes.read_text() == "mine\n"


def test_undo_works_when_the_transcript_lost_an_earlier_undo(tmp_path, lab):
    """As after a full disk: the same event numbers come up again."""
    found = lab.snapshot()
    run(tmp_path, *tool("server_restart", env={"SGLANG_TRIAL": "1"}), "--lab", lab.folder)
    transcript = store.find_run("last", tmp_path / "runs") / store.TRANSCRIPT
    kept = transcript.read_bytes()
    crashing.assert_undoes(tmp_path, lab, found)
    transcript.write_bytes(kept)

    crashing.assert_undoes(tmp_path, lab, found)


def test_a_transcript_that_is_damaged_in_the_middle_is_not_acted_on(tmp_path, notes):
    run(tmp_path, *append_a_line(notes), *here(tmp_path))
    intent = next(event for event in crashing.last_events(tmp_path) if isinstance(event, e.Intent))
    transcript = store.find_run("last", tmp_path / "runs") / store.TRANSCRIPT
    transcript.write_bytes(transcript.read_bytes().replace(b'{"type":"intent"', b"\0\0\0"))

    refused = run(tmp_path, "undo", "last")

    assert refused["status"] == 2
    assert f"Line {intent.seq} " in refused["error"]
    assert notes.read_text() == "mine\nadded\n"


def test_a_server_that_someone_else_has_launched_since_is_left_alone(tmp_path, lab):
    first, _ = (
        run(tmp_path, *tool("server_restart", set={"--speculative-num-steps": steps}), "--lab", lab.folder)
        for steps in (2, 3)
    )
    theirs = lab.snapshot()

    refused = run(tmp_path, "undo", first["run"])

    assert refused["status"] == 3
    assert "The earlier launch was: " in refused["left_changed"][0]["why"]
    assert lab.snapshot() == theirs
