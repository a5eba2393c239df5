"""The requests that latency is measured on."""

import random
import secrets
from dataclasses import dataclass, replace
from itertools import accumulate, cycle, islice, pairwise

from orchestrator_tools.engines import load
from orchestrator_tools.engines.base import Prompt, Serving
from orchestrator_tools.engines.reply import Reply, read_reply
from orchestrator_tools.errors import ToolError
from orchestrator_tools.host.values import HttpReply, HttpRequest
from orchestrator_tools.measures import workload
from orchestrator_tools.measures.needles import OVERFLOW
from orchestrator_tools.measures.own_prompts import OwnPrompt
from orchestrator_tools.server.api import GENERATION_TIMEOUT_S, Api
from orchestrator_tools.server.logs import read_log

COLD_CHARACTERS = 1300
LONG_PROMPT_TOKENS = 2000
MOST_CHARACTERS_PER_TOKEN = 6
REPLY_TOKENS, LOADED_REPLY_TOKENS = 12, 32
FOLLOW_UPS = ("Go on.", "And then?", "Say more.")
MOST_OWN = 6
FIRST_REPLY_S = 90
LOAD_S, FEWEST_ARRIVALS, MOST_ARRIVALS = 8, 8, 200


class NoAnswerError(Exception):
    """The server has crashed or hangs."""


class TooLongError(ToolError):
    """A prompt does not fit in the context of a request."""


@dataclass(frozen=True)
class Timed:
    prompt: Prompt
    reply: Reply
    sent_at: float
    ended_at: float  # exact, unlike the reply's seconds: a client's next request leaves microseconds later

    @property
    def ttft_s(self) -> float:
        return self.reply.seconds if self.reply.first_token_s is None else self.reply.first_token_s

    @property
    def gaps(self) -> list[float]:
        """Between the stream's pieces. Under speculation, one piece holds several tokens."""
        return [later - earlier for earlier, later in pairwise(self.reply.arrivals)]

    @property
    def computed_tokens(self) -> int:
        return (self.reply.prompt_tokens or 0) - (self.reply.cached_tokens or 0)

    @property
    def cached_share(self) -> float | None:
        cached, total = self.reply.cached_tokens, self.reply.prompt_tokens
        return None if cached is None or not total else cached / total


