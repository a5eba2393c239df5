"""Whether the server is alive, answers, and survives what is thought to bring it down."""

import json
from typing import Any, Literal

from pydantic import Field
from pydantic.json_schema import SkipJsonSchema

from orchestrator_tools.context import Context
from orchestrator_tools.contract import Args, Block, Metric, Preview, probe
from orchestrator_tools.crashes import hang, reproducing, shrinking
from orchestrator_tools.crashes.aftermath import Aftermath, aftermath
from orchestrator_tools.crashes.reproducing import Failed
from orchestrator_tools.engines.reply import read_reply
from orchestrator_tools.host.output import capped
from orchestrator_tools.logs import LogError, read_error
from orchestrator_tools.measures import failures
from orchestrator_tools.measures.own_prompts import OwnPrompt
from orchestrator_tools.measures.request import MOST_SHOWN, RequestArgs
from orchestrator_tools.server import traffic
from orchestrator_tools.server.api import Api
from orchestrator_tools.server.logs import read_log
from orchestrator_tools.server.serves import scoring_work
from orchestrator_tools.supervisors.custody import remember_launch
from orchestrator_tools.supervisors.watching import TEST_PROMPT

PATIENCE_S = 20  # for a generation of four tokens
MOST_QUOTED = 600


class CrashArgs(Args):
    path: str | None = None
    body: dict[str, Any] | None = Field(None, description="a request that fails; it is shrunk")
    prompts: SkipJsonSchema[list[OwnPrompt] | None] = None
    load: bool = Field(False, description="send rising load and length")
    timeout_s: float = Field(120, gt=0, le=3600)

    def model_post_init(self, context: Any) -> None:
        self.request()  # refuses a route or a field that could do more than ask the model

    def request(self) -> RequestArgs | None:
        if self.body is None:
            return None
        return RequestArgs(path=self.path or "", body=self.body, timeout_s=self.timeout_s)


class CrashResult(Block):
    survives: bool = False
    state: Literal["serving", "failing", "dead", "frozen", "stuck", "busy", "silent"] = Field(
        description="failing: it is up, and answers with an error; silent: stuck or busy"
    )
    failure: str | None = Field(None, description="equal for the same failure")
    server_down: bool = False
    settled: SkipJsonSchema[bool] = False
    trigger: str | None = Field(None, description="what made it fail; null if it was found so")
    evidence: str | None = None
    smallest_request: dict[str, Any] | None = None
    shown_request: SkipJsonSchema[str | None] = None
    matters: list[str] | None = Field(None, description="its fields that a plain request lacks")
    death: Aftermath | None = None
    stacks: str | None = None
    no_stacks: str | None = Field(None, description="why the ranks' stacks could not be compared")
    odd_one_out: str | None = None


def _warning(args: CrashArgs) -> Preview | None:
    if args.body is None and not args.prompts and not args.load:
        return None
    what = "your request and parts of it" if args.body else "your prompts" if args.prompts else "rising load"
    return Preview(
        summary=f"Send {what}, which may crash or hang the server",
        diff=capped(json.dumps(args.body, indent=2, ensure_ascii=False), MOST_SHOWN) if args.body else "",
        warnings=["It is sent again in each trial. Each start after a crash counts against --max-restarts."],
    )


