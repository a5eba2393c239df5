"""Starts, measures and stops the rig's own servers."""

import json
import os
import shlex
import signal
import subprocess
import time
import urllib.request
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

RIG = Path(os.environ.get("RIG", "/opt/rig"))
MODELS = Path(os.environ.get("RIG_MODELS", RIG / "models"))
TARGET, DRAFT = MODELS / "target", MODELS / "draft"
START_LIMIT_S = 240
PROMPTS = [
    "Explain how the water cycle works.",
    "What is a tuple?",
    "Give a recipe for soup.",
    "Name a moon.",
]
BEGAN = time.monotonic()


def say(*words: object) -> None:
    print(" ".join(map(str, [f"{time.monotonic() - BEGAN:6.1f}", *words])) + "\n", end="", flush=True)


@dataclass
class Server:
    """What the two engines share. A case keeps all its files in `folder`."""

    folder: Path
    port: int
    flags: str
    model: Path = TARGET
    env: dict[str, str] = field(default_factory=dict)

    @property
    def log(self) -> Path:
        return self.folder / "server.log"

    @property
    def variables(self) -> dict[str, str]:
        return {"HF_HUB_OFFLINE": "1", "OMP_NUM_THREADS": "2", **self.VARIABLES, **self.env}

    @property
    def launch(self) -> str:
        return " ".join([*(f"{name}={value}" for name, value in self.variables.items()), self.command])

    def start(self) -> bool:
        """False if it dies, or the limit passes."""
        began = time.monotonic()
        with self.log.open("ab") as log:
            process = subprocess.Popen(
                shlex.split(self.command),
                cwd=self.folder,
                env=os.environ | self.variables,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=subprocess.STDOUT,
                start_new_session=True,
            )
        while not (ready := self.READY in self.log.read_text(errors="replace")):
            if process.poll() is not None or time.monotonic() - began > START_LIMIT_S:
                break
            time.sleep(0.3)
        say(
            self.folder.name,
            "is ready" if ready else "did not start",
            f"after {time.monotonic() - began:.0f} s",
        )
        return ready

    def ask(self, route: str, body: dict | None = None) -> str:
        data, headers = body and json.dumps(body).encode(), {"Content-Type": "application/json"}
        request = urllib.request.Request(f"http://127.0.0.1:{self.port}{route}", data, headers)
        with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request, timeout=90) as reply:
            return reply.read().decode()

    def measure(self, temperature: float = 0) -> dict[str, float] | None:
        """The rig's own figures, by other routes than the product's. None if nothing answers."""
        try:
            self.generate(PROMPTS[:1], temperature)
            began = time.monotonic()
            tokens, accept_length = self.generate(PROMPTS, temperature)
        except OSError:
            return None
        return {"accept_length": round(accept_length, 2), "tok_s": round(tokens / (time.monotonic() - began))}

    def tail(self) -> str:
        lines = self.log.read_text(errors="replace").splitlines()
        return "\n".join(line[:200] for line in lines[-12:] if "^^^" not in line)

    def pids(self) -> list[int]:
        """Of our start, and of any successor that the product started: all that work in our folder."""
        found = []
        for entry in Path("/proc").glob("[0-9]*"):
            with suppress(OSError):
                if (entry / "cwd").readlink() == self.folder:
                    found.append(int(entry.name))
        return found

    def stop(self) -> None:
        for pid in self.pids():
            with suppress(OSError):
                os.kill(pid, signal.SIGKILL)


