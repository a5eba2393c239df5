"""Other real builds of llama-server, and the regression that lies between two of them."""

import json
import os
import signal
import time
from contextlib import contextmanager, suppress
from pathlib import Path

from tests.support import llama, parts

# With a context of 256, this prompt leaves room for 9 tokens. Builds up to 6191 shift the context and go on.
NEARLY_FULL = {"prompt": " the" * 247, "n_predict": 20, "ignore_eos": True, "temperature": 0}
WRITES_ALL = r'"tokens_predicted": ?20\b'


def programs(*numbers):
    return [str(parts.llama_server(number)) for number in numbers]


def check_options(folder, body=NEARLY_FULL, expect=WRITES_ALL):
    (folder / "ask.json").write_text(json.dumps(body))
    return ["--var", f"request={folder / 'ask.json'}", "--var", f"expect={expect}"]


def command_on(port):
    (pid,) = llama.listeners(port)
    return Path(f"/proc/{pid}/cmdline").read_text().split("\0")[:-1]


@contextmanager
def stopping_what_runs_in(folder, port):
    """For a server that the run has started, on whichever build."""
    try:
        yield
    finally:
        for pid in llama.listeners(port):
            with suppress(OSError):
                if Path(f"/proc/{pid}/cwd").readlink().is_relative_to(folder):
                    os.kill(pid, signal.SIGKILL)
                    while pid in llama.listeners(port):
                        time.sleep(0.05)
