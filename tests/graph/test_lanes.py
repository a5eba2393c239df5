"""Sub-tasks, on real files."""

import threading
import time

import pytest

from orchestrator.graph.locks import EVERYTHING, Locks
from orchestrator.method.planner import propose
from orchestrator.session.options import MethodOptions, RunOptions
from orchestrator.session.session import Session
from orchestrator.session.target import Target
from orchestrator.transcript import actions as a
from orchestrator.views.summary import summarize
from orchestrator_tools.errors import InterruptedStepError


def edit(path, old, new):
    return a.Calls(calls=[a.Call(tool="file_edit", args={"path": str(path), "old": old, "new": new})])


def spawn(*steps):
    return a.Spawn(task=a.Task(title="a task", steps=list(steps)))


def drive(tmp_path, actions, ask=None):
    target = Target(local=True, port=1, state_dir=str(tmp_path / "state"))
    with Session(target, RunOptions(transcripts=tmp_path / "runs")) as session:
        coming = iter(actions)
        session.runner.planner = lambda state, lane: propose("outside", next(coming, a.Conclude()))
        session.world.ask = ask
        session.begin("tool", "ask" if ask else "yes", MethodOptions())
        session.runner.drive()
        assert session.runner.errors == []
        return session.state


def test_two_lanes_change_one_file_in_turn_and_queue_at_one_prompt(tmp_path):
    (path := tmp_path / "a.txt").write_text("one two")
    (other := tmp_path / "b.txt").write_text("three")
    asking, most = [], []

    def ask(change, stop):
        asking.append(change)
        time.sleep(0.1)
        most.append(len(asking))
        asking.pop()
        return True, ""

    tasks = [spawn(edit(path, "one", "1")), spawn(edit(path, "two", "2")), spawn(edit(other, "three", "3"))]
    drive(tmp_path, [*tasks, *(a.Join(task=f"t{n}") for n in (1, 2, 3))], ask)
    assert (path.read_text(), other.read_text(), most) == ("1 2", "3", [1, 1, 1])


def test_a_failed_task_takes_back_its_own_work_and_can_be_resumed(tmp_path):
    (path := tmp_path / "a.txt").write_text("one")
    (later := tmp_path / "b.txt").write_text("not yet")
    task = spawn(edit(path, "one", "1"), edit(later, "ready", "done"))

    def actions():
        yield task
        yield a.Join(task="t1")
        assert path.read_text() == "one"
        yield edit(later, "not yet", "ready")
        yield a.Spawn(task=task.task, resume="t1", wait_s=None)

    state = drive(tmp_path, actions())
    assert (path.read_text(), later.read_text(), summarize(state).outcome) == ("1", "done", None)


def test_a_cancelled_task_stops_waiting_and_takes_back_its_work(tmp_path):
    (path := tmp_path / "a.txt").write_text("one")
    forever = a.Calls(calls=[a.Call(tool="ssh_exec", args={"command": "sleep 200", "timeout_s": 200})])

    def actions():
        yield spawn(edit(path, "one", "1"), forever)
        while path.read_text() == "one":
            yield a.Join(task="t1", wait_s=0.05)
        yield a.Cancel(task="t1")
        yield a.Join(task="t1")

    state = drive(tmp_path, actions())
    assert (path.read_text(), state.lanes["t1"].conclusion.words) == ("one", "cancelled")


def test_a_file_replaced_after_the_start_is_reported_as_perhaps_not_loaded(tmp_path):
    (path := tmp_path / "a.py").write_text("x = 1\n")
    assert summarize(drive(tmp_path, [edit(path, "1", "2")])).not_loaded == [str(path)]


@pytest.mark.parametrize(
    ("held", "wanted"),
    [(EVERYTHING, "/a.py"), ("/a.py", EVERYTHING), ("/tree", "/tree/a.py"), ("/a.py", "/a.py")],
)
def test_a_measurement_or_a_change_keeps_others_out(held, wanted):
    locks, stopped = Locks(), threading.Event()
    stopped.set()
    locks.acquire("one", "subject", [held], stopped)
    assert locks.acquire("three", "another server", [wanted], stopped) is False
    with pytest.raises(InterruptedStepError):
        locks.acquire("two", "subject", [wanted], stopped)
    locks.release("one")
    assert locks.acquire("two", "subject", [wanted], stopped) is False