@dataclass
class Sglang(Server):
    memory: str = "--mem-fraction-static 0.5 --max-total-tokens 16384"
    prefill_graphs: bool = False  # they take 2 GB, which is too much for twenty servers on one card
    batch: str = "--max-running-requests 8 --cuda-graph-max-bs-decode 8"
    attention: str = "triton"

    READY = "The server is fired up and ready to roll!"
    BACKENDS = "--attention-backend triton --sampling-backend pytorch --grammar-backend none"
    VARIABLES = {"RIG_DEFAULTS": BACKENDS}

    @property
    def bare_command(self) -> str:
        program = f"{RIG}/sglang/bin/python -m sglang.launch_server"
        return f"{program} --model-path {self.model} --port {self.port} {self.memory}"

    @property
    def command(self) -> str:
        return (
            f"{self.bare_command} --attention-backend {self.attention} --sampling-backend pytorch"
            f" --grammar-backend none --sleep-on-idle {self.batch} {self.flags}"
            f"{'' if self.prefill_graphs else ' --disable-prefill-cuda-graph'}"
        )

    def generate(self, prompts: list[str], temperature: float) -> tuple[int, float]:
        sampling = {"temperature": temperature, "max_new_tokens": 128}
        bodies = [{"text": f"<|user|>{text}<|assistant|>", "sampling_params": sampling} for text in prompts]
        counts = [json.loads(self.ask("/generate", body))["meta_info"] for body in bodies]
        tokens = sum(each["completion_tokens"] - 1 for each in counts)
        steps = sum(each.get("spec_verify_ct", 0) for each in counts)
        return tokens, tokens / steps if steps else 1


@dataclass
class Vllm(Server):
    READY = "Application startup complete."
    VARIABLES = {"VLLM_NO_USAGE_STATS": "1", "VLLM_USE_FLASHINFER_SAMPLER": "0", "VLLM_USE_DEEP_GEMM": "0"}

    @property
    def command(self) -> str:
        compilation = {"mode": 0, "custom_ops": ["none"], "cudagraph_mode": "FULL_DECODE_ONLY"}
        native = ("rms_norm", "fused_add_rms_norm", "rotary_embedding", "rotary_embedding_query_only")
        kernels = {
            "ir_op_priority": {name: ["native"] for name in native},
            "enable_jit_warmup": False,
            "enable_cutedsl_warmup": False,
        }
        return (
            f"{RIG}/vllm/bin/vllm serve {self.model} --host 127.0.0.1 --port {self.port} --max-num-seqs 8"
            " --gpu-memory-utilization 0.05 --kv-cache-memory-bytes 200000000 --attention-backend TRITON_ATTN"
            f" --compilation-config {shlex.quote(json.dumps(compilation))}"
            f" --kernel-config {shlex.quote(json.dumps(kernels))} {self.flags}"
        )

    def generate(self, prompts: list[str], temperature: float) -> tuple[int, float]:
        (accepted_before, steps_before), tokens = self.drafted(), 0
        for text in prompts:
            body = {"prompt": f"<|user|>{text}<|assistant|>", "temperature": temperature, "max_tokens": 128}
            tokens += json.loads(self.ask("/v1/completions", body))["usage"]["completion_tokens"] - 1
        accepted, steps = self.drafted()
        return tokens, 1 + (accepted - accepted_before) / max(steps - steps_before, 1)

    def drafted(self) -> list[float]:
        lines = self.ask("/metrics").splitlines()
        names = (f"vllm:spec_decode_num_{count}_total" for count in ("accepted_tokens", "drafts"))
        return [sum(float(line.split()[-1]) for line in lines if line.startswith(name)) for name in names]


def sglang_draft(algorithm="EAGLE3", draft=DRAFT, steps=3, topk=1, tokens=4) -> str:
    return (
        f"--speculative-algorithm {algorithm} --speculative-draft-model-path {draft}"
        f" --speculative-num-steps {steps} --speculative-eagle-topk {topk}"
        f" --speculative-num-draft-tokens {tokens}"
    )


def vllm_draft(draft=DRAFT, tokens=3) -> str:
    config = {"method": "eagle3", "model": str(draft), "num_speculative_tokens": tokens}
    return f"--speculative-config {shlex.quote(json.dumps(config | {'attention_backend': 'TRITON_ATTN'}))}"
