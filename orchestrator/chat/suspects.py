"""Finds a list of suspects, ranked in tiers, in what the user pasted."""

import re
from dataclasses import dataclass, field
from typing import Any

from orchestrator.planners.experiments import id_for

LONGEST_CLAIM = 500
_RANKS = {  # tried in this order
    "very low|lowest|very unlikely": 4,
    "critical|very high|highest": 0,
    "high|top|most likely|very likely|likely|likeliest|prime|most suspicious": 1,
    "medium|med|mid|moderate|possible|plausible|maybe|less likely": 2,
    "low|unlikely|least likely|long shots?|probably (?:not|fine|innocent)": 3,
}
_SPELLED = {"one": 1, "two": 2, "three": 3, "four": 4, "five": 5, "i": 1, "ii": 2, "iii": 3, "iv": 4, "v": 5}
_NUMBERED = (
    rf"(?:(?:tier|priority|rank)[ #-]*(?P<number>\d\d?|{'|'.join(_SPELLED)}|[a-e])|[tp](?P<short>\d))\b"
)
_KIND = r"(?:[ -](?:risk|priority|probability|likelihood|suspicion|confidence|tier))?"
_NOUN = r"(?: (?:suspects?|causes?|culprits?|patches|changes|candidates))?"
_RANK = rf"(?:{_NUMBERED}|(?P<word>{'|'.join(_RANKS)}){_KIND}){_NOUN}"
_HEADING = re.compile(
    rf"\W*{_RANK}(?:\W*$|\s*\(.*?\)\W*$|\s*(?:\(.*?\))?\s*(?:[:\]|\u2013\u2014]|-\s|\.\s)(?P<rest>.*))", re.I
)
_LOOSE_HEADING = re.compile(rf"\W*(?=tier){_RANK}.*", re.I)
_TAG = re.compile(rf"[(\[]{_RANK}[)\]]\W*$", re.I)
_MARKER = re.compile(r"(?:[-*+\u2013\u2014]\s+|[•◦▪‣·]\s*|(?:\(?(?:\d+(?:\.\d+)?|[a-z])[.):]|#\d+:?)\s+)")
_CHECKBOX = re.compile(r"^\[[ xX]?\]\s*")


@dataclass
class _Line:
    indent: int
    marked: bool
    text: str


@dataclass
class _Section:
    tier: int | None
    beside_heading: str = ""
    lines: list[_Line] = field(default_factory=list)


def find(text: str) -> list[tuple[int, str]]:
    """Each suspect's tier and claim. One suspect, or a list with no ranks, is ordinary talk."""
    found = [pair for section in _sections(text) for pair in _ranked(section)]
    found = [(tier, claim[:LONGEST_CLAIM]) for tier, claim in found if re.search(r"[^\W\d]", claim)]
    shift = any(tier == 0 for tier, _ in found)  # P0, or "critical" above "high"
    return [(tier + shift, claim) for tier, claim in dict.fromkeys(found)] if len(found) > 1 else []


def entries(found: list[tuple[int, str]], known: dict[str, str]) -> list[dict[str, Any]]:
    """For the `hypotheses` function. `known` maps ids to claims: pasting one again only ranks it anew."""
    claims, made = dict(known), []
    for tier, claim in found:
        id = id_for(claim, claims)
        claims[id] = claim
        made.append({"id": id, "claim": claim, "tier": tier})
    return made


def _sections(text: str) -> list[_Section]:
    sections = [_Section(None)]
    for raw in text.lstrip("\ufeff").expandtabs(4).splitlines():
        bare = re.sub(r"\*\*|^__|__$", "", raw[: 4 * LONGEST_CLAIM].strip().lstrip("> "))
        marker = _MARKER.match(bare)
        words = _CHECKBOX.sub("", bare[marker.end() :] if marker else bare)
        if heading := _HEADING.match(words) or _LOOSE_HEADING.match(words):
            sections.append(_Section(_tier(heading), (heading.groupdict().get("rest") or "").strip(" |")))
        elif not marker and raw[:1].strip() and (words.endswith(":") or re.match("#+ ", words)):
            sections.append(_Section(None))  # another heading, such as "Already ruled out:"
        else:
            ruled = not re.search(r"\w", words)
            sections[-1].lines.append(
                _Line(len(raw) - len(raw.lstrip()), bool(marker), "" if ruled else words)
            )
    return sections


def _tier(match: re.Match[str]) -> int:
    if match["word"]:
        return next(tier for words, tier in _RANKS.items() if re.fullmatch(words, match["word"], re.I))
    number = (match["number"] or match["short"]).lower()
    return int(number) if number.isdecimal() else _SPELLED.get(number) or "abcde".find(number) + 1


def _ranked(section: _Section) -> list[tuple[int, str]]:
    if section.tier is not None:
        return [(section.tier, claim) for claim in _claims(section)]
    tagged = [(line.text, _TAG.search(line.text)) for line in section.lines]
    return [(_tier(tag), text[: tag.start()].strip()) for text, tag in tagged if tag]


def _claims(section: _Section) -> list[str]:
    if any(line.marked for line in section.lines):
        return _marked(section.lines)
    paragraph = "\n".join(line.text for line in section.lines)
    below = (paragraph if section.beside_heading else paragraph.lstrip("\n")).partition("\n\n")[0]
    if below.strip() and not (section.beside_heading and below.startswith("\n")):
        return below.strip().split("\n")
    pieces = section.beside_heading.split(";" if ";" in section.beside_heading else ", ")
    a_sentence = ";" not in section.beside_heading and any(len(piece.split()) > 5 for piece in pieces)
    return [section.beside_heading] if a_sentence else [piece.strip() for piece in pieces]


def _marked(lines: list[_Line]) -> list[str]:
    """What is indented under an item belongs to it. Other prose is no suspect."""
    claims: list[str] = []
    depth = None
    for line in filter(lambda line: line.text, lines):
        if depth is not None and line.indent > depth + line.marked:  # " 9." stands over "10."
            claims[-1] += f"{'; ' if line.marked else ' '}{line.text}"
        elif line.marked:
            claims.append(line.text)
            depth = line.indent
        else:
            depth = None
    return claims
