"""From 1.0, SGLang's profiler answers only to an administrator's key."""

from typing import Any

from orchestrator_tools.engines.profiling import Profiling

ADMIN_KEY = "--admin-api-key"


class SGLangProfiling(Profiling):
    def key(self, flags: dict[str, Any]) -> str | None:
        return str(flags[ADMIN_KEY]) if flags.get(ADMIN_KEY) else None

    def start(self, folder: str, name: str, steps: int | None, stacks: bool) -> dict[str, Any]:
        body = {"output_dir": folder, "profile_id": name, "num_steps": steps}
        return body | {"activities": ["CPU", "GPU"], "with_stack": stacks, "record_shapes": False}
