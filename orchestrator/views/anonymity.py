"""Takes out of a text what says whose machine and whose prompts it is about. Secrets are masked earlier."""

import ipaddress
import re
from collections.abc import Iterable, Iterator
from itertools import groupby
from typing import Any

SHORTEST_PHRASE, SHORTEST_FRAGMENT = 12, 20
_HOME = re.compile(r"(?<![\w.])(?:(?:/[\w.-]+)*/(?:home\d*|Users)/[^/\s'\":]+|/root\b)")
# NVIDIA's packages have versions of four numbers, such as `nvidia-cublas-cu12 12.8.4.1`.
_ADDRESS = re.compile(r"(?:nvidia[\w-]+[ =]+)?(?<![\w.-])(?:\d{1,3}\.){3}\d{1,3}(?!\.?\w)")
_IPV6 = re.compile(r"(?<![\w:])(?:[0-9a-f]{1,4}:){2,7}:?[0-9a-f]{1,4}(?::[0-9a-f]{1,4})*(?![\w:])")
_NAMED_HOST = re.compile(
    r"(?i)(?:[a-z]://(?:[^\s/@]*@)?|\bhost(?:name)?[=:] ?'?|--[\w-]*(?:host|addr|address|rpc)[= ]'?"
    r"|_(?:HOST|ADDR|HOST_IP)='?)([a-z][\w.-]*\w)(?![\w.-]*://)"
)
_PUBLIC = re.compile(
    r"(?i)localhost|none|vllm|sglang|llama|(?:.*\.)?(?:huggingface\.co|github\.com|pytorch\.org|vllm\.ai|nvidia\.com)"
)
_PROSE_KEYS = {"content", "prompt", "prompts", "input", "text", "query", "documents", "description", "system"}


def without_places(text: str, hosts: Iterable[str], homes: Iterable[str], users: Iterable[str]) -> str:
    """Other hosts are told by how the text names them, as in a URL or after --host."""
    for home in sorted(filter(lambda path: len(path) > 1, homes), key=len, reverse=True):
        text = re.sub(rf"{re.escape(home)}(?![\w.-])", "~", text)
    text = _HOME.sub("~", text)
    names = {*hosts, *_NAMED_HOST.findall(text)}
    names |= {name.partition(".")[0] for name in hosts}
    for name in sorted(filter(_is_private_name, names), key=len, reverse=True):
        text = re.sub(rf"(?<![\w.-]){re.escape(name)}(?![\w-])", "HOST", text)
    for user in set(users) - {"root", ""}:
        text = re.sub(rf"(?<![\w.-]){re.escape(user)}(?=[@)])|(?<=/){re.escape(user)}(?=/)", "USER", text)
    return _IPV6.sub(_masked_address, _ADDRESS.sub(_masked_address, text))


def without_prompts(text: str, prompts: Iterable[str]) -> str:
    """An error may quote a prompt in part: a whole phrase of it, or a longer piece that is cut anywhere."""
    prompts = list(prompts)
    hidden: set[int] = set()
    for prompt in prompts:
        phrases = {prompt, *re.split(r"[\n.!?;:,\"'\\]+", prompt)}
        for phrase in filter(
            lambda each: len(each) >= SHORTEST_PHRASE and each in text, map(str.strip, phrases)
        ):
            hidden.update(at for found in re.finditer(re.escape(phrase), text) for at in range(*found.span()))
    pieces = {text[at : at + SHORTEST_FRAGMENT] for at in range(len(text))}
    quoted = {
        piece
        for prompt in prompts
        for at in range(len(prompt) - SHORTEST_FRAGMENT + 1)
        if (piece := prompt[at : at + SHORTEST_FRAGMENT]) in pieces and sum(map(str.isalnum, piece)) > 10
    }
    for at in range(len(text)):
        if text[at : at + SHORTEST_FRAGMENT] in quoted:
            hidden.update(range(at, at + SHORTEST_FRAGMENT))
    runs = groupby(range(len(text)), hidden.__contains__)
    return "".join("[prompt text]" if hide else "".join(text[at] for at in run) for hide, run in runs)


def prose_in(value: Any, is_prose: bool = False) -> Iterator[str]:
    """The text that a person wrote, in a request or a list of prompts."""
    if isinstance(value, str) and is_prose:
        yield value
    elif isinstance(value, list):
        for item in value:
            yield from prose_in(item, is_prose)
    elif isinstance(value, dict):
        for key, item in value.items():
            yield from prose_in(item, key in _PROSE_KEYS)


def _is_private_name(name: str) -> bool:
    """Addresses are masked apart. A container that is named after its engine gives nothing away."""
    return any(map(str.isalpha, name)) and not _PUBLIC.fullmatch(name)


def _masked_address(match: re.Match[str]) -> str:
    try:
        address = ipaddress.ip_address(match[0])
    except ValueError:
        return match[0]
    return match[0] if address.is_loopback or address.is_unspecified else "HOST"
