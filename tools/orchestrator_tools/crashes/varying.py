"""Varies a failing request, which costs no restart: is it the request that is wrong, or the server?"""

import json
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from typing import Any

from pydantic import BaseModel, Field

from orchestrator_tools.context import Context
from orchestrator_tools.contract import Args, probe
from orchestrator_tools.crashes import reproducing, rewrites, shrinking
from orchestrator_tools.crashes.rewrites import Rewrite
from orchestrator_tools.engines.routes import Body, check_request
from orchestrator_tools.errors import ToolError
from orchestrator_tools.measures import demands, failures
from orchestrator_tools.measures.request import MOST_SHOWN, Judged, RequestArgs, has_crashed, judge, send
from orchestrator_tools.search.halving import smallest
from orchestrator_tools.server import traffic
from orchestrator_tools.server.api import Api

ROUNDS = 5  # of the request and its rewrite in turn. Chance gives that pattern under once in a thousand.
BUDGET_S = 60  # for the detours


class VaryArgs(Args):
    path: str
    body: dict[str, Any] = Field(description="a request that fails, and that the server survives")
    expect: str | None = Field(None, description="as for server_request")
    shrink: bool = True
    timeout_s: float = Field(120, gt=0, le=3600)

    def model_post_init(self, context: Any) -> None:
        self.request()  # refuses a route or a field that could do more than ask the model

    def request(self) -> RequestArgs:
        return RequestArgs(path=self.path, body=self.body, expect=self.expect, timeout_s=self.timeout_s)


class Working(BaseModel):
    advice: str = Field(description="what was changed")
    body: dict[str, Any]
    shown: str = Field(description="the body as JSON, cut if it is long")
    still: str | None = Field(None, description="what is still wrong with its reply, if anything")


class Varied(BaseModel):
    fails: bool = Field(description="as it was given")
    why: str | None = None
    malformed: bool | None = Field(None, description="for this engine or template; null if it is not known")
    right_form: Working | None = Field(None, description="the same request, in a form that works")
    workaround: Working | None = Field(None, description="another request, which only avoids the fault")
    forms_tried: int = 0
    smallest: str | None = Field(None, description="the smallest body that gets the same error")
    stopped: str | None = Field(None, description="why the varying broke off")


class _ServerLost(Exception):
    """Nothing more may be sent to it."""


@probe(loads=True)
def request_vary(context: Context, args: VaryArgs) -> Varied:
    """Shrink a failing request and try other forms of it, to tell if it is malformed for this server."""
    if has_crashed(context, args.request()):
        raise ToolError("This request has crashed the server. The crash_or_hang playbook shrinks such a one.")
    api = Api.of_running_server(context)
    traffic.require_idle(api)
    result = Varied(fails=True)
    try:
        _vary(_Trials(api, args.request()), result, args.shrink)
    except _ServerLost as lost:
        result.stopped = str(lost)
    return result


def _vary(trials: "_Trials", result: Varied, shrink: bool) -> None:
    found = trials.found
    result.fails, result.why = found.failure is not None, found.why
    if not result.fails:
        return
    for candidate in _in_other_forms(trials):
        if trials.is_malformed(candidate):
            result.right_form = trials.working(candidate)
            break
        result.workaround = result.workaround or trials.working(candidate)
    is_called_bad = found.reply.status in (400, 422)  # then it may be so in a way that we do not know
    result.malformed = True if result.right_form else None if is_called_bad else False
    result.forms_tried = len(trials.seen) - 1
    if result.malformed:
        result.workaround = None
    elif result.workaround is None:
        result.workaround = _detour(trials)
    if shrink and found.reply.error:  # any short request lacks the expected words, so only an error is shrunk
        failed = reproducing.cut_down(
            trials.api, trials.whole, reproducing.Failed(found.reply, "the request")
        )
        if not failed.is_survived:
            raise _ServerLost("The server died or hung on a part of the request.")
        result.smallest = _shown((failed.request or trials.whole).body)


def _in_other_forms(trials: "_Trials") -> Iterator[list[Rewrite]]:
    """The sets of rewrites that work: each alone, and then the fewest of all together."""
    forms = rewrites.forms(trials.whole.path)
    moves = [[each] for each in rewrites.constraint_forms(trials.whole.body)]
    yield from trials.that_work([*([each] for each in forms), *moves], trials.passes)
    yield from trials.that_work([[*forms, *move] for move in [[], *moves]], trials.passes)
    if trials.found.reply.error or trials.found.failure == demands.TOOLS_DROPPED:
        yield from trials.that_work([forms], trials.gets_further)


