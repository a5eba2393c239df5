"""Router mode: launched with no model, llama-server starts a child for each one that a request names."""

import re
from urllib.parse import urlencode

from orchestrator_tools.engines.http import dig
from orchestrator_tools.engines.served import Card, ServedModel


def model_on(card: Card) -> ServedModel:
    """Only a router's cards have a status. A model that is "loading" or "sleeping" is not ready to ask."""
    status = dig(card, "status", "value")
    aliases = [str(alias) for alias in card.get("aliases") or []]
    return ServedModel(card, status in (None, "loaded"), on_demand=status is not None, other_names=aliases)


def route_to(model: ServedModel, route: str) -> str:
    """Even a GET loads the model that it names, unless it says otherwise."""
    query = urlencode({"model": model.name, "autoload": "false"})
    return f"{route}{'&' if '?' in route else '?'}{query}"


def command_of(model: ServedModel) -> list[str]:
    return [str(word) for word in dig(model.card, "status", "args") or []]


def log_of(port: object, log: str) -> str:
    """The router puts a child's port in front of each of its lines."""
    return "\n".join(re.findall(rf"(?m)^\[ *{re.escape(str(port))}\] ?(.*)", log))
