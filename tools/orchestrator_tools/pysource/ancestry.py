"""Find a class's bases by following imports, reading each file of the tree at most once."""

import ast
import posixpath
import sys
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import PurePosixPath

from orchestrator_tools.errors import ToolError
from orchestrator_tools.pysource.source import parse, span, statements

Read = Callable[[str], bytes | None]

_MAX_HOPS = 30


@dataclass(frozen=True)
class Module:
    path: str
    tree: ast.Module


@dataclass(frozen=True)
class Class:
    module: Module
    node: ast.ClassDef


# A string is the dotted name of something that cannot be followed, such as torch.nn.Module.
Ancestor = Class | str
_Value = Module | Ancestor


class Ancestry:
    def __init__(self, start: Module, read: Read) -> None:
        self._read = read
        self._modules: dict[str, Module | None] = {start.path: start}

    def bases(self, of: Class, below: tuple[Class, ...] = ()) -> list[Ancestor]:
        """All ancestors in the order of lookup: depth first, a shared base after all that share it."""
        found: list[Ancestor] = []
        for expression in of.node.bases:
            base = self._evaluate(of.module, expression, of.node.lineno, 0)
            if isinstance(base, Class) and base not in (*below, of):
                found += [base, *self.bases(base, (*below, of))]
            else:
                found.append(base if isinstance(base, str) else ast.unparse(expression))
        return list(reversed(dict.fromkeys(reversed(found))))

    def find(self, module: Module, expression: ast.expr) -> Class | None:
        """The class that an expression in one of the module's functions names."""
        found = self._evaluate(module, expression, sys.maxsize, 0)
        return found if isinstance(found, Class) else None

    def _evaluate(self, module: Module, expression: ast.expr, line: int, hops: int) -> _Value:
        match expression:
            case ast.Name(id=name):
                return self._lookup(module, name, line, hops + 1) or name
            case ast.Attribute(value=owner, attr=name):
                return self._member(self._evaluate(module, owner, line, hops), name, hops + 1)
            case ast.Subscript(value=generic):
                return self._evaluate(module, generic, line, hops)
        return ast.unparse(expression)

    def _member(self, owner: _Value, name: str, hops: int) -> _Value:
        if isinstance(owner, str):
            return f"{owner}.{name}"
        if isinstance(owner, Class):
            inner = [each for each in owner.node.body if isinstance(each, ast.ClassDef) and each.name == name]
            return Class(owner.module, inner[-1]) if inner else f"{owner.node.name}.{name}"
        found = self._lookup(owner, name, sys.maxsize, hops)
        if found is None and owner.path.endswith("__init__.py"):
            found = self._load(posixpath.join(posixpath.dirname(owner.path), name))
        return found or f"{name} of {owner.path}"

    def _lookup(self, module: Module, name: str, line: int, hops: int) -> _Value | None:
        """What a module-level name means just before `line`."""
        if hops > _MAX_HOPS:
            return None
        earlier = [each for each in statements(module.tree, nested=False) if span(each)[-1] < line]
        meanings: list[_Value] = []
        for statement in reversed(earlier):
            if meaning := self._binding(module, statement, name, hops):
                meanings.append(meaning)
                if statement in module.tree.body:  # unconditional, so it hides all before it
                    break
        if meanings:
            return meanings[0] if len(set(meanings)) == 1 else f"{name} (chosen at run time)"
        for statement in reversed(earlier):
            if isinstance(statement, ast.ImportFrom) and statement.names[0].name == "*":
                origin = self._import(module, statement.module or "", statement.level)
                if isinstance(origin, Module) and (
                    found := self._lookup(origin, name, sys.maxsize, hops + 5)
                ):
                    return found
        return None

    def _binding(self, module: Module, statement: ast.stmt, name: str, hops: int) -> _Value | None:
        match statement:
            case ast.ClassDef() if statement.name == name:
                return Class(module, statement)
            case ast.Assign(targets=[ast.Name(id=target)], value=value) if target == name:
                return self._evaluate(module, value, statement.lineno, hops)
            case ast.Import(names=aliases):
                for alias in aliases:
                    imported = alias.name if alias.asname else alias.name.partition(".")[0]
                    if (alias.asname or imported) == name:
                        return self._import(module, imported, 0)
            case ast.ImportFrom(names=aliases):
                for alias in aliases:
                    if (alias.asname or alias.name) == name:
                        origin = self._import(module, statement.module or "", statement.level)
                        if origin == module:  # a package that imports its own submodule
                            return self._load(posixpath.join(posixpath.dirname(module.path), alias.name))
                        return self._member(origin, alias.name, hops + 1)
        return None

    def _import(self, importer: Module, dotted: str, level: int) -> Module | str:
        here = PurePosixPath(importer.path)
        package = dotted.partition(".")[0]
        if level:
            roots = list(here.parents[level - 1 : level])
        elif package in sys.stdlib_module_names or package == "torch":
            roots = []
        else:
            roots = [folder.parent for folder in here.parents if folder.name == package] or [here.parent]
        for root in roots:
            if found := self._load(str(root.joinpath(*dotted.split("."))), package_only=not dotted):
                return found
        return "." * level + dotted

    def _load(self, stem: str, *, package_only: bool = False) -> Module | None:
        package = posixpath.normpath(f"{stem}/__init__.py")
        for path in [package] if package_only else [f"{stem}.py", package]:
            if path not in self._modules:
                self._modules[path] = self._parse(path)
            if self._modules[path]:
                return self._modules[path]
        return None

    def _parse(self, path: str) -> Module | None:
        data = self._read(path)
        try:
            return None if data is None else Module(path, parse(data, path))
        except ToolError:
            return None
