"""Follows kinds through one expression, and notes what could never be true or never be known."""

import re
from collections.abc import Collection, Mapping
from dataclasses import replace
from difflib import get_close_matches

from jinja2 import nodes

from orchestrator.playbook import expressions
from orchestrator.playbook.expressions import ExpressionError
from orchestrator.playbook.kinds import NUMBER, TEXT, UNKNOWN, Kind, either, list_of, of_value, record
from orchestrator_tools.errors import did_you_mean

NEAR_MISS = 0.8  # in an open set, only a word this like a listed one is taken for a slip
_IN_WORDS = {"number": "a number", "text": "text", "list": "a list", "mapping": "a mapping"}
_GIVE_NUMBERS = {"abs", "float", "int", "length", "round", "sum"}
_GIVE_TEXT = {"counted", "join", "lower", "percent", "string", "upper"}
_GIVE_ONE_ITEM = {"first", "last", "max", "min"}
_KEEP_ITEMS = {
    "list",
    "matching",
    "reject",
    "rejectattr",
    "reverse",
    "select",
    "selectattr",
    "sort",
    "unique",
}
_NEED_A_NUMBER = {"abs", "counted", "percent", "round"}
_NEED_ITEMS = _GIVE_ONE_ITEM | _KEEP_ITEMS | {"join", "length", "map", "plus", "sum"}
_COMPARING_TESTS = {"eq", "ne", "gt", "ge", "lt", "le", "in"}


