"""Servers that a person started, which we may restart ourselves."""

import json
import os
import pwd
import shlex
import subprocess
import sys
import sysconfig
import uuid
from pathlib import Path

import pytest

from orchestrator.lab.processes import free_port
from orchestrator.transcript.events import Prepared
from tests.support.launching import STEPS, value_of, wait_until, world_readable_python
from tests.support.parts import program

pytestmark = pytest.mark.slow


def warnings_of(rig, done):
    return " ".join(next(e for e in rig.events(done["run"]) if isinstance(e, Prepared)).preview.warnings)


def test_nohup_keeps_its_folder_and_appends_to_its_log(rig):
    rig.nohup()
    report = rig.result("server_inspect")
    assert (report["supervisor"], report["cannot_restart"]) == (None, None)
    assert (report["log_path"], report["source_root"]) == (str(rig.log), str(rig.lab.source))
    assert warnings_of(rig, rig.restart_and_undo()) == ""
    assert rig.log.read_text().count("ready to roll") == 3
    assert os.readlink(f"/proc/{rig.server().pid}/cwd") == str(rig.folder)


def test_an_orphan_in_our_own_session_is_not_taken_for_supervised(rig):
    rig.nohup(start_new_session=False)
    assert rig.result("server_inspect")["supervisor"] is None


def test_tmux_pane_is_the_log_and_leaving_it_is_announced(rig):
    tmux = f"{program('tmux')} -S {rig.folder}/tmux -f /dev/null"
    rig.shell(f"{tmux} new -d 'bash --norc' && {tmux} send-keys {shlex.quote(rig.line)} Enter")
    assert any("ready to roll" in line for line in rig.result("server_logs")["lines"])
    assert "out of its tmux pane" in warnings_of(rig, rig.restart_and_undo())
    assert any("ready to roll" in line for line in rig.result("server_logs")["lines"])


def test_a_venv_found_by_path_and_a_wrapper_script(rig):
    rig.argv[0] = "python"
    text = f"#!/bin/bash\nexport PATH={Path(sys.executable).parent}:$PATH\ncd {rig.lab.checkout}\n"
    text += f"while true; do test -d . && break; done\n{rig.line} > {rig.log} 2>&1\necho ended\n"
    rig.shell(str(rig.script("monitor.sh", text)))
    assert rig.result("server_inspect")["source_root"] == str(rig.lab.source)
    rig.restart_and_undo()


def test_a_pipe_to_tee_leads_to_the_log(rig):
    rig.shell(f"{rig.line} 2>&1 | tee {rig.log}")
    assert "out of its pipe" in warnings_of(rig, rig.restart_and_undo())
    assert rig.log.read_text().count("ready to roll") == 3


def test_a_console_script_is_not_confused_with_a_checkout_in_its_folder(rig):
    code = (
        "import runpy, sys\ndel sys.argv[1]\nrunpy.run_module('sglang.launch_server', run_name='__main__')\n"
    )
    rig.script("bin/sglang", f"#!{sys.executable}\n{code}")
    rig.script("sglang/__init__.py", "")
    rig.env["PATH"] = f"{rig.folder}/bin:{rig.env['PATH']}"
    rig.argv[:3] = ["sglang", "serve"]
    rig.nohup()
    assert rig.result("server_inspect")["source_root"] == str(rig.lab.source)
    rig.restart_and_undo()
    rig.close()
    variables = shlex.join(f"{name}={value}" for name, value in rig.env.items())
    rig.options |= {"launch": f"{variables} {rig.line}", "cwd": str(rig.folder)}
    assert rig.result("server_inspect")["source_root"] == str(rig.lab.source)


def test_a_config_file_gives_the_flags_and_the_api_key(rig):
    at = rig.argv.index(STEPS)
    config = rig.script("server.yaml", "speculative-num-steps: 3\napi-key: k3y-from-the-config\n")
    rig.argv[at : at + 2] = ["--config", "server.yaml"]
    rig.nohup()
    report = rig.result("server_inspect")
    assert report["requested"][STEPS] == report["speculation"]["depth"] == 3
    rig.restart_and_undo()
    assert config.read_text().startswith("speculative-num-steps: 3")


