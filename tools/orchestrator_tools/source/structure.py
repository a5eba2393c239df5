"""Tools for the classes and methods of Python source."""

import re
from typing import Any

from pydantic import BaseModel, Field

from orchestrator_tools.context import Context
from orchestrator_tools.contract import Args, probe
from orchestrator_tools.errors import InterruptedStepError, ToolError
from orchestrator_tools.pysource.add_method import add_method, method_problem
from orchestrator_tools.pysource.methods import MethodStatus, check_methods
from orchestrator_tools.pysource.outline import Definition, outline
from orchestrator_tools.rewrite import Edit, Rewrite, Rewriting, read_for_edit
from orchestrator_tools.source.repo import existing

MOST_DEFINITIONS = 400


class OutlineArgs(Args):
    path: str


class Outline(BaseModel):
    definitions: list[Definition]
    capped: bool


@probe()
def python_outline(context: Context, args: OutlineArgs) -> Outline:
    """List a Python file's classes and functions, with their lines."""
    found = outline(context.host.read(args.path))
    return Outline(definitions=found[:MOST_DEFINITIONS], capped=len(found) > MOST_DEFINITIONS)


class CheckArgs(Args):
    path: str = Field(description="a file, or a folder to find the class in")
    class_name: str
    methods: list[str] = Field(min_length=1)


class Checked(BaseModel):
    path: str
    methods: list[MethodStatus]
    lacking: list[str] | None = Field(description="dead or missing; null if none is, but one is unknown")


@probe()
def python_check(context: Context, args: CheckArgs) -> Checked:
    """Say whether a class defines, inherits or only seems to have each method."""

    def read(path: str) -> bytes | None:
        try:
            return context.host.read(path)
        except InterruptedStepError:
            raise
        except ToolError:
            return None

    path = _file_of(context, args.path, args.class_name)
    methods = check_methods(path, context.host.read(path), args.class_name, args.methods, read)
    lacking = [each.name for each in methods if each.status in ("dead", "missing")]
    unknown = not lacking and any(each.status == "unknown" for each in methods)
    return Checked(path=path, methods=methods, lacking=None if unknown else lacking)


def _file_of(context: Context, path: str, class_name: str) -> str:
    info = existing(context, path)
    if info.kind != "directory":
        return info.path
    pattern = rf"^[ \t]*class {re.escape(class_name.rpartition('.')[2])}\b"
    hits, _ = context.host.grep(pattern, info.path, glob="*.py", limit=20, names_only=True)
    if not hits:
        raise ToolError(f"No file under {info.path} defines a class {class_name}. Look for it with grep.")
    if len(hits) > 1:
        files = ", ".join(each.path for each in hits)
        raise ToolError(f"Several files define a class {class_name}: {files}. Give one of them as `path`.")
    return hits[0].path


class AddMethodArgs(Args):
    path: str
    class_name: str
    name: str
    code: str | None = Field(None, description="the whole def, if no dead copy can be moved")


class PythonAddMethod(Rewrite[AddMethodArgs]):
    """Give a class a method, moving it in if it lies dead in the file."""

    name = "python_add_method"
    args = AddMethodArgs

    def rewrite(self, context: Context, args: AddMethodArgs) -> Rewriting:
        path, before = read_for_edit(context, _file_of(context, args.path, args.class_name))
        [found] = check_methods(path, before, args.class_name, [args.name], lambda _: None)
        if found.status == "defined":
            return Rewriting(f"{args.class_name} already defines {args.name}, at {found.where}", [])
        after = add_method(before, args.class_name, args.name, args.code)
        verb = "Move" if found.movable else "Add"
        return Rewriting(
            f"{verb} {args.name} into {args.class_name} in {path}",
            [Edit(path, before, after)],
            ["The file's dead copy is moved, so `code` is not used."] if found.movable and args.code else [],
        )

    def problem(
        self, context: Context, args: AddMethodArgs, found: Edit, notes: dict[str, Any]
    ) -> str | None:
        return method_problem(found.before or b"", found.after or b"", args.class_name, args.name)
