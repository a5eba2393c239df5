"""How the server compares with the best that this model has done on this machine, and with its ceiling."""

from typing import Any

from orchestrator.doctor.seen import Result, Seen
from orchestrator_tools.diagnostics.drift import listed_in

AS_FAST = 0.9  # of the baseline; the rest is noise
FEWEST_CHARACTERS = 48
IN_ONE_PIECE = 0.05  # the time from a reply's first token to its last, over the wait for the first


def is_plain(workload: dict[str, Any]) -> bool:
    """Our own short prompts, one at a time, as a check-up sends them."""
    return kind_of(workload) == kind_of({})


def kind_of(workload: dict[str, Any]) -> list[Any]:
    """Speeds can be compared only if this is equal."""
    differs_by = ("prompts", "prompt_tokens", "temperature")
    return [workload.get("concurrency", 1), *(workload.get(name) or None for name in differs_by)]


def candidates(seen: Seen) -> dict[str, Any] | None:
    """The baselines that a check-up's speed could be held against, as `server_changes` takes them."""
    plain = [each for each in listed_in(seen.brief.earlier) if is_plain(each.get("workload", {}))]
    return plain[0] | {"others": plain[1:]} if plain and not seen.has_given_reference else None


def reference(seen: Seen) -> Result:
    """Empty if there is none of this machine and this model."""
    return seen.latest("server_changes").get("baseline") or {}


def why_not_timed(benchmark: Result) -> str | None:
    """Why its tok/s is not the speed of decoding."""
    if benchmark.get("disturbed"):
        return "other people's requests ran meanwhile"
    if not benchmark.get("tok_s") or sum(map(len, benchmark["texts"])) < FEWEST_CHARACTERS:
        return "its replies are too short to time"
    if arrives_in_one_piece(benchmark):
        return "a streamed reply arrives in one piece, as through a proxy that buffers"
    return None


def arrives_in_one_piece(benchmark: Result) -> bool:
    tokens = benchmark["repeat_with"].get("max_tokens")
    if not (tokens and benchmark["tok_s"]):
        return False
    return bool(tokens / benchmark["tok_s"] < IN_ONE_PIECE * benchmark["ttft_s"])


def speed(seen: Seen) -> float | None:
    """Other work on the host only ever slows a measurement, so the best one counts."""
    return max((each["tok_s"] for each in seen.all("benchmark") if not why_not_timed(each)), default=None)


def speeds(seen: Seen) -> dict[str, float]:
    """Those that were measured."""
    benchmark, is_buffered = seen.latest("benchmark"), any(map(arrives_in_one_piece, seen.all("benchmark")))
    read = {
        "decode_tok_s": speed(seen),
        "prefill_tok_s": None if is_buffered else seen.latest("latency").get("prefill_tok_s"),
        "accept_length": benchmark.get("accept_length") if benchmark.get("drafted_per_step") != 0 else None,
    }
    return {name: value for name, value in read.items() if value}


def has_ceiling(seen: Seen) -> bool:
    return bool(seen.latest("speed_ceiling").get("least_step_s"))


def ceiling_share(seen: Seen) -> float | None:
    """Of the steps a second that the GPU's bandwidth allows."""
    tok_s, tokens_a_step = speed(seen), seen.latest("benchmark").get("accept_length")
    if not (tok_s and tokens_a_step and has_ceiling(seen)):
        return None
    share: float = tok_s / tokens_a_step * seen.latest("speed_ceiling")["least_step_s"]
    return float(f"{share:.3g}") if share <= 1 else None  # more would show that the arithmetic is wrong


def is_far_from_ceiling(seen: Seen) -> bool:
    sound, now = seen.latest("speed_ceiling").get("sound_tok_s"), speed(seen)
    return bool(sound and now and now < sound)


def is_slower(seen: Seen) -> bool:
    then, now = reference(seen).get("tok_s"), speed(seen)
    return bool(then and now and now < AS_FAST * then)
