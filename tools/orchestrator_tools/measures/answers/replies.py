"""Checks on plain replies. Each fails only on evidence that a weak model does not give."""

import random
import re
from itertools import cycle, islice
from typing import Any

from orchestrator_tools.engines import routes
from orchestrator_tools.engines.reply import Reply, read_reply
from orchestrator_tools.measures import needles
from orchestrator_tools.measures.answers.layers import NEUTRAL, lacks_its_stop_token
from orchestrator_tools.measures.answers.overrides import SHORT_REPLY_TOKENS
from orchestrator_tools.measures.answers.questioner import (
    QUESTIONS,
    TURNED_AWAY,
    Question,
    Questioner,
    is_thinking,
    quoted,
)
from orchestrator_tools.measures.garbage import is_garbage

SAMPLED_TRIES, SAMPLED_TOKENS = 8, 24
LONG_WINDED_TOKENS = 192  # a model may say this much, though it is asked to be brief
NEAR_CHARACTERS, SHORT_CHARACTERS, LONG_CHARACTERS = 120, 300, 3000
OPEN_ENDED = ("My favourite word is", "Yesterday I saw a")
CODES = ("48213", "70956", "31684")
CUSTOMARY_PENALTIES = NEUTRAL | {"repeat_penalty": 1.2, "repetition_penalty": 1.2, "presence_penalty": 1}
_SPECIAL_TOKEN = re.compile(r"<[|\uff5c][\w▁-]+[|\uff5c]>|</s>|<(end|start)_of_turn>|<eos>|\[/?INST\]")


def check_greedy(ask: Questioner) -> list[Reply]:
    """Whether easy questions get right answers that stop, with no token of the template in them."""
    replies = [ask.chat(question.text) for question in QUESTIONS]
    asked = list(zip(QUESTIONS, replies, strict=True))
    unfinished = [reply for reply in replies if reply.finish_reason == "length"]
    wrong = [(question, reply) for question, reply in asked if not question.is_answered_in(reply)]
    ask.known = [question for question, reply in asked if question.is_answered_in(reply)]
    ask.wrote_garbage = sum(map(is_garbage, replies)) > len(replies) / 2
    if any(map(is_thinking, unfinished)):
        ask.skip(f"the model was still thinking after {ask.limit} tokens", "stops")
        if len(wrong) > 2:
            ask.skip(ask.not_checked["stops"], "right")
    elif not any(reply.error for reply in replies):
        example = f", as in {quoted(unfinished[0])}" if unfinished else ""
        evidence = f"{len(unfinished)} of 4 brief answers ran to the limit of {ask.limit} tokens{example}."
        ask.record("stops", len(unfinished) < 3 or _stops_later(ask, asked), evidence)
    if "right" not in ask.not_checked:
        example = f" {wrong[0][0].text.partition('?')[0]}? {quoted(wrong[0][1])}" if wrong else ""
        evidence = f"{4 - len(wrong)} of 4 easy questions were answered right at temperature 0.{example}"
        ask.record("right", len(wrong) <= 2, evidence)
    if ask.verdicts.get("right") and ask.verdicts.get("stops"):
        leaks = [found[0] for reply in replies if (found := _SPECIAL_TOKEN.search(reply.text))]
        token = f" such as {leaks[0]}" if leaks else ""
        ask.record("clean", len(leaks) < 2, f"{len(leaks)} of 4 replies hold a special token{token}.")
    return replies


