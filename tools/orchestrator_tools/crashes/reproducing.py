"""Tries to make a server fail: with the user's request, their prompts, or rising load and length."""

import json
import time
from collections.abc import Iterator
from dataclasses import dataclass, replace

from orchestrator_tools.crashes import shrinking
from orchestrator_tools.engines.base import Prompt
from orchestrator_tools.engines.reply import Reply, read_reply
from orchestrator_tools.engines.routes import Body
from orchestrator_tools.host.values import HttpReply
from orchestrator_tools.measures import failures, workload
from orchestrator_tools.measures.own_prompts import OwnPrompt
from orchestrator_tools.measures.request import RequestArgs, code_of, send
from orchestrator_tools.server.api import Api

BUDGET_S = 60  # for shrinking, and for rising load
MOST_CUTS = 150
THE_REQUEST = "the request"
LONGEST_PROMPT, MOST_AT_ONCE = 32768, 32
CHARACTERS_PER_TOKEN = 3  # few, so that a prompt is seldom longer than meant


@dataclass(frozen=True)
class Failed:
    reply: Reply
    trigger: str
    died: bool = False
    request: RequestArgs | None = None  # the smallest that is known to fail alone

    @property
    def code(self) -> str:
        return code_of(self.reply)

    @property
    def is_survived(self) -> bool:
        return not self.died and self.code != "hang"


def with_request(api: Api, whole: RequestArgs) -> Failed | None:
    """The first time in a run, a failure is also shrunk. After that only the whole request is sent."""
    memory, key = api.context.memory.values, ("shrunk", whole.path, json.dumps(whole.body, sort_keys=True))
    if key in memory:
        return _one(api, whole)
    memory[key] = True
    deadline = time.monotonic() + BUDGET_S
    for body in shrinking.grown(whole.path, whole.body):
        failed = _one(api, whole.model_copy(update={"body": body}))
        if failed and not failed.is_survived:
            return failed
        if time.monotonic() > deadline:
            break
    failed = _one(api, whole)
    return cut_down(api, whole, failed) if failed and failed.is_survived else failed


def with_prompts(api: Api, prompts: list[OwnPrompt], timeout_s: float) -> Failed | None:
    made = [workload.request(prompt, Prompt("", 64, chat=_chats(api, timeout_s)), 0, 0) for prompt in prompts]
    for number, prompt in enumerate(made, 1):
        if failed := _batch(api, [prompt], f"your prompt {number}", timeout_s):
            return failed
    return _batch(api, made, f"your {len(made)} prompts at once", timeout_s) if len(made) > 1 else None


def with_rising_load(api: Api, timeout_s: float) -> tuple[Failed | None, str]:
    """Also says how far it got."""
    deadline, reached = time.monotonic() + BUDGET_S, []
    for count, tokens in _steps(api):
        began = time.monotonic()
        texts = [
            workload.lengthened(workload.WARM_UP, tokens * CHARACTERS_PER_TOKEN, n) for n in range(count)
        ]
        trigger = f"{count} requests at once" if count > 1 else "one request"
        reached.append(f"{trigger} of about {tokens} tokens")
        prompts = [Prompt(text, 16, temperature=0.7, chat=False) for text in texts]
        if failed := _batch(api, prompts, reached[-1], timeout_s):
            return failed, reached[-1]
        next_would_end = time.monotonic() + 2 * (time.monotonic() - began)
        if next_would_end > deadline:
            break
    return None, " and ".join(reached[-2:])


def _steps(api: Api) -> Iterator[tuple[int, int]]:
    """Length and load rise in turn. All requests together stay within one context, which slots may share."""
    context = min(api.serving.context_length or 4096, LONGEST_PROMPT)
    lengths = [context * 9 // (10 * share) for share in (64, 16, 4, 2, 1)]
    for length, count in zip(lengths, (2, 4, 8, 16, MOST_AT_ONCE), strict=True):
        yield 1, max(length, 16)
        yield count, max(context // (4 * MOST_AT_ONCE), 16)


def _chats(api: Api, timeout_s: float) -> bool:
    """A base model has no chat template."""

    def ask() -> bool:
        asked = api.engine.request(Prompt(shrinking.PLAIN_TEXT, 1), api.serving)
        return api.post([asked], timeout_s=timeout_s)[0].status != 400

    return api.context.memory.recall("has a chat template", ask)


def _batch(api: Api, prompts: list[Prompt], trigger: str, timeout_s: float) -> Failed | None:
    """A request that is turned down, as too long for instance, is no failure of the server's."""
    api.context.progress(f"sending {trigger}")
    requests = [api.engine.request(prompt, api.serving) for prompt in prompts]
    for (path, body), http in zip(requests, api.post(requests, len(requests), timeout_s), strict=True):
        if not 400 <= http.status < 500 and (failed := _judged(api, path, http, trigger)):
            return replace(failed, request=RequestArgs(path=path, body=body)) if len(prompts) == 1 else failed
    return None


def _one(api: Api, request: RequestArgs) -> Failed | None:
    failed = _judged(api, request.path, send(api, request), THE_REQUEST)
    return replace(failed, request=request) if failed else None


def _judged(api: Api, path: str, http: HttpReply, trigger: str) -> Failed | None:
    reply = read_reply(path, http)
    if reply.error is None:
        return None
    was_turned_down = 400 <= reply.status < 500
    return Failed(reply, trigger, died=not was_turned_down and failures.went_down(api))


def cut_down(api: Api, whole: RequestArgs, failed: Failed) -> Failed:
    deadline, tried = time.monotonic() + BUDGET_S, 0
    fatal: Failed | None = None

    def fails(body: Body) -> bool | None:
        nonlocal tried, fatal
        if fatal or tried >= MOST_CUTS or time.monotonic() > deadline:
            return False
        tried += 1
        api.context.progress(f"shrinking the request, try {tried}")
        request = whole.model_copy(update={"body": body})
        http = send(api, request)
        reply = read_reply(whole.path, http)
        if reply.error is None or code_of(reply) == failed.code:
            return reply.error is not None
        if (other := _judged(api, whole.path, http, failed.trigger)) and not other.is_survived:
            fatal = replace(other, request=request)
        return None

    body = shrinking.cut_down(whole.path, whole.body, fails)
    return fatal or replace(failed, request=whole.model_copy(update={"body": body}))
