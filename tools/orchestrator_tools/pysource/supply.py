"""Writes a method that a model class lacks, from what the class is made of, or says why none would work."""

import ast
import re
from dataclasses import dataclass

from orchestrator_tools.errors import ToolError
from orchestrator_tools.pysource.ancestry import Ancestry, Class, Module, Read
from orchestrator_tools.pysource.methods import KNOWN_BASES, members
from orchestrator_tools.pysource.source import Function, Source, statements

SET_LAYERS, GET_EMBED = "set_eagle3_layers_to_capture", "get_embed_and_head"
INNER_MODEL_NAMES = ("language_model", "llm", "thinker")
DEEPEST_WRAPPING = 4
_CAPTURING = re.compile(r"aux_hidden|layers_to_capture")

DELEGATE = """def {name}(self, *args, **kwargs):
    return self.{part}.{name}(*args, **kwargs)
"""
EMBED_AND_HEAD = """def get_embed_and_head(self):
    return self.{part}.embed_tokens.weight, self.lm_head.weight
"""
LAYERS_TO_CAPTURE = """def set_eagle3_layers_to_capture(self, layer_ids=None):
    count = self.config.num_hidden_layers
    # The output of layer i is captured as the input of layer i + 1.
    layers = [2, count // 2, count - 3] if layer_ids is None else [i + 1 for i in layer_ids]
    self.capture_aux_hidden_states = True
    self.{part}.{hand_over}
"""


@dataclass(frozen=True)
class Anatomy:
    """A class with its ancestors, as far as the source shows them."""

    own: Class
    ancestry: Ancestry

    @classmethod
    def of(cls, path: str, source: bytes, class_name: str, read: Read) -> "Anatomy":
        parsed = Source(source)
        module = Module(path, parsed.tree)
        return cls(Class(module, parsed.find_class(class_name)), Ancestry(module, read))

    @property
    def name(self) -> str:
        return self.own.node.name

    def lineage(self) -> list[Class]:
        return [self.own, *(base for base in self.ancestry.bases(self.own) if isinstance(base, Class))]

    def is_fully_known(self) -> bool:
        return all(isinstance(base, Class) or base in KNOWN_BASES for base in self.ancestry.bases(self.own))

    def methods(self) -> list[tuple[Class, Function]]:
        return [(cls, each) for cls in self.lineage() for each in cls.node.body if isinstance(each, Function)]

    def has(self, method: str) -> bool:
        return any(method in members(each) for each in self.lineage())

    def parts(self) -> dict[str, list["Anatomy"]]:
        """Each attribute that its methods set, with the classes that it may be an instance of."""
        parts: dict[str, list[Anatomy]] = {}
        for cls, method in self.methods():
            for statement in statements(method):
                match statement:
                    case (
                        ast.Assign(targets=[ast.Attribute(ast.Name("self"), name)], value=value)
                        | ast.AnnAssign(target=ast.Attribute(ast.Name("self"), name), value=value)
                    ):
                        parts.setdefault(name, []).extend(self._made_by(cls.module, value))
        return parts

    def _made_by(self, module: Module, value: ast.expr | None) -> list["Anatomy"]:
        """`Model(...)`, or `self.maker(...)` where the maker is a method or a class attribute."""
        match value:
            case ast.Call(ast.Attribute(ast.Name("self"), maker)):
                owner = next((each for each in self.lineage() if maker in members(each)), self.own)
                found = [
                    self.ancestry.find(owner.module, each) for each in _classes_behind(owner.node, maker)
                ]
            case ast.Call(called):
                found = [self.ancestry.find(module, called)]
            case _:
                found = []
        return [Anatomy(each, self.ancestry) for each in found if each]

    def reads(self) -> set[str]:
        """The names and attributes that its methods read."""
        nodes = [node for _, method in self.methods() for node in ast.walk(method)]
        return {
            node.id if isinstance(node, ast.Name) else node.attr
            for node in nodes
            if isinstance(node, ast.Name | ast.Attribute) and isinstance(node.ctx, ast.Load)
        }

    def wrapped(self) -> tuple[str, list["Anatomy"]] | None:
        """The attribute that holds a whole language model, head and all, with its possible classes."""
        parts = self.parts()
        for name, classes in parts.items():
            with_heads = [each for each in classes if "lm_head" in each.parts()]
            if with_heads or (name in INNER_MODEL_NAMES and "lm_head" not in parts):
                return name, with_heads or classes
        return None


def _classes_behind(owner: ast.ClassDef, maker: str) -> list[ast.expr]:
    for member in owner.body:
        match member:
            case ast.Assign([ast.Name(name)], value) if name == maker:
                return [value]
            case ast.FunctionDef(name=name) if name == maker:
                returned = [each.value for each in statements(member) if isinstance(each, ast.Return)]
                return [each.func for each in returned if isinstance(each, ast.Call)]
    return []


def captures(model: Anatomy, depth: int = 0) -> bool | None:
    """Whether the forward pass can hand over the hidden states of inner layers. None if we cannot tell."""
    if any(map(_CAPTURING.search, model.reads())):
        return True
    if wrapped := model.wrapped():
        answers = {captures(each, depth + 1) for each in wrapped[1] if depth < DEEPEST_WRAPPING}
        return answers.pop() if len(answers) == 1 else None
    return False if model.is_fully_known() else None


def why_useless(model: Anatomy, name: str) -> str | None:
    """Why no method of this name could do its job."""
    if name != SET_LAYERS or captures(model) is not False:
        return None
    return (
        f"The forward pass of {model.name} captures no hidden states, so no method can make it feed an "
        "EAGLE3 draft. Teach it to capture them, as llama.py does, or use another kind of draft."
    )


def write_method(model: Anatomy, name: str) -> str:
    """The code of a method that delegates to the model inside, or else of the usual EAGLE3 method."""
    if wrapped := model.wrapped():
        part, classes = wrapped
        if classes and all(each.is_fully_known() and not each.has(name) for each in classes):
            raise ToolError(
                f"{model.name} wraps {classes[0].name}, which lacks {name} too. Add it there first."
            )
        return DELEGATE.format(name=name, part=part)
    parts = model.parts()
    for part, body in ((part, body) for part, classes in parts.items() for body in classes):
        if name == GET_EMBED and "lm_head" in parts and "embed_tokens" in body.parts():
            return EMBED_AND_HEAD.format(part=part)
        if name == SET_LAYERS and "capture_aux_hidden_states" in model.reads():
            if body.has(SET_LAYERS):
                return LAYERS_TO_CAPTURE.format(part=part, hand_over=f"{SET_LAYERS}(layers)")
            if "layers_to_capture" in body.reads():
                return LAYERS_TO_CAPTURE.format(part=part, hand_over="layers_to_capture = layers")
    raise ToolError(
        f"The file has no dead copy of {name} that can be moved, and the source of {model.name} does not "
        "show how to write one. Give the method's code."
    )
