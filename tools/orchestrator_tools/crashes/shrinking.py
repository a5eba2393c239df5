"""Makes a failing request smaller. It sends nothing itself.

A request that the server survives is cut down. One that may kill it is grown from nothing instead, since
each failure then costs a restart and each pass is free.
"""

from collections.abc import Callable, Iterator
from copy import deepcopy
from itertools import combinations, islice
from typing import Any

from orchestrator_tools.engines.routes import GENERATING, LIMITS, Body
from orchestrator_tools.search.halving import smallest

PLAIN_TEXT = "Hello"
FEW_TOKENS = 8
MOST_GROWN, MOST_PAIRS = 120, 60
LENGTH_STEPS = 6
LONG_TEXT = 200
_INPUTS = ("messages", "prompt", "input", "text", "content", "query", "documents", "input_ids", "tokens")
# Without these a request is malformed, and would not show whether a fix works.
_NEEDED = {*_INPUTS, "model", "role", "type", "function", "name", "image_url", "url", "tool_call_id"}
_PROSE = {"content", "prompt", "input", "text", "query", "documents", "description", "system"}

Fails = Callable[[Body], bool | None]
"""Whether this request fails as the whole one did. None: it fails in another way."""
Place = tuple[str | int, ...]


def grown(path: str, body: Body) -> Iterator[Body]:
    """Parts of a request, the smallest first: no part, each alone, in pairs, and then more and more."""
    plain = {name: _plain(body[name]) for name in _INPUTS if name in body}
    bare = _with_few_tokens(path, plain | ({"model": body["model"]} if "model" in body else {}))
    parts: list[Body] = []
    for name, value in body.items():
        if name == "sampling_params" and isinstance(value, dict):
            parts += [{name: {key: each}} for key, each in value.items()]
        elif name == "tools" and isinstance(value, list):
            parts += [*({name: [tool]} for tool in value[:8]), {name: value}]
        elif name not in (*_INPUTS, "model"):
            parts.append({name: value})
    inputs = [{name: each} for name in _INPUTS if name in body for each in _longer_and_longer(body[name])]
    steps = [bare, *(_merged(bare, part) for part in [*parts, *inputs])]
    pairs = combinations([*parts, {name: body[name] for name in plain}], 2)
    steps += [_merged(_merged(bare, one), other) for one, other in islice(pairs, MOST_PAIRS)]
    together = bare
    for part in parts:
        steps.append(together := _merged(together, part))
    distinct = [step for at, step in enumerate(steps) if step not in steps[:at] and step != body]
    return iter(distinct[:MOST_GROWN])


def cut_down(path: str, body: Body, fails: Fails) -> Body:
    """The fewest fields, tools, messages and characters that still fail."""
    if fails(short := _with_few_tokens(path, body)):
        body = short  # so that the trials which pass are quick
    return _cut(body, (), fails)


def what_matters(path: str, body: Body) -> list[str]:
    """The fields of a shrunk request that a plain one lacks."""
    bare = next(grown(path, body), body)
    settings = {**body, **_sampling(body)}
    plain = {**bare, **_sampling(bare)}
    return [
        name for name, value in settings.items() if plain.get(name) != value and name != "sampling_params"
    ]


def optional_fields(body: Body) -> list[str]:
    """Those that a request can do without. A limit is not one: without it the reply might never end."""
    return [name for name in body if name not in _NEEDED and name not in LIMITS]


def with_plain_texts(body: Body) -> Body:
    return dict(_with_texts(body, "", lambda text: PLAIN_TEXT if text else text))


