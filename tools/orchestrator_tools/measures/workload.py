"""Natural text to send. Random tokens would make acceptance meaningless."""

import random
from dataclasses import replace

from orchestrator_tools.engines.base import Prompt
from orchestrator_tools.measures.own_prompts import OwnPrompt

CHARACTERS_PER_TOKEN = 4.2

WARM_UP = "Describe a walk along a river in autumn."
PROMPTS = [
    "Write a Python function that returns the n-th Fibonacci number, with a docstring.",
    "Explain how the water cycle works, step by step.",
    "List the planets of the solar system in order, with one fact about each.",
    "A train covers 180 km in 2 hours. How far does it go in 5 hours? Show your working.",
    "Write a short, polite email asking a colleague to review a report by Friday.",
    "What is the difference between a list and a tuple in Python?",
    "Give a simple recipe for tomato soup.",
    "Summarize what causes the seasons on Earth.",
]

_WHO = "The baker|A young teacher|The ferry captain|Our neighbour|The old gardener|A visiting doctor"
_DID = "repaired|painted|looked for|wrote about|carried|admired|measured|cleaned"
_WHAT = "the wooden gate|a box of letters|the kitchen table|an old map|the garden wall|the long bench"
_WHEN = (
    "before breakfast|during the storm|on market day|late in the evening|after the harvest|in early spring"
)


def filler(characters: int, seed: int) -> list[str]:
    """Plain sentences with no numbers in them, about this long in all."""
    chance = random.Random(seed)
    sentences: list[str] = []
    while characters > 0:
        sentences.append(
            " ".join(chance.choice(words.split("|")) for words in (_WHO, _DID, _WHAT, _WHEN)) + "."
        )
        characters -= len(sentences[-1]) + 1
    return sentences


def lengthened(prompt: str, characters: int, seed: int) -> str:
    notes = " ".join(filler(characters - len(prompt), seed))
    return f"Some notes from the village:\n{notes}\n\nNow a different matter. {prompt}" if notes else prompt


def request(prompt: OwnPrompt, like: Prompt, characters: int, seed: int) -> Prompt:
    """A text or a chat with the settings of `like`, padded to about `characters` in all."""
    if isinstance(prompt, str):
        return replace(like, text=lengthened(prompt, characters, seed))
    *history, last = prompt
    earlier = [message["content"] for message in history]
    text = lengthened(last["content"], characters - sum(map(len, earlier)), seed)
    if not like.chat:  # a base model has no template to put the turns in
        return replace(like, text="\n\n".join([*earlier, text]))
    return replace(like, text=text, history=history)