@probe(loads=True, metrics={"survives": Metric(kind="yes_no")}, needs_approval=_warning)
def crash_check(context: Context, args: CrashArgs) -> CrashResult:
    """Tell dead, frozen, stuck and busy apart, with stacks; or reproduce a failure."""
    api = Api(context, context.server())
    has_reproducer = args.body is not None or bool(args.prompts)
    if api.server.process is None:
        # With nothing to reproduce, nothing is gained by starting it.
        return _dead(api).model_copy(update={"server_down": has_reproducer, "settled": True})
    remember_launch(context, api.server)
    if any(process.stopped for process in api.server.tree):
        return _silent(api)
    if failed := _simplest_request(api, min(args.timeout_s, PATIENCE_S)):
        return _result_of(api, failed).model_copy(update={"trigger": None, "settled": True})

    sent, old_log = "one short generation", read_log(context, api.server)
    if has_reproducer:
        traffic.require_idle(api)
    if request := args.request():
        failed, sent = reproducing.with_request(api, request), f"a request to {request.path}"
    elif args.prompts:
        failed, sent = reproducing.with_prompts(api, args.prompts, args.timeout_s), "your prompts"
    elif args.load and (context.site.allow_live or traffic.look(api).idle):
        failed, reached = reproducing.with_rising_load(api, args.timeout_s)
        sent = f"rising load and length, up to {reached}"
    elif args.load:
        sent += ", and no load, since others may be using the server"
    result = _result_of(api, failed) if failed else None
    if result is None or (not has_reproducer and _was_only_slow(api, result, args.timeout_s)):
        return CrashResult(workload=sent, survives=True, state="serving", settled=not has_reproducer)
    if result.death and old_log and not (failed and failed.died):
        result.death.error = _error_since(api, old_log)
    return result.model_copy(update={"workload": sent})


def _error_since(api: Api, old_log: str) -> LogError | None:
    """The server generated after all that the old log holds, so no error in there is this failure's."""
    log = read_log(api.context, api.server) or ""
    return read_error(log.rpartition(old_log[-400:])[2])


def _was_only_slow(api: Api, result: CrashResult, timeout_s: float) -> bool:
    """A long step ends, and a spinning hang does not."""
    return result.state == "busy" or (result.state == "silent" and not _simplest_request(api, timeout_s))


def _simplest_request(api: Api, timeout_s: float) -> Failed | None:
    path, body = api.engine.request(TEST_PROMPT, api.serving)
    reply = read_reply(path, api.post([(path, body)], timeout_s=timeout_s)[0])
    is_up = reply.error is None or 400 <= reply.status < 500 or (reply.status and scoring_work(api))
    return None if is_up else Failed(reply, "one short generation", died=failures.went_down(api))


def _result_of(api: Api, failed: Failed) -> CrashResult:
    if failed.died:
        result = _dead(Api(api.context, api.context.server()))
    elif failed.is_survived:
        said = f"HTTP {failed.reply.status}: {failed.reply.error}"[:MOST_QUOTED]
        result = CrashResult(workload=failed.trigger, state="failing", failure=failed.code, evidence=said)
        result.death = aftermath(api.context, api.server)
    else:
        result = _silent(api)
    result.trigger = failed.trigger
    if request := failed.request:
        result.smallest_request = {"path": request.path, "body": request.body}
    if request and failed.trigger == reproducing.THE_REQUEST:  # no other is shrunk
        body = json.dumps(request.body, ensure_ascii=False)
        result.shown_request = f"{request.path} {body[:MOST_QUOTED]}{'…' if len(body) > MOST_QUOTED else ''}"
        result.matters = shrinking.what_matters(request.path, request.body)
    return result


def _dead(api: Api) -> CrashResult:
    death = aftermath(api.context, api.server)
    return CrashResult(
        workload="a look at the server",
        state="dead",
        failure=failures.crash(api),
        server_down=True,
        evidence=death.error.line if death.error else None,
        death=death,
    )


def _silent(api: Api) -> CrashResult:
    found = hang.examine(api)
    return CrashResult(
        workload="one short generation",
        state=found.state,
        failure={"frozen": "frozen", "stuck": "hang"}.get(found.state, "timeout"),
        server_down=True,  # so that no more is sent to this process
        evidence=found.evidence,
        death=aftermath(api.context, api.server),
        stacks=found.stacks.text or None,
        no_stacks=found.stacks.problem if found.stacks.groups else "Its processes cannot be seen.",
        odd_one_out=found.stacks.odd_one_out if found.state == "stuck" else None,
    )
