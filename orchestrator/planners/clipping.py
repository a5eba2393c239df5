"""Cuts a long result to size, and leaves the handle with which to read on."""

import json
from typing import Any

from orchestrator.views.results import as_text

CLIP = 4000


def serialized(value: dict[str, Any]) -> str:
    return json.dumps(_short_first(value), ensure_ascii=False, separators=(",", ":"))


def whole_text(result: dict[str, Any]) -> str:
    """What `clipped` gives the beginning of."""
    return as_text(_short_first(result))


def _short_first(value: dict[str, Any]) -> dict[str, Any]:
    """So that a clip loses only the end of the longest field."""
    return dict(sorted(value.items(), key=lambda item: max(200, len(json.dumps(item[1])))))


def fair_share(sizes: list[int], room: int) -> int:
    """The most that each result may have, once the short ones have left the others what they do not need."""
    for at, size in enumerate(sorted(sizes)):
        if size > (share := room // (len(sizes) - at)):
            return share
        room -= size
    return CLIP


def cut(text: str, most: int) -> str:
    """At the end of a line or else of a word, if there is one near."""
    if len(text) <= most:
        return text
    ends = (text.rfind(mark, 3 * most // 4, most) for mark in "\n ")
    return text[: next((end + 1 for end in ends if end >= 0), most)]


def clipped(reply: dict[str, Any], most: int = CLIP, event: int | None = None) -> dict[str, Any]:
    """For a model, which reads every result as text, and may have room for very little of it."""
    if len(serialized(reply.get("result", {}))) <= most:
        return reply | ({"error": reply["error"][:most]} if "error" in reply else {})
    return reply | {"result": _beginning(whole_text(reply["result"]), most, reply.get("event", event))}


def in_fields(reply: dict[str, Any], event: int | None) -> dict[str, Any]:
    """For an agent: the fields that fit stay as they are, and the rest become plain text."""
    result = reply.get("result", {})
    short = _short_fields(result)
    if short.keys() == result.keys():
        return reply
    room = max(CLIP // 2, CLIP - len(serialized(short)))
    named = {"clipped_fields": [name for name in result if name not in short]}
    return reply | {"result": short | named | _beginning(long_part(result), room, event)}


def long_part(result: dict[str, Any]) -> str:
    """What `in_fields` turns into text. Of a result that fits, all of it."""
    short = _short_fields(result)
    rest = {name: value for name, value in result.items() if name not in short} or result
    only = next(iter(rest.values())) if len(rest) == 1 else None
    return only if isinstance(only, str) else as_text(rest)


def _short_fields(result: dict[str, Any]) -> dict[str, Any]:
    """Text has less room than structure, since it loses nothing by being cut."""
    sizes = {name: len(json.dumps({name: value}, ensure_ascii=False)) for name, value in result.items()}
    kept, room = set(), 2 * CLIP
    for name in sorted(sizes, key=sizes.__getitem__):
        is_long_text = isinstance(result[name], str) and len(result[name]) > CLIP
        if sizes[name] <= room and not is_long_text:
            kept.add(name)
            room -= sizes[name]
    return {name: value for name, value in result.items() if name in kept}


def _beginning(text: str, most: int, event: int | None) -> dict[str, Any]:
    shown = cut(text, most)
    handle = {"read_more": {"event": event, "offset": len(shown)}} if event and shown != text else {}
    return {"clipped": shown, "characters": len(text), **handle}
