"""How the server compares with its baseline: the best that this model has done on this machine."""

from collections.abc import Iterator
from typing import Any

from orchestrator.doctor.findings import Finding
from orchestrator.doctor.seen import Result, Seen
from orchestrator_tools.diagnostics.drift import listed_in

AS_FAST = 0.9  # of the baseline; the rest is noise
FAR_SLOWER = 2 / 3
FEWEST_CHARACTERS = 48
IN_ONE_PIECE = 0.05  # the time from a reply's first token to its last, over the wait for the first
NEEDED_CORES = 0.75  # of those that the server may use
ACCEPT = "If that is meant, run `orchestrator doctor` with --accept-speed."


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
    return plain[0] | {"others": plain[1:]} if plain else None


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


def is_slower(seen: Seen, share: float = AS_FAST) -> bool:
    then, now = reference(seen).get("tok_s"), speed(seen)
    return bool(then and now and now < share * then)


def findings(seen: Seen) -> Iterator[Finding]:
    earlier, changes = reference(seen), seen.latest("server_changes")
    if not earlier:
        return
    changed = [line for part in ("launch", "software", "commit", "gpus") for line in changes.get(part) or []]
    since = f"Since {earlier['date']}: {'; '.join(changed[:6])}." if changed else ""
    if is_slower(seen):
        yield _slower(seen, earlier, since)
    elif changed:
        claim = "The server has changed since its baseline was taken."
        yield Finding(id="changed-since-baseline", severity="note", claim=claim, evidence=since)


def _slower(seen: Seen, earlier: Result, since: str) -> Finding:
    speeds = f"It decodes {speed(seen):g} tok/s, and did {earlier['tok_s']:g} on {earlier['date']}."
    if seen.brief.accept_speed:
        claim = "This slower speed is now the baseline."
        return Finding(
            id="speed-accepted", severity="note", claim=claim, evidence=f"{speeds} {since}".strip()
        )
    excuse = _excuse(seen)
    return Finding(
        id="slower-than-before",
        severity="fault" if is_slower(seen, FAR_SLOWER) and not excuse else "warning",
        claim="The server is slower than it was.",
        evidence=" ".join(filter(None, [speeds, since, excuse])),
        remedy=ACCEPT,
        playbook="throughput_regression",
        vars={"baseline": earlier["tok_s"]},
    )


def _excuse(seen: Seen) -> str | None:
    """What could make a sound server slower."""
    if seen.by_url:
        return "A URL does not show whether it is the same machine, or what else runs there."
    host = seen.latest("host_inspect")
    if not host:
        return "What else runs on its machine could not be seen."
    competing = list(seen.latest("gpu_inspect").get("busy_others") or [])
    if not _has_cores_to_itself(host, seen.server.get("threads")):
        competing += host["other_load"]
    return f"Meanwhile {'; '.join(competing)}." if competing else None


def _has_cores_to_itself(host: Result, threads: int | None) -> bool:
    """Where it may use only some cores, it is not known which ones the other processes take."""
    if host["spare_cores"] is None or host["cores"] < host["host_cores"]:
        return False
    return bool(host["spare_cores"] >= max(threads or 1, NEEDED_CORES * host["cores"]))
