"""vLLM's workers import this from a dump's folder. It imports nothing of ours.

While a file named `wanted` lies beside it, each pass saves what its norms gave, as SGLang's own dump does.
"""

from __future__ import annotations

import os
import secrets
from functools import partial
from typing import Any

import torch

FOLDER = os.path.dirname(os.path.abspath(__file__))


class Extension:
    """vLLM wants a class. Importing its module is all that it takes."""


def _before_any_module(module: Any, _inputs: Any) -> None:
    """The first that is called while a dump is wanted, and that holds the layers, is the model."""
    if not os.path.exists(f"{FOLDER}/wanted") or _watching:
        return
    named = dict(module.named_modules())
    if any(name.endswith("layers") for name in named):
        norms = {name: each for name, each in named.items() if "norm" in type(each).__name__.lower()}
        _watching.extend(each.register_forward_hook(partial(_keep, name)) for name, each in norms.items())
        _outermost.append(module)


def _keep(name: str, _module: Any, inputs: Any, output: Any) -> None:
    """Copies of its output and its input. A fused norm gives both, and a plain one may have a batch axis."""
    parts = output if isinstance(output, tuple) else (output, *inputs[:1])
    _kept[name] = [each.squeeze(0).to("cpu", copy=True) for each in parts if isinstance(each, torch.Tensor)]


def _after_any_module(module: Any, _inputs: Any, _output: Any) -> None:
    if not _outermost or module is not _outermost[0]:
        return
    torch.save(_kept, f"{FOLDER}/Pass-{secrets.token_hex(4)}.pt")
    for handle in _watching:
        handle.remove()
    for state in (_watching, _outermost, _kept):
        state.clear()


_watching: list[Any] = []
_outermost: list[Any] = []
_kept: dict[str, list[Any]] = {}
torch.nn.modules.module.register_module_forward_pre_hook(_before_any_module)
torch.nn.modules.module.register_module_forward_hook(_after_any_module)
