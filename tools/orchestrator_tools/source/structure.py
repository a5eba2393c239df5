"""Tools for the classes and methods of Python source."""

import re
from functools import cache
from typing import Any

from pydantic import BaseModel, Field

from orchestrator_tools.context import Context
from orchestrator_tools.contract import Args, probe
from orchestrator_tools.errors import InterruptedStepError, ToolError
from orchestrator_tools.files.rewrite import Edit, Rewrite, Rewriting, read_for_edit
from orchestrator_tools.pysource.add_method import add_method, method_problem
from orchestrator_tools.pysource.ancestry import Read
from orchestrator_tools.pysource.methods import MethodStatus, check_methods
from orchestrator_tools.pysource.outline import Definition, outline
from orchestrator_tools.pysource.supply import SET_LAYERS, Anatomy, captures, why_useless, write_method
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
    captures: bool | None = Field(None, description="whether the forward pass can feed an EAGLE3 draft")
    cannot_add: str | None = Field(None, description="why python_add_method cannot supply what is lacking")


@probe()
def python_check(context: Context, args: CheckArgs) -> Checked:
    """Say whether a class defines, inherits or only seems to have each method."""
    path, read = _file_of(context, args.path, args.class_name), _reader(context)
    source = context.host.read(path)
    methods = check_methods(path, source, args.class_name, args.methods, read)
    lacking = [each for each in methods if each.status in ("dead", "missing")]
    unknown = not lacking and any(each.status == "unknown" for each in methods)
    checked = Checked(path=path, methods=methods, lacking=None if unknown else [m.name for m in lacking])
    model = Anatomy.of(path, source, args.class_name, read)
    if SET_LAYERS in args.methods:
        checked.captures = captures(model)
    try:
        for method in sorted(lacking, key=lambda each: each.name != SET_LAYERS):
            _code_for(model, method)
    except InterruptedStepError:
        raise
    except ToolError as error:
        checked.cannot_add = str(error)
    return checked


def _code_for(model: Anatomy, method: MethodStatus) -> str | None:
    """None where a dead copy can be moved."""
    if reason := why_useless(model, method.name):
        raise ToolError(reason)
    return None if method.movable else write_method(model, method.name)


def _reader(context: Context) -> Read:
    @cache
    def read(path: str) -> bytes | None:
        try:
            return context.host.read(path)
        except InterruptedStepError:
            raise
        except ToolError:
            return None

    return read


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
    name: str | list[str]
    code: str | None = Field(None, description="the whole def, if none can be moved or written for you")

    @property
    def names(self) -> list[str]:
        return [self.name] if isinstance(self.name, str) else list(dict.fromkeys(self.name))


class PythonAddMethod(Rewrite[AddMethodArgs]):
    """Give a class methods: move a dead copy in, delegate to a wrapped model, or write EAGLE3's."""

    name = "python_add_method"
    args = AddMethodArgs

    def rewrite(self, context: Context, args: AddMethodArgs) -> Rewriting:
        path, before = read_for_edit(context, _file_of(context, args.path, args.class_name))
        found = check_methods(path, before, args.class_name, args.names, lambda _: None)
        wanted = [each for each in found if each.status != "defined"]
        if not wanted:
            defined = ", and ".join(f"{each.name}, at {each.where}" for each in found) or "all that was named"
            return Rewriting(f"{args.class_name} already defines {defined}", [])
        model, after = Anatomy.of(path, before, args.class_name, _reader(context)), before
        for method in wanted:
            after = add_method(after, args.class_name, method.name, args.code or _code_for(model, method))
        steps = " and ".join(f"{'move' if each.movable else 'add'} {each.name}" for each in wanted)
        code_unused = args.code and all(each.movable for each in wanted)
        return Rewriting(
            f"{steps[0].upper()}{steps[1:]} into {args.class_name} in {path}",
            [Edit(path, before, after)],
            ["The file's dead copy is moved, so `code` is not used."] if code_unused else [],
        )

    def problem(
        self, context: Context, args: AddMethodArgs, found: Edit, notes: dict[str, Any]
    ) -> str | None:
        return method_problem(found.before or b"", found.after or b"", args.class_name, *args.names)
