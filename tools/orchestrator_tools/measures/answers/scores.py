"""The check of a server that only embeds or reranks: like texts must score above unlike ones."""

import math
from collections.abc import Sequence
from typing import Any

from orchestrator_tools.engines.http import json_body
from orchestrator_tools.engines.routes import EMBEDDINGS, RERANK, Body
from orchestrator_tools.server.api import Api
from orchestrator_tools.server.serves import named

# Each question is answered by the text in the same place.
QUESTIONS = ("What is the capital of France?", "How do I bake bread?", "Why does my cat purr?")
TEXTS = (
    "Paris is the capital of France.",
    "To bake bread, mix flour, water and yeast.",
    "A cat will purr when it is content.",
)


def pairs_like_texts(api: Api, work: str) -> bool:
    """Chance does so once in 27 times. A model for other texts may fail, so that is no fault."""
    try:
        rows = [reranked(api, each, TEXTS) for each in QUESTIONS] if work == "reranks" else _by_embedding(api)
        return all(row[at] > max(row[:at] + row[at + 1 :]) for at, row in enumerate(rows))
    except (LookupError, TypeError, ValueError, ZeroDivisionError):  # a server under test may send anything
        return False


def _by_embedding(api: Api) -> list[list[float]]:
    questions, texts = ([embedded(api, [text])[0] for text in each] for each in (QUESTIONS, TEXTS))
    return [[_cosine(question, text) for text in texts] for question in questions]


def _cosine(one: list[float], other: list[float]) -> float:
    return sum(a * b for a, b in zip(one, other, strict=True)) / (math.hypot(*one) * math.hypot(*other))


def embedded(api: Api, texts: Sequence[str]) -> list[list[float]]:
    rows = _post(api, EMBEDDINGS, {"input": list(texts) if texts[1:] else texts[0]})["data"]
    vectors = {each.get("index", at): each["embedding"] for at, each in enumerate(rows)}
    return [vectors[at] for at in range(len(texts))]


def reranked(api: Api, question: str, texts: Sequence[str]) -> list[float]:
    body = _post(api, RERANK, {"query": question, "documents": list(texts)})
    if isinstance(body, list):  # SGLang's form
        scores = {each["index"]: each["score"] for each in body}
    else:
        scores = {each["index"]: each["relevance_score"] for each in body["results"]}
    return [scores[at] for at in range(len(texts))]


def _post(api: Api, path: str, body: Body) -> Any:
    return json_body(api.post_one(path, named(api, body), timeout_s=60))
