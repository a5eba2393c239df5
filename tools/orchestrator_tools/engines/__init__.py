"""All that differs between inference engines. `base.Engine` is the interface."""

from orchestrator_tools.engines.base import Engine
from orchestrator_tools.engines.llamacpp import LlamaCpp
from orchestrator_tools.engines.sglang import SGLang
from orchestrator_tools.engines.vllm import VLLM

ENGINES: dict[str, Engine] = {engine.name: engine for engine in (SGLang(), VLLM(), LlamaCpp())}
