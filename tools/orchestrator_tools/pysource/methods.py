"""Whether a class really has a method."""

import ast
from collections.abc import Iterator, Sequence
from typing import Literal

from pydantic import BaseModel

from orchestrator_tools.pysource.ancestry import Ancestor, Ancestry, Class, Module, Read
from orchestrator_tools.pysource.dead_code import lookalikes
from orchestrator_tools.pysource.source import Function, Scope, Source, blocks, statements

_NN_MODULE = """add_module apply bfloat16 buffers children compile cpu cuda double eval extra_repr float
    forward get_buffer get_extra_state get_parameter get_submodule half ipu load_state_dict modules mtia
    named_buffers named_children named_modules named_parameters parameters register_backward_hook
    register_buffer register_forward_hook register_forward_pre_hook register_full_backward_hook
    register_full_backward_pre_hook register_load_state_dict_post_hook register_load_state_dict_pre_hook
    register_module register_parameter register_state_dict_post_hook register_state_dict_pre_hook
    requires_grad_ set_extra_state set_submodule share_memory state_dict to to_empty train type xpu zero_grad
    __call__ __getattr__ __setstate__ _apply _call_impl _get_backward_hooks _get_backward_pre_hooks _get_name
    _load_from_state_dict _named_members _replicate_for_data_parallel _save_to_state_dict _slow_forward
    _wrapped_call_impl"""
# Bases outside the tree whose methods are known, beyond those of `object`.
KNOWN_BASES = {
    **dict.fromkeys(("object", "abc.ABC", "typing.Generic", "typing.Protocol"), ""),
    **dict.fromkeys(("typing_extensions.Generic", "typing_extensions.Protocol"), ""),
    **dict.fromkeys(
        ("torch.nn.Module", "torch.nn.modules.Module", "torch.nn.modules.module.Module"), _NN_MODULE
    ),
}
_PLAIN_DECORATORS = {"dataclass", "final", "runtime_checkable", "total_ordering"}
_NEVER_TRUE = {"False", "0", "TYPE_CHECKING", "typing.TYPE_CHECKING"}


class MethodStatus(BaseModel):
    name: str
    status: Literal["defined", "inherited", "dead", "missing", "unknown"]
    where: str | None = None  # path:line
    detail: str = ""
    movable: bool = False  # a real def lies dead, and add_method can move it


def check_methods(
    path: str, source: bytes, class_name: str, methods: Sequence[str], read: Read
) -> list[MethodStatus]:
    """`read` gives another file's bytes, or None if there is no such file."""
    parsed = Source(source)
    owner = Class(Module(path, parsed.tree), parsed.find_class(class_name))
    own = members(owner)
    bases = [] if own.keys() >= set(methods) else Ancestry(owner.module, read).bases(owner)
    return [
        MethodStatus(name=name, status="defined", where=f"{path}:{own[name]}")
        if name in own
        else _not_its_own(parsed, owner, bases, name)
        for name in methods
    ]


def members(owner: Class) -> dict[str, int]:
    """The line of each name that the class's body binds, or that its module attaches to it."""
    found = {}
    for statement in _reachable(owner.node):
        match statement:
            case ast.FunctionDef(name=name) | ast.AsyncFunctionDef(name=name):
                found[name] = statement.lineno
            case ast.Assign(targets=targets):
                found |= {each.id: statement.lineno for each in targets if isinstance(each, ast.Name)}
            case ast.AnnAssign(target=ast.Name(id=name), value=ast.expr()):
                found[name] = statement.lineno
    for statement in _reachable(owner.module.tree):
        if name := _attached(statement, owner.node.name):
            found[name] = statement.lineno
    return found


def _reachable(node: ast.AST) -> Iterator[ast.stmt]:
    never = isinstance(node, ast.If) and ast.unparse(node.test) in _NEVER_TRUE
    for block in blocks(node)[1 if never else 0 :]:
        for statement in block:
            yield statement
            if not isinstance(statement, Scope):
                yield from _reachable(statement)


def _attached(statement: ast.stmt, to: str) -> str:
    match statement:
        case ast.Assign(targets=[ast.Attribute(value=ast.Name(id=target), attr=name)]) if target == to:
            return name
        case ast.Expr(ast.Call(ast.Name("setattr"), [ast.Name(id=target), ast.Constant(str(name)), _])):
            return name if target == to else ""
    return ""


def _not_its_own(source: Source, owner: Class, bases: list[Ancestor], name: str) -> MethodStatus:
    seeming = next(iter(lookalikes(source, owner.node, name)), None)
    if inherited := _inherited(bases, name):
        if seeming and seeming.movable:
            inherited.detail += f"; a copy at line {seeming.line} lies {seeming.detail}"
            inherited.movable = True
        return inherited
    doubt = next(filter(None, (_doubt(each, name) for each in (owner, *bases))), None)
    if seeming and (seeming.is_copy or not doubt):
        detail = f"{seeming.detail}; but {doubt}" if doubt else seeming.detail
        where = f"{owner.module.path}:{seeming.line}"
        return MethodStatus(
            name=name, status="dead", where=where, detail=detail, movable=bool(seeming.movable)
        )
    return MethodStatus(name=name, status="unknown" if doubt else "missing", detail=doubt or "")


def _inherited(bases: list[Ancestor], name: str) -> MethodStatus | None:
    for base in bases:
        if isinstance(base, str):
            if name in KNOWN_BASES.get(base, "").split():
                return MethodStatus(name=name, status="inherited", detail=f"from {base}")
        elif line := members(base).get(name):
            where = f"{base.module.path}:{line}"
            return MethodStatus(name=name, status="inherited", where=where, detail=f"from {base.node.name}")
    return MethodStatus(name=name, status="inherited", detail="from object") if name in dir(object) else None


def _doubt(ancestor: Ancestor, name: str) -> str | None:
    """Why this ancestor might supply the method in a way that its text does not show."""
    if isinstance(ancestor, str):
        return None if ancestor in KNOWN_BASES else f"the base {ancestor} cannot be followed within the tree"
    node = ancestor.node
    if "__getattr__" in members(ancestor):
        return f"{node.name}.__getattr__ may supply it"
    for decorator in node.decorator_list:
        called = ast.unparse(decorator).partition("(")[0]
        if called.rpartition(".")[2] not in _PLAIN_DECORATORS or name.startswith("__"):
            return f"@{called} on {node.name} may add it"
    for keyword in node.keywords:
        if keyword.arg == "metaclass" and not ast.unparse(keyword.value).endswith("ABCMeta"):
            return f"the metaclass of {node.name} may add it"
    for method in node.body:
        if isinstance(method, Function) and any(
            _attached(each, "self") == name for each in statements(method)
        ):
            return f"{node.name}.{method.name} sets it on the instance"
    return None