def long_prompt_tokens(serving: Serving) -> int:
    """Enough that a request's overhead weighs little on a GPU, and well within what the server can hold."""
    room = [tokens * 3 // 4 for tokens in (serving.context_length, serving.cache_tokens) if tokens]
    return min([LONG_PROMPT_TOKENS, *room])


class Sender:
    def __init__(self, api: Api) -> None:
        self._api = api
        self._like = Prompt("", REPLY_TOKENS, reuse_cache=True)
        self._tag = self._new_tag()
        self._characters_per_token: float | None = None

    def short(self) -> Timed:
        """It warms the server up, and its second sending shows what a request costs beside its prompt."""
        try:
            return self._send(replace(self._like, text=self._new_tag() + workload.WARM_UP), FIRST_REPLY_S)
        except ToolError as error:
            if "template" not in str(error).lower() or not self._like.chat:
                raise
            self._like = replace(self._like, chat=False)  # a base model
            return self.short()

    def cold(self, seed: int, characters: int = COLD_CHARACTERS) -> Timed:
        characters = min(characters, int(1.5 * (self._api.serving.context_length or characters)))
        text = workload.lengthened(workload.PROMPTS[seed % len(workload.PROMPTS)], characters, seed)
        timed = self._send(replace(self._like, text=self._new_tag() + text))
        if timed.reply.prompt_tokens:
            # A template that has lost the text would make it seem that any length fits.
            self._characters_per_token = min(len(text) / timed.reply.prompt_tokens, MOST_CHARACTERS_PER_TOKEN)
        return timed

    def best_of_length(self, tokens: int) -> Timed:
        """The sooner of two cold prompts, since the first of a new length may compile a kernel."""
        tries = [self._send(self._of_length(tokens, seed, reply_tokens=1)) for seed in (1, 2)]
        return min(tries, key=lambda each: each.ttft_s)

    def at_once(self, count: int, prompt_tokens: int, reply_tokens: int) -> list[Timed]:
        """They ask the same, so that a draft does as well in any batch, and share no prefix."""
        sent = [self._of_length(prompt_tokens, 1, reply_tokens) for _ in range(count)]
        return self._send_together(sent, [0.0] * count, count)

    def _of_length(self, tokens: int, seed: int, reply_tokens: int) -> Prompt:
        if self._characters_per_token is None:
            self.cold(0, min(COLD_CHARACTERS, long_prompt_tokens(self._api.serving)))
        characters = int(tokens * (self._characters_per_token or 1))
        text = self._new_tag() + workload.lengthened(workload.PROMPTS[1], characters, seed)
        return replace(self._like, text=text, max_tokens=reply_tokens, reuse_cache=False)

    def conversation(self, opening: Timed, turns: int = len(FOLLOW_UPS)) -> list[Timed]:
        """Each turn repeats all that came before, which the server should not compute again."""
        said = [opening]
        for text in FOLLOW_UPS[:turns]:
            last, reply = said[-1].prompt, said[-1].reply.text or "Yes."
            turn = [{"role": "user", "content": last.text}, {"role": "assistant", "content": reply}]
            chat = replace(last, text=text, history=[*last.history, *turn], max_tokens=4)
            raw = replace(last, text=f"{last.text}{reply} {text}", max_tokens=4)
            said.append(self._send_counting(chat if last.chat else raw))
            if len(said) > 2 and all(turn.reply.cached_tokens == 0 for turn in said[1:]):
                break  # a third would cost a whole prompt again, and change no verdict
        return said[1:]

    def own(self, prompts: list[OwnPrompt]) -> list[Timed]:
        """In the user's order, to meet the cache as theirs do. The longest shows whether all of them fit."""
        chosen = prompts[:MOST_OWN]
        longest = max(prompts, key=lambda prompt: len(str(prompt)))
        if longest not in chosen:
            chosen.append(longest)
        self._api.context.memory.own_prompts = [longest]
        return [self._send_counting(self._own(prompt, REPLY_TOKENS)) for prompt in chosen]

    def under_load(
        self, prompts: list[OwnPrompt] | None, rate: float | None, concurrency: int | None
    ) -> list[Timed]:
        """At a rate, requests arrive at random whether or not the earlier ones have been answered."""
        if rate:
            chance, count = random.Random(0), min(max(FEWEST_ARRIVALS, round(rate * LOAD_S)), MOST_ARRIVALS)
            delays = list(accumulate(chance.expovariate(rate) for _ in range(count)))
        else:
            delays = [0.0] * max(FEWEST_ARRIVALS, 2 * (concurrency or 1))
        texts = islice(cycle(prompts or workload.PROMPTS), len(delays))
        sent = [self._own(text, LOADED_REPLY_TOKENS) for text in texts]
        return self._send_together(sent, delays, concurrency or len(sent))

    def _send_together(self, sent: list[Prompt], delays: list[float], concurrency: int) -> list[Timed]:
        routed = [self._api.engine.request(prompt, self._api.serving) for prompt in sent]
        requests = [
            HttpRequest(self._api.base_url + path, body, self._api.headers, GENERATION_TIMEOUT_S, delay)
            for (path, body), delay in zip(routed, delays, strict=True)
        ]
        replies = self._api.exchange(requests, concurrency)
        return [_timed(*each) for each in zip(sent, (path for path, _ in routed), replies, strict=True)]

    def _own(self, prompt: OwnPrompt, tokens: int) -> Prompt:
        """One tag for all, so that they share what they would, and nothing with an earlier measurement."""
        made = workload.request(prompt, replace(self._like, max_tokens=tokens), 0, 0)
        if not made.history:
            return replace(made, text=self._tag + made.text)
        first, *rest = made.history
        return replace(made, history=[first | {"content": self._tag + first["content"]}, *rest])

    def _send(self, prompt: Prompt, timeout_s: float = GENERATION_TIMEOUT_S) -> Timed:
        path, body = self._api.engine.request(prompt, self._api.serving)
        return _timed(prompt, path, self._api.post_one(path, body, timeout_s=timeout_s))

    def _send_counting(self, prompt: Prompt) -> Timed:
        """Cached tokens that the reply leaves out are taken from the server's totals, or from its log."""
        if self._api.engine.traits.reports_cached_tokens:
            return self._send(prompt)
        before, old_log = self._api.load(), read_log(self._api.context, self._api.server)
        timed = self._send(prompt)
        if timed.reply.cached_tokens is None:
            counted = self._api.load().since(before)
            if not counted.prompt_tokens and old_log:
                new_log = read_log(self._api.context, self._api.server) or ""
                counted = load.from_log(new_log.rpartition(old_log[-400:])[2])
            is_this_request = abs((counted.prompt_tokens or 0) / (timed.reply.prompt_tokens or 1) - 1) < 0.3
            if is_this_request and counted.cached_tokens is not None:
                timed.reply.cached_tokens = round(counted.cached_tokens)
        return timed

    @staticmethod
    def _new_tag() -> str:
        return f"[{secrets.token_hex(2)}] "


def _timed(prompt: Prompt, path: str, http: HttpReply) -> Timed:
    reply = read_reply(path, http)
    if reply.status == 0:
        raise NoAnswerError(reply.error)
    if reply.error and reply.status < 500 and OVERFLOW.search(reply.error):
        raise TooLongError(reply.error)
    if reply.error:
        raise ToolError(f"The server did not generate (HTTP {reply.status}): {reply.error}")
    return Timed(prompt, reply, http.began, http.began + http.seconds)
