"""Tells sampler from template from weights, by asking the same question in ways that leave one out."""

import math
import re
from collections.abc import Callable
from contextlib import suppress
from datetime import datetime
from typing import Literal

from jinja2.sandbox import ImmutableSandboxedEnvironment

from orchestrator_tools.engines import routes
from orchestrator_tools.engines.http import dig, json_body
from orchestrator_tools.engines.reply import Reply
from orchestrator_tools.measures.answers.questioner import QUESTIONS, TIMEOUT_S, Question, Questioner, quoted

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
# How a question is usually put to a model that has this stop token.
_USUAL_TEMPLATES = {
    "<|im_end|>": "<|im_start|>user\n{}<|im_end|>\n<|im_start|>assistant\n",
    "<|eot_id|>": "<|start_header_id|>user<|end_header_id|>\n\n{}<|eot_id|>"
    "<|start_header_id|>assistant<|end_header_id|>\n\n",
    "<end_of_turn>": "<start_of_turn>user\n{}<end_of_turn>\n<start_of_turn>model\n",
}


def mended_by_neutral_sampling(ask: Questioner) -> str | None:
    reply = _sound(lambda question: ask.chat(question.text, **NEUTRAL))
    return f"With neutral sampling in the request, the reply is {quoted(reply)}." if reply else None


def mended_by_own_template(ask: Questioner) -> str | None:
    template = ask.model.chat_template if ask.model else None
    if not template or not as_prompt(template, "Hello"):
        return None
    reply = _sound(lambda question: ask.raw(as_prompt(template, question.text) or "", **NEUTRAL))
    return f"Sent raw, in the model's own template, it gets {quoted(reply)}." if reply else None


def mended_by_usual_template(ask: Questioner) -> str | None:
    """Only where the template never names the model's stop token, and so may be another model's."""
    template, stop_tokens = _chat_format(ask)
    stop = next((token for token in stop_tokens if token in _USUAL_TEMPLATES), None)
    if template is None or stop is None or stop in template:
        return None
    reply = _sound(lambda question: ask.raw(_USUAL_TEMPLATES[stop].format(question.text), **NEUTRAL))
    return f"Sent raw, in the usual template for {stop}, it gets {quoted(reply)}." if reply else None


def template_is_sound(ask: Questioner) -> bool:
    """Every message reaches the model, and a turn ends with one of the model's stop tokens."""
    template, stop_tokens = _chat_format(ask)
    return ask.verdicts.get("template") is True and turn_end(template) in stop_tokens


def lacks_its_stop_token(ask: Questioner) -> bool:
    template, stop_tokens = _chat_format(ask)
    ending = turn_end(template)
    return ending is not None and ending not in stop_tokens


def _chat_format(ask: Questioner) -> tuple[str | None, list[str]]:
    """The template and the stop tokens, from the model's files or else as llama-server tells."""
    if ask.model:
        return ask.model.chat_template, ask.model.stop_tokens
    template, stop = dig(ask.props, "chat_template"), dig(ask.props, "eos_token")
    if isinstance(template, str) and isinstance(stop, str):
        return template, [stop]
    return None, []


def _sound(send: Callable[[Question], Reply]) -> Reply | None:
    """The reply to the first question, if two in a row are answered right and stop."""
    for question in reversed(QUESTIONS[:2]):
        reply = send(question)
        if not (question.is_answered_in(reply) and reply.finish_reason == "stop"):
            return None
    return reply


def overruled_choice(ask: Questioner) -> str | None:
    """A grammar or a bias that no request can lift shows in the model's own probabilities."""
    body = ask.chat_body(QUESTIONS[0].text, logprobs=True, top_logprobs=1, **NEUTRAL)
    choices = dig(json_body(ask.api.post_one(routes.CHAT, body, timeout_s=TIMEOUT_S)), "choices")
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


def as_prompt(template: str, question: str) -> str | None:
    return _render(template, [_said("user", question)])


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
