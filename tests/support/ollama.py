"""A real Ollama on a free loopback port, with SmolLM2 imported, for the length of a `with` block."""

import json
import os
import signal
import subprocess
from contextlib import contextmanager, suppress
from dataclasses import dataclass

from orchestrator.lab.processes import free_port
from tests.support import parts
from tests.support.launching import wait_until
from tests.support.llama import direct, listeners


@dataclass(frozen=True)
class Ollama:
    port: int

    @property
    def url(self):
        return f"http://127.0.0.1:{self.port}"

    def load(self, model):
        direct.open(f"{self.url}/api/generate", json.dumps({"model": model}).encode(), timeout=120).close()

    def loaded(self):
        with direct.open(f"{self.url}/api/ps") as reply:
            return [model["name"] for model in json.load(reply)["models"]]


@contextmanager
def ollama(folder, **models):
    """Each keyword names a model, and gives further lines for its Modelfile."""
    program, weights, server = parts.ollama(), parts.gguf_model("135M"), Ollama(free_port())
    env = os.environ | {
        "HOME": str(folder),
        "OLLAMA_HOST": f"127.0.0.1:{server.port}",
        "OLLAMA_MODELS": str(folder / "models"),
        "OLLAMA_KEEP_ALIVE": "1h",
        "OLLAMA_NO_CLOUD": "1",
    }
    with (folder / "ollama.log").open("ab") as log:
        options = {"env": env, "stdin": subprocess.DEVNULL, "stdout": log, "stderr": log}
        process = subprocess.Popen([program, "serve"], start_new_session=True, **options)
        try:
            wait_until(lambda: listeners(server.port))
            for name, lines in models.items():
                (folder / name).write_text(f"FROM {weights}\nPARAMETER num_thread 1\n{lines}\n")
                subprocess.run([program, "create", name, "-f", folder / name], check=True, **options)
            yield server
        finally:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)  # with its runners
            process.wait()
