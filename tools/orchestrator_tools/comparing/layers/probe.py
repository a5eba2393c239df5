"""The probe that holds one prompt's hidden states against the model's. They stay on the host."""

from collections.abc import Iterator
from contextlib import contextmanager
from threading import Event

from pydantic import BaseModel, Field
from pydantic.json_schema import SkipJsonSchema

from orchestrator_tools.comparing import quantization, texts
from orchestrator_tools.comparing.asking import Asker
from orchestrator_tools.comparing.description import describe
from orchestrator_tools.comparing.layers import jump, leads
from orchestrator_tools.comparing.layers.jump import Errors, Point
from orchestrator_tools.comparing.model import running, weights
from orchestrator_tools.comparing.model.running import Allowance
from orchestrator_tools.context import Context
from orchestrator_tools.contract import probe
from orchestrator_tools.engines import dumping
from orchestrator_tools.engines.settings import cache_bits
from orchestrator_tools.errors import ToolError
from orchestrator_tools.server import layer_dump, traffic
from orchestrator_tools.server.api import Api
from orchestrator_tools.server.package import source_root
from orchestrator_tools.source.suspects import Suspect

MOST_FILES, MOST_NAMED = 100_000, 8
ELSEWHERE = (
    "So a divergence comes from what this does not run: CUDA graphs, the cache, decoding, long prompts, "
    "the tokens, or the head."
)


class FirstJump(BaseModel):
    layer: int = Field(description="from 0; the last norm counts as one past the last")
    module: str = Field(description="attention, MLP or norm")
    name: str
    error: float = Field(description="as a share of the hidden state")
    off_in: list[int] = Field(description="every layer in which that kind of module is off")
    file: str | None = None


class Layers(BaseModel):
    summary: str = ""
    first: FirstJump | None = Field(None, description="null if all agree")
    leads: list[Suspect] = Field([], description="edits and recent commits that touch it, for git_revert")
    by_layer: SkipJsonSchema[list[Errors]] = []


@probe(loads=True, needs_approval=lambda args: running.approval("to compare its layers", args))
def layer_compare(context: Context, args: Allowance) -> Layers:
    """Name the first layer that differs from --against model. Set layer_dump first."""
    api, found = Api.of_running_server(context), weights.of_the_reference(context)
    if (folder := layer_dump.folder_of(api.server.launch)) is None:
        raise ToolError("The server dumps no hidden states. Restart it with the setting `layer_dump`.")
    traffic.require_idle(api)
    tokens = Asker(api).tokens(texts.SHORT["story"])
    with _dump_of(api, folder, tokens) as files:
        answer = running.run(context, found, args, "layers", {"tokens": tokens, "files": files})
    if why := answer.get("unreadable"):
        raise ToolError(f"The layers cannot be compared, since {why}.")

    points, ours = [Point(**each) for each in answer["points"]], describe(context)
    bits = min(
        quantization.of_server(ours), cache_bits(ours.settings.get("cache_type")) or quantization.WHOLE
    )
    is_quantized = bits < quantization.WHOLE
    result = Layers(by_layer=jump.by_kind(points, {answer["dtype"], *answer["dumped_as"]}, is_quantized))
    if wrong := jump.off(points, result.by_layer):
        _add_the_jump(result, api, wrong, answer["architecture"])
    elif unseen := set(range(answer["layers"])) - {each.layer for each in points}:
        raise ToolError(f"The dump lacks {len(unseen)} of the {answer['layers']} layers. The others agree.")
    else:
        result.summary = (
            f"In one short prompt, all {answer['layers']} layers agree with the model. {ELSEWHERE}"
        )
    if is_quantized:
        result.summary += " It is quantized, so a fault that is alike in every layer would not show."
    return result


@contextmanager
def _dump_of(api: Api, folder: str, tokens: list[int]) -> Iterator[list[str]]:
    """The files of one cold prompt. In a folder of the user's own, no others are deleted."""
    host, wanted = api.context.host.watching(Event()), f"{folder}/wanted"

    def passes() -> set[str]:
        return {each.path for each in host.walk(folder, "Pass*.pt", depth=3, limit=MOST_FILES)[0]}

    before = passes()
    try:
        if dumping.is_ours(folder):
            host.save(wanted, b"")
        Asker(api).cold(tokens)
        if dumping.is_ours(folder):
            host.run(["rm", "-f", "--", wanted])
        yield sorted(path for path in passes() - before if "/draft/" not in path.removeprefix(folder))
    finally:
        ours = [wanted, *passes()] if dumping.is_ours(folder) else passes() - before
        host.run(["xargs", "-0", "rm", "-f", "--"], stdin="\0".join(ours).encode())


def _add_the_jump(result: Layers, api: Api, wrong: list[Point], architecture: str) -> None:
    point = wrong[0]
    first = result.first = FirstJump(
        layer=point.layer,
        module=point.kind,
        name=" or ".join(each.name for each in point.modules),
        error=point.error,
        off_in=sorted({each.layer for each in wrong if each.kind == point.kind}),
    )
    if root := source_root(api.context, api.server.launch):
        first.file = leads.source_file(api.context, root, architecture, point.modules[0])
        result.leads = leads.touching(api.context, root, point.modules, first.file)
    result.summary = _in_words(first, result.leads)


def _in_words(first: FirstJump, touching: list[Suspect]) -> str:
    where = f", in {first.file}" if first.file else ""
    words = [
        f"The first jump is in layer {first.layer}'s {first.module} ({first.name}{where}), "
        f"which puts the hidden state off by {first.error:.1%}."
    ]
    others = len(first.off_in) - 1
    words.append(f"It is off in {others} more of the layers." if others else "No other layer's is off.")
    if first.off_in == [0] and first.module == "norm":
        words.append("The embedding before it may be the cause.")
    if touching:
        words.append(f"These touch it: {', '.join(each.label for each in touching[:MOST_NAMED])}.")
    return " ".join(words)
