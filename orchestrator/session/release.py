"""Which release this is."""

from importlib.metadata import version


def this_version() -> str:
    return version("debug-orchestrator")
