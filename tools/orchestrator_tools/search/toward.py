"""The changes that would make a launch like its reference's, one for each difference."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from orchestrator_tools.comparing import bearing
from orchestrator_tools.comparing.description import Description
from orchestrator_tools.comparing.differences import OF_THE_LAUNCH
from orchestrator_tools.context import Context
from orchestrator_tools.engines.settings import cache_bits
from orchestrator_tools.errors import InterruptedStepError, ToolError
from orchestrator_tools.models.sketch import sketch
from orchestrator_tools.supervisors.inside import with_the_servers_files
from orchestrator_tools.values.difference import Difference


@dataclass(frozen=True)
class Step:
    name: str
    ours: Any
    theirs: Any
    can_matter: bool = True  # for what the model computes
    is_borrowed: bool = False  # it names a file of the reference's

    @property
    def change(self) -> dict[str, Any]:
        if not self.name.startswith("-"):
            return {"env": {self.name: self.theirs}}
        return {"unset": [self.name]} if self.theirs is None else {"set": {self.name: self.theirs}}

    @property
    def coarsens_the_cache(self) -> bool:
        words = self.name.replace("_", "-").lower()
        if not ("cache" in words and "type" in words):
            return False
        ours, theirs = (cache_bits(str(value or "f16")) or 16 for value in (self.ours, self.theirs))
        return theirs < min(ours, 16)


def in_the_launch(differences: list[Difference]) -> Iterator[Step]:
    for each in differences:
        if each.kind in OF_THE_LAUNCH:
            can_matter = each.matters in ("yes", "maybe")
            is_borrowed = bearing.names_a_place(each.what, each.reference)
            yield Step(each.what, each.server, each.reference, can_matter, is_borrowed)


def to_its_model(context: Context, theirs: Description, ours: Description) -> Step | None:
    """If this host has the reference's files too. Equal samples clear nothing: they miss small damage."""
    if not (theirs.model_path and ours.model_flag) or theirs.model_path == ours.model_path:
        return None
    if theirs.is_the_model and (ours.model is None or ours.model.is_gguf):
        return None
    try:
        is_here = sketch(with_the_servers_files(context), theirs.model_path) == theirs.model
    except InterruptedStepError:
        raise
    except ToolError:
        return None
    return Step(ours.model_flag, ours.model_path, theirs.model_path, is_borrowed=True) if is_here else None
