"""The models that one server offers, as its list of them tells."""

from dataclasses import dataclass, field
from typing import Any

from orchestrator_tools.engines.http import Get, dig, json_body

MODELS = "/v1/models"
Card = dict[str, Any]


@dataclass(frozen=True)
class ServedModel:
    card: Card  # its entry in the list
    is_loaded: bool | None  # None: the server does not say
    on_demand: bool = False  # the server loads and unloads models as requests name them
    other_names: list[str] = field(default_factory=list)  # aliases and adapters

    @property
    def name(self) -> str:
        return str(self.card["id"])

    def answers_to(self, name: str) -> bool:
        return name == self.name or name in self.other_names


def cards(get: Get) -> list[Card]:
    listed = dig(json_body(get(MODELS)), "data")
    return [card for card in listed if isinstance(dig(card, "id"), str)] if isinstance(listed, list) else []


def distinct(listed: list[Card]) -> list[tuple[Card, list[str]]]:
    """Each model's first card, and its other names. An adapter has a `parent`; aliases share a `root`."""
    by_root: dict[str, list[Card]] = {}
    for card in listed:
        if not card.get("parent"):
            by_root.setdefault(str(card.get("root") or card["id"]), []).append(card)
    models = []
    for root, (first, *aliases) in by_root.items():
        parents = [root, first["id"], *(alias["id"] for alias in aliases)]
        is_sole = len(by_root) == 1
        adapters = [card for card in listed if card.get("parent") and (is_sole or card["parent"] in parents)]
        models.append((first, [card["id"] for card in aliases + adapters]))
    return models
