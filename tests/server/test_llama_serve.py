"""`llama serve`, with no --port. No package has such a build, so the real llama-server stands behind it.

`llama` is a shell, and `serve` its script. That gives it a later build's words, default port and log.
"""

import json
import os
import shlex
import shutil
import signal
import subprocess
from contextlib import suppress
from pathlib import Path

import pytest

from orchestrator.lab.processes import free_port
from tests.support import llama, parts
from tests.support.launching import invoke, wait_until

pytestmark = pytest.mark.engine

SERVE = """
if [ "$1" = --help ]; then
    {server} --help | sed "s/(default: 8080)/(default: {port})/; s/LLAMA_LOG_FILE/LLAMA_ARG_LOG_FILE/"
    exit
fi
LLAMA_LOG_FILE=$LLAMA_ARG_LOG_FILE {server} --port {port} "$@" 2>&1 |
    sed -u "s/main: server is listening on/llama_server: listening on/"
"""


class Staged:
    def __init__(self, folder):
        self.folder, self.port = folder, free_port()
        (folder / "llama").symlink_to(shutil.which("bash"))
        (folder / "serve").write_text(SERVE.format(server=parts.llama_server(), port=self.port))
        self.argv = [str(folder / "llama"), "serve", *llama.model_flags(), "--no-warmup", "-fit", "off"]

    def start(self, output, **env):
        options = {"cwd": self.folder, "env": os.environ | env, "start_new_session": True}
        process = subprocess.Popen(
            self.argv, stdin=subprocess.DEVNULL, stdout=output, stderr=output, **options
        )
        wait_until(self.is_up)
        return process

    def is_up(self):
        with suppress(OSError), llama.direct.open(f"http://127.0.0.1:{self.port}/health", timeout=5):
            return True
        return False

    def command(self, *words):
        done = invoke(*words, "--transcripts", self.folder / "runs", "--json")
        assert done.returncode == 0, done.stdout + done.stderr
        return json.loads(done.stdout)

    def inspect(self):
        return self.command("tool", "server_inspect", "--local", "--port", self.port)["result"]


@pytest.fixture
def staged(tmp_path):
    yield (staged := Staged(tmp_path))
    for pid in llama.listeners(staged.port):
        if Path(f"/proc/{pid}/cwd").resolve() == tmp_path:
            os.kill(pid, signal.SIGKILL)


def test_it_is_found_by_its_socket_and_restarted_with_no_port_added(staged):
    with (staged.folder / "log").open("ab") as log:
        first = staged.start(log)
    found = staged.inspect()
    assert (found["engine"], found["port"], found["pid"]) == ("llamacpp", staged.port, first.pid)

    change = json.dumps({"set": {"--threads-http": 3}})
    staged.command("tool", "server_restart", "--args", change, "--local", "--port", staged.port, "--yes")
    first.wait()
    assert staged.inspect()["command"].endswith(shlex.join([*staged.argv, "--threads-http", "3"]))


def test_its_log_is_the_file_that_the_later_variable_names(staged):
    process = staged.start(subprocess.DEVNULL, LLAMA_ARG_LOG_FILE="own.log")
    found = staged.inspect()
    os.killpg(process.pid, signal.SIGKILL)
    process.wait()
    assert (found["log_path"], found["threads"]) == (str(staged.folder / "own.log"), 1)


def test_one_that_is_down_is_started_on_the_port_that_its_help_gives(staged):
    launch = ["--launch", shlex.join(staged.argv), "--cwd", staged.folder]
    staged.command("tool", "server_restart", "--local", *launch, "--yes")
    assert staged.is_up()
