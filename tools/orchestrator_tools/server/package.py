"""Where a Python engine is installed. The server's own interpreter is asked, and imports none of it."""

from orchestrator_tools.context import Context
from orchestrator_tools.server.launch import interpreter, run_like
from orchestrator_tools.values.launch import Launch

_FIND_PACKAGE = """
import importlib.util, sys
sys.path = [each or sys.argv[2] for each in sys.path]
print(importlib.util.find_spec(sys.argv[1]).submodule_search_locations[0])
"""
_FIND_REQUIREMENTS = """
import importlib.metadata as metadata, re, sys
sys.path = [each or sys.argv[2] for each in sys.path]
for line in metadata.requires(sys.argv[1]) or []:
    try:
        print(metadata.distribution(re.match(r"[\\w.-]+", line)[0])._path / "METADATA")
    except metadata.PackageNotFoundError:
        pass
"""


def source_root(context: Context, launch: Launch) -> str | None:
    """As the host sees it. None if only a container has it."""
    root = next(reversed(_ask(context, launch, _FIND_PACKAGE)), None)
    return launch.place.on_host(root) if root and launch.place else root


def requirement_files(context: Context, launch: Launch) -> list[str]:
    """For each package that the engine requires, a file that an upgrade writes anew."""
    return sorted(set(_ask(context, launch, _FIND_REQUIREMENTS)))


def _ask(context: Context, launch: Launch, code: str) -> list[str]:
    """The paths that `code` prints."""
    package = launch.adapter.package
    if package is None or launch.env is None:
        return []

    def ask() -> list[str]:
        if (found := interpreter(context, launch)) is None:
            return []
        python, first = found
        done = run_like(context, launch, [*python, "-c", code, package, first], 30)
        return done.stdout.strip().splitlines() if done.code == 0 else []

    return context.memory.recall((code, launch.argv[0], launch.env.get("PYTHONPATH")), ask)
