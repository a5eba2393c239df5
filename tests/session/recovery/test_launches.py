"""A start that fails or hangs."""

import pytest

from tests.support import crashing
from tests.support.crashing import After, crash, run

pytestmark = pytest.mark.slow

TROUBLE = {
    "hang": ("import time; time.sleep(3600)", "The start hung"),
    "spin": ("any(False for _ in iter(int, 1))", "busy, but logged nothing new for 15 s"),
    "repeat": (
        "import time; any(print(time.strftime('%T Waiting'), flush=1) or time.sleep(1) for _ in range(999))",
        "logged nothing new for 15 s",
    ),
    "die": ("raise SystemExit('no luck')", "died while starting"),
}


def playbook_with(folder, lab, code):
    """The second restart of the default run goes wrong: an edit before it puts `code` into the start."""
    edit = {
        "tool": "file_edit",
        "path": str(lab.source / "launch_server.py"),
        "old": "    launch_server(server_args)",
    }
    edit["new"] = f"    {code}"
    deeper = {"tool": "server_restart", "settings": {"draft_depth": 3}}
    return crashing.quick_playbook(folder, {"id": "draft-capped", "experiment": [edit, deeper]})


@pytest.mark.parametrize("trouble", ["hang", "spin", "die", pytest.param("repeat", marks=pytest.mark.heavy)])
def test_a_bad_start_returns_to_the_last_good_launch(tmp_path, lab, trouble):
    code, words = TROUBLE[trouble]
    source = (lab.source / "launch_server.py").read_bytes()
    playbook = playbook_with(tmp_path, lab, code)

    result = run(tmp_path, "run", playbook, "--lab", lab.folder, "--start-timeout", 3, "--max-restarts", 2)

    (tried,) = [each for each in result["hypotheses"] if each["id"] == "draft-capped"]
    assert (result["outcome"], tried["status"]) == ("improved", "inconclusive"), result["stderr"]
    assert words in tried["reason"]
    assert ("launch_server.py:" in tried["reason"]) == (trouble != "die")  # its stack, by py-spy
    assert sorted(left["why"] for left in result["left_changed"]) == ["a clean-up", "part of the fix"]
    assert (lab.source / "launch_server.py").read_bytes() == source
    assert "EAGLE3" in lab.snapshot().argv
    assert crashing.health(lab) == 200


def test_undo_does_not_wait_for_a_hung_start(tmp_path, lab):
    found = lab.snapshot()
    playbook = playbook_with(tmp_path, lab, TROUBLE["hang"][0])
    crash(
        tmp_path,
        "run",
        playbook,
        "--lab",
        lab.folder,
        "--start-timeout",
        3600,
        at=After("handover.perform", 2),
    )

    crashing.assert_undoes(tmp_path, lab, found)
