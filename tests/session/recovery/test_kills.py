"""SIGKILL at a sample of points. benchmarks/crashes.py tries every event."""

import random

import pytest

from orchestrator.transcript import store
from tests.support import crashing
from tests.support.crashing import After, crash, run

pytestmark = pytest.mark.slow

# The three changes are a restart, a sub-task's clean-up during it, and a second restart.
DANGEROUS = [After(what, nth) for nth in (1, 2, 3) for what in ("intent", "applied")]
SEEDED = [After("event", nth) for nth in random.Random(4).sample(range(1, 65), 2)]
WITHIN_A_STEP = [After("handover.perform"), After("handover.perform", 2), After("writing.replace")]


@pytest.mark.parametrize("point", DANGEROUS + SEEDED, ids=str)
def test_resume_reaches_the_same_diagnosis_with_no_change_made_twice(tmp_path, lab, point):
    crashing.kill_and_resume(tmp_path, lab, point)


@pytest.mark.parametrize("point", DANGEROUS + SEEDED + WITHIN_A_STEP, ids=str)
def test_undo_leaves_the_lab_as_it_was_found(tmp_path, lab, point):
    crashing.kill_and_undo(tmp_path, lab, point)


def test_a_run_killed_halfway_through_each_kind_of_step_resumes(tmp_path, lab, investigate):
    found = lab.snapshot()
    crash(tmp_path, *investigate, at=After("writing.replace"))  # one of the clean-up's two files
    crash(tmp_path, "resume", "last", at=After("handover.perform"))  # launched, and not yet up

    crashing.assert_two_faults_fixed(run(tmp_path, "resume", "last"), lab)
    crashing.assert_nothing_written_twice(tmp_path)
    crashing.assert_undoes(tmp_path, lab, found)


def test_a_torn_last_line_is_dropped(tmp_path, lab, investigate):
    crash(tmp_path, *investigate, at=After("applied"))
    transcript = store.find_run("last", tmp_path / "runs") / store.TRANSCRIPT
    transcript.write_bytes(transcript.read_bytes()[:-20])

    resumed = run(tmp_path, "resume", "last")

    crashing.assert_two_faults_fixed(resumed, lab)
    assert crashing.starts(lab) == 3
    numbers = [event.seq for event in crashing.last_events(tmp_path)]
    assert numbers == list(range(1, transcript.read_bytes().count(b"\n") + 1))


def test_resume_does_not_measure_a_server_that_died_meanwhile(tmp_path, lab, investigate):
    crash(tmp_path, *investigate, at=After("verified", 3))
    crashing.stop_server(lab)

    crashing.assert_two_faults_fixed(run(tmp_path, "resume", "last"), lab)
