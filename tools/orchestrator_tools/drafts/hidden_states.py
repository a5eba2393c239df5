"""Where to print what an EAGLE3 draft is handed, and what it should be."""

import ast
import re
from itertools import combinations

from pydantic import BaseModel, Field

from orchestrator_tools.context import Context


class HiddenStates(BaseModel):
    """The arguments of `debug_print_add`. It prints the width, and how far each two layers are apart."""

    path: str
    function: str
    after: str
    expressions: list[str]
    width: int = Field(description="what the first should print")


def plan_print(
    context: Context, folder: str, draft_class: str, draft_input: str, layers: int, layer_width: int
) -> HiddenStates | None:
    pattern = rf"^class {re.escape(draft_class)}\b"
    hits, _ = context.host.grep(pattern, folder, glob="*.py", limit=2, names_only=True)
    found = find_reader(context.host.read(hits[0].path), draft_input) if hits else None
    if found is None:
        return None
    function, name = found
    slices = [f"{name}[..., {at * layer_width}:{(at + 1) * layer_width}]" for at in range(layers)]
    distances = [f"float(abs({one} - {other}).max())" for one, other in combinations(slices, 2)]
    return HiddenStates(
        path=hits[0].path,
        function=function,
        after=draft_input,
        expressions=[f"{name}.shape[-1]", f"[{', '.join(distances) or 1}]"],
        width=layers * layer_width,
    )


def find_reader(source: bytes, draft_input: str) -> tuple[str, str] | None:
    """The method that takes the target's hidden states, and the name that it gives them."""
    try:
        classes = [node for node in ast.parse(source).body if isinstance(node, ast.ClassDef)]
    except SyntaxError:
        return None
    methods = [(cls, node) for cls in classes for node in cls.body if isinstance(node, ast.FunctionDef)]
    for cls, method in methods:
        for node in ast.walk(method):
            if isinstance(node, ast.Assign) and ast.unparse(node.value) == draft_input:
                return f"{cls.name}.{method.name}", ast.unparse(node.targets[0])
    return None
