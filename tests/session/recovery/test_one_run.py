import pytest

from tests.support import crashing
from tests.support.crashing import After, Command, crash, pause, run

pytestmark = pytest.mark.slow

RESTART = ["tool", "server_restart"]


def test_a_second_run_may_look_but_not_change(tmp_path, lab, investigate):
    with Command(tmp_path, *investigate, at=pause("measured")) as first:
        first.wait_for_pause()
        first_id, found = crashing.last_events(tmp_path)[0].run, lab.snapshot()

        for words in (investigate, [*RESTART, "--lab", lab.folder]):
            refused = run(tmp_path, *words)
            assert refused["status"] == 2
            assert f"Run {first_id} is working on the server" in refused["stderr"]
        assert run(tmp_path, "tool", "server_inspect", "--lab", lab.folder)["ok"]
        assert lab.snapshot() == found


def test_a_dead_run_is_mentioned_and_does_not_block(tmp_path, lab, investigate):
    crash(tmp_path, *investigate, at=After("verified", 2))
    dead = crashing.last_events(tmp_path)[0].run

    second = run(tmp_path, *RESTART, "--lab", lab.folder)

    assert second["ok"], second["stderr"]
    assert f"Run {dead} on this server did not finish" in second["stderr"]
    assert f"orchestrator undo {dead}" in second["stderr"]


def test_undo_waits_its_turn_and_writes_nothing_meanwhile(tmp_path, lab, investigate):
    found = lab.snapshot()
    first = run(tmp_path, *RESTART, "--args", '{"env": {"SGLANG_TRIAL": "1"}}', "--lab", lab.folder)["run"]
    transcript = tmp_path / "runs" / first / "transcript.jsonl"
    written = transcript.read_bytes()
    with Command(tmp_path, *investigate, at=pause("measured")) as second:
        second.wait_for_pause()

        refused = run(tmp_path, "undo", first)

        assert refused["status"] == 2
        assert f"Run {crashing.last_events(tmp_path)[0].run} is working" in refused["error"]
        assert transcript.read_bytes() == written
    assert run(tmp_path, "undo", first)["status"] == 0
    crashing.assert_as_found(lab, found)
