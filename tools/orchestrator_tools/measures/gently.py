"""With only a URL, a server's traffic may be invisible. Then one short request at a time may be sent."""

from orchestrator_tools.server.api import Api


def may_send_gently(api: Api) -> bool:
    site = api.context.site
    return bool(site.url) and not site.allow_live and api.counters().in_flight is None