def _detour(trials: "_Trials") -> Working | None:
    """After an error any answer will do. Otherwise it must be the answer that the request asked for."""
    works = trials.is_answered if trials.found.reply.error else trials.passes
    deadline = time.monotonic() + BUDGET_S
    for detour in rewrites.detours(trials.whole.body, trials.api.engine.traits.requests_switch_cache):
        if time.monotonic() > deadline:
            break
        if found := next(trials.that_work([[detour]], works), None):
            return trials.working(found)
    return None


class _Trials:
    """Sends rewrites of one request, and holds each to what that request asked for."""

    def __init__(self, api: Api, whole: RequestArgs) -> None:
        self.api, self.whole = api, whole
        self.seen: dict[str, Judged] = {}

    @property
    def found(self) -> Judged:
        return self.once(self.whole.body)

    @staticmethod
    def passes(judged: Judged) -> bool:
        return judged.failure is None

    @staticmethod
    def is_answered(judged: Judged) -> bool:
        return judged.reply.error is None

    def gets_further(self, judged: Judged) -> bool:
        """The server now takes the request in, which may bare a second fault."""
        return self.is_answered(judged) and judged.failure != self.found.failure

    def rewritten(self, chosen: Sequence[Rewrite]) -> Body:
        body = self.whole.body
        for rewrite in chosen:
            body = rewrite.apply(body)
        with suppress(ValueError):  # a field that `extra_body` hid may be one that we never send
            check_request(self.whole.path, body)
            return body
        return self.whole.body

    def that_work(
        self, sets: list[list[Rewrite]], works: Callable[[Judged], bool]
    ) -> Iterator[list[Rewrite]]:
        def is_enough(chosen: list[Rewrite]) -> bool:
            return works(self.once(self.rewritten(chosen)))

        for chosen in filter(is_enough, sets):
            fewest = smallest(chosen, is_enough)
            if all(self.parts_them(self.rewritten(fewest), works) for _ in range(ROUNDS)):
                yield fewest

    def parts_them(self, body: Body, works: Callable[[Judged], bool]) -> bool:
        return self.send(self.whole.body).failure == self.found.failure and works(self.send(body))

    def is_malformed(self, cure: list[Rewrite]) -> bool:
        """Whether these rewrites work because of the request's form, and not by a side effect."""
        body, found = self.whole.body, self.found
        if rewrites.leaves_the_standard(self.whole.path, body, self.rewritten(cure)):
            return False
        if found.reply.error and any(each.drops_parts for each in cure):
            return False
        if not any(each.changes_prompt for each in cure):
            return True
        # Joining messages also shortens the prompt. A wrong form is refused whatever the messages say.
        return (
            bool(found.reply.error) and self.once(shrinking.with_plain_texts(body)).failure == found.failure
        )

    def working(self, cure: list[Rewrite]) -> Working:
        body = self.rewritten(cure)
        advice = ", and ".join(each.advice for each in cure)
        return Working(advice=advice, body=body, shown=_shown(body), still=self.once(body).why)

    def once(self, body: Body) -> Judged:
        key = json.dumps(body, sort_keys=True)
        if key not in self.seen:
            self.seen[key] = self.send(body)
        return self.seen[key]

    def send(self, body: Body) -> Judged:
        self.api.context.progress(f"varying the request, form {len(self.seen)}")
        request = self.whole.model_copy(update={"body": body})
        judged = judge(self.api, request, send(self.api, request), intent=self.whole.body)
        status = judged.reply.status
        is_new_error = judged.reply.error and all(
            judged.failure != each.failure for each in self.seen.values()
        )
        if status == 0 or (is_new_error and not 400 <= status < 500 and failures.went_down(self.api)):
            which = "the request" if body == self.whole.body else "another form of the request"
            raise _ServerLost(f"The server died or hung on {which}: {judged.reply.error}")
        return judged


def _shown(body: Body) -> str:
    text = json.dumps(body, ensure_ascii=False)
    return text if len(text) <= MOST_SHOWN else f"{text[:MOST_SHOWN]}…"
