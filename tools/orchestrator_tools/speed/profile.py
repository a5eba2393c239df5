"""The probe that says where a step's time goes."""

from collections import Counter
from statistics import median
from typing import Literal

from pydantic import BaseModel, Field

from orchestrator_tools.context import Context
from orchestrator_tools.contract import Args, Preview, probe
from orchestrator_tools.diagnostics import gpu
from orchestrator_tools.errors import InterruptedStepError, ToolError
from orchestrator_tools.measures.busy import while_decoding
from orchestrator_tools.profiles.summary import Figures, Profile, summarize
from orchestrator_tools.server import traffic
from orchestrator_tools.server.api import Api
from orchestrator_tools.server.package import source_root
from orchestrator_tools.server.stacks import take_stacks
from orchestrator_tools.speed.edited import EditedFunction, edited_functions
from orchestrator_tools.speed.tracing import NoProfilerError, Tracer

MOST_ROWS, SAMPLES = 8, 8
SAMPLE_S = 0.1
SWITCH_ON = "Restart with the setting `profiler` for a trace."


class ProfileArgs(Args):
    stage: Literal["decode", "prefill"] = Field("decode", description="a prefill's also names functions")


class Profiled(BaseModel):
    summary: str
    profile: Profile | None = Field(None, description="null if it was only sampled")
    edited: list[EditedFunction] = Field([], description="costly functions that a local edit touched")
    needs_restart: bool = Field(False, description="with the setting `profiler`")


def _warning(args: ProfileArgs) -> Preview:
    return Preview(
        summary="Trace a few steps with the engine's profiler",
        warnings=[
            "The server stalls for about a second. It writes a trace on its host, which is then deleted."
        ],
    )


@probe(loads=True, needs_approval=_warning)
def speed_profile(context: Context, args: ProfileArgs) -> Profiled:
    """Say where a step's time goes, by the engine's profiler or else by samples."""
    api = Api.of_running_server(context)
    traffic.require_idle(api)
    if api.engine.profiling is None:
        return Profiled(summary=f"This engine has no profiler. {_sampled(api)}")
    if context.site.url or context.site.kube or api.server.launch.in_container:
        return Profiled(
            summary=f"Its traces could not be reached; --exec-prefix leads inside. {_sampled(api)}"
        )
    is_decoding = args.stage == "decode"
    try:
        trace = Tracer(api, api.engine.profiling).trace(of_decoding=is_decoding, stacks=not is_decoding)
    except NoProfilerError as error:
        return Profiled(summary=f"{error}. {SWITCH_ON} {_sampled(api)}", needs_restart=True)
    try:
        profile = summarize(trace)
    except ToolError:
        return Profiled(summary=f"Its trace of {trace.steps} steps holds no work on a GPU. {_sampled(api)}")
    return Profiled(summary=_in_words(profile), profile=_shortened(profile), edited=_edited(api, profile))


def _edited(api: Api, profile: Profile) -> list[EditedFunction]:
    root = source_root(api.context, api.server.launch) if profile.has_stacks else None
    try:
        return edited_functions(api.context, root, profile) if root else []
    except InterruptedStepError:
        raise
    except ToolError:  # it does not run from a checkout
        return []


def _in_words(profile: Profile) -> str:
    parts = ", ".join(f"{name} {spent:.2f}" for name, spent in profile.parts_ms.items())
    calls = f"{profile.calls['launches']:g} launches and {profile.calls['syncs']:g} syncs"
    caveat = " Taking stacks adds to the waiting." if profile.has_stacks else ""
    return f"A step takes {profile.step_ms:.2f} ms: {parts}. It has {calls}.{caveat}"


def _shortened(profile: Profile) -> Profile:
    def first(figures: Figures) -> Figures:
        return dict(list(figures.items())[:MOST_ROWS])

    lists = ("kernels_ms", "functions_ms", "calls_by_function")
    return profile.model_copy(update={name: first(getattr(profile, name)) for name in lists})


def _sampled(api: Api) -> str:
    """While replies of ours are written."""
    samples = while_decoding(api, lambda: [_sample(api) for _ in range(SAMPLES)])
    busy = [percent for percents, _ in samples for percent in percents]
    places = Counter(place for _, place in samples if place)
    seen = [f"its GPU is busy {median(busy):.0f}% of the time"] if busy else []
    seen += [f"{count} of {SAMPLES} stacks are in {place}" for place, count in places.most_common(3)]
    if not seen:
        return "No GPU or Python stack could be sampled."
    return f"By samples, which are coarser, {'; '.join(seen)}."


def _sample(api: Api) -> tuple[list[float], str | None]:
    """How busy each card is, and where in the engine's own code its first worker is."""
    context = api.context
    context.sleep(SAMPLE_S)
    if context.site.url or context.site.kube:
        return [], None
    busy = [card.utilization for card in gpu.cards_of(context, api.server) if card.utilization is not None]
    groups = take_stacks(context, api.server).groups if api.engine.is_python else []
    frames = (frame for group in groups[:1] for frame in group.frames)
    return busy, next((frame for frame in frames if f"{api.engine.package}/" in frame), None)