class Inference:
    """Raises ExpressionError for an error. What only deserves a warning goes into `doubts`."""

    def __init__(self, names: Mapping[str, Kind]) -> None:
        self.names = names
        self.doubts: list[str] = []

    def kind(self, node: nodes.Node) -> Kind:
        kind = self._kind(node)
        return kind if _is_dotted(node) else replace(kind, is_declared=False)

    def _kind(self, node: nodes.Node) -> Kind:
        match node:
            case nodes.Const():
                return of_value(node.value)
            case nodes.Name():
                if node.name not in self.names:
                    raise ExpressionError(
                        f"{node.name!r} is not defined.{did_you_mean(node.name, self.names)}"
                    )
                return self.names[node.name]
            case nodes.Getattr():
                return self.member(self.kind(node.node), node.attr, _words(node.node))
            case nodes.Getitem():
                return self._subscript(node)
            case nodes.List() | nodes.Tuple():
                return (
                    list_of(either([self.kind(item) for item in node.items])) if node.items else Kind("list")
                )
            case nodes.Dict():
                return self._mapping(node)
            case nodes.And() | nodes.Or():
                return either([self.kind(node.left), self.kind(node.right)])
            case nodes.CondExpr():
                self.kind(node.test)
                return either([self.kind(branch) for branch in (node.expr1, node.expr2) if branch])
            case nodes.BinExpr():
                return self._arithmetic(node)
            case nodes.Compare():
                left = node.expr
                for operand in node.ops:
                    self._compare(left, self.kind(left), operand.op, operand.expr)
                    left = operand.expr
                return NUMBER
            case nodes.Filter():
                return self._filter(node)
            case nodes.Test():
                self._test(node.node, self.kind(node.node), node.name, node.args)
                return NUMBER
            case nodes.Call():
                return self._call(node)
        for child in node.iter_child_nodes():
            self.kind(child)
        if isinstance(node, nodes.UnaryExpr):
            return NUMBER
        return TEXT if isinstance(node, nodes.Concat) else UNKNOWN

    def member(self, holder: Kind, name: str, words: str) -> Kind:
        if found := holder.field(name):
            return found
        if holder.fields is not None:
            problem = f"{words} has no field {name!r}.{did_you_mean(name, holder.fields)}"
            if holder.is_declared:
                raise ExpressionError(problem)
            if _is_stray(name, holder.fields, holder.is_open):
                self.doubts.append(problem)
        elif holder.shape == "mapping":
            self._can_be(holder.keys or UNKNOWN, name, f"a key of {words}")
            return holder.item or UNKNOWN
        elif holder.shape != "unknown":
            self.doubts.append(f"{words} is {_IN_WORDS[holder.shape]}, so it has no field {name!r}.")
        return UNKNOWN

    def _subscript(self, node: nodes.Getitem) -> Kind:
        holder, key = replace(self.kind(node.node), is_declared=False), self.kind(node.arg)
        if isinstance(node.arg, nodes.Slice):
            return holder if holder.shape == "list" else Kind(holder.shape)
        if isinstance(node.arg, nodes.Const) and isinstance(node.arg.value, str):
            return self.member(holder, node.arg.value, _words(node.node))
        if isinstance(node.node, nodes.Dict):
            for name in holder.fields or []:
                self._can_be(key, name, _words(node.arg))
        return holder.item or UNKNOWN

    def _mapping(self, node: nodes.Dict) -> Kind:
        fields = {}
        for pair in node.items:
            self.kind(pair.key)
            value = self.kind(pair.value)
            if isinstance(pair.key, nodes.Const) and isinstance(pair.key.value, str):
                fields[pair.key.value] = replace(value, is_declared=False)
        all_named = fields and len(fields) == len(node.items)
        return replace(record(fields), item=either(fields.values())) if all_named else Kind("mapping")

    def _arithmetic(self, node: nodes.BinExpr) -> Kind:
        left, right = self.kind(node.left), self.kind(node.right)
        shapes = {left.shape, right.shape} - {"unknown"}
        joins = node.operator == "+" and shapes in ({"text"}, {"list"})
        if joins:
            return either([left, right]) if shapes == {"list"} else TEXT
        if shapes - {"number"}:
            sides = " and ".join(_IN_WORDS[kind.shape] for kind in (left, right) if kind.shape != "unknown")
            self.doubts.append(
                f"`{node.operator}` gives no value for {sides}. Write numbers without quotes, "
                "turn text into one with `| int`, or join text with `~`."
            )
        return NUMBER if shapes == {"number"} else UNKNOWN

    def _compare(self, left: nodes.Node, left_kind: Kind, operator: str, right: nodes.Node) -> None:
        right_kind = self.kind(right)
        if operator not in ("in", "notin"):
            self._against(left, left_kind, right, right_kind)
        elif isinstance(right, nodes.List | nodes.Tuple):
            for option in right.items:
                self._against(left, replace(left_kind, is_declared=False), option, self.kind(option))
        elif right_kind.shape == "number":
            self.doubts.append(f"{_words(right)} is a number, so nothing is `in` it.")
        elif right_kind.shape == "list" and isinstance(left, nodes.Const):
            self._against(
                left, left_kind, nodes.Name(f"an item of {_words(right)}", "load"), _item(right_kind)
            )

    def _against(self, left: nodes.Node, left_kind: Kind, right: nodes.Node, right_kind: Kind) -> None:
        if isinstance(left, nodes.Const) and not isinstance(right, nodes.Const):
            self._against(right, replace(right_kind, is_declared=False), left, left_kind)
            return
        words, shapes = _words(left), (left_kind.shape, right_kind.shape)
        if not isinstance(right, nodes.Const):
            problem = f"{words} and {_words(right)} cannot be compared: they are not of one kind."
        elif right.value is None:
            self.doubts.append(f"a null is unknown, and equals nothing. Write `{words} is undefined`.")
            return
        elif shapes == ("number", "text"):
            problem = f"{words} is not text, so write {right.value} without quotes."
        elif shapes == ("text", "number"):
            problem = f"{words} is text, so put {right.value} in quotes."
        else:
            problem = f"{words} is {_IN_WORDS.get(left_kind.shape)}, so it is never {right.value!r}."
        if "unknown" not in shapes and left_kind.shape != right_kind.shape:
            plain_mix = set(shapes) == {"number", "text"} and left_kind.values is None
            if plain_mix and left_kind.is_declared and isinstance(right, nodes.Const):
                raise ExpressionError(problem)
            self.doubts.append(problem)
        elif isinstance(right, nodes.Const) and isinstance(right.value, str):
            self._can_be(left_kind, right.value, words)

    def _can_be(self, kind: Kind, value: str, words: str) -> None:
        if kind.values and _is_stray(value, kind.values, kind.is_open):
            self.doubts.append(f"{words} is never {value!r}.{did_you_mean(value, sorted(kind.values))}")

    def _test(self, subject: nodes.Node, kind: Kind, name: str, arguments: list[nodes.Expr]) -> None:
        for argument in arguments:
            self.kind(argument)
        if name in _COMPARING_TESTS and arguments:
            self._compare(subject, replace(kind, is_declared=False), name, arguments[0])
        if name == "matching" and arguments and isinstance(arguments[0], nodes.Const):
            try:
                re.compile(str(arguments[0].value))
            except re.error as error:
                self.doubts.append(f"{arguments[0].value!r} is not a regular expression: {error}.")

    def _filter(self, node: nodes.Filter) -> Kind:
        assert node.node is not None
        subject, name = self.kind(node.node), node.name
        arguments = [self.kind(argument) for argument in node.args]
        for other in node.iter_child_nodes(exclude=("node", "args")):
            self.kind(other)
        lacks_number = name in _NEED_A_NUMBER and subject.shape not in ("number", "unknown")
        if lacks_number or (name in _NEED_ITEMS and subject.shape == "number"):
            self.doubts.append(
                f"{_words(node.node)} is {_IN_WORDS[subject.shape]}, which `{name}` cannot take."
            )
        if name == "default":
            return either([subject, *arguments[:1]])
        picked = self._picked(node, _item(subject))
        if name in _GIVE_NUMBERS:
            return NUMBER
        if name in _GIVE_TEXT:
            return TEXT
        if name in _GIVE_ONE_ITEM:
            return _item(subject)
        if name in _KEEP_ITEMS:
            return list_of(_item(subject))
        if name == "keys_matching":
            return list_of(TEXT)
        return list_of(NUMBER if name == "plus" else picked)

    def _picked(self, node: nodes.Filter, item: Kind) -> Kind:
        """Checks the field and the test that a filter applies to each item. Returns that field's kind."""
        arguments = list(node.args)
        named = [each.value for each in node.kwargs if each.key == "attribute"]
        if node.name in ("selectattr", "rejectattr") and arguments:
            named = [arguments.pop(0)]
        words, picked = "an item", item
        for attribute in named:
            for part in str(attribute.value).split(".") if isinstance(attribute, nodes.Const) else []:
                picked = _item(picked) if part.isdecimal() else self.member(picked, part, words)
                words = part
        subject = nodes.Name(words, "load")
        if node.name == "matching":
            self._test(subject, picked, "matching", arguments)
        elif (
            node.name.startswith(("select", "reject")) and arguments and isinstance(arguments[0], nodes.Const)
        ):
            test = str(arguments[0].value)
            if test not in expressions.TESTS:
                self.doubts.append(f"there is no test {test!r}.{did_you_mean(test, expressions.TESTS)}")
            self._test(subject, picked, test, arguments[1:])
        return picked if named and isinstance(named[0], nodes.Const) else UNKNOWN

    def _call(self, node: nodes.Call) -> Kind:
        for argument in node.iter_child_nodes(exclude=("node",)):
            self.kind(argument)
        if not isinstance(node.node, nodes.Getattr):
            self.kind(node.node)
            return UNKNOWN
        subject, method = self.kind(node.node.node), node.node.attr
        if method not in expressions.METHODS:
            self.doubts.append(
                f"there is no method {method!r}.{did_you_mean(method, sorted(expressions.METHODS))}"
            )
            return UNKNOWN
        if subject.shape not in ("text", "unknown"):
            self.doubts.append(f"{_words(node.node.node)} is not text, so it has no `{method}`.")
        return {"split": list_of(TEXT), "startswith": NUMBER, "endswith": NUMBER}.get(method, TEXT)


def _is_stray(word: str, known: Collection[str], is_open: bool) -> bool:
    if word in known:
        return False
    if not is_open:
        return True
    # Names that differ only by a number, as eagle and eagle3 do, are kin and no slip.
    near = get_close_matches(word.lower(), known, cutoff=NEAR_MISS)
    return any(each == word.lower() or re.sub(r"\d", "", each) != re.sub(r"\d", "", word) for each in near)


def _item(kind: Kind) -> Kind:
    """What going through it gives."""
    if kind.shape == "mapping":
        return kind.keys or UNKNOWN
    return kind.item or UNKNOWN


def _is_dotted(node: nodes.Node) -> bool:
    return isinstance(node, nodes.Name) or (isinstance(node, nodes.Getattr) and _is_dotted(node.node))


def _words(node: nodes.Node | None) -> str:
    match node:
        case nodes.Name():
            return node.name
        case nodes.Const():
            return repr(node.value)
        case nodes.Getattr():
            return f"{_words(node.node)}.{node.attr}"
        case nodes.Getitem():
            return f"{_words(node.node)}[{_words(node.arg)}]"
        case nodes.Filter():
            return f"{_words(node.node)} | {node.name}"
    return "this value"
