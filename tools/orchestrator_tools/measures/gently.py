"""With only a URL, a server's traffic may be invisible. Then one request at a time may be sent."""

from orchestrator_tools.server import traffic
from orchestrator_tools.server.api import Api


def look_before_sending(api: Api) -> tuple[traffic.Traffic, bool]:
    """What is known of other people's requests, and whether ours must be sent gently.

    SGLang without --enable-metrics can be seen to be busy, and never to be idle. The totals in its /v1/loads
    do not help: they count health checks, and miss what its data parallel controller hands out.
    """
    site = api.context.site
    by_url = bool(site.url) and not site.allow_live
    if by_url and api.load().in_flight is None:
        return traffic.Traffic("unknown", "Its traffic cannot be seen."), True
    others = traffic.look(api)
    return others, by_url and others.state == "unknown"
