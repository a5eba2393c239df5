"""A LoRA adapter that a server has loaded."""

from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True)
class Adapter:
    name: str
    on: dict[str, Any]  # what a request adds to get it, and no other
    off: dict[str, Any] = field(default_factory=dict)  # and to get the base model
    scale: float | None = None  # for a request that names none. None: such a request gets the base model.
    is_unasked: bool = False  # it is on, although the launch asks for it off

    @property
    def words(self) -> str:
        name = self.name if self.scale is None else self.name.rpartition("/")[2]
        return name if self.scale is None else f"{name} at {self.scale:g}"
