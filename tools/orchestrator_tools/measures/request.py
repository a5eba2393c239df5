"""Sends one request of the user's own, and says whether it passed."""

import json
import re
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Self

from pydantic import Field, model_validator

from orchestrator_tools.context import VIA_KEY_VARIABLE, Context, together
from orchestrator_tools.contract import Args, Block, Metric, Preview, probe
from orchestrator_tools.engines import routes
from orchestrator_tools.engines.reply import Reply, read_reply
from orchestrator_tools.errors import ToolError, UserError
from orchestrator_tools.host.output import capped, pattern_of
from orchestrator_tools.host.values import HttpReply
from orchestrator_tools.measures import demands, failures
from orchestrator_tools.server import traffic
from orchestrator_tools.server.api import Api
from orchestrator_tools.server.serves import named
from orchestrator_tools.server.via import WANTS_A_KEY, ThroughProxy

MOST_SHOWN = 4000
BOTH_WAYS = (
    5  # rounds in which it passes directly and fails by the proxy. Chance does that once in a thousand.
)
_NAMES_A_FIELD = re.compile(
    r"finish_reason|stop_reason|tool_calls|reasoning_content|logprobs|_tokens|tokens_"
)


class RequestArgs(Args):
    path: str = Field(description="a generating, embedding or tokenizing route")
    body: dict[str, Any]
    expect: str | None = Field(None, description="a regular expression for the reply's text or tool calls")
    warm_up: bool = Field(False, description="send it twice, and report the second")
    others: list[dict[str, Any]] = Field([], max_length=15, description="bodies to send first, in turn")
    at_once: bool = Field(False, description="send the others at the same time")
    may_crash: bool = Field(False, description="true if it has crashed the server; needs approval")
    timeout_s: float = Field(180, gt=0, le=3600)

    @model_validator(mode="after")
    def _only_asks_the_model(self) -> Self:
        for body in (self.body, *self.others):
            routes.check_request(self.path, body)
        return self


class RequestResult(Reply, Block):
    passed: bool = Field(
        description="HTTP 200, a complete reply, and a match for `expect` or else its own schema and tools"
    )
    failure: str | None = Field(None, description="a code that is equal for the same failure")
    why: str | None = Field(None, description="the failure, in words")
    server_down: bool = False
    others: list[Reply] = Field([], description="an error in one of them fails the whole")


@dataclass(frozen=True)
class Judged:
    reply: Reply
    failure: str | None = None  # a code that is equal for the same failure
    why: str | None = None
    others: tuple[Reply, ...] = ()


def _warning(args: RequestArgs) -> Preview | None:
    if not args.may_crash:
        return None
    return Preview(
        summary=f"Send a request to {args.path} that may crash the server",
        diff=capped(json.dumps(args.body, indent=2, ensure_ascii=False), MOST_SHOWN),
        warnings=["It may be sent many times, and each time the server may go down."],
    )


@probe(loads=True, metrics={"passed": Metric(kind="yes_no")}, needs_approval=_warning)
def server_request(context: Context, args: RequestArgs) -> RequestResult:
    """Send a request, alone or among others. An HTTP error, a hang or a crash is a result."""
    pattern_of(args.expect or "")  # a bad one is refused before anything is sent
    api = Api(context, context.server())
    if api.server.listener is None:
        reply = Reply(status=0, error="the server is not running")
        return _result(args, Judged(reply, failures.crash(api), "The server is not running."), down=True)
    if has_crashed(context, args) and not args.may_crash:
        raise ToolError("This request has crashed the server. To send it again, add may_crash: true.")
    traffic.require_idle(api)
    *others, http = _send_all(api, args)
    if args.warm_up and http.status == 200:
        *others, http = _send_all(api, args)
    judged = _with_the_others(judge(api, args, http), [read_reply(args.path, each) for each in others])
    was_turned_down = 400 <= http.status < 500
    has_error = any(each.error for each in (judged.reply, *judged.others))
    if has_error and not was_turned_down and failures.went_down(api):
        context.memory.values[_crash_key(args)] = True
        return _result(args, Judged(judged.reply, failures.crash(api), "The server went down."), down=True)
    if context.site.via and judged.failure is None and (proxied := _fails_only_via_proxy(api, args)):
        return _result(args, proxied)
    return _result(args, judged)


def _send_all(api: Api, args: RequestArgs) -> list[HttpReply]:
    sends = [partial(send, api, args.model_copy(update={"body": body})) for body in (*args.others, args.body)]
    return together(*sends) if args.at_once else [each() for each in sends]


def _with_the_others(judged: Judged, others: list[Reply]) -> Judged:
    """Which of several at once gets the error is chance, so the failure's code does not say."""
    failed = next((each for each in others if each.error), None)
    if failed and not judged.failure:
        judged = Judged(
            judged.reply, code_of(failed), f"One of the others got HTTP {failed.status}: {failed.error}"
        )
    return replace(judged, others=tuple(others))


