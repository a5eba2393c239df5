import subprocess
from contextlib import suppress
from pathlib import Path

import pytest

from tests.support import crashing
from tests.support.crashing import Command, pause, run

pytestmark = [pytest.mark.slow, pytest.mark.root]


@pytest.fixture
def small_disk(tmp_path):
    """A 4 MB tmpfs in a mount namespace of its own, reached through the process that holds it."""
    place = tmp_path / "disk"
    place.mkdir()
    script = 'mount -t tmpfs -o size=4m none "$0" && echo mounted && cat'
    words = ["unshare", "--map-root-user", "--mount", "sh", "-c", script, place]
    with subprocess.Popen(words, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as holder:
        assert holder.stdout.readline() == b"mounted\n"
        yield Path(f"/proc/{holder.pid}/root{place}")


def run_and_fill(folder, disk, point, *words):
    with Command(folder, *words, at=point) as command:
        command.wait_for_pause()
        with suppress(OSError), (disk / "filler").open("wb", buffering=0) as filler:
            while True:
                filler.write(bytes(4096))
        command.go_on()
        return command.result()


def keeping_undo_data_on(disk, folder, lab):
    return [
        "run",
        crashing.quick_playbook(folder),
        "--local",
        "--port",
        lab.port,
        "--yes",
        "--state-dir",
        disk,
    ]


def test_a_full_disk_here_stops_the_run_before_the_change(tmp_path, lab, investigate, small_disk):
    found, runs = lab.snapshot(), ["--transcripts", small_disk / "runs"]

    stopped = run_and_fill(tmp_path, small_disk, pause("started"), *investigate, *runs)

    assert (stopped["status"], stopped["outcome"]) == (3, "stopped")
    assert "No space left on device" in stopped["words"]
    assert lab.snapshot() == found

    (small_disk / "filler").unlink()
    crashing.assert_two_faults_fixed(run(tmp_path, "resume", "last", *runs), lab)


def test_a_full_disk_here_does_not_bar_the_way_back(tmp_path, lab, investigate, small_disk):
    found, runs = lab.snapshot(), ["--transcripts", small_disk / "runs"]

    stopped = run_and_fill(tmp_path, small_disk, pause("measured", 2), *investigate, *runs, "--restore")

    assert (stopped["status"], stopped["left_changed"]) == (3, [])
    assert "The disk is full" in stopped["stderr"]
    crashing.assert_as_found(lab, found)


def test_a_full_disk_on_the_host_stops_the_run_before_the_change(tmp_path, lab, small_disk):
    found = lab.snapshot()

    stopped = run_and_fill(
        tmp_path, small_disk, pause("started"), *keeping_undo_data_on(small_disk, tmp_path, lab)
    )

    assert (stopped["status"], stopped["outcome"]) == (3, "stopped")
    assert "--state-dir" in stopped["words"]
    assert lab.snapshot() == found


def test_a_full_disk_on_the_host_does_not_bar_the_way_back(tmp_path, lab, small_disk):
    found, words = lab.snapshot(), keeping_undo_data_on(small_disk, tmp_path, lab)

    stopped = run_and_fill(tmp_path, small_disk, pause("judged"), *words, "--restore")

    assert (stopped["status"], stopped["left_changed"]) == (3, []), stopped["stderr"]
    crashing.assert_as_found(lab, found)
