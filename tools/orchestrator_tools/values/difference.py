"""One thing in which a server differs from its reference."""

import json
from typing import Any, Literal

from pydantic import BaseModel, Field

Bearing = Literal["yes", "maybe", "sampling", "no"]
"""`sampling` changes which token is drawn, and not its probability. `no` changes speed, or rounding."""

Kind = Literal[
    "model", "tensors", "metadata", "tokens", "adapters", "flag", "variable", "setting", "edit", "software",
    "hardware", "sampling",
]  # fmt: skip
LONGEST_VALUE = 180


class Difference(BaseModel):
    what: str
    reference: Any = Field(description="null where it has none")
    server: Any
    kind: Kind
    matters: Bearing = Field(description="for what the model computes; `no` is speed or rounding alone")

    @property
    def words(self) -> str:
        if None not in (self.reference, self.server):
            return f"{self.what}: {shown(self.server)} against {shown(self.reference)}"
        value, side = (
            (self.server, "here") if self.reference is None else (self.reference, "on the reference")
        )
        named = self.what if value is True or self.kind == "edit" else f"{self.what} {shown(value)}"
        return f"{'an edit to ' if self.kind == 'edit' else ''}{named}, only {side}"


def shown(value: Any) -> str:
    text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
    return text if len(text) <= LONGEST_VALUE else f"{len(text)} characters"  # never a part of a secret
