"""Whether a server cuts a long prompt and says nothing. More words must raise the count, or get an error.

The engines that we know refuse what does not fit, so only a server of another engine is asked.
"""

import math
import secrets
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from orchestrator_tools.engines import routes
from orchestrator_tools.engines.reply import Reply
from orchestrator_tools.measures.answers.questioner import NoAnswerError, Questioner, quoted
from orchestrator_tools.measures.needles import OVERFLOW
from orchestrator_tools.measures.own_prompts import OwnPrompt

Chat = list[dict[str, Any]]

# The names of its checks. A cut that does no known harm passes, and becomes a note.
CUT, WHOLE, SKIPPED = "cut", "whole", "long prompts"

SENTENCE = " The baker painted the wooden gate before breakfast, and went home."
BEYOND = 1.25  # times a limit, to be sure to pass it
USUAL_LIMITS = (1024, 2048, 4096, 8192)
LONGEST_LIMIT = 16_384  # a server that states a longer one is asked as if it had stated none
KEPT = 0.9  # of the tokens that were sent: a server that counts fewer has cut
WELL_BELOW = 1 / 3  # of what is promised
PATIENCE_S = 10  # for one prompt
SAMPLE = 8  # sentences, which fit in any context
TURNS = 32  # so that what is kept of a chat shows the limit to within a turn
RECALL_TOKENS = 1024  # the check of recall may need this many


@dataclass(frozen=True)
class _Ruler:
    """How this server counts a chat of ours."""

    frame: float
    turn: float  # the marks around a message, and its reply
    sentence: float
    seconds_a_token: float

    def sentences_for(self, tokens: float) -> int:
        return max(1, math.ceil(tokens / self.sentence))

    def turns_for(self, tokens: float) -> list[int]:
        """The sentences of each."""
        sentences = self.sentences_for(tokens / TURNS)
        return [sentences] * math.ceil(tokens / (self.turn + sentences * self.sentence))

    def tokens_of(self, turns: list[int]) -> int:
        return round(self.frame + len(turns) * self.turn + sum(turns) * self.sentence)


def check(ask: Questioner, questions: Iterable[OwnPrompt]) -> None:
    if not ask.api.engine.traits.is_standard_only:
        return
    ask.api.context.progress("long prompts")
    try:
        if ruler := _ruler(ask):
            _try_lengths(ask, ruler)
            _try_own(ask, [*questions, *ask.api.context.memory.own_prompts])
    except NoAnswerError as error:
        if not (error.reply.error or "").startswith("timed out"):
            raise
        if CUT not in ask.verdicts:
            ask.skip("a long prompt took too long", SKIPPED)


