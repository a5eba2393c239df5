"""Takes out of a text what says whose machine and whose prompts it is about. Secrets are masked earlier."""

import ipaddress
import re
from collections.abc import Iterable, Iterator
from itertools import groupby
from typing import Any

from orchestrator_tools.crashes.shrinking import PLAIN_TEXT

SHORTEST_PHRASE, SHORTEST_FRAGMENT = 12, 20
_HOME = re.compile(r"(?<![\w.])(?:(?:/[\w.-]+)*/(?:home\d*|Users)/[^/\s'\":]+|/root\b)")
# NVIDIA's packages have versions of four numbers, such as `nvidia-cublas-cu12 12.8.4.1`.
_ADDRESS = re.compile(r"(?:nvidia[\w-]+[ =]+)?(?<![\w.-])(?:\d{1,3}\.){3}\d{1,3}(?!\.?\w)")
_IPV6 = re.compile(r"(?<![\w:])(?:[0-9a-f]{1,4}:){2,7}:?[0-9a-f]{1,4}(?::[0-9a-f]{1,4})*(?![\w:])")
_NAMED_HOST = re.compile(
    r"(?i)(?:[a-z]://(?:[^\s/@]*@)?|\bhost(?:name)?[=:] ?'?|--[\w-]*(?:host|addr|address|rpc)[= ]'?"
    r"|_(?:HOST|ADDR|HOST_IP|PROXY)='?|\bhost +: |\"host(?:name)?\": ?\")([a-z][\w.-]*\w)(?![\w.-]*://)"
)
# Names that only what follows them gives away.
_HOST_BEFORE = re.compile(
    r"(?<![\w./-])(\w[\w.-]*):\d+:\d+(?= \[\d+\] | NCCL |:\d+\])"  # NCCL's and UCX's host:pid:tid
    r"|\b(?:peer|to|from) (\w[\w.-]*)<\d{2,5}>"  # NCCL's peers
    r"|\b(?:to|on|at|of|address) \('?(\w[\w.-]*)'?, \d{2,5}\)"  # torch's and Python's (name, port)
    r"|\[(\w[\w.-]*)\]:\d{2,5}\b"  # c10d's and Gloo's
)
_NO_PROXY = re.compile(r"(?i)\bno_proxy=(?:'([^']*)'|(\S+))")
PUBLIC_DOMAINS = r"huggingface\.co|github\.com|pytorch\.org|vllm\.ai|nvidia\.com"
_PUBLIC = re.compile(rf"(?i)localhost|none|vllm|sglang|llama|(?:.*\.)?(?:{PUBLIC_DOMAINS})")
LEFT_OUT = "[left out]"
_USERS_OWN = {"body", "others", "prompt", "prompts", "questions", "expect", "messages", "text"}
# Any field of a request may hold the user's words, so it is the few that do not which are listed.
_SETTINGS = {"role", "type", "model", "tool_choice", "reasoning_effort", "encoding_format", "detail"}
_MAY_BE_TOKENS = {"prompt", "input", "input_ids", "tokens"}


def without_places(text: str, hosts: Iterable[str], homes: Iterable[str], users: Iterable[str]) -> str:
    """Other hosts are told by how the text names them, as in a URL or after --host."""
    for home in sorted(filter(lambda path: len(path) > 1, homes), key=len, reverse=True):
        text = re.sub(rf"{re.escape(home)}(?![\w.-])", "~", text)
    text = _HOME.sub("~", text)
    names = {*hosts, *_NAMED_HOST.findall(text)}
    names |= {name.partition(".")[0] for name in hosts}
    names |= {"".join(groups) for groups in _HOST_BEFORE.findall(text)}
    for listed in _NO_PROXY.findall(text):
        names |= {name.lstrip("*.").partition(":")[0] for name in re.split(r"[,\s]+", "".join(listed))}
    for name in sorted(filter(_is_private_name, names), key=len, reverse=True):
        # A domain goes with the hosts in it, and a host with its domain.
        whole = rf"(?:[\w-]*\.)*{re.escape(name)}" if "." in name else re.escape(name)
        text = re.sub(rf"(?<![\w.-]){whole}(?![\w-])(?:\.[a-z][\w-]*)*", "HOST", text)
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
    """The text that a person wrote, in a tool's arguments or a run's variables."""
    if isinstance(value, str) and is_prose:
        yield value
    elif isinstance(value, list):
        for item in value:
            yield from prose_in(item, is_prose)
    elif isinstance(value, dict):
        for key, item in value.items():
            if not _is_setting(key, item):
                yield from prose_in(item, is_prose or key in _USERS_OWN)


def without_text(value: Any, key: str = "") -> Any:
    """A request's body with its shape, numbers and settings, and none of its words."""
    if isinstance(value, dict):
        return {name: without_text(item, name) for name, item in value.items()}
    if isinstance(value, list):
        is_tokens = key in _MAY_BE_TOKENS and any(isinstance(item, int) for item in value)
        return LEFT_OUT if is_tokens else [without_text(item, key) for item in value]
    is_text = isinstance(value, str) and value not in ("", PLAIN_TEXT) and not _is_setting(key, value)
    return LEFT_OUT if is_text else value


def _is_setting(key: str, value: Any) -> bool:
    return key in _SETTINGS and isinstance(value, str) and " " not in value


def _is_private_name(name: str) -> bool:
    """Addresses are masked apart. A container that is named after its engine gives nothing away."""
    return any(map(str.isalpha, name)) and not _PUBLIC.fullmatch(name)


def _masked_address(match: re.Match[str]) -> str:
    try:
        address = ipaddress.ip_address(match[0])
    except ValueError:
        return match[0]
    return match[0] if address.is_loopback or address.is_unspecified else "HOST"
