"""Tells sampler from template from weights, by asking the same question in ways that leave one out."""

import math
import re
from collections.abc import Callable
from contextlib import suppress
from datetime import datetime
from typing import Literal

from jinja2.sandbox import ImmutableSandboxedEnvironment

from orchestrator_tools.engines.base import json_body
from orchestrator_tools.engines.replies import dig
from orchestrator_tools.measures.answers.questioner import QUESTIONS, TIMEOUT_S, Question, Questioner, quoted
from orchestrator_tools.server import routes
from orchestrator_tools.server.reply import Reply

Layer = Literal["sampler", "template", "format", "weights"]
"""`template` is the one in force, and `format` the model's own template and stop tokens."""

# Each engine ignores the names that are another's.
NEUTRAL = {
    "repeat_penalty": 1,
    "repetition_penalty": 1,
    "presence_penalty": 0,
    "frequency_penalty": 0,
    "dry_multiplier": 0,
    "xtc_probability": 0,
    "mirostat": 0,
    "typical_p": 1,
    "logit_bias": {},
    "ignore_eos": False,
}
FAR_LESS_LIKELY = 1  # in log-probability
_MARK = "REPLY-GOES-HERE"


def around_the_model(ask: Questioner) -> tuple[Layer, str] | None:
    """For a server whose greedy replies are wrong or endless. Returns the layer, and how it showed."""
    if reply := _sound(lambda question: ask.chat(question.text, **NEUTRAL)):
        return "sampler", f"With neutral sampling in the request, the reply is {quoted(reply)}."
    template = ask.model.chat_template if ask.model else None
    if template and _render(template, [_said("user", "Hello")]):

        def in_own_template(question: Question) -> Reply:
            return ask.raw(_render(template, [_said("user", question.text)]) or "", **NEUTRAL)

        if reply := _sound(in_own_template):
            return "template", f"Sent raw, in the model's own template, it gets {quoted(reply)}."
    if overruled := _overruled_choice(ask):
        return "sampler", overruled
    return None


def in_the_model(ask: Questioner) -> tuple[Layer, str]:
    """Once the sampler and the template in force are cleared, and a long prompt has been tried."""
    if ask.verdicts.get("long") is False:
        return "weights", "Raw text with no template fails too."
    if ask.verdicts.get("right") or ask.verdicts.get("long") or _finishes_sentences(ask):
        return "format", "The model itself works: it continues plain text rightly."
    return "weights", "Raw text with no template and neutral sampling fails too."


def _sound(send: Callable[[Question], Reply]) -> Reply | None:
    """The reply to the first question, if two in a row are answered right and stop."""
    for question in reversed(QUESTIONS[:2]):
        reply = send(question)
        if not (question.is_answered_in(reply) and reply.finish_reason == "stop"):
            return None
    return reply


def _overruled_choice(ask: Questioner) -> str | None:
    """A grammar or a bias that no request can lift shows in the model's own probabilities."""
    body = ask.chat_body(QUESTIONS[0].text, logprobs=True, top_logprobs=1, **NEUTRAL)
    choices = dig(json_body(ask.api.post([(routes.CHAT, body)], timeout_s=TIMEOUT_S)[0]), "choices")
    with suppress(IndexError, KeyError, TypeError):  # it may give no probabilities, as under speculation
        for written in choices[0]["logprobs"]["content"]:
            likeliest = written["top_logprobs"][0]
            if likeliest["logprob"] - written["logprob"] > FAR_LESS_LIKELY:
                wanted = repr(likeliest["token"]) if likeliest["token"] else "to stop"
                return (
                    f"At temperature 0 the model chose {wanted} ({math.exp(likeliest['logprob']):.0%}), "
                    f"and the server wrote {written['token']!r}."
                )
    return None


def _finishes_sentences(ask: Questioner) -> bool:
    return sum(each.is_answered_in(ask.raw(each.stem, max_tokens=12, **NEUTRAL)) for each in QUESTIONS) >= 2


def turn_end(template: str | None) -> str | None:
    """The special token with which, by its template, the model ends a reply."""
    token = _after_reply(template, [])
    # In the harmony format <|end|> only parts messages, and some templates write it after the last one too.
    return "<|return|>" if token == "<|end|>" and "<|channel|>final" in (template or "") else token


def earlier_turn_end(template: str | None) -> str | None:
    """The one that a template puts after a reply in a chat that goes on. It need not be a stop token."""
    return _after_reply(template, [_said("user", "Thanks")])


def _after_reply(template: str | None, later: list[dict[str, str]]) -> str | None:
    chat = [_said("user", "Hello"), _said("assistant", _MARK), *later]
    after = (_render(template, chat, prompting=bool(later)) or "").partition(_MARK)[2] if template else ""
    token = re.match(r"\s*(<[^<>]+>)", after)
    return token[1] if token else None


def _said(role: str, content: str) -> dict[str, str]:
    return {"role": role, "content": content}


def _render(template: str, messages: list[dict[str, str]], prompting: bool = True) -> str | None:
    """The engine adds the start token to a raw prompt itself."""
    jinja = ImmutableSandboxedEnvironment(
        trim_blocks=True, lstrip_blocks=True, extensions=["jinja2.ext.loopcontrols"]
    )
    names = {
        "bos_token": "",
        "eos_token": "",
        "enable_thinking": False,
        "strftime_now": datetime.now().strftime,
    }
    try:
        return jinja.from_string(template).render(messages=messages, add_generation_prompt=prompting, **names)
    except Exception:  # a template is somebody else's program, and may fail in any way
        return None
