"""Copies a long string with the server's own sampling, and with neutral sampling.

A sampler that punishes repeated runs of tokens spares short answers, and spoils addresses, paths and code.
"""

from typing import Any

from orchestrator_tools.engines.reply import Reply
from orchestrator_tools.measures.answers.layers import NEUTRAL
from orchestrator_tools.measures.answers.questioner import Questioner, quoted

STRINGS = (
    "https://example.org/docs/setup/install-guide/linux.html",
    "/srv/data/reports/march/sales_by_region_final.csv",
    "orders.filter(status=open).sort(date).limit(count)",
)
TOKENS = 28
# Makers recommend these penalties, and a weak model stumbles under them. So they stay as the server has them.
CUSTOMARY = ("repeat_penalty", "repetition_penalty", "presence_penalty")
CONTROL = {name: value for name, value in NEUTRAL.items() if name not in CUSTOMARY}


def check_copying(ask: Questioner) -> None:
    """It fails only where the control copies two strings that the server's own sampling does not."""
    spoiled: list[tuple[str, Reply]] = []
    for text in STRINGS:
        copied, reply = _copy(ask, text)
        if copied:
            ask.record("copies", True, "With the server's own sampling, a long string is copied rightly.")
            return
        if _copy(ask, text, **CONTROL)[0]:
            spoiled.append((text, reply))
        if len(spoiled) == 2:
            _blame(ask, *spoiled[0])
            return
    ask.skip("the model does not copy a long string with neutral sampling either", "copies")


def _blame(ask: Questioner, text: str, reply: Reply) -> None:
    alone = (name for name, value in CONTROL.items() if _copy(ask, text, **{name: value})[0])
    name = next(alone, None)
    ask.spoils_copying = [name] if name else []
    cure = f"{name} {CONTROL[name]}" if name else "neutral sampling"
    evidence = f"At temperature 0 it copies {text!r} as {quoted(reply)}, and rightly with {cure}"
    ask.record("copies", False, f"{evidence} in the request.")


def _copy(ask: Questioner, text: str, **settings: Any) -> tuple[bool, Reply]:
    reply = ask.raw(f"Original: {text}\nCopy: {text}\nCopy:", max_tokens=TOKENS, **settings)
    said = reply.text.strip()
    is_cut_by_us = reply.finish_reason == "length" and len(said) >= TOKENS and text.startswith(said)
    return said.startswith(text) or is_cut_by_us, reply
