"""The model's own fingerprint. It is taken once for a folder of weights, and kept on the host."""

from typing import Any

from pydantic import BaseModel, ValidationError

from orchestrator_tools.comparing import asking, fingerprint, texts
from orchestrator_tools.comparing.fingerprint import Fingerprint, Passage, Size
from orchestrator_tools.comparing.model import running, weights
from orchestrator_tools.comparing.model.running import Allowance
from orchestrator_tools.comparing.model.weights import Weights
from orchestrator_tools.context import Context
from orchestrator_tools.contract import probe
from orchestrator_tools.engines.scoring import TOP
from orchestrator_tools.errors import ToolError

LEDGERS = fingerprint.LONG_ENTRIES[1:]  # the longest would take a CPU four times as long as all the rest


class Scored(BaseModel):
    version: str  # of Transformers
    dtype: str
    kept_at: str


class Kept(Scored):
    """With each ledger that a server may be able to afford."""

    short: Fingerprint
    ledgers: dict[int, Passage]

    def of_size(self, size: Size) -> Fingerprint:
        ledger = {texts.LONG: self.ledgers[size.long_entries]} if size.long_entries in self.ledgers else {}
        return self.short.model_copy(update={"size": size, "passages": self.short.passages | ledger})


@probe(loads=True, needs_approval=lambda args: running.approval("to take its fingerprint", args))
def model_score(context: Context, args: Allowance) -> Scored:
    """Take the fingerprint of --against model, once."""
    found = weights.of_the_reference(context)
    if (scored := kept(context, found)) is None:
        scored = _from_the_answer(running.run(context, found, args, "score", _asked()), _path(context, found))
        context.outer_host.save(scored.kept_at, scored.model_dump_json().encode())
    return Scored(**scored.model_dump(include=set(Scored.model_fields)))


def kept(context: Context, found: Weights) -> Kept | None:
    path = _path(context, found)
    try:
        return (
            Kept.model_validate_json(context.outer_host.read(path)) if context.outer_host.stat(path) else None
        )
    except ValidationError:
        return None


def required(context: Context) -> Kept:
    """A run stays with the first, even if a trial serves other files."""

    def read() -> Kept:
        found = weights.of_the_reference(context)
        if scored := kept(context, found):
            return scored
        cost = running.cost(context, found)
        raise ToolError(
            f"The model has not been run yet. That takes {cost.memory_gib:g} GiB for about "
            f"{cost.minutes} min, and an approval: give `doctor --against model` a terminal, or --yes."
        )

    return context.memory.recall("the model's fingerprint", read)


def _path(context: Context, found: Weights) -> str:
    return f"{context.outer_host.identity.state_dir}/fingerprints/{found.digest}-{texts.EDITION}.json"


def _asked() -> dict[str, Any]:
    return {
        "texts": texts.SHORT | {str(entries): texts.long_text(entries) for entries in LEDGERS},
        "chat": texts.CHAT,
        "messages": texts.MESSAGES,
        "reply": texts.REPLY,
        "today": asking.TODAY.pattern,
        "any_day": asking.ANY_DAY,
        "to_cut": texts.TO_CUT,
        "top": TOP,
        "places": fingerprint.MOST_STEPS + 1,
        "written": fingerprint.WRITTEN,
    }


def _from_the_answer(answer: dict[str, Any], path: str) -> Kept:
    passages = {name: _passage(**each) for name, each in answer["passages"].items()}
    ledgers = {entries: passages.pop(str(entries)) for entries in LEDGERS if str(entries) in passages}
    if not any(passage.cold for passage in passages.values()):
        raise ToolError(f"In Transformers, and in {answer['dtype']}, the model's output is not a number.")
    size = Size(steps=fingerprint.MOST_STEPS, long_entries=0)
    short = Fingerprint(size=size, cut=answer["cut"], chat=answer["chat"], passages=passages)
    return Kept(version=answer["version"], dtype=answer["dtype"], kept_at=path, short=short, ledgers=ledgers)


def _passage(tokens: list[int], reading: list[dict[str, float]], writing: list[dict[str, float]]) -> Passage:
    """A cache must change nothing, so one pass stands for both ways of reading."""
    read, wrote = (
        [{int(token): value for token, value in top.items()} for top in way] for way in (reading, writing)
    )
    places = fingerprint.at_kept_places(dict(enumerate(read, len(tokens) - len(read))), tokens)
    return Passage(
        tokens=tokens[-fingerprint.KEPT_TOKENS :],
        length=len(tokens),
        cold=places,
        cached=places,
        written=[next(iter(top)) for top in wrote],
        writing=list(map(fingerprint.pack, wrote)),
    )
