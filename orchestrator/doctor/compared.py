"""How the server of a check-up stands against its reference."""

from collections.abc import Iterator

from orchestrator.doctor import baseline, past
from orchestrator.doctor.findings import Compared, NotChecked
from orchestrator.doctor.seen import Seen
from orchestrator.transcript.actions import Call
from orchestrator_tools.values.difference import Difference

AS_FAST = 0.8  # of the reference. Two processes are further apart than one is from its own past.
OF_A_JUDGEMENT = {
    "divergence",
    "like",
    "where",
    "likelier",
    "is_clearly_likelier",
    "weight_bits",
    "allowed_for",
}


def compared(seen: Seen) -> Compared | None:
    listed, apart = seen.latest("server_compare"), seen.latest("divergence")
    if seen.against_a_replica and not seen.has_given_reference:
        return Compared.model_validate(seen.against_a_replica)
    if seen.against is None or not listed:
        return None
    found = [*apart.get("differences", []), *listed["differences"]]
    return Compared(
        reference=seen.against.name,
        is_given=seen.against.is_given,
        **{name: apart.get(name) for name in (*OF_A_JUDGEMENT, "passage")},
        pairs=pairs(seen) if seen.against.is_given else _beside_its_past(seen, seen.against.past),
        differences=[Difference.model_validate(each) for each in found],
        sampled_tensors=listed["sampled_tensors"],
    )


def pairs(seen: Seen) -> dict[str, tuple[float, float]]:
    """Each figure that both sides have: ours, and the reference's."""
    ours, theirs = (baseline.speeds(side) for side in (seen, seen.of_the_reference()))
    return {name: (value, theirs[name]) for name, value in ours.items() if name in theirs}


def _beside_its_past(seen: Seen, record: past.Record) -> dict[str, tuple[float, float]]:
    """Shown and not judged, since that may have been another model's speed."""
    now, then = baseline.speed(seen), (past.answer(record, Call(tool="benchmark")) or {}).get("tok_s")
    return {"decode_tok_s": (now, then)} if now and then else {}


def is_behind(seen: Seen) -> bool:
    both = pairs(seen)
    return any(both[name][0] < AS_FAST * both[name][1] for name in both.keys() - {"prefill_tok_s"})


def why_not(seen: Seen) -> str | None:
    """Why the log-probabilities were not compared."""
    apart = seen.latest("divergence")
    if apart.get("agrees") is not None:
        return None
    if error := seen.error("divergence"):
        return error.message[:300]
    if (error := seen.error("model_score")) and error.by == "planner":
        return error.message
    if seen.only_scores:
        return "it embeds or reranks, and has none"
    return apart.get("not_compared") or ("nothing was sent" if not apart else "it has no baseline yet")


def not_checked(seen: Seen) -> Iterator[NotChecked]:
    is_told_elsewhere = seen.only_watched or seen.only_scores or not seen.latest("server_compare")
    if (why := why_not(seen)) and (seen.has_given_reference or not is_told_elsewhere):
        yield NotChecked(what="silent loss of quality", why=why)
    if not seen.has_given_reference:
        return
    for what, why in seen.latest("server_compare").get("not_compared", {}).items():
        yield NotChecked(what=f"{what}, against the reference", why=why)
    if baseline.speed(seen) and "decode_tok_s" not in pairs(seen) and not seen.is_against_model:
        yield NotChecked(what="speed against the reference", why="it was not timed on the same workload")
