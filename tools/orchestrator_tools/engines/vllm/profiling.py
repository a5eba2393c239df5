"""vLLM has its profiler's routes only if the launch names a profiler and a folder."""

from typing import Any

from orchestrator_tools.engines.profiling import Profiling

CONFIG = "--profiler-config"
KIND, FOLDER = f"{CONFIG}.profiler", f"{CONFIG}.torch_profiler_dir"


class VLLMProfiling(Profiling):
    needs_stop = True

    def folder(self, flags: dict[str, Any]) -> str | None:
        return str(flags[FOLDER]) if flags.get(FOLDER) else None

    def start(self, folder: str, name: str, steps: int | None, stacks: bool) -> dict[str, Any]:
        """Only the launch can turn stacks off."""
        return {"profile_prefix": name, "max_iterations": steps}