def test_bytes_that_are_not_utf8_survive_in_arguments_and_variables(rig):
    odd = os.fsdecode(b"caf\xe9")
    rig.argv += ["--served-model-name", odd]
    rig.env |= {"SGLANG_NOTE": odd, f"NCCL_{odd}": "1"}
    rig.nohup()
    assert "caf\\udce9" in rig.result("server_inspect")["command"]
    rig.restart_and_undo()
    assert rig.server().env["SGLANG_NOTE"] == odd


def test_of_two_servers_one_must_be_picked_and_the_other_is_left_alone(rig):
    rig.nohup()
    first, other = rig.server(), free_port()
    rig.argv[rig.argv.index("--port") + 1], rig.port, rig.options["port"] = str(other), other, None
    rig.nohup()
    refused = rig.restart()
    assert refused["status"] == 2
    assert all(words in refused["error"] for words in (str(other), str(rig.lab.port), "--port N"))
    assert rig.restart("--port", other)["ok"]
    assert value_of(STEPS, rig.server().argv) == "2"
    rig.port = rig.lab.port
    assert rig.server() == first


@pytest.fixture
def users(rig):
    """The server's owner, and a colleague who may become them by sudo."""
    names = ["orch" + uuid.uuid4().hex[:8] for _ in range(2)]
    for name in names:
        subprocess.run(["useradd", "-m", "-k", "/dev/null", "-b", rig.folder, "-p", "*", name], check=True)
    rule = Path("/etc/sudoers.d") / names[0]
    rule.write_text(f"{names[1]} ALL=({names[0]}) NOPASSWD: ALL\n")
    yield map(pwd.getpwnam, names)
    rig.close()
    rule.unlink()
    for name in names:
        subprocess.run(["userdel", "-f", name], capture_output=True, check=True)


@pytest.mark.root
def test_another_users_server_needs_root_or_sudo(rig, users):
    owner, colleague = users
    rig.argv[0], rig.log = world_readable_python(), Path(owner.pw_dir) / "server.log"
    rig.env["PYTHONPATH"] += ":" + sysconfig.get_path("purelib")
    rig.nohup(user=owner.pw_uid, group=owner.pw_gid)

    def uid():
        return os.stat(f"/proc/{rig.server().pid}").st_uid

    rig.restart_and_undo()
    assert uid() == owner.pw_uid

    before, prefix = rig.server(), f"sudo -n -u {owner.pw_name}"
    rig.options |= {"host": f"{colleague.pw_name}@{rig.sshd.alias}", "state_dir": f"{colleague.pw_dir}/state"}
    assert rig.result("server_inspect")["speculation"]["depth"] == 1
    assert f"--exec-prefix '{prefix}'" in rig.restart()["error"]
    assert rig.server() == before

    rig.options |= {"exec_prefix": prefix, "state_dir": None}
    rig.restart_and_undo()
    assert uid() == owner.pw_uid


def test_live_traffic_needs_allow_live_which_yes_does_not_imply(rig):
    rig.argv += ["--decode-log-interval", "5"]
    rig.options["drain_timeout"] = 0.2
    rig.nohup()
    before, customer = rig.server(), rig.connection()
    body = {
        "text": "Tell me",
        "sampling_params": {"max_new_tokens": 3500, "ignore_eos": True},
        "stream": True,
    }
    customer.request("POST", "/generate", json.dumps(body))
    assert customer.getresponse().status == 200
    wait_until(lambda: "accept len" in rig.log.read_text())

    measured = rig.result("benchmark", "--yes")
    assert "no load was sent" in measured["workload"] and 1 <= measured["accept_length"] <= 2
    assert "--allow-live" in rig.restart()["error"]
    assert rig.server() == before
    done = rig.restart("--allow-live")
    assert done["ok"], done
    assert "in flight" in warnings_of(rig, done) and "in flight" in done["stderr"]


def test_a_server_is_still_ours_after_we_change_the_model_that_its_typed_launch_names(rig):
    rig.nohup()
    rig.options["launch"] = rig.line
    (other := rig.folder / "same model").symlink_to(rig.lab.target)
    first = json.dumps({"set": {"--model-path": str(other)}})
    done = rig.command("chat", "--target", rig.target(), "--yes", "-m", f"/tool server_restart {first}")
    seen = rig.command("chat", "--resume", done["run"], "-m", "/tool server_inspect")
    assert seen["results"][0]["result"]["pid"] == rig.server().pid
