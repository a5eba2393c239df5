"""The classes, functions and methods of a file."""

import ast
from typing import Literal

from pydantic import BaseModel

from orchestrator_tools.pysource.source import Defined, Source, span


class Definition(BaseModel):
    name: str  # dotted, as in Class.method
    kind: Literal["class", "function", "method"]
    start: int  # the first decorator's line, if there is one
    end: int
    bases: list[str] = []


def outline(source: bytes) -> list[Definition]:
    return [_describe(each) for each in Source(source).definitions()]


def _describe(defined: Defined) -> Definition:
    start, end = span(defined.node)[0], span(defined.node)[-1]
    if isinstance(defined.node, ast.ClassDef):
        bases = [ast.unparse(base) for base in defined.node.bases]
        return Definition(name=defined.name, kind="class", start=start, end=end, bases=bases)
    in_class = defined.parents and isinstance(defined.parents[-1], ast.ClassDef)
    return Definition(name=defined.name, kind="method" if in_class else "function", start=start, end=end)
