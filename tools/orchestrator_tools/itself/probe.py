"""The measure of a server that disagrees with itself."""

from contextlib import suppress

from pydantic import BaseModel, Field

from orchestrator_tools.comparing import asking, texts
from orchestrator_tools.comparing.asking import Asker, NotGivenError
from orchestrator_tools.context import Context
from orchestrator_tools.contract import Args, Preview, probe
from orchestrator_tools.engines.adapters import Adapter
from orchestrator_tools.engines.idling import sleeps_after
from orchestrator_tools.errors import ToolError
from orchestrator_tools.itself import capacity, in_force, later, streams, vectors
from orchestrator_tools.itself.ways import Ways
from orchestrator_tools.measures import failures
from orchestrator_tools.measures.answers.questioner import NoAnswerError, Questioner
from orchestrator_tools.measures.gently import look_before_sending
from orchestrator_tools.measures.verdicts import SCORE, Checked
from orchestrator_tools.server import traffic
from orchestrator_tools.server.api import Api
from orchestrator_tools.server.serves import scoring_work

LONGEST_UNASKED_PAUSE_S = 10
FALLING_ASLEEP_S = 2
TEXTS = 3


class SelfCheckArgs(Args):
    pause_s: float | None = Field(None, gt=0, le=3600, description="see what the cache keeps for this long")
    fill_cache: bool = Field(False, description="send long prompts at once; needs approval")
    must_judge: bool = Field(True, description="fail if no check could be made")


class _Seen(BaseModel):
    grows_mib: float | None = Field(None, description="of host memory, with each of our short requests")
    sleep_flag: str | None = Field(None, description="lets an idle server drop what it holds")
    sleeps_after_s: float | None = None
    adapters_off: str | None = Field(None, description="each loaded adapter at scale 0, as FILE:0,...")


class SelfCheck(Checked, _Seen):
    pass


def _warning(args: SelfCheckArgs) -> Preview | None:
    if not args.fill_cache:
        return None
    return Preview(
        summary=f"Send {capacity.MOST_AT_ONCE} prompts at once, each {capacity.SHARE:.0%} of the context",
        warnings=["They may exhaust the server's cache or its memory, and they push out what it has cached."],
    )


@probe(loads=True, metrics=SCORE, needs_approval=_warning)
def self_check(context: Context, args: SelfCheckArgs) -> SelfCheck:
    """Compare the server with itself: asked and in force, cold and warm, alone and together."""
    api = Api.of_running_server(context)
    others, gently = look_before_sending(api)
    if not gently:
        traffic.require_allowed(api, others)
    ask, seen, crash = Questioner(api), _Seen(), None
    seen.sleep_flag, seen.sleeps_after_s = sleeps_after(api.requested)
    pause_s = args.pause_s or _short_pause(seen.sleeps_after_s)
    try:
        generates = not ask.raw("Hello", max_tokens=1).error  # llama-server may do both
        is_for_scores = not generates or api.engine.only_scores(api.get, api.log or "", api.requested)
        if work := scoring_work(api) if is_for_scores else None:
            in_force.check_pooling(ask)
            vectors.check_scores(api, ask, work)
        if generates or not work:
            _of_generating(ask, seen, gently)
            _of_what_was_asked_for(ask, pause_s, args.fill_cache and not gently)
    except (NoAnswerError, asking.NoAnswerError) as error:
        crash = failures.crash(api) if failures.went_down(api) else None
        ask.record("alive", False, f"The server {'crashed' if crash else 'did not answer'}. {error}".strip())
    if args.must_judge and not ask.verdicts:
        why = next(iter(ask.not_checked.values()), "no check applies to it")
        raise ToolError(f"The server cannot be compared with itself, since {why}.")
    return SelfCheck(
        **dict(seen),
        **ask.as_fields(crash),
        workload="the same questions, asked in two ways",
        repeat_with={"pause_s": pause_s} if pause_s else {},
    )


def _short_pause(sleeps_after_s: float | None) -> float | None:
    is_short = sleeps_after_s and sleeps_after_s <= LONGEST_UNASKED_PAUSE_S
    return sleeps_after_s + FALLING_ASLEEP_S if sleeps_after_s and is_short else None


def _of_generating(ask: Questioner, seen: _Seen, gently: bool) -> None:
    api = ask.api
    adapters = api.engine.adapters(api.get, api.requested) or []
    seen.adapters_off = ",".join(f"{each.name}:0" for each in adapters if each.scale is not None) or None
    in_force.check_adapters(ask, adapters)
    with suppress(NotGivenError):  # a base model has no template
        in_force.check_marks(ask, Asker(api))
    if api.context.site.url:  # with a login we are on the server's own port, and `proxy_check` does this
        _check_lumps(ask)
    try:
        _of_log_probabilities(ask, seen, adapters, gently)
    except NotGivenError as error:
        wanted = ["cache", "batch", *(["adapter_cache"] if adapters else [])]
        ask.skip(str(error), *(check for check in wanted if check not in ask.verdicts))


def _check_lumps(ask: Questioner) -> None:
    stream = streams.stream_of(ask.api)
    if stream.can_be_judged:
        ask.record("lumps", not stream.is_lumpy, f"{stream.words}.")


def _of_log_probabilities(ask: Questioner, seen: _Seen, adapters: list[Adapter], gently: bool) -> None:
    api = ask.api
    api.context.progress("cold and warm")
    ways, some, readings = Ways(Asker(api), ask, adapters), [], []
    for text in list(texts.SHORT.values())[:TEXTS]:
        some.append(ways.scored(text))
        readings.append(later.memory_mib(api))
    seen.grows_mib = later.growth_mib(readings)
    ways.check_cache(some)
    if api.serving.prefix_cache is False:
        ask.skip("the prefix cache is off", "cache")
    if not gently and api.serving.max_running != 1:
        api.context.progress("alone and together")
        ways.check_together(some)
    ways.check_adapters()


def _of_what_was_asked_for(ask: Questioner, pause_s: float | None, fill_cache: bool) -> None:
    if pause_s:
        later.check_pause(ask, pause_s)
    if fill_cache:
        try:
            capacity.check_capacity(ask, Asker(ask.api))
        except NotGivenError as error:
            ask.skip(str(error), "capacity")
