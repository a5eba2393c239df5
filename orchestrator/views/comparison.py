"""A server beside its reference, in words: how far apart they are, and what differs."""

from itertools import groupby

from orchestrator.doctor.findings import Compared
from orchestrator.views.figures import figure
from orchestrator.views.text import count

GROUPS = {
    "yes": "Can change the answers",
    "maybe": "May matter",
    "sampling": "Changes sampling",
    "no": "Speed or rounding alone",
}
PAIRS = {
    "decode_tok_s": "decoding {:.0f} tok/s against {:.0f}",
    "prefill_tok_s": "prefill {:.0f} tok/s against {:.0f}",
    "accept_length": "accept length {:.1f} against {:.1f}",
}
SIDES = {"reference": "The reference", "server": "This server"}


def is_worth_showing(compared: Compared | None) -> bool:
    """A server that is as it was needs no more than its place among what is fine."""
    if compared is None:
        return False
    return (
        compared.is_given
        or bool(compared.likelier)
        or any(each.matters == "yes" for each in compared.differences)
    )


def how_far(compared: Compared) -> list[str]:
    lines = []
    if compared.divergence is not None:
        where = f" {compared.where}" if compared.where == "everywhere" else f", only {compared.where}"
        opening = (
            f"Divergence {figure(compared.divergence)}{where if compared.likelier else ''}: {compared.like}."
        )
        lines.append(f"{opening} {_likelier(compared)}".strip())
    if compared.allowed_for:
        cost = f"up to {figure(compared.allowed_for)}"
        lines.append(
            f"Its {compared.weight_bits}-bit weights are known to cost {cost}, which is allowed for."
        )
    if compared.passage:
        lines.append(f"Where they part most: {compared.passage[0].lower()}{compared.passage[1:]}")
    if compared.pairs:
        speeds = ", ".join(PAIRS[name].format(*pair) for name, pair in compared.pairs.items())
        lines.append(f"{speeds[0].upper()}{speeds[1:]}.")
    return lines


def _likelier(compared: Compared) -> str:
    if compared.likelier not in SIDES:
        return "Neither finds the fixed texts likelier." if compared.likelier else ""
    doubt = "" if compared.is_clearly_likelier else ", though not beyond doubt"
    return f"{SIDES[compared.likelier]} finds the fixed texts likelier{doubt}."


def by_group(compared: Compared) -> list[tuple[str, list[str]]]:
    """Each difference has this server's value first."""
    in_order = sorted(compared.differences, key=lambda each: list(GROUPS).index(each.matters))
    return [
        (GROUPS[matters], [each.words for each in group])
        for matters, group in groupby(in_order, lambda each: each.matters)
    ]


def sampled(compared: Compared) -> str:
    if not compared.sampled_tensors:
        return ""
    return f"The weights were sampled: a few pieces of each of {count(compared.sampled_tensors, 'tensor')}."
