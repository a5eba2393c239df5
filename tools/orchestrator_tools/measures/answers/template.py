"""Checks on how a chat becomes a prompt. A model may answer easy questions in spite of a wrong template."""

import re

from orchestrator_tools.engines import routes
from orchestrator_tools.engines.http import dig, json_body
from orchestrator_tools.errors import InterruptedStepError, ToolError
from orchestrator_tools.measures.answers.layers import as_prompt, earlier_turn_end, turn_end
from orchestrator_tools.measures.answers.overrides import template_values
from orchestrator_tools.measures.answers.questioner import Questioner, quoted

_CHAT = [
    {"role": "system", "content": "Be kind."},
    {"role": "user", "content": "Hello."},
    {"role": "assistant", "content": "Good day."},
    {"role": "user", "content": "Thanks."},
]
_MESSAGES = ("the system message", "an earlier question", "an earlier reply", "the question")
_MORE_WORDS = " The day is long, and the road is dry."
_MARKS_AND_ROLES = re.compile(r"(?i)<[^<>\s]*>|\[/?\w+\]|\b(system|user|human|assistant|model)\b")
_A_FILE = re.compile(r"/|\.[a-z]\w*$")
FEWEST_WORDS = 3  # of a system prompt


def check_template(ask: Questioner) -> None:
    if foreign := _foreign_markers(ask):
        ask.record("template", False, foreign)
    else:
        _check_nothing_is_dropped(ask)


def holds_system_prompt(ask: Questioner) -> bool:
    """Whether the launch's template tells the model something that the model's own does not.

    One that we cannot read or render may, and so it counts as one that does.
    """
    own = as_prompt(ask.model.chat_template or "", "") if ask.model else None
    for value in template_values(ask.api.server.launch):
        text = _text_of(ask, value)
        prompt = None if text is None else as_prompt(text, "")
        if prompt is None or len(_words(prompt) - _words(own or "")) >= FEWEST_WORDS:
            return True
    return False


def _text_of(ask: Questioner, value: str) -> str | None:
    """A template is given as its text, as a file, or by a name that the engine knows, which has no text."""
    if "{" in value:
        return value.rpartition("chat_template=str:")[2]  # as --override-kv gives it
    launch = ask.api.server.launch
    try:
        return (
            launch.files(ask.api.context.host).read(launch.absolute(value) or value).decode(errors="replace")
        )
    except InterruptedStepError:
        raise
    except ToolError:
        return None if _A_FILE.search(value) else ""


def _words(prompt: str) -> set[str]:
    """Where a script has no spaces, each character counts as a word."""
    return set(re.findall(r"[\u3040-\u9fff]|\w+", _MARKS_AND_ROLES.sub(" ", prompt)))


def _foreign_markers(ask: Questioner) -> str | None:
    route = ask.api.engine.traits.template_route
    own = ask.model.chat_template if ask.model else None
    ending = earlier_turn_end(own)
    is_sure = ask.model and turn_end(own) in ask.model.stop_tokens
    if not (ending and is_sure and route):
        return None
    prompt = dig(json_body(ask.api.post_one(route, {"messages": _CHAT[1:]})), "prompt")
    if not isinstance(prompt, str) or ending in prompt:
        return None
    return f"The model ends each turn with {ending}, and the server writes a chat as {prompt[:80]!r}."


def _check_nothing_is_dropped(ask: Questioner) -> None:
    """A message reaches the model if more words in it make the prompt longer."""
    reply = ask.send(routes.CHAT, ask.chat_body("", messages=_CHAT, max_tokens=1))
    if reply.error or not reply.prompt_tokens:
        why = f"a chat with a system message gets {quoted(reply)}" if reply.error else "no tokens are counted"
        ask.skip(why, "template")
        return
    dropped = [name for at, name in enumerate(_MESSAGES) if _length(ask, at) == reply.prompt_tokens]
    if len(dropped) == len(_MESSAGES) and not _counts_raw_tokens(ask):
        ask.skip("no tokens are counted", "template")
    elif dropped and _MESSAGES[-1] not in dropped and holds_system_prompt(ask):
        ask.skip(f"it has a system prompt of its own, and may leave out {dropped[0]} on purpose", "template")
    elif dropped:
        evidence = (
            f"A chat stays at {reply.prompt_tokens} tokens when words are added to {' or '.join(dropped)}."
        )
        ask.record("template", False, f"{evidence} The model never sees them.")
    else:
        ask.record("template", True, "Every message of a chat reaches the model.")


def _counts_raw_tokens(ask: Questioner) -> bool:
    short, long = (ask.raw(text, max_tokens=1).prompt_tokens for text in ("Hello.", _MORE_WORDS))
    return short != long


def _length(ask: Questioner, lengthened: int) -> int | None:
    messages = [dict(message) for message in _CHAT]
    messages[lengthened]["content"] += _MORE_WORDS
    return ask.send(routes.CHAT, ask.chat_body("", messages=messages, max_tokens=1)).prompt_tokens