def _fails_only_via_proxy(api: Api, args: RequestArgs) -> Judged | None:
    proxy = ThroughProxy(api)
    for round_ in range(BOTH_WAYS):
        if round_ and judge(api, args, send(api, args)).failure:
            return None
        proxied = judge(proxy, args, send(proxy, args))
        if proxied.reply.status in WANTS_A_KEY:
            raise UserError(
                f"{proxy.base_url} refuses the request ({proxied.why}). Put the key that clients use in "
                f"{VIA_KEY_VARIABLE}. If it is there, `orchestrator run bad_proxy` looks into it."
            )
        if proxied.failure is None:
            return None
    return replace(
        proxied, failure=f"via the proxy, {proxied.failure}", why=f"Through the proxy: {proxied.why}"
    )


def has_crashed(context: Context, args: RequestArgs) -> bool:
    return _crash_key(args) in context.memory.values


def _crash_key(args: RequestArgs) -> tuple[str, ...]:
    return ("crashed", args.path, json.dumps([args.body, *args.others], sort_keys=True))


def judge(api: Api, args: RequestArgs, http: HttpReply, intent: routes.Body | None = None) -> Judged:
    """By `expect` if there is one, and else by what the request itself demands.

    `intent` is the request of which this one is a rewrite. A rewrite is held to both, since it may pass
    only because the server has dropped the field that it moved.
    """
    reply = read_reply(args.path, http)
    if reply.error:
        status = f"HTTP {reply.status}" if reply.status else "No answer"
        return Judged(reply, code_of(reply), f"{status}: {' '.join(reply.error.split())}")
    if not _matches(pattern_of(args.expect or ""), reply, http):
        return Judged(reply, "no match", f"The reply does not match {args.expect!r}.")
    is_rewrite = intent not in (None, args.body)
    if args.path not in routes.GENERATING or (args.expect and not is_rewrite):
        return Judged(reply)
    if demands.offered_tools(intent or {}) and not demands.offered_tools(args.body):
        return Judged(reply, demands.TOOLS_DROPPED, "It offers no tools.")
    unmet = _dropped_tools(api, args, reply) or demands.unmet(intent or args.body, reply)
    return Judged(reply, unmet.code, unmet.words) if unmet else Judged(reply)


def _dropped_tools(api: Api, args: RequestArgs, reply: Reply) -> demands.Unmet | None:
    """A model need not call a tool. But it was never shown any if its prompt is as long without them."""
    if reply.tool_calls or not reply.prompt_tokens or not demands.offered_tools(args.body):
        return None
    bare = {
        name: value for name, value in args.body.items() if name not in (*demands.TOOL_FIELDS, "extra_body")
    }
    one_token = {name: 1 for name in routes.LIMITS if name in (*bare, routes.GENERATING[args.path])}
    http = send(api, args.model_copy(update={"body": bare | one_token}))
    if read_reply(args.path, http).prompt_tokens != reply.prompt_tokens:
        return None
    words = f"The tools never reach the model: its prompt has {reply.prompt_tokens} tokens without them too."
    return demands.Unmet(demands.TOOLS_DROPPED, words)


def send(api: Api, args: RequestArgs) -> HttpReply:
    body = routes.with_limits_lowered(named(api, args.body))
    if args.path in routes.GENERATING and not routes.has_limit(body) and not _limits_itself(api, args.path):
        http = api.post_as_given(args.path, routes.with_limit(args.path, body), args.timeout_s)
        # If our limit does not fit in the context, then the context is the tighter limit.
        names_our_limit = http.status == 400 and str(routes.MOST_TOKENS) in http.text
        if not (names_our_limit and api.engine.traits.refuses_limit_beyond_context):
            return http
    return api.post_as_given(args.path, body, args.timeout_s)


def _limits_itself(api: Api, path: str) -> bool:
    """Whether the server's own limit is under ours. Ours would override it, and so might hide the fault."""
    own = api.engine.own_reply_limit(path, api.requested)
    return own is not None and own <= routes.MOST_TOKENS


def _matches(expected: re.Pattern[str], reply: Reply, http: HttpReply) -> bool:
    """The whole body holds ids and times that match by chance, so it is searched only for a field's name."""
    subjects = [reply.text, *(f"{call.name} {call.arguments}" for call in reply.tool_calls)]
    if _NAMES_A_FIELD.search(expected.pattern):
        body = "\n".join([http.text, *(data for _, data in http.events)])
        subjects.append(re.sub(r'"\w+": ?(null|\[\]),?', "", body))
    return any(expected.search(subject) for subject in subjects)


def code_of(reply: Reply) -> str:
    error = reply.error or ""
    if reply.status == 0:
        return "hang" if error.startswith("timed out") else "no answer"
    return f"http {reply.status}: {failures.steady(error)}"


def _result(args: RequestArgs, judged: Judged, down: bool = False) -> RequestResult:
    reply, failure = judged.reply, judged.failure
    shown = {"text": capped(reply.text, MOST_SHOWN), "reasoning": capped(reply.reasoning, MOST_SHOWN)}
    return RequestResult(
        **dict(reply) | shown,
        workload=f"a request to {args.path}" + (f", expecting {args.expect!r}" if args.expect else ""),
        samples={"passed": [float(failure is None)]},
        repeat_with={"may_crash": True} if down else {},
        passed=failure is None,
        failure=failure,
        why=judged.why,
        server_down=down,
        others=[each.model_copy(update={"text": each.text[:200], "reasoning": ""}) for each in judged.others],
    )
