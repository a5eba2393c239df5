"""The JSON Schema of one line of a transcript. Run this module to make docs/transcript.schema.json."""

import json
from typing import Any, get_args

from orchestrator.transcript.events import EVENT, FORMAT, KnownEvent

ENVELOPE = {
    "type": {"type": "string"},
    "seq": {"type": "integer"},
    "time": {"type": "number"},
    "lane": {"type": "string"},
}


def schema() -> dict[str, Any]:
    definitions = _without_titles(EVENT.json_schema()["$defs"])
    kinds = get_args(KnownEvent)
    for kind in kinds:  # these have defaults in Python, but every stored line has them
        definition = definitions[kind.__name__]
        definition["required"] = [*ENVELOPE, *definition.get("required", [])]
    for definition in definitions.values():
        if "const" in definition.get("properties", {}).get("kind", {}):
            definition["required"] = ["kind", *definition.get("required", [])]
    known = [kind.model_fields["type"].default for kind in kinds]
    definitions["Later"] = {
        "description": "An event of a type that a later version added.",
        "type": "object",
        "properties": ENVELOPE | {"type": {"type": "string", "not": {"enum": known}}},
        "required": list(ENVELOPE),
    }
    definitions["Beside"] = {
        "description": "Stands for a large event, which is in outputs/N.json.",
        "type": "object",
        "properties": {"beside": {"type": "integer"}},
        "required": ["beside"],
        "additionalProperties": False,
    }
    return {
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        "title": f"One line of transcript.jsonl, format {FORMAT}",
        "oneOf": [{"$ref": f"#/$defs/{name}"} for name in [*(k.__name__ for k in kinds), "Later", "Beside"]],
        "$defs": definitions,
    }


def _without_titles(node: Any) -> Any:
    """pydantic repeats every name as a title. A field that is itself called `title` is a dict, and stays."""
    if isinstance(node, list):
        return [_without_titles(item) for item in node]
    if not isinstance(node, dict):
        return node
    return {k: _without_titles(v) for k, v in node.items() if not (k == "title" and isinstance(v, str))}


def text() -> str:
    return json.dumps(schema(), indent=1) + "\n"


if __name__ == "__main__":
    print(text(), end="")
