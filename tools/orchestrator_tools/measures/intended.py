"""A grammar, a schema or a logit bias shapes every answer on purpose, so no built-in check judges those."""

from orchestrator_tools.engines.intent import Intent, owners_intent
from orchestrator_tools.server.api import Api

SHAPE_EVERY_ANSWER: tuple[Intent, ...] = ("grammar", "schema", "logit bias")


def intent_of(api: Api) -> dict[str, Intent]:
    """By the launch, and by the settings that the server says are in force."""
    launch = api.server.launch
    settings = api.serving.effective | launch.serving_env() | api.requested
    return owners_intent({name: value for name, value in settings.items() if value})


def why_answers_are_intended(api: Api) -> str | None:
    """It may send one request, so call it only where that is allowed."""
    for name, kind in intent_of(api).items():
        if kind in SHAPE_EVERY_ANSWER:
            return f"the server's {kind} ({name}) shapes its answers on purpose"
    defaults = api.engine.request_defaults(api.post_one)
    for kind in owners_intent({name: value for name, value in defaults.items() if value}).values():
        if kind in SHAPE_EVERY_ANSWER:
            return f"the server's {kind} shapes its answers on purpose"
    return None