def _ruler(ask: Questioner) -> _Ruler | None:
    replies = [_send(ask, _chat(turns)) for turns in ([1], [1 + SAMPLE], [1] * (1 + SAMPLE // 2))]
    if refused := next((reply for reply in replies if reply.error), None):
        ask.skip(f"a chat of several turns gets {quoted(refused)}", SKIPPED)
        return None
    short, more_words, more_turns = (reply.prompt_tokens or 0 for reply in replies)
    sentence = (more_words - short) / SAMPLE
    turn = (more_turns - short) / (SAMPLE // 2) - sentence
    if not short or sentence < 1 or turn < 0:
        ask.skip("more words in a short chat do not raise its count of tokens", SKIPPED)
        return None
    return _Ruler(short - turn - sentence, turn, sentence, max(replies[1].seconds, 1e-4) / more_words)


def _try_lengths(ask: Questioner, ruler: _Ruler) -> None:
    """The words go in an older message. To drop that costs a server nothing."""
    stated = ask.api.serving.context_length
    for limit in [stated] if stated and stated <= LONGEST_LIMIT else USUAL_LIMITS:
        one_turn = [ruler.sentences_for(BEYOND * limit)]
        sent, reply = ruler.tokens_of(one_turn), _send(ask, _chat(one_turn))
        if reply.error and (reply.status == 413 or OVERFLOW.search(reply.error)):
            ask.record(WHOLE, True, f"A chat of about {sent} tokens is refused, and not cut.")
            return
        if reply.error or not reply.prompt_tokens:
            ask.skip(f"a chat of about {sent} tokens gets {quoted(reply)}, and no count", SKIPPED)
            return
        if reply.prompt_tokens < KEPT * sent:
            _record_cut(ask, ruler, sent, reply.prompt_tokens)
            return
        ask.record(WHOLE, True, f"A chat of {reply.prompt_tokens} tokens is read whole.")
        if reply.seconds > 2 * PATIENCE_S:  # the next is twice as long, unless it is dropped
            break
    ask.skip("none was sent", f"prompts of over {reply.prompt_tokens} tokens")


def _record_cut(ask: Questioner, ruler: _Ruler, sent: int, counted: int) -> None:
    stated = ask.api.serving.context_length or 0
    trained = ask.api.engine.trained_context(ask.api.post_one, ask.api.serving) or 0
    words = [f"A chat of about {sent} tokens is counted as {counted}, with no error."]
    words += [f"The server states a context of {stated}."] if stated else []
    words += [f"The model was made for {trained}."] if trained else []

    def record(most_kept: int) -> None:
        ask.record(CUT, most_kept >= WELL_BELOW * max(stated, trained), " ".join(words))
        if most_kept < 2 * RECALL_TOKENS and ask.verdicts.get("long") is False:
            ask.skip("the server may have cut the prompt", "long")

    _take_back(ask, WHOLE)
    record(min(sent, stated or sent))  # this much is known, should the next request time out

    # Of many short turns, a server keeps as many as fit. It computes those, so a slow one gets fewer.
    tokens = min(sent, max(BEYOND * RECALL_TOKENS, PATIENCE_S / ruler.seconds_a_token))
    turns = ruler.turns_for(tokens)
    reply = _send(ask, _chat(turns))
    if reply.error or not reply.prompt_tokens:
        return
    if reply.prompt_tokens < KEPT * ruler.tokens_of(turns):
        kept = max(counted, reply.prompt_tokens)
        words.insert(0, f"It cuts at about {kept} tokens.")
        record(kept)
    else:
        words.insert(1, f"One of {reply.prompt_tokens} is read whole.")
        record(min(sent, stated or sent))


def _try_own(ask: Questioner, prompts: list[OwnPrompt]) -> None:
    """Words are added to the oldest message but a system one, which is the first that a server drops."""
    if not prompts:
        return
    longest = max(prompts, key=lambda prompt: len(str(prompt)))
    chat = [_said("user", longest)] if isinstance(longest, str) else longest
    oldest = next(at for at, message in enumerate(chat) if message["role"] not in ("system", "developer"))
    counts = []
    for added in ("", SENTENCE):
        changed = chat[oldest] | {"content": _tag() + added + chat[oldest]["content"]}
        counts.append(_send(ask, [*chat[:oldest], changed, *chat[oldest + 1 :]]).prompt_tokens)
    if counts[0] and counts[0] == counts[1]:
        own = f"Your longest prompt stays at {counts[0]} tokens when words are added, so it is cut."
        _take_back(ask, WHOLE)
        ask.record(CUT, False, f"{own} {ask.evidence.get(CUT, '')}".strip())


def _take_back(ask: Questioner, check: str) -> None:
    ask.verdicts.pop(check, None)
    ask.evidence.pop(check, None)


def _chat(sentences_a_turn: list[int]) -> Chat:
    """It begins anew each time, since some servers do not count the tokens that they have cached."""
    chat: Chat = []
    for sentences in sentences_a_turn:
        chat += [_said("user", SENTENCE * sentences), _said("assistant", "Noted.")]
    chat[0]["content"] = _tag() + chat[0]["content"]
    return [*chat, _said("user", "Thanks.")]


def _tag() -> str:
    return f"[{100_000 + secrets.randbelow(900_000)}]"


def _said(role: str, content: str) -> dict[str, Any]:
    return {"role": role, "content": content}


def _send(ask: Questioner, chat: Chat) -> Reply:
    return ask.send(routes.CHAT, ask.chat_body("", messages=chat, max_tokens=1))