def with_shorter_texts(body: Body, share: int) -> Body:
    """Each long text keeps its end, where the question usually is."""
    return dict(_with_texts(body, "", lambda text: text[-max(len(text) // share, LONG_TEXT) :]))


def _with_texts(value: Any, name: str, change: Callable[[str], str]) -> Any:
    if isinstance(value, dict):
        return {key: _with_texts(each, key, change) for key, each in value.items()}
    if isinstance(value, list):
        return [_with_texts(each, name, change) for each in value]
    return change(value) if isinstance(value, str) and name in _PROSE else value


def _cut(body: Body, place: Place, fails: Fails) -> Body:
    value = _at(body, place)
    if isinstance(value, str):
        name = next(key for key in reversed(place) if isinstance(key, str))
        if name == "arguments" and value != "{}" and fails(empty := _replaced(body, place, "{}")):
            return empty
        return _shortened(body, place, fails) if name in _PROSE else body
    if not isinstance(value, dict | list) or not value:
        return body

    def keeping(kept: list[Any]) -> Body:
        if isinstance(value, list):
            return _replaced(body, place, [value[at] for at in kept])
        return _replaced(
            body, place, {key: value[key] for key in value if key in kept or key not in optional}
        )

    if isinstance(value, list):
        optional: list[Any] = list(range(len(value)))
        fewest = optional[-1:]  # a chat must end with its last message
    else:
        own_limits = [key for key in LIMITS if value.get(key) == FEW_TOKENS]
        optional = [key for key in value if key not in _NEEDED and key not in own_limits]
        fewest = []
    if optional != fewest:
        kept = fewest if fails(keeping(fewest)) else smallest(optional, lambda part: fails(keeping(part)))
        body = keeping(kept)
    remaining = _at(body, place)
    for key in list(remaining) if isinstance(remaining, dict) else range(len(remaining)):
        body = _cut(body, (*place, key), fails)
    return body


def _shortened(body: Body, place: Place, fails: Fails) -> Body:
    text = _at(body, place)
    if text == PLAIN_TEXT:
        return body
    if fails(plain := _replaced(body, place, PLAIN_TEXT)):
        return plain
    too_short, enough = 0, len(text)
    for _ in range(LENGTH_STEPS):
        if enough - too_short < 2:
            break
        middle = (too_short + enough) // 2
        if fails(_replaced(body, place, text[:middle])):
            enough = middle
        else:
            too_short = middle
    return _replaced(body, place, text[:enough])


def _plain(value: Any) -> Any:
    if isinstance(value, list) and value and isinstance(value[0], dict):
        return [{"role": "user", "content": PLAIN_TEXT}]
    if isinstance(value, list):
        return [_plain(each) for each in value[:1]]
    return PLAIN_TEXT if isinstance(value, str) else value


def _longer_and_longer(value: Any) -> list[Any]:
    if isinstance(value, str):
        return [value[: len(value) // share] for share in (16, 4, 2) if len(value) >= 100 * share] + [value]
    if not (isinstance(value, list) and value and isinstance(value[-1], dict)):
        return [value]
    last = value[-1]
    alone = [[last | {"content": text}] for text in _longer_and_longer(last.get("content"))]
    return [*alone, *(value[-count:] for count in (3, 7, 15) if count < len(value)), value]


def _with_few_tokens(path: str, body: Body) -> Body:
    if path not in GENERATING:
        return body
    outer, _, name = GENERATING[path].rpartition(".")
    name = next((limit for limit in LIMITS if limit in body), name)
    return _merged(body, {outer: {name: FEW_TOKENS}} if outer else {name: FEW_TOKENS})


def _sampling(body: Body) -> Body:
    found = body.get("sampling_params")
    return found if isinstance(found, dict) else {}


def _merged(body: Body, part: Body) -> Body:
    sampling = _sampling(body) | _sampling(part)
    return body | part | ({"sampling_params": sampling} if sampling else {})


def _at(body: Any, place: Place) -> Any:
    for key in place:
        body = body[key]
    return body


def _replaced(body: Body, place: Place, value: Any) -> Body:
    if not place:
        return dict(value)
    copy = deepcopy(body)
    _at(copy, place[:-1])[place[-1]] = value
    return copy
