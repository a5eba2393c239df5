"""What a server of an unknown engine may tell of its models. No route here loads one."""

from typing import Any

from orchestrator_tools.engines.base import Serving
from orchestrator_tools.engines.common import integer
from orchestrator_tools.engines.http import Get, Post, dig, json_body
from orchestrator_tools.engines.served import Card, ServedModel, cards, distinct

LOADED, DETAILS = "/api/ps", "/api/show"  # Ollama's, which other servers have taken up
DEFAULT_TAG = ":latest"
CONTEXT_FIELDS = ("max_model_len", "context_length", "context_window", "meta.n_ctx")


def models(get: Get) -> list[ServedModel]:
    loaded, found = _loaded(get), []
    for card, names in distinct(cards(get)):
        name, status = card["id"], dig(card, "status", "value")
        if name.endswith(DEFAULT_TAG):
            names.append(name.removesuffix(DEFAULT_TAG))
        is_loaded = None
        if loaded is not None:
            is_loaded = name in loaded
        elif status is not None:
            is_loaded = status == "loaded"
        found.append(ServedModel(card, is_loaded, on_demand=True, other_names=names))
    return found


def serving(get: Get) -> Serving:
    card = next(iter(cards(get)), {})
    in_memory = (_loaded(get) or {}).get(card.get("id", ""), {})
    return Serving(model_name=card.get("id"), context_length=_context(in_memory) or _context(card))


def trained_context(post: Post, serving: Serving) -> int | None:
    info = dig(json_body(post(DETAILS, {"model": serving.model_name})), "model_info")
    return integer(dig(info, f"{dig(info, 'general.architecture')}.context_length"))


def _loaded(get: Get) -> dict[str, Any] | None:
    listed = dig(json_body(get(LOADED)), "models")
    return {str(dig(each, "name")): each for each in listed} if isinstance(listed, list) else None


def _context(card: Card) -> int | None:
    lengths = (integer(dig(card, *field.split("."))) for field in CONTEXT_FIELDS)
    return next((length for length in lengths if length and length > 0), None)
