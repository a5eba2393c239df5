"""The lab's server, started as people start theirs, and the command line pointed at it over a real sshd."""

import contextlib
import io
import json
import os
import shlex
import shutil
import subprocess
import sys
import tempfile
import time
from http.client import HTTPConnection
from pathlib import Path
from threading import Thread
from unittest.mock import patch

from orchestrator import cli
from orchestrator.lab import SCENARIOS, Lab, processes
from orchestrator.transcript.store import Reader, find_run
from orchestrator.views.output import REDACTOR
from tests.support.sshd import Sshd

STEPS = "--speculative-num-steps"


def wait_until(check, seconds=60):
    deadline = time.monotonic() + seconds
    while not (found := check()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.03)
    return found


def invoke(*words):
    """The command line in this process, which saves importing it anew. It begins with no secret known."""
    REDACTOR.__init__()
    out, err, status = io.StringIO(), io.StringIO(), 0
    argv = ["orchestrator", *map(str, words)]
    with patch("sys.argv", argv), contextlib.redirect_stdout(out), contextlib.redirect_stderr(err):
        try:
            cli.main()
        except SystemExit as ended:
            status = ended.code
    return subprocess.CompletedProcess(argv, status, out.getvalue(), err.getvalue())


@contextlib.contextmanager
def machine(scenario):
    """A lab whose server is stopped, in a folder that other users can read, and an sshd."""
    folder = Path(tempfile.mkdtemp(prefix="orchestrator-launches-"))
    folder.chmod(0o755)
    lab = Lab.create(SCENARIOS[scenario], folder / "lab", 0)
    try:
        original = lab.snapshot()
        processes.stop_all(lab.folder)
        with Sshd(folder) as sshd:
            yield lab, original, sshd
    finally:
        lab.down()
        shutil.rmtree(folder)


class Rig:
    """One test's use of a `machine`."""

    def __init__(self, lab, original, sshd):
        self.lab, self.sshd, self.port = lab, sshd, lab.port
        self.argv, self.env = list(original.argv), dict(original.env)
        self.folder = Path(tempfile.mkdtemp(dir=lab.folder.parent))
        self.folder.chmod(0o755)
        self.log, self.runs = self.folder / "server.log", self.folder / "runs"
        self.options = {"host": sshd.alias, "ssh_config": str(sshd.config), "port": lab.port}
        self.options["state_dir"] = str(self.folder / "state")
        self.printed = ""

    def close(self):
        processes.stop_all(self.lab.folder)

    @property
    def line(self):
        return shlex.join(self.argv)

    def script(self, name, text):
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
        path.chmod(0o755)
        return path

    def shell(self, line, **options):
        """Type a line into a shell that has the server's variables, and wait for the server."""
        options = {"env": self.env, "cwd": self.folder, "start_new_session": True} | options
        null = subprocess.DEVNULL
        shell = subprocess.Popen(["bash", "-c", line], stdin=null, stdout=null, stderr=null, **options)
        Thread(target=shell.wait, daemon=True).start()
        self.wait_for_server()

    def nohup(self, **options):
        self.shell(f"nohup {self.line} >> {self.log} 2>&1 &", **options)

    def wait_for_server(self, port=None):
        def answers():
            with contextlib.suppress(OSError), contextlib.closing(self.connection(port)) as connection:
                connection.request("GET", "/health")
                return connection.getresponse().status == 200

        wait_until(answers)

    def connection(self, port=None):
        return HTTPConnection("127.0.0.1", port or self.port, timeout=60)

    def server(self):
        """Its process as /proc has it, read without the code under test."""
        found = processes.find(self.lab.folder)
        mine = [p for p in found if "--model-path" in p.argv and "python" in os.path.basename(p.argv[0])]
        return next((p for p in mine if str(self.port) in p.argv), None)

    def target(self):
        path = self.folder / "target.yaml"
        path.write_text(json.dumps({name: value for name, value in self.options.items() if value}))
        return path

    def command(self, *words):
        done = invoke(*words, "--transcripts", self.runs, "--json")
        self.printed += done.stdout + done.stderr
        assert done.stdout.startswith("{"), done.stderr
        return json.loads(done.stdout) | {"status": done.returncode, "stderr": done.stderr}

    def tool(self, name, *options, **args):
        return self.command("tool", name, "--args", json.dumps(args), "--target", self.target(), *options)

    def result(self, name, *options, **args):
        done = self.tool(name, *options, **args)
        assert done["ok"], done
        return done["result"]

    def restart(self, *options, **args):
        return self.tool("server_restart", "--yes", *options, **(args or {"set": {STEPS: 2}}))

    def run(self, playbook, *options):
        return self.command("run", playbook, "--target", self.target(), "--yes", *options)

    def events(self, run="last"):
        return Reader(find_run(run, self.runs)).read()

    def forget_after(self, kind, run="last"):
        """Leave the transcript as a crash just after its last event of this kind would."""
        path = find_run(run, self.runs) / "transcript.jsonl"
        lines = path.read_text().splitlines(keepends=True)
        last = max(at for at, line in enumerate(lines) if json.loads(line).get("type") == kind)
        path.write_text("".join(lines[: last + 1]))

    def restart_and_undo(self, *options, exactly=True):
        """The restart changes one flag and nothing else, and `undo` brings back the first launch."""
        before, done = self.server(), self.restart(*options)
        assert done["ok"], done
        during = self.server()
        assert during.pid != before.pid and value_of(STEPS, during.argv) == "2"
        undone = self.command("undo", done["run"], "--target", self.target())
        assert (undone["status"], undone["left_changed"]) == (0, []), undone
        after = self.server()
        assert after.pid != during.pid and after.argv == before.argv
        assert not exactly or before.env == during.env == after.env
        return done


def value_of(flag, argv):
    return argv[argv.index(flag) + 1]


def world_readable_python():
    """Ours may lie in a private home. The system's, of the same minor version, runs our packages."""
    system = f"/usr/bin/python{sys.version_info.major}.{sys.version_info.minor}"
    return system if os.path.exists(system) else os.path.realpath(sys.executable)
