"""The first code to run on the host: imports the agent's modules from memory."""

from __future__ import annotations

import sys
from importlib import import_module
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

PACKAGE = "orchestrator_agent"


class MemoryImporter:
    def __init__(self, sources: dict[str, str]) -> None:
        self.sources = {f"{PACKAGE}.{name}": source for name, source in sources.items()}
        self.sources[PACKAGE] = ""

    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        loader: Any = self  # importlib.abc is slow to import
        return ModuleSpec(name, loader, is_package=name == PACKAGE) if name in self.sources else None

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        exec(compile(self.sources[module.__name__], module.__name__, "exec"), vars(module))

    def get_source(self, name: str) -> str:
        return self.sources[name]


def start(sources: dict[str, str], settings: dict[str, Any]) -> None:
    sys.meta_path.insert(0, MemoryImporter(sources))
    import_module(PACKAGE + ".server").main(settings)
