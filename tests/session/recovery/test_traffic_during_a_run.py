import threading

import pytest

from orchestrator.lab import traffic
from tests.support import crashing

pytestmark = pytest.mark.slow


def test_traffic_that_begins_in_an_experiment_is_not_cut_off_and_the_run_can_be_undone(
    tmp_path, lab, investigate
):
    found, done, errors = lab.snapshot(), threading.Event(), []
    body = {"prompt": "Hello", "max_tokens": 2}

    def client():
        while not done.wait(0.5):
            try:
                traffic.post(lab.port, "", "/v1/completions", body)
            except OSError as error:
                errors.append(error)

    with crashing.Command(tmp_path, *investigate, "--restore", at=crashing.pause("measured", 2)) as command:
        command.wait_for_pause()
        experiment = lab.snapshot()
        (thread := threading.Thread(target=client)).start()
        try:
            traffic.post(lab.port, "", "/v1/completions", body)
            command.go_on()
            ended = command.result()
        finally:
            done.set()
            thread.join()

    assert (ended["status"], lab.snapshot().pid, errors) == (3, experiment.pid, []), ended["stderr"]
    assert any("live traffic" in left["why"] for left in ended["left_changed"])
    assert crashing.run(tmp_path, "undo", "last", "--allow-live")["status"] == 0
    crashing.assert_as_found(lab, found)
