"""Damaged copies of the models and of SGLang, and neighbours on the GPU."""

import json
import shutil
import subprocess
import sys
import threading
from contextlib import contextmanager
from pathlib import Path

from benchmarks.gpu.servers import DRAFT, PROMPTS, RIG, TARGET, Server
from orchestrator.lab.checkout import git

WRAPPER = """import torch
from torch import nn

from sglang.srt.models.llama import LlamaForCausalLM


class WrappedForCausalLM(nn.Module):
    def __init__(self, config, quant_config=None, prefix=""):
        super().__init__()
        self.config = config
        self.language_model = LlamaForCausalLM(config, quant_config, prefix)

    @property
    def model(self):
        return self.language_model

    def __setattr__(self, name, value):
        if name != "model":
            super().__setattr__(name, value)

    @property
    def lm_head(self):
        return self.language_model.lm_head

    @torch.no_grad()
    def forward(self, input_ids, positions, forward_batch, **more):
        return self.language_model(input_ids, positions, forward_batch, **more)

    def load_weights(self, weights):
        return self.language_model.load_weights(weights)

    def get_embed_and_head(self):
        return self.language_model.get_embed_and_head()
"""
WRAPPER_METHOD = """
    def set_eagle3_layers_to_capture(self, layer_ids=None):
        self.language_model.set_eagle3_layers_to_capture(layer_ids)
"""
ENTRY = "\n\nEntryClass = [WrappedForCausalLM]\n"

IDLE = "a = torch.zeros(2**28, device='cuda'); print(flush=True); time.sleep(600)"
BUSY = "a = torch.randn(8192, 8192).cuda().bfloat16(); print(flush=True)\nwhile True: (a @ a).sum().item()"
FULL = (
    "a = torch.empty(torch.cuda.mem_get_info()[0] - 800 * 2**20, dtype=torch.uint8, device='cuda');"
    " print(flush=True); time.sleep(600)"
)


def model_copy(folder: Path, source: Path = DRAFT, without: tuple[str, ...] = (), **config: object) -> Path:
    copy = Path(shutil.copytree(source, folder / "planted" / source.name))
    settings = json.loads((copy / "config.json").read_text()) | config
    (copy / "config.json").write_text(json.dumps(settings, indent=1))
    if without:
        from safetensors.torch import load_file, save_file

        kept = {
            name: each
            for name, each in load_file(source / "model.safetensors").items()
            if name not in without
        }
        save_file(kept, copy / "model.safetensors", {"format": "pt"})
    return copy


class Checkout:
    """SGLang in a git checkout of its own."""

    def __init__(self, folder: Path) -> None:
        self.root = folder / "planted/engine"
        shutil.copytree(RIG / "sglang/lib/python3.12/site-packages/sglang", self.root / "sglang")
        git(self.root, "init")
        git(self.root, "add", "sglang/srt")
        git(self.root, "commit", "--quiet", "--message", "Release 1.0.1")
        (self.root / ".git/info/exclude").write_text("/sglang/\n")
        self.env = {"PYTHONPATH": str(self.root)}

    def edit(self, file: str, old: str, new: str) -> "Checkout":
        """With no `old`, `new` is appended."""
        path = self.root / "sglang/srt" / file
        text = path.read_text() if path.exists() else ""
        if old not in text:
            raise ValueError(f"{file} does not hold {old!r}")
        path.write_text(text.replace(old, new) if old else text + new)
        return self


def wrapped_target(folder: Path, method_is_dead: bool) -> dict[str, object]:
    """A server's options for a target shaped like Kimi K2.5."""
    ending = f"{ENTRY}if False:{WRAPPER_METHOD}" if method_is_dead else WRAPPER_METHOD + ENTRY
    return {
        "env": Checkout(folder).edit("models/wrapped.py", "", WRAPPER + ending).env,
        "model": model_copy(folder, TARGET, architectures=["WrappedForCausalLM"]),
    }


@contextmanager
def clients(server: Server, count: int):
    """Other people's requests, until the block ends."""
    over = threading.Event()

    def keep_asking() -> None:
        while not over.is_set():
            server.generate(PROMPTS[:1], temperature=0)

    threads = [threading.Thread(target=keep_asking) for _ in range(count)]
    for thread in threads:
        thread.start()
    try:
        yield
    finally:
        over.set()
        for thread in threads:
            thread.join()


@contextmanager
def neighbour(code: str):
    """A process of ours that uses the GPU until the block ends."""
    process = subprocess.Popen([sys.executable, "-c", f"import time, torch\n{code}"], stdout=subprocess.PIPE)
    try:
        process.stdout.readline()
        yield process
    finally:
        process.kill()
        process.wait()
