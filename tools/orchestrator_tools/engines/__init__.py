"""All that differs between inference engines. `base.Engine` is the interface.

Each folder here is one engine, and names it `ENGINE`. Nothing else lists them.
"""

import importlib
import pkgutil
from typing import TYPE_CHECKING, Literal

from orchestrator_tools.engines.base import Engine


def _find_engines() -> dict[str, Engine]:
    folders = [module.name for module in pkgutil.iter_modules(__path__) if module.ispkg]
    engines = [importlib.import_module(f"{__name__}.{folder}").ENGINE for folder in folders]
    return {engine.name: engine for engine in engines}


ENGINES = _find_engines()

if TYPE_CHECKING:
    EngineName = str
else:
    EngineName = Literal[tuple(ENGINES)]  # so that playbooks are checked against the folders that are there
