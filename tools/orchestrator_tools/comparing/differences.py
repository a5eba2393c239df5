"""What differs between two descriptions, whether it can matter, and what could not be compared."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any, Literal

from orchestrator_tools.comparing import bearing
from orchestrator_tools.comparing.bearing import MOST_FIRST
from orchestrator_tools.comparing.description import Description, Values
from orchestrator_tools.engines.settings import cache_bits
from orchestrator_tools.models.config import ALWAYS_STATED, same
from orchestrator_tools.models.sketch import Group, Sketch, short_name
from orchestrator_tools.values.difference import Bearing, Difference, Kind

Side = Literal["server", "reference"]
OF_THE_FILES = ("model", "tensors", "metadata")
OF_THE_LAUNCH = ("flag", "variable")
OTHER_VALUES = "other values"
COARSE_BITS = 6.5  # a weight. With more than this, rounding alone gives no real divergence.


def differences(reference: Description, server: Description) -> list[Difference]:
    """Those that matter most come first."""
    found = list(_in_model(reference, server))
    if reference.adapters is not None and server.adapters is not None:
        found += _each(
            "adapters", "yes", *({"adapters": side.adapters or None} for side in (reference, server))
        )
    if reference.engine == server.engine:
        launch = [
            *_in_flags(reference, server),
            *_each("variable", None, reference.environment, server.environment),
        ]
        found += launch + [each for each in _in_settings(reference, server) if not _is_told_by(each, launch)]
        found += _each("edit", "yes", reference.edits, server.edits)
        found += _each("software", "maybe", *_known_to_both(reference.packages, server.packages))
        sampling = _each("sampling", "sampling", reference.sampling, server.sampling)
        found += [each for each in sampling if not _is_told_by(each, launch)]
    else:
        found += _in_settings(reference, server)
    found += _each("software", "maybe", *_known_to_both(_build(reference), _build(server)))
    found += _each("hardware", "maybe", _cards(reference), _cards(server))
    return sorted(found, key=lambda each: MOST_FIRST.index(each.matters))


def in_sampling(found: list[Difference]) -> list[str]:
    """In words. Another seed draws from the same odds."""
    return [each.words for each in found if each.matters == "sampling" and "seed" not in each.what]


def not_compared(reference: Description, server: Description) -> dict[str, str]:
    """Each part, with the reason."""
    found, sides = {}, {"the reference": reference, "this server": server}
    for name, side in sides.items():
        if side.arguments is None:
            found["the launch, the source, the cards and the model's files"] = f"{name} has only a URL"
        elif side.model is None:
            found["the model's files"] = f"on {name}, {side.why_no_model}"
        elif not any(group.samples for group in side.model.groups.values()):
            found["the tensors' content"] = f"that of {name} could not be sampled"
    if reference.engine != server.engine:
        found["the launch and the source"] = "the engines differ"
    elif (reference.edits is None) != (server.edits is None) and None not in (
        reference.arguments,
        server.arguments,
    ):
        found["edits to the source"] = "those of one side cannot be listed, or were made after it started"
    if reference.model and server.model and reference.model.is_gguf != server.model.is_gguf:
        found["the tensors one by one"] = "the two formats name them differently"
    return found


def is_another_model(reference: Description, server: Description) -> bool | None:
    """Of another size or design, and not just other weights."""
    if reference.model and server.model:
        return not reference.model.is_same_design(server.model)
    widths = [[side.card.get(name) for name in ("n_embd", "n_vocab")] for side in (reference, server)]
    return widths[0] != widths[1] if all(map(all, widths)) else None


def has_coarse_weights(side: Description, other: Description) -> bool:
    """Few enough bits to explain a real divergence, and fewer than the other side's."""
    bits = _bits_a_weight(side, other)
    return bits is not None and bits[0] < min(COARSE_BITS, 0.95 * bits[1])


def has_coarse_cache(side: Description, other: Description, under_bits: int) -> bool:
    bits = [cache_bits(each.settings.get("cache_type")) or 16 for each in (side, other)]
    return bits[0] < min(bits[1], under_bits)


def departs(side: Description, other: Description) -> bool:
    """Whether it overrides the model, or edits the engine, where the other does not or does so otherwise."""
    chosen = (each for each in differences(other, side) if each.kind in (*OF_THE_LAUNCH, "edit"))
    return any(
        each.matters == "yes" and "cache" not in each.what.lower() and each.server is not None
        for each in chosen
    )


def _bits_a_weight(*sides: Description) -> list[float] | None:
    """Packed weights hide their number, so the larger count serves for both."""
    sizes = [side.model.size_bytes if side.model else side.card.get("size") for side in sides]
    counts = [side.model.parameters if side.model else side.card.get("n_params") for side in sides]
    if not all([*sizes, *counts]) or is_another_model(*sides):
        return None
    return [8 * size / max(filter(None, counts)) for size in filter(None, sizes)]


def _each(
    kind: Kind, matters: Bearing | None, theirs: Values | None, ours: Values | None
) -> list[Difference]:
    if theirs is None or ours is None:
        return []
    return [
        Difference(
            what=name,
            reference=theirs.get(name),
            server=ours.get(name),
            kind=kind,
            matters=matters or bearing.of(name) or "no",
        )
        for name in sorted(theirs.keys() | ours.keys())
        if not same(theirs.get(name), ours.get(name))
    ]


