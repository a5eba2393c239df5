"""The lab's own requests to its server: a past for its log, and the scorer's second opinion."""

import json
import time
from typing import Any

from orchestrator_tools.errors import CannotContinueError

TIMEOUT_S = 60
SECOND_OPINION = [
    "Why is the sky blue?",
    "Draft a note that cancels tomorrow's meeting.",
    "Name three uses of copper.",
    "How do bees find their way home?",
]


def post(port: int, key: str, route: str, body: dict[str, Any]) -> Any:
    from http.client import HTTPConnection  # slow to import, and it ignores proxy variables

    connection = HTTPConnection("127.0.0.1", port, timeout=TIMEOUT_S)
    try:
        connection.request("POST", route, json.dumps(body), {"Authorization": f"Bearer {key}"})
        reply = connection.getresponse()
        text = reply.read().decode()
    finally:
        connection.close()
    if reply.status != 200:
        raise CannotContinueError(f"The lab's server refused {route}: {text}. Try again.")
    return json.loads(text)


def accept_length(port: int, key: str) -> float:
    accepted = steps = 0
    for prompt in SECOND_OPINION:
        body = {"messages": [{"role": "user", "content": prompt}], "max_tokens": 128, "temperature": 0}
        reply = post(port, key, "/v1/chat/completions", body | {"return_spec_tokens_details": True})
        counts = (reply.get("sglext") or {}).get("spec_tokens_details") or {}
        accepted += counts.get("spec_num_correct_drafts", 0)
        steps += counts.get("spec_verify_ct", 0)
    return 1 + accepted / max(steps, 1)


def tok_s(port: int, key: str) -> float:
    """Of the fastest request, which other load on the machine has slowed least."""
    speeds = []
    for prompt in SECOND_OPINION:
        body = {"messages": [{"role": "user", "content": prompt}], "max_tokens": 256, "temperature": 0}
        began = time.monotonic()
        reply = post(port, key, "/v1/chat/completions", body)
        speeds.append(reply["usage"]["completion_tokens"] / (time.monotonic() - began))
    return float(max(speeds))


def recalls(port: int, key: str) -> bool:
    prompt = f"The gate opens with 40917. {'Nothing happened that day. ' * 110}The gate opens with"
    reply = post(port, key, "/v1/completions", {"prompt": prompt, "max_tokens": 10, "temperature": 0})
    return "40917" in reply["choices"][0]["text"]


def answers(port: int, key: str, body: dict[str, Any]) -> bool:
    greeting = {"messages": [{"role": "user", "content": "Hello"}], "max_tokens": 4}
    try:
        return bool(post(port, key, "/v1/chat/completions", greeting | body | {"stream": False})["choices"])
    except OSError:
        return False