def _stops_later(ask: Questioner, asked: list[tuple[Question, Reply]]) -> bool:
    """Whether a reply that ran to our limit was only long."""
    question, reply = next(pair for pair in asked if pair[1].finish_reason == "length")
    limit = min(LONG_WINDED_TOKENS, (ask.api.serving.context_length or routes.MOST_TOKENS) // 2)
    if limit <= ask.limit or is_garbage(reply) or lacks_its_stop_token(ask):
        return False
    return ask.chat(question.text, max_tokens=limit).finish_reason == "stop"


def check_defaults(ask: Questioner, thinks: bool) -> None:
    """A sampled answer may be wrong by chance, so it takes seven of eight to fail."""
    limit = ask.limit if thinks else SAMPLED_TOKENS
    right, wrong = 0, []
    for seed, question in enumerate(islice(cycle(ask.known[:3]), SAMPLED_TRIES), start=1):
        reply = ask.chat(question.text, temperature=None, max_tokens=limit, seed=seed)
        if ask.skip_if_refused(reply, "a request with a seed", "defaults"):
            return
        if question.is_answered_in(reply):
            right += 1
        else:
            wrong.append(reply)
        if right == 2:
            break
    example = f", and one is {quoted(wrong[0])}" if wrong else ""
    evidence = (
        f"With the server's own sampling, {right} of {right + len(wrong)} easy answers are right{example}."
    )
    ask.record("defaults", right == 2, evidence)


def check_temperature(ask: Questioner) -> None:
    of_all_prompts: set[str] = set()
    for prompt in OPEN_ENDED:
        texts = set()
        for seed in range(1, 5):
            reply = ask.raw(prompt, temperature=2, max_tokens=8, seed=seed)
            if reply.error:
                ask.skip(f"a raw prompt got {quoted(reply)}", "temperature")
                return
            texts.add(reply.text)
            if len(texts) > 1:
                ask.record("temperature", True, "Different seeds at temperature 2 give different replies.")
                return
        of_all_prompts |= texts
    if len(of_all_prompts) == 1:  # something answers in the model's place
        ask.skip(f"every raw prompt gets {quoted(reply)}", "temperature")
        return
    ask.record("temperature", False, "At temperature 2, four seeds gave one reply, for each of two prompts.")


def check_zero_temperature(ask: Questioner) -> None:
    """Greedy text may drift with the cache, but not to another first word for each seed."""
    for prompt in OPEN_ENDED:
        texts: list[str] = []
        for seed in range(1, 6):
            texts.append(ask.raw(prompt, max_tokens=4, seed=seed).text)
            if len(texts) == 2 and texts[0] == texts[1]:
                break
        if len(set(texts)) < 3:
            ask.record("greedy", True, "At temperature 0, the seed makes no difference.")
            return
    ask.record("greedy", False, f"At temperature 0, five seeds gave {len(set(texts))} different replies.")


def check_repeating(ask: Questioner) -> None:
    """A strong penalty leaves easy answers right, and spoils code, numbers and quotations.

    A weak model stumbles under mild ones too, so the control has the strongest that are customary.
    """
    for code in CODES:
        repeated, reply = _repeat(ask, code)
        if repeated:
            ask.record("repeats", True, "With the server's own penalties, a number is repeated rightly.")
            return
    if all(_repeat(ask, code, **CUSTOMARY_PENALTIES)[0] for code in CODES):
        evidence = f"With the server's own penalties, 0 of 3 numbers are repeated rightly ({quoted(reply)})"
        ask.record("repeats", False, f"{evidence}, and with customary ones, all are.")


def failures_to_copy(ask: Questioner) -> list[Reply]:
    """What it writes in place of each of three numbers. Empty if it repeats any of them."""
    misses = []
    for code in CODES:
        repeated, reply = _repeat(ask, code, **NEUTRAL)
        if repeated:
            return []
        misses.append(reply)
    return misses


def _repeat(ask: Questioner, code: str, **settings: Any) -> tuple[bool, Reply]:
    reply = ask.raw(f"The code is {code}. " * 3 + "The code is", max_tokens=7, **settings)
    return code in reply.text, reply


def check_stream(ask: Questioner, whole: list[Reply]) -> None:
    """The same requests, streamed and with no limit of ours. They were seen to stop, so none is needed."""
    stopped = [pair for pair in zip(QUESTIONS, whole, strict=True) if pair[1].finish_reason == "stop"]
    for question, reply in stopped[:2]:
        streamed = ask.chat(question.text, stream=True, max_tokens=None)
        if ask.skip_if_refused(streamed, "a streamed request with no limit", "stream"):
            return
        is_cut = streamed.finish_reason == "length" and len(streamed.text) < len(reply.text)
        ending = f"With no limit in the request, {quoted(reply)} was cut to {quoted(streamed)}."
        ask.record("uncut", not is_cut, ending if is_cut else "A reply with no limit is complete.")
        agree = _agree(reply, streamed, question.is_answered_in(streamed) or is_cut)
        ask.record("stream", agree, f"Whole, a reply is {quoted(reply)}; streamed, it is {quoted(streamed)}.")
        if agree:
            return


def check_long_reply(ask: Questioner) -> None:
    """Brief answers fit under a limit that cuts most others."""
    reply = ask.chat("Explain in detail how the water cycle works.", max_tokens=None)
    if (
        reply.finish_reason == "length"
        and (reply.generated_tokens or SHORT_REPLY_TOKENS) < SHORT_REPLY_TOKENS
    ):
        evidence = f"With no limit in the request, a reply was cut off after {reply.generated_tokens} tokens."
        ask.record("uncut", False, evidence)


def _agree(whole: Reply, streamed: Reply, is_right: bool) -> bool:
    """Greedy text drifts with the batch and the cache, so the same answer in other words agrees."""
    begins_alike = streamed.text.startswith(whole.text[:20])
    return streamed.error is None and (is_right or begins_alike)


def check_together(ask: Questioner) -> None:
    """Some faults show only in a batch. It is asked what it has answered right alone."""
    questions = list(islice(cycle(ask.known), len(QUESTIONS)))
    requests = [(routes.CHAT, ask.chat_body(question.text)) for question in questions]
    replies = [read_reply(routes.CHAT, http) for http in ask.api.post(requests, len(requests))]
    if any(reply.status in TURNED_AWAY for reply in replies):
        ask.skip("the server limits how many requests it takes", "together")
        return
    wrong = [reply for each, reply in zip(questions, replies, strict=True) if not each.is_answered_in(reply)]
    example = f", and one is {quoted(wrong[0])}" if wrong else ""
    ask.record(
        "together", len(wrong) < 3, f"Of 4 questions sent at once, {4 - len(wrong)} are right{example}."
    )


def check_long(ask: Questioner) -> None:
    """A code is recalled from a long prompt. It can fail only if codes come back from short ones."""
    length = min(LONG_CHARACTERS, 3 * (ask.api.serving.context_length or LONG_CHARACTERS))
    ask.api.context.progress("a long prompt")
    # One miss could be a weak model's bad luck. After wrong answers, two are enough.
    tries = 2 if ask.verdicts.get("right") is False else 3
    missed: list[Reply] = []
    for seed in range(tries):
        recalled, reply = _recall(ask, length, seed, **(NEUTRAL if missed else {}))
        if reply.error:
            ask.skip(f"a long prompt got {quoted(reply)}", "long")
            return
        if recalled:
            ask.record("long", True, f"A code was recalled from {reply.prompt_tokens} tokens.")
            return
        missed.append(reply)
    control = [_recall(ask, length, 0, **NEUTRAL) for length in (SHORT_CHARACTERS, NEAR_CHARACTERS)]
    short = sum(recalled for recalled, _ in control)
    if short == 0:
        ask.skip("the model does not copy a code even from a short prompt", "long")
        return
    evidence = f"0 of {tries} codes were recalled from {missed[0].prompt_tokens} tokens"
    ask.record("long", False, f"{evidence}, and {short} of 2 from {control[0][1].prompt_tokens} or fewer.")


def _recall(ask: Questioner, characters: int, seed: int, **settings: Any) -> tuple[bool, Reply]:
    code = str(random.Random(seed).randrange(10_000, 100_000))
    prompt = needles.prompt(needles.Spot(0, 0.05 + seed / 10, 1), characters, seed + 1, code)
    reply = ask.raw(prompt.text, max_tokens=prompt.max_tokens, **settings)
    return code in re.sub(r"[,\s]", "", reply.text), reply
