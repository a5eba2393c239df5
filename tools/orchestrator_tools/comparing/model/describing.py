"""The model as a reference has no launch. It is described as this server, less all that departs from it."""

from pydantic import BaseModel, Field

from orchestrator_tools.comparing import bearing
from orchestrator_tools.comparing.description import Description, Values
from orchestrator_tools.comparing.model import running, scoring, weights
from orchestrator_tools.comparing.model.running import Cost
from orchestrator_tools.context import Context
from orchestrator_tools.errors import UserError
from orchestrator_tools.models.config import GGUF_NAMES
from orchestrator_tools.values.difference import Difference

# Converters choose these themselves, and one that is wrong shows in the tokens or in a long prompt.
_A_CONVERTERS_CHOICE = ("_token_id", "max_position_embeddings", "sliding_window", "vocab_size", "_layers")


class OfTheModel(BaseModel):
    is_the_servers: bool = Field(description="the very files that the server runs from")
    is_scored: bool = Field(description="if not, model_score comes before divergence")
    cost: Cost | None = Field(description="of running it; null if it is scored, and cannot run now")
    can_dump: bool = Field(description="layer_compare could follow, after a restart with layer_dump")
    wrong_fields: list[str] = Field(description="numbers that the server's files state otherwise")


def as_the_model(context: Context, ours: Description) -> Description:
    found = weights.of_the_reference(context)
    if ours.model and ours.model.settings.get("hidden_size") != found.sketch.settings.get("hidden_size"):
        raise UserError(
            f"{found.folder.path} is another model: it has {found.sketch.design}, and the server's has "
            f"{ours.model.design}. Give the folder that the server's files were made from."
        )
    if found.is_the_servers and ours.model_is_replaced:
        raise UserError("The model's files have changed since the server started. Restart it, and try again.")
    plain = {
        "is_the_model": True,
        "model": found.sketch,
        "model_path": ours.model_path if found.is_the_servers else found.folder.path,
        "arguments": _harmless(ours.arguments),
        "environment": _harmless(ours.environment),
        "files": _harmless(ours.files),
        "settings": {},
        "edits": None if ours.edits is None else {},
        "adapters": [],
    }
    return ours.model_copy(update=plain)


def _harmless(values: Values | None) -> Values | None:
    return values and {name: value for name, value in values.items() if bearing.of(name) != "yes"}


def of_the_model(context: Context, ours: Description, found: list[Difference]) -> OfTheModel:
    own = weights.of_the_reference(context)
    is_scored = scoring.kept(context, own) is not None
    try:
        cost = running.cost(context, own)
    except UserError:
        if not is_scored:
            raise
        cost = None
    wrong = wrong_fields(found, is_gguf=bool(ours.model and ours.model.is_gguf))
    launch = context.server().launch
    return OfTheModel(
        is_the_servers=own.is_the_servers,
        is_scored=is_scored,
        cost=cost,
        can_dump=cost is not None and launch.adapter.is_python and not launch.in_container,
        wrong_fields=wrong,
    )


def wrong_fields(found: list[Difference], *, is_gguf: bool) -> list[str]:
    in_a_gguf = {common: own for own, common in GGUF_NAMES.items()} if is_gguf else {}
    return [
        f"{in_a_gguf.get(each.what, each.what)} is {each.server:g}, "
        f"and the model's {each.what} is {each.reference:g}"
        for each in found
        if each.kind == "metadata" and not each.what.endswith(_A_CONVERTERS_CHOICE)
        if all(isinstance(value, int | float) for value in (each.server, each.reference))
    ]
