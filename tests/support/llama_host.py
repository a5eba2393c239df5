"""A real llama-server, started from a shell line as people start theirs, behind a real sshd."""

import contextlib
import json
import os
import shlex
import signal
import subprocess
import threading
import urllib.request
from pathlib import Path

from orchestrator.lab import processes
from orchestrator.lab.processes import free_port
from orchestrator.transcript.events import Prepared
from orchestrator.transcript.store import Reader, find_run
from tests.support import llama, parts
from tests.support.launching import invoke, wait_until

CHANGE = {"set": {"--threads-http": 3}}


class LlamaHost:
    """Everything that is started from here is marked in its environment, and stopped by `close`."""

    def __init__(self, folder, sshd):
        self.folder, self.sshd, self.port = Path(folder), sshd, free_port()
        self.work, self.log, self.runs = (
            self.folder / "work",
            self.folder / "server.log",
            self.folder / "runs",
        )
        self.work.mkdir()
        self.program, self.model = self.folder / "llama-server", self.work / "model.gguf"
        self.program.symlink_to(parts.llama_server())
        self.model.symlink_to(parts.gguf_model("135M"))
        self.env = {"PATH": os.environ["PATH"], "LAB_DEVICE": str(self.folder / processes.DEVICE_FILE)}
        self.host, self.state = sshd.alias, self.folder / "state"

    def close(self):
        if self.state.exists():
            self.state.rename(self.folder / "closed")  # so that a host that is still watching gives up
        processes.stop_all(self.folder)

    def line(self, *flags):
        words = [self.program, "-m", "model.gguf", "-t", 1, "-c", 256, "-np", 1, "--no-warmup", "-fit", "off"]
        return shlex.join(map(str, [*words, "--port", self.port, *flags]))

    def start(self, *flags, before="", log=None):
        self.shell(f"{before} {self.line(*flags)} >> {log or self.log} 2>&1 &")

    def shell(self, line):
        null = subprocess.DEVNULL
        options = {"cwd": self.work, "env": self.env, "start_new_session": True}
        shell = subprocess.Popen(["bash", "-c", line], stdin=null, stdout=null, stderr=null, **options)
        threading.Thread(target=shell.wait, daemon=True).start()
        wait_until(self.is_up)

    def stop(self):
        os.kill(self.pid, signal.SIGKILL)
        wait_until(lambda: not llama.listeners(self.port))

    def is_up(self):
        with (
            contextlib.suppress(OSError),
            llama.direct.open(f"http://127.0.0.1:{self.port}/health", timeout=5),
        ):
            return True
        return False

    @property
    def pid(self):
        (pid,) = llama.listeners(self.port)
        return pid

    @property
    def argv(self):
        return processes.read_process(self.pid).argv

    def ask(self, tokens=1):
        """One request, as a user of the server."""
        body = json.dumps({"prompt": "Hello", "n_predict": tokens, "ignore_eos": True}).encode()
        request = urllib.request.Request(f"http://127.0.0.1:{self.port}/completion", body)
        llama.direct.open(request, timeout=120).close()

    @contextlib.contextmanager
    def every(self, seconds, action):
        """Yields the errors that it has met."""
        done, errors = threading.Event(), []

        def repeat():
            while not done.wait(seconds):
                try:
                    action()
                except OSError as error:
                    errors.append(error)

        action()
        client = threading.Thread(target=repeat)
        client.start()
        try:
            yield errors
        finally:
            done.set()
            client.join()

    def target(self):
        login = ["--host", self.host, "--ssh-config", self.sshd.config]
        return [*login, "--port", self.port, "--state-dir", self.state]

    def restart_words(self, args=CHANGE):
        return ["tool", "server_restart", "--args", json.dumps(args), *self.target(), "--yes"]

    def command(self, *words):
        done = invoke(*words, "--transcripts", self.runs, "--json")
        assert done.stdout.startswith("{"), done.stderr
        return json.loads(done.stdout) | {"status": done.returncode, "stderr": done.stderr}

    def restart(self, *options, args=CHANGE):
        return self.command(*self.restart_words(args), *options)

    def refused_restart(self, *options):
        """Its message. The server is the very same process afterwards."""
        pid, done = self.pid, self.restart(*options)
        assert not done["ok"] and self.pid == pid and self.is_up(), done
        return done["error"]

    def warnings(self, done):
        events = Reader(find_run(done["run"], self.runs)).read()
        return " ".join(next(each for each in events if isinstance(each, Prepared)).preview.warnings)
