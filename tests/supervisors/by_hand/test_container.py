"""The server as the first process of a PID and mount namespace, which a restart destroys and makes anew."""

import json
import shlex
import subprocess

import pytest

from orchestrator.transcript.events import Verified
from tests.support.launching import STEPS, value_of, wait_until

pytestmark = [pytest.mark.slow, pytest.mark.root]


class Container:
    """`box` is its own disk, fresh at each start. All else is shared, like a volume."""

    def __init__(self, rig):
        self.rig, self.box, pid = rig, rig.folder / "box", rig.folder / "pid"
        self.box.mkdir()
        variables = shlex.join(f"{name}={value}" for name, value in rig.env.items())
        image = f"mount -t tmpfs box {self.box}\necho 'mode: old' > {self.box}/settings.yaml\n"
        first = rig.script("image", f'{image}exec env -i {variables} {shlex.join(rig.argv[:3])} "$@"\n')
        its_pid = f"$(cat /proc/$(cat {pid})/task/*/children)"
        self.commands = {
            "start": f'unshare -pfm --mount-proc sh {first} "$@" >> {rig.log} 2>&1 &\necho $! > {pid}',
            "stop": f"kill {its_pid}",
            "logs": f"cat {rig.log}",
        }
        self.prefix = str(rig.script("enter", f'#!/bin/sh\nexec nsenter -p -m -t {its_pid} "$@"\n'))
        rig.shell(shlex.join(["sh", "-c", self.commands["start"], "start", *rig.argv[3:]]))

    def point_at(self):
        self.rig.options |= {"exec_prefix": self.prefix, "port": None, **self.commands}

    def stop(self):
        subprocess.run(["sh", "-c", self.commands["stop"]], check=True)
        wait_until(lambda: subprocess.run([self.prefix, "true"], capture_output=True, check=False).returncode)


@pytest.fixture
def container(rig):
    return Container(rig)


def playbook(rig, edited, flags):
    changes = [
        {"tool": "file_edit", "path": str(edited), "old": "old", "new": "new"},
        {"tool": "server_restart", "set": flags},
    ]
    measure = {"tool": "benchmark", "requests": 2, "max_tokens": 16}
    book = {
        "name": "edit_and_restart",
        "symptom": {"measure": measure, "metric": "accept_length", "healthy_if": "accept_length > 9"},
        "hypotheses": [{"id": "mode", "claim": "Old mode.", "suspect_if": True, "experiment": changes}],
    }
    return rig.script("book.yaml", json.dumps(book))


def test_without_commands_it_is_refused_from_outside_and_inside(rig, container):
    before = rig.server()
    assert "add --exec-prefix" in rig.restart()["error"]
    rig.options["exec_prefix"] = container.prefix
    assert "first process" in rig.restart()["error"]
    assert rig.server() == before


def test_with_commands_it_is_made_anew_and_reconnected_to(rig, container):
    container.point_at()
    rig.options["state_dir"] = str(container.box / "state")  # inside, this would go with the container
    assert rig.result("server_inspect")["pid"] == 1
    done = rig.restart_and_undo()
    assert "Lost the connection" not in done["stderr"] and "files changed inside" in done["stderr"]


def test_an_edit_that_the_restart_loses_is_reported_and_never_measured(rig, container):
    container.point_at()
    done = rig.run(playbook(rig, container.box / "settings.yaml", {STEPS: 4}))
    (hypothesis,) = done["hypotheses"]
    assert hypothesis["status"] == "inconclusive" and "lost the edit" in hypothesis["reason"]
    assert "the restart lost this change: Edit" in done["stderr"]
    assert sum(event.type == "measured" for event in rig.events()) == 1
    assert done["left_changed"] == [] and rig.server().argv == rig.argv


def test_an_edit_that_was_asked_for_and_then_lost_is_in_the_report(rig, container):
    container.point_at()
    edit = {"path": str(container.box / "settings.yaml"), "old": "old", "new": "new"}
    edited = rig.command(
        "chat", "--target", rig.target(), "--yes", "-m", f"/tool file_edit {json.dumps(edit)}"
    )
    done = rig.command("chat", "--resume", edited["run"], "--yes", "-m", "/tool server_restart")
    assert (len(edited["left_changed"]), done["left_changed"]) == (1, [])
    assert done["notes"][0].startswith("A restart lost this change, so it is not in force: Edit")


def test_a_start_that_takes_the_container_down_is_put_back_with_its_edit(rig, container):
    container.point_at()
    volume = rig.script("volume.yaml", "mode: old\n")
    done = rig.run(playbook(rig, volume, {"--speculative-draft-model-path": "/no/such/draft"}))
    assert any(isinstance(event, Verified) and event.container_down for event in rig.events())
    assert done["left_changed"] == [], done
    assert (volume.read_text(), rig.server().argv) == ("mode: old\n", rig.argv)


@pytest.mark.parametrize("command", ["undo", "resume"])
def test_a_run_that_died_with_its_container_down_is_put_back(rig, container, command):
    container.point_at()
    done = rig.restart()
    assert value_of(STEPS, rig.server().argv) == "2"
    rig.forget_after("intent")
    container.stop()
    for receipt in (rig.folder / "state").rglob("receipt-*"):
        receipt.unlink()  # as if it had died between `stop` and `start`
    assert "nsenter" in rig.tool("server_inspect")["error"]
    again = rig.command(command, done["run"])
    assert again["left_changed"] == [] and rig.server().argv == rig.argv, again["stderr"]


def test_undo_starts_the_container_before_it_takes_back_an_edit_inside(rig, container):
    container.point_at()
    volume = rig.script("volume.yaml", "mode: old\n")
    done = rig.run(playbook(rig, volume, {STEPS: 4}), "--max-restarts", "1")
    transcript = rig.runs / done["run"] / "transcript.jsonl"
    started = next(e.seq for e in rig.events() if isinstance(e, Verified) and e.check.host_replaced)
    transcript.write_text("".join(transcript.read_text().splitlines(keepends=True)[:started]))
    volume.write_text("mode: new\n")
    container.stop()
    undone = rig.command("undo", done["run"])
    assert (undone["status"], undone["left_changed"]) == (0, []), undone
    assert (volume.read_text(), rig.server().argv) == ("mode: old\n", rig.argv)
