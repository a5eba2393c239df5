"""llama-server gives each adapter a scale, which a request or a POST to its route may change."""

from orchestrator_tools.engines.adapters import Adapter
from orchestrator_tools.engines.base import FlagValue
from orchestrator_tools.engines.common import number
from orchestrator_tools.engines.http import Get, json_body


def loaded_adapters(get: Get, requested: dict[str, FlagValue]) -> list[Adapter] | None:
    loaded = json_body(get("/lora-adapters"))
    if not isinstance(loaded, list):
        return None
    listed, asked_off = _listed_scales(requested), "--lora-init-without-apply" in requested
    off = [{"id": each["id"], "scale": 0} for each in loaded]
    return [
        Adapter(
            each["path"],
            on={"lora": [{"id": each["id"], "scale": each["scale"] or 1}]},
            off={"lora": off},
            scale=each["scale"],
            # Any other scale than the launch's was set by its owner since.
            is_unasked=asked_off and 0 != round(each["scale"], 4) == listed.get(each["path"], 1),
        )
        for each in loaded
    ]


def _listed_scales(requested: dict[str, FlagValue]) -> dict[str, float | None]:
    given = requested.get("--lora-scaled", [])
    entries = ",".join(map(str, given if isinstance(given, list) else [given])).split(",")
    return {path: number(scale) for path, _, scale in (entry.rpartition(":") for entry in entries)}
