"""A server known only by its URL: no process, no log and no files, just what it says over HTTP."""

import os
from urllib.parse import urlsplit

from orchestrator_tools.context import Context, Site
from orchestrator_tools.engines import ENGINES
from orchestrator_tools.engines.http import dig, json_body
from orchestrator_tools.engines.unknown import Unknown
from orchestrator_tools.errors import UserError
from orchestrator_tools.host.values import HttpRequest
from orchestrator_tools.values.launch import Launch

_OWN_ROUTES = {name: engine.own_route for name, engine in ENGINES.items() if engine.own_route}


def key_header(site: Site) -> dict[str, str]:
    key = os.environ.get(site.key_variable or "", "").strip()
    return {"Authorization": f"Bearer {key}"} if key else {}


def launch_behind(context: Context, url: str) -> Launch:
    """All that is known of it is the engine."""
    routes = ["/v1/models", *_OWN_ROUTES.values()]
    models, *own = context.host.http(
        [HttpRequest(url + route, None, key_header(context.site), 15) for route in routes], 3
    )
    if models.status == 0:
        raise UserError(f"Nothing answers at {url}: {models.text}. With --host, doctor reads its log.")
    if any(reply.status == 401 for reply in (models, *own)):
        variable = context.site.key_variable
        advice = f"{'Correct' if key_header(context.site) else 'Put it in'} {variable}"
        if variable is None:
            advice = (
                "Name it in a target file, with `url` and `key_variable`, the variable that holds its key"
            )
        raise UserError(f"The server at {url} wants a key (HTTP 401). {advice}.")
    if models.status >= 500:
        raise UserError(f"The server at {url} is not ready: HTTP {models.status}, {models.text[:200]}")
    cards = dig(json_body(models), "data")
    if not isinstance(cards, list):
        raise UserError(
            f"{url}/v1/models lists no model (HTTP {models.status}). "
            "Give the server's own URL, or give the server a model."
        )
    owner = dig(cards[0], "owned_by") if cards else None
    answers = zip(_OWN_ROUTES, map(json_body, own), strict=True)
    by_route = (name for name, answer in answers if dig(answer, ENGINES[name].own_field))
    engine = owner if owner in tuple(ENGINES) else next(by_route, Unknown.name)
    parts = urlsplit(url)
    port = parts.port or (443 if parts.scheme == "https" else 80)
    return Launch(engine=engine, argv=[], env=None, cwd=None, port=port)
