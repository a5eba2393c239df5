"""Hides a code in plain text, asks for it back, and draws the results."""

import random
import re
from typing import NamedTuple

from pydantic import BaseModel

from orchestrator_tools.engines.base import Prompt
from orchestrator_tools.errors import ToolError
from orchestrator_tools.measures import workload
from orchestrator_tools.server.api import Api

NAMES = ("Alder", "Birch", "Cedar", "Hazel", "Maple", "Olive", "Rowan", "Willow")
RAW_REPLY_TOKENS, CHAT_REPLY_TOKENS = 10, 40
SAMPLE_CHARACTERS = 800
CUT_BELOW = 0.8  # of the tokens sent: a server that counts fewer has truncated the prompt
_OVERFLOW = re.compile(r"(?i)context|too long|max(imum)?[ _](\w+[ _])?len|HTTP 413")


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
        characters = int(spot.tokens * self._characters_per_token)
        said = self._reply(spot, prompt(spot, characters, text_seed, code))
        recalled = code in re.sub(r"[,\s]", "", said or "")
        if said is not None and not recalled:
            self.misses.append(f"{spot.tokens} tokens: wanted {code}, got {said[:60]!r}")
        self.cells.append(Cell(**spot._asdict(), recalled=recalled))
        return recalled

    def _reply(self, spot: Spot, asked: Prompt) -> str | None:
        reply = self._api.send([asked])[0]
        try:
            generation = self._api.engine.generation(reply)
        except ToolError as error:
            if reply.status and _OVERFLOW.search(str(error)):
                self.refused = self.refused or str(error)
            elif not (asked.chat and 400 <= reply.status <= 500):  # no template, or one that fails
                raise
            return None
        if counted := generation.prompt_tokens:
            self.seconds_per_token = generation.first_token_s / counted
            if counted < CUT_BELOW * spot.tokens:
                self.truncated_to = counted
        return generation.text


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
