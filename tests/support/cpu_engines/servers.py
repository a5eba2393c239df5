"""Real SGLang and vLLM serving a small model on the CPU, each in a namespace that has only loopback.

The published wheels run unchanged. Their compiled kernels are replaced by the plain PyTorch in
`stand_ins/`, so routes, logs, flags and processes are the engine's own, and speed is not.

    with serve(SGLANG, tmp_path, *self_draft(steps=3)) as server:
        server.request("/server_info")
"""

import json
import os
import subprocess
import sys
import time
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from huggingface_hub import hf_hub_download, try_to_load_from_cache

from tests.support import parts
from tests.support.cpu_engines.namespace import Namespace, loopback_namespace

HERE = Path(__file__).parent
MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
MODEL_FILES = [
    "config.json",
    "generation_config.json",
    "model.safetensors",
    "tokenizer.json",
    "tokenizer_config.json",
]
# Not on PyPI: point PIP_FIND_LINKS or PIP_EXTRA_INDEX_URL at PyTorch's CPU builds.
TORCH = "torch==2.13.0+cpu"
OFFLINE_ON_ONE_THREAD = {"HF_HUB_OFFLINE": "1", "OMP_NUM_THREADS": "1", "TORCHDYNAMO_DISABLE": "1"}


@dataclass(frozen=True)
class Engine:
    name: str
    version: str
    port: int
    arguments: str
    variables: dict[str, str]
    ready_line: str

    def install(self):
        """The engine's own virtual environment, built on first use. Fetches the model too."""

        def build(venv):
            parts._run(sys.executable, "-m", "venv", venv)
            pip = [venv / "bin/pip", "install", "--no-deps", "--no-compile", "--only-binary=:all:"]
            parts._run(*pip, TORCH)
            parts._run(*pip, "-r", HERE / f"{self.name}-requirements.txt")

        for name in MODEL_FILES:
            if not try_to_load_from_cache(MODEL, name):
                hf_hub_download(MODEL, name)
        return parts._part(f"{self.name}-{self.version}-cpu", build)

    def argv(self, *flags):
        """Later flags override earlier ones."""
        program = self.install() / "bin" / self.name
        return [str(program), "serve", *self.arguments.split(), *map(str, flags)]

    def environment(self):
        stand_ins = [HERE / "stand_ins", HERE / f"stand_ins/for_{self.name}"]
        # Without cached bytecode, every process of every start would spend 15 s compiling.
        inherited = {name: value for name, value in os.environ.items() if name != "PYTHONDONTWRITEBYTECODE"}
        path = {"PYTHONPATH": os.pathsep.join(map(str, stand_ins))}
        return inherited | OFFLINE_ON_ONE_THREAD | path | self.variables


SGLANG = Engine(
    name="sglang",
    version="1.0.1",
    port=30000,
    # Only the intel_amx backend can speculate on a CPU. Named per phase, it is kept on a CPU without AMX.
    arguments=f"--model-path {MODEL} --device cpu --dtype float32 --context-length 2048"
    " --max-total-tokens 8192 --grammar-backend none"
    " --prefill-attention-backend intel_amx --decode-attention-backend intel_amx",
    variables={"SGLANG_USE_CPU_ENGINE": "1"},
    ready_line="The server is fired up and ready to roll!",
)
VLLM = Engine(
    name="vllm",
    version="0.35.0",
    port=8000,
    arguments=f"{MODEL} --host 127.0.0.1 --dtype float32 --max-model-len 2048 --max-num-seqs 8"
    ' --kv-cache-memory-bytes 400000000 --enforce-eager --compilation-config {"custom_ops":["none"]}',
    variables={"VLLM_NO_USAGE_STATS": "1", "VLLM_CPU_OMP_THREADS_BIND": "nobind"},
    ready_line="Application startup complete.",
)


def self_draft(steps=3, topk=1, draft_tokens=None):
    """SGLang flags that make the model its own draft, so that nearly every drafted token is accepted."""
    return draft_flags("STANDALONE", MODEL, steps, topk, draft_tokens)


def draft_flags(algorithm, draft, steps, topk=1, draft_tokens=None):
    return (
        f"--speculative-algorithm {algorithm} --speculative-draft-model-path {draft}"
        f" --speculative-draft-attention-backend intel_amx --speculative-num-steps {steps}"
        f" --speculative-eagle-topk {topk} --speculative-num-draft-tokens {draft_tokens or steps + 1}"
    ).split()


def eagle3_models():
    """The folders of a tiny target and its EAGLE3 head: the GPU rig's, trained here in two minutes."""

    def train(folder):
        python = ["env", "-C", HERE.parents[2], "OMP_NUM_THREADS=1", SGLANG.install() / "bin/python"]
        parts._run(*python, "-m", "benchmarks.gpu.train", folder, 90, 40)

    folder = parts._part("eagle3-models", train)
    return folder / "target", folder / "draft"


@dataclass(frozen=True)
class Server:
    argv: list[str]
    port: int
    log: Path
    process: subprocess.Popen  # of the first start; `namespace.pids()` finds a successor
    namespace: Namespace

    @property
    def exec_prefix(self):
        """Words that run a command where the server's port can be reached."""
        return self.namespace.exec_prefix

    def request(self, path, body=None):
        """The text of the reply to a GET, or to a POST of `body` as JSON, whatever its status."""
        post = [] if body is None else ["-H", "Content-Type: application/json", "-d", json.dumps(body)]
        curl = ["curl", "-sS", "--noproxy", "*", "-m", "120", *post, f"http://127.0.0.1:{self.port}{path}"]
        return subprocess.check_output([*self.exec_prefix, *curl], text=True)


@contextmanager
def serve(engine, folder, *flags, env=None):
    """Run `engine` in `folder` until the block ends. Then every process in its namespace is killed."""
    with loopback_namespace() as namespace:
        server = launch(engine, namespace, Path(folder) / f"{engine.name}.log", *flags, env=env)
        try:
            _wait_until_ready(server, engine.ready_line)
            yield server
        finally:
            server.process.kill()
            server.process.wait()


def launch(engine, namespace, log, *flags, env=None):
    """Start `engine` in the folder of `log`, and do not wait for it."""
    argv = engine.argv(*flags)
    log.write_bytes(b"")
    with log.open("ab") as output:
        process = subprocess.Popen(
            [*namespace.exec_prefix, "nice", *argv],
            cwd=log.parent,
            env=engine.environment() | (env or {}),
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=subprocess.STDOUT,
            start_new_session=True,
        )
    return Server(argv, engine.port, log, process, namespace)


def _wait_until_ready(server, ready_line, timeout_s=600):
    deadline = time.monotonic() + timeout_s
    while ready_line not in (text := server.log.read_text(errors="replace")):
        if server.process.poll() is not None or time.monotonic() > deadline:
            raise RuntimeError(f"The server did not start:\n{text[-3000:]}")
        time.sleep(0.2)
