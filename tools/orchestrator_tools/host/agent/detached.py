"""Runs a function of the agent in a process of its own, which nothing on our side can end."""

from __future__ import annotations

import json
import subprocess
import sys
from typing import Any

_PROGRAM = (
    "import importlib, json, sys; sources, module, job = json.load(sys.stdin); exec(sources['loader']); "
    "sys.meta_path.insert(0, MemoryImporter(sources)); "
    "importlib.import_module(PACKAGE + '.' + module).carry_out(job, *map(int, sys.argv[1:]))"
)


def run(module: str, job: dict[str, Any], *descriptors: int) -> None:
    """Calls the module's `carry_out`, and returns once that has forked."""
    importer: Any = sys.modules[__name__].__loader__
    sources = {name.partition(".")[2]: source for name, source in importer.sources.items()}
    subprocess.run(
        [sys.executable, "-I", "-S", "-Xutf8", "-c", _PROGRAM, *map(str, descriptors)],
        input=json.dumps([sources, module, job]).encode(),
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        pass_fds=descriptors,
        cwd="/",
        start_new_session=True,
        check=False,
    )
