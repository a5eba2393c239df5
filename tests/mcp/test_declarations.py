"""What a client is told before its first call."""

import json
import re
from pathlib import Path

import jsonschema
import pytest

from orchestrator.mcp import declarations
from orchestrator.planners.functions import RARE_FOR_AN_AGENT, RunExperiment, functions
from orchestrator_tools import registry

RELEASED = json.loads(Path("tests/released/functions.json").read_text())
DROPPED = {("measure_symptom", "metric"), ("measure_symptom", "healthy_at")}  # no doc ever showed them


def test_every_function_is_a_tool_with_hints_and_a_sound_schema():
    tools = {tool.name: tool for tool in declarations.tools(with_model=True)}
    assert tools.keys() == functions().keys() - set(RARE_FOR_AN_AGENT) >= RELEASED.keys()
    for tool in tools.values():
        jsonschema.Draft202012Validator.check_schema(tool.input_schema)
    assert tools["grep"].annotations.read_only_hint and tools["ssh_exec"].annotations.destructive_hint


def test_the_list_and_the_instructions_fit_what_clients_keep():
    listed = [tool.model_dump(by_alias=True, exclude_none=True) for tool in declarations.tools(True)]
    assert len(json.dumps(listed)) < 25_000
    assert len(declarations.instructions()) <= 2048


def test_the_example_in_the_instructions_is_a_valid_call():
    example = re.search(r'^\{"claim".*', declarations.instructions(), re.MULTILINE)[0]
    measure = RunExperiment.model_validate_json(example).measure
    assert registry.parse(measure.tool, measure.args)


@pytest.mark.parametrize("name", RELEASED)
def test_a_released_tool_takes_and_gives_all_that_it_did(name):
    released = RELEASED[name]
    schema = functions()[name].args.model_json_schema()
    assert set(schema.get("required", [])) <= set(released["required"])
    taken = types_in(schema)
    for key, kinds in released["args"].items():
        assert (name, key) in DROPPED or set(kinds.split("|")) <= taken[key], key
    if "result" in released:
        given = types_in(registry.find(name).result.model_json_schema(mode="serialization"))
        for key, kinds in released["result"].items():
            assert given[key] <= set(kinds.split("|")), key


def types_in(schema):
    """Each key's JSON types, by dotted name, three levels deep."""
    found = {}

    def resolved(node):
        return schema["$defs"][node["$ref"].rpartition("/")[2]] if "$ref" in node else node

    def visit(node, prefix):
        for key, field in node.get("properties", {}).items():
            forms = [resolved(form) for form in field.get("anyOf", [field])]
            found[prefix + key] = {form.get("type", "any") for form in forms}
            for form in forms if prefix.count(".") < 2 else []:
                visit(form, f"{prefix}{key}.")
                visit(resolved(form.get("items", {})), f"{prefix}{key}.")

    visit(schema, "")
    return found
