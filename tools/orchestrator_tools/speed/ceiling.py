"""The probe that says what a server's hardware allows. It sends nothing."""

from pydantic import BaseModel, Field

from orchestrator_tools.context import Context
from orchestrator_tools.contract import Args, probe
from orchestrator_tools.engines.base import Serving
from orchestrator_tools.measures.latency.workloads import long_prompt_tokens
from orchestrator_tools.server.api import Api
from orchestrator_tools.speed.limits import Limits
from orchestrator_tools.speed.placement import Placement, placement_of
from orchestrator_tools.speed.unknown import NoCeilingError

SHORT_CONTEXT = 100  # tokens, halfway through a reply to one of our own prompts


class CeilingArgs(Args):
    concurrency: int = Field(1, ge=1, le=256)
    context: int = Field(SHORT_CONTEXT, ge=1, le=10_000_000, description="tokens that each request holds")


class Ceiling(BaseModel):
    why_unknown: str | None = Field(None, description="why there is no ceiling; the rest is then null")
    card: str | None = None
    bandwidth_gb_s: int | None = Field(None, description="of each card")
    bandwidth_is_from_driver: bool | None = None
    step_gb: float | None = Field(None, description="what each rank reads for a step of decoding")
    least_step_s: float | None = Field(None, description="times steps a second, it gives the share reached")
    sound_tok_s: float | None = Field(None, description="a sound server decodes at least this fast")
    is_tight: bool | None = Field(
        None, description="servers of this kind were measured; otherwise the sound figures are far too low"
    )
    prompt_tokens: int | None = Field(None, description="of the long prompt that the next two are about")
    least_prefill_s: float | None = Field(None, description="null if the card's FLOPS are not known")
    sound_prefill_tok_s: float | None = None
    cache_tokens: int | None = Field(None, description="that the KV cache holds")
    spare_cache_tokens: int | None = Field(None, description="that the free memory could hold besides")
    free_gb: float | None = None
    roomier_cache: int | None = Field(
        None, description="a size to ask for, if one full context does not fit and the memory is there"
    )


@probe()
def speed_ceiling(context: Context, args: CeilingArgs) -> Ceiling:
    """Work out the least time for a decoding step and a prefill, from the model's files and the GPU."""
    api = Api.of_running_server(context)
    try:
        return ceiling_of(placement_of(api), api.serving, args)
    except NoCeilingError as error:
        return Ceiling(why_unknown=str(error))


def ceiling_of(placement: Placement, serving: Serving, args: CeilingArgs) -> Ceiling:
    limits, tokens = placement.limits, long_prompt_tokens(serving)
    ceiling = Ceiling(
        card=limits.card.name,
        bandwidth_gb_s=round(limits.card.bytes_s / 1e9),
        bandwidth_is_from_driver=limits.card.is_from_the_driver,
        step_gb=round(limits.step_bytes(args.concurrency, args.context) / 1e9, 3),
        least_step_s=round(limits.least_step_s(args.concurrency, args.context), 8),
        sound_tok_s=round(limits.sound_tok_s(args.concurrency, args.context), 1),
        is_tight=limits.is_like_the_measured,
        prompt_tokens=tokens,
        cache_tokens=serving.cache_tokens,
    )
    if (least := limits.least_prefill_s(tokens)) and (sound := limits.sound_prefill_s(tokens)):
        ceiling.least_prefill_s, ceiling.sound_prefill_tok_s = round(least, 6), round(tokens / sound, 1)
    if placement.free_bytes is not None:
        ceiling.free_gb = round(placement.free_bytes / 1e9, 1)
        ceiling.spare_cache_tokens = _tokens_in(placement.free_bytes, limits)
        ceiling.roomier_cache = _roomier_cache(serving, ceiling.spare_cache_tokens or 0)
    return ceiling


def _tokens_in(free_bytes: float, limits: Limits) -> int | None:
    a_token = limits.shape.cache_bytes(1, limits.cache_value_bytes, limits.ranks) / limits.stages
    return int(free_bytes / a_token) if a_token else None


def _roomier_cache(serving: Serving, spare: int) -> int | None:
    """Few launches can fill every place with a full context, so only the promise of one is held to.

    Half of the free memory is left for a step's own work.
    """
    held, promised = serving.cache_tokens, serving.context_length
    if not held or not promised or held >= promised or held + spare // 2 < max(promised, 2 * held):
        return None
    return min(held + spare // 2, 2 * promised)
