"""Hides a code in plain text, asks for it back, and draws the results."""

import random
import re
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

from pydantic import BaseModel

from orchestrator_tools.engines.base import Generation, Prompt
from orchestrator_tools.engines.reply import Reply
from orchestrator_tools.errors import ToolError
from orchestrator_tools.measures import workload
from orchestrator_tools.measures.garbage import is_garbage
from orchestrator_tools.server.api import Api

NAMES = ("Alder", "Birch", "Cedar", "Hazel", "Maple", "Olive", "Rowan", "Willow")
RAW_REPLY_TOKENS, CHAT_REPLY_TOKENS = 10, 40
THINKING_TOKENS = 1024
CONTROL_TOKENS = 128
SAMPLE_CHARACTERS = 800
CUT_BELOW = 0.8  # of the tokens sent: a server that counts fewer has truncated the prompt
OVERFLOW = re.compile(r"(?i)context|too long|max(imum)?[ _](\w+[ _])?len|HTTP 413")


class Spot(NamedTuple):
    tokens: int
    depth: float  # 0 is the prompt's start
    turns: int  # 1 is raw text; more is a chat


class Cell(BaseModel):
    tokens: int
    depth: float
    turns: int
    recalled: bool


class Asker:
    """Asks one server, and keeps what it has seen."""

    def __init__(self, api: Api, seed: int) -> None:
        self._api, self._chance = api, random.Random(seed)
        self.cells: list[Cell] = []
        self.misses: list[str] = []
        self.refused: str | None = None
        self.truncated_to: int | None = None
        self.chats_show_a_defect = False  # beyond a missing code, which a server may decline to give
        self._thinking_tokens = 0
        length = min(SAMPLE_CHARACTERS, (api.serving.context_length or 2 * SAMPLE_CHARACTERS) // 2)
        sample = " ".join(workload.filler(length, 0))
        reply = api.send([Prompt(sample, 1, chat=False)])[0]
        counted = api.engine.generation(reply).prompt_tokens or len(sample) / workload.CHARACTERS_PER_TOKEN
        self._characters_per_token = len(sample) / counted
        self.seconds_per_token = reply.seconds / counted

    def ask(self, spots: list[Spot]) -> list[bool]:
        """A spot's place in the list fixes its text, so two lists pair up. The codes are always new."""
        return [self._ask(spot, text_seed) for text_seed, spot in enumerate(spots, start=1)]

    def _ask(self, spot: Spot, text_seed: int) -> bool:
        self._api.context.progress(f"{spot.tokens} tokens, depth {spot.depth:.0%}, turns {spot.turns}")
        code = str(self._chance.randrange(10_000, 100_000))
        said = self._reply(spot, text_seed, code, self._thinking_tokens)
        ran_out = said is not None and spot.turns > 1 and said.tokens >= CHAT_REPLY_TOKENS
        if ran_out and not holds(said, code) and not self._thinking_tokens and self._thinks_first:
            self._thinking_tokens = self._room_to_think
            said = self._reply(spot, text_seed, code, self._thinking_tokens)
        recalled = holds(said, code)
        if said is not None and not recalled:
            self.misses.append(f"{spot.tokens} tokens: wanted {code}, got {said.text[:60]!r}")
        if spot.turns > 1 and not recalled:
            self.chats_show_a_defect |= _shows_a_defect(said, spot)
        self.cells.append(Cell(**spot._asdict(), recalled=recalled))
        return recalled

    @property
    def _room_to_think(self) -> int:
        return min(THINKING_TOKENS, (self._api.serving.context_length or 2 * THINKING_TOKENS) // 2)

    @cached_property
    def _thinks_first(self) -> bool:
        """Whether a short chat gives the code, but only after more tokens than a plain answer takes."""
        spot, code = Spot(CONTROL_TOKENS, 0.5, 2), str(self._chance.randrange(10_000, 100_000))
        if holds(self._reply(spot, 1, code, 0), code):
            return False
        return holds(self._reply(spot, 1, code, self._room_to_think), code)

    def _reply(self, spot: Spot, text_seed: int, code: str, thinking_tokens: int) -> Generation | None:
        tokens, limit = spot.tokens, self._api.serving.context_length
        thinking_tokens = thinking_tokens if spot.turns > 1 else 0
        if thinking_tokens and limit and tokens <= limit:  # the reply must fit in the context too
            tokens = max(CONTROL_TOKENS, min(tokens, int(0.92 * limit) - 112 - thinking_tokens))
        asked = prompt(spot, int(tokens * self._characters_per_token), text_seed, code)
        asked = replace(asked, max_tokens=asked.max_tokens + thinking_tokens)
        reply = self._api.send([asked])[0]
        try:
            generation = self._api.engine.generation(reply)
        except ToolError as error:
            if reply.status and OVERFLOW.search(str(error)):
                self.refused = self.refused or str(error)
            elif not (asked.chat and 400 <= reply.status <= 500):  # no template, or one that fails
                raise
            return None
        if counted := generation.prompt_tokens:
            self.seconds_per_token = generation.first_token_s / counted
            if counted < CUT_BELOW * tokens:
                self.truncated_to = counted
        return generation


def _shows_a_defect(said: Generation | None, spot: Spot) -> bool:
    """The chat failed, its earlier turns never reached the model, or the reply is garbage or runs on."""
    if said is None or (said.prompt_tokens or spot.tokens) < CUT_BELOW * spot.tokens:
        return True
    return said.tokens >= CHAT_REPLY_TOKENS or is_garbage(Reply(status=200, text=said.text))


def holds(said: Generation | None, code: str) -> bool:
    """A code that comes up while the model thinks has been recalled too."""
    return said is not None and code in re.sub(r"[,\s]", "", said.text)


def prompt(spot: Spot, characters: int, text_seed: int, code: str) -> Prompt:
    """It ends on the fact's own stem, which even a tiny model completes."""
    stem = f"The secret code for {NAMES[text_seed % len(NAMES)]} is"
    fact = f"{stem} {code}."
    sentences = workload.filler(max(1, characters - len(fact) - len(stem)), text_seed)
    sentences.insert(round(spot.depth * len(sentences)), fact)
    if spot.turns == 1:
        return Prompt(" ".join([*sentences, stem]), RAW_REPLY_TOKENS, chat=False)
    history = []
    size = -(-len(sentences) // (spot.turns - 1))
    for at in range(0, len(sentences), size):
        notes = " ".join(sentences[at : at + size])
        history += [{"role": "user", "content": notes}, {"role": "assistant", "content": "Noted."}]
    return Prompt(f"Complete this sentence from my notes. {stem}", CHAT_REPLY_TOKENS, history=history)


def draw(cells: list[Cell]) -> str:
    """Recalled of asked, by length and depth."""
    depths = sorted({cell.depth for cell in cells})
    lines = ["tokens  turns" + "".join(f"{depth:>7.0%}" for depth in depths) + "  (depth of the fact)"]
    for turns, tokens in sorted({(cell.turns, cell.tokens) for cell in cells}):
        row = [cell for cell in cells if (cell.turns, cell.tokens) == (turns, tokens)]
        marks = [[cell.recalled for cell in row if cell.depth == depth] for depth in depths]
        counts = "".join(f"{f'{sum(each)}/{len(each)}' if each else '·':>7}" for each in marks)
        lines.append(f"{tokens:>6}  {turns:>5}{counts}")
    return "\n".join(lines)
