"""Which module is the first to be further off than rounding explains. It asks no server.

Each module of the model is given the server's own input, so an error is that module's alone.
"""

import re
from statistics import median

from pydantic import BaseModel, Field

# Of the hidden state's length.
IN_32_BITS, IN_16_BITS = 0.001, 0.02
OVER_THE_USUAL = 3
KINDS = {"norm": "norm", "attention": "attention|attn|mixer|mamba", "MLP": "mlp|moe|ffn|feed_?forward|expert"}


class Module(BaseModel):
    name: str  # within its layer
    type: str  # its class in Transformers

    @property
    def kind(self) -> str:
        words = f"{self.type} {self.name}".lower()
        return next((kind for kind, pattern in KINDS.items() if re.search(pattern, words)), self.name)


class Point(BaseModel):
    """What ran between two hidden states that both sides have."""

    layer: int
    modules: list[Module]
    error: float

    @property
    def kind(self) -> str:
        return " or ".join(dict.fromkeys(each.kind for each in self.modules))


class Errors(BaseModel):
    """Of one kind of module."""

    module: str
    line: float = Field(description="rounding stays under this")
    layers: list[int]
    values: list[float]


def by_kind(points: list[Point], dtypes: set[str], is_quantized: bool) -> list[Errors]:
    """Quantizing puts every layer off, so there only one that stands out from its kind is wrong."""
    rounding, found = IN_32_BITS if dtypes == {"float32"} else IN_16_BITS, []
    for kind in dict.fromkeys(each.kind for each in points):
        worst: dict[int, float] = {}
        for each in (each for each in points if each.kind == kind):
            worst[each.layer] = max(each.error, worst.get(each.layer, 0))
        line = max(rounding, OVER_THE_USUAL * median(worst.values())) if is_quantized else rounding
        found.append(Errors(module=kind, line=line, layers=[*worst], values=[*worst.values()]))
    return found


def off(points: list[Point], errors: list[Errors]) -> list[Point]:
    """In the order in which they ran."""
    lines = {each.module: each.line for each in errors}
    return [each for each in points if each.error >= lines[each.kind]]