def _known_to_both(theirs: Values | None, ours: Values | None) -> list[Values]:
    shared = [
        name
        for name in theirs or {}
        if (theirs or {})[name] is not None and (ours or {}).get(name) is not None
    ]
    return [{name: (side or {})[name] for name in shared} for side in (theirs, ours)]


def _in_flags(reference: Description, server: Description) -> Iterator[Difference]:
    """A file is compared by what it holds, wherever it lies."""
    if reference.arguments is None or server.arguments is None:
        return
    theirs, ours = reference.arguments, server.arguments
    for each in _each("flag", None, theirs | reference.files, ours | server.files):
        each.reference, each.server = theirs.get(each.what), ours.get(each.what)
        has_content = each.what in reference.files or each.what in server.files
        are_places = all(bearing.names_a_place(each.what, value) for value in (each.reference, each.server))
        if has_content or not are_places:
            yield each


def _in_settings(reference: Description, server: Description) -> list[Difference]:
    found = _each("setting", None, *_known_to_both(reference.settings, server.settings))
    return [
        each
        for each in found
        if reference.engine == server.engine or each.what == "context_length" or _in_bits(each)
    ]


def _in_bits(setting: Difference) -> bool:
    """Engines spell the same cache differently."""
    return setting.what == "cache_type" and cache_bits(setting.reference) != cache_bits(setting.server)


def _is_told_by(each: Difference, launch: list[Difference]) -> bool:
    """A flag shows again as the setting that it sets."""

    def is_in(flag: Any, setting: Any) -> bool:
        try:
            return flag is not None and same(float(flag), float(setting))
        except (TypeError, ValueError):
            return flag is not None and str(flag) in str(setting).split("/")

    kin = [flag for flag in launch if flag.matters == each.matters]
    return any(is_in(flag.server, each.server) or is_in(flag.reference, each.reference) for flag in kin)


def _build(side: Description) -> Values:
    return {
        "engine": f"{side.engine} {side.version or ''}".strip(),
        "commit": side.commit and side.commit[:12],
    }


def _cards(side: Description) -> Values | None:
    if side.arguments is None or side.identity is None:
        return None
    names = [card["name"] for card in side.gpus or []]
    cards = ", ".join(f"{names.count(name)} of {name}" for name in dict.fromkeys(names))
    return {"cards": cards or None, "driver": side.gpus[0].get("driver") if side.gpus else None}


def _in_model(reference: Description, server: Description) -> Iterator[Difference]:
    theirs, ours = reference.model, server.model
    if theirs is None or ours is None:
        told = _known_to_both(
            *(
                {"parameters": s.card.get("n_params"), "bytes of weights": s.card.get("size")}
                for s in (reference, server)
            )
        )
        yield from _each("model", "yes", *told)
    elif not theirs.is_same_design(ours):
        yield from _each("model", "yes", {"the model": theirs.design}, {"the model": ours.design})
    elif theirs.is_gguf != ours.is_gguf:
        yield from _each("tensors", "yes", *({"tensors": _tally(_types(side))} for side in (theirs, ours)))
        names = theirs.settings.keys() & ours.settings.keys() | set(ALWAYS_STATED)
        yield from _each(
            "metadata", "yes", *({name: side.settings.get(name) for name in names} for side in (theirs, ours))
        )
    else:
        yield from _in_tensors(theirs, ours)
        yield from _each("metadata", "yes", theirs.settings, ours.settings)


def _types(model: Sketch) -> dict[str, int]:
    counts: dict[str, int] = defaultdict(int)
    for group in model.groups.values():
        for name, count in group.types.items():
            counts[name] += count
    return counts


def _in_tensors(theirs: Sketch, ours: Sketch) -> Iterator[Difference]:
    """Groups that differ in the same way share a line."""
    alike: dict[tuple[str, str | None, str | None], list[str]] = defaultdict(list)
    for pattern in sorted(theirs.groups.keys() | ours.groups.keys()):
        if change := _in_group(theirs.groups.get(pattern), ours.groups.get(pattern)):
            alike[change].append(short_name(pattern))
    for (which, reference, server), names in alike.items():
        what = f"{which} {', '.join(names)}".strip()
        yield Difference(what=what, reference=reference, server=server, kind="tensors", matters="yes")


def _in_group(theirs: Group | None, ours: Group | None) -> tuple[str, str | None, str | None] | None:
    """Which of its tensors, and what they are on each side."""
    if theirs is None or ours is None:
        return "", _tally(theirs.types) if theirs else None, _tally(ours.types) if ours else None
    every = f"all {ours.count}" if ours.count > 1 else ""
    if theirs.types != ours.types:
        is_whole = not theirs.types.keys() & ours.types.keys()
        return every if is_whole else "some", _tally(theirs.types), _tally(ours.types)
    if theirs.shapes != ours.shapes:
        return every, _tally(theirs.shapes), _tally(ours.shapes)
    sampled = theirs.samples.keys() & ours.samples.keys()
    other = sorted((n for n in sampled if theirs.samples[n] != ours.samples[n]), key=lambda n: (len(n), n))
    if not other:
        return None
    if len(other) == len(sampled):
        which = every if len(sampled) == ours.count else f"all {len(sampled)} sampled"
    else:
        which = (
            f"number {', '.join(other)} of" if len(other) <= 4 else f"{len(other)} of {len(sampled)} sampled"
        )
    return which, "its own", OTHER_VALUES


def _tally(counts: dict[str, int]) -> str:
    if len(counts) == 1:
        return next(iter(counts))
    return " and ".join(
        f"{count} {name}" for name, count in sorted(counts.items(), key=lambda each: -each[1])
    )
