"""The two probes that hold a server against its reference: one reads, and one makes both work."""

import math
import posixpath
from itertools import groupby
from typing import Any

from pydantic import BaseModel, Field
from pydantic.json_schema import SkipJsonSchema

from orchestrator_tools.comparing import differences as differing
from orchestrator_tools.comparing import judging, quantization, reference
from orchestrator_tools.comparing.asking import Asker, NoAnswerError, NotGivenError
from orchestrator_tools.comparing.description import Description, describe
from orchestrator_tools.comparing.differences import OF_THE_FILES
from orchestrator_tools.comparing.divergence import Apart, Place, filled, mean
from orchestrator_tools.comparing.fingerprint import Fingerprint
from orchestrator_tools.comparing.judging import Judgement, Portrait
from orchestrator_tools.comparing.model import describing
from orchestrator_tools.comparing.model.describing import OfTheModel
from orchestrator_tools.context import Context, together
from orchestrator_tools.contract import Args, Block, Metric, probe
from orchestrator_tools.errors import InterruptedStepError, ToolError, UserError
from orchestrator_tools.server.api import Api
from orchestrator_tools.server.package import source_root
from orchestrator_tools.source.repo import Repo, git
from orchestrator_tools.values.difference import Difference

NOISE = 0.004  # other kernels give less
QUOTED_TOKENS = 10
CANNOT_TELL = (
    "It cannot be told which of the two is the better, so this server is not moved toward the reference. "
    "If you know that the reference is right, run quality_loss with --var reference_is_good=true."
)
IS_WORSE = "The reference is the worse of the two, so this server is not moved toward it."


class CompareArgs(Args):
    record: SkipJsonSchema[bool] = False  # a check-up keeps what it saw, with or without a reference


class Comparison(BaseModel):
    reference: str | None = None
    differences: list[Difference] = Field([], description="those that matter most come first")
    not_compared: dict[str, str] = {}
    sampled_tensors: int = Field(0, description="how many had their content compared, by a few pieces each")
    another_model: bool | None = Field(None, description="of another size or design")
    another_engine: bool = False
    same_machine: bool = False
    in_files: list[str] = Field([], description="the differences in the model's files, in words")
    elsewhere: list[str] = Field([], description="the others that can matter")
    in_sampling: list[str] = Field(
        [], description="those that change which token is drawn, which no divergence shows"
    )
    files_explain: bool = Field(
        False, description="nothing else that differs could explain a real divergence"
    )
    shared_commit: str | None = Field(
        None, description="the reference's, if this checkout has gone on from it"
    )
    shared_edits: list[str] = Field([], description="files of the source that both have edited alike")
    of_the_model: OfTheModel | None = Field(None, description="with --against model")
    description: SkipJsonSchema[Description | None] = None


@probe()
def server_compare(context: Context, args: CompareArgs) -> Comparison:
    """List all that differs from the reference."""
    if args.record and context.reference is None:
        return Comparison(description=describe(context))
    theirs, ours = both_descriptions(context)
    result = compare(theirs, ours)
    result.reference = reference.required(context).name
    result.shared_commit = _shared_commit(context, theirs, ours)
    if alike := [
        name for name, digest in (ours.edits or {}).items() if (theirs.edits or {}).get(name) == digest
    ]:
        folder = posixpath.dirname(source_root(context, context.server().launch) or "")
        result.shared_edits = [posixpath.normpath(f"{folder}/{name}") for name in alike]
    if theirs.is_the_model:
        result.of_the_model = describing.of_the_model(context, ours, result.differences)
    result.description = ours if args.record else None
    return result


def both_descriptions(context: Context) -> tuple[Description, Description]:
    if reference.is_the_model(context):
        ours = describe(context)
        return describing.as_the_model(context, ours), ours
    theirs, ours = together(lambda: reference.description_of_reference(context), lambda: describe(context))
    is_live = reference.required(context).live is not None
    if is_live and theirs.identity and theirs.identity.process and theirs.identity == ours.identity:
        raise UserError("The reference is this very server. Name the one to examine with --port.")
    return theirs, ours


def compare(theirs: Description, ours: Description) -> Comparison:
    found = differing.differences(theirs, ours)
    is_quantized = quantization.allowed_for(theirs, ours) is not None
    unexpected = [each for each in found if not (is_quantized and quantization.shows_in(each))]
    in_files = [each for each in unexpected if each.kind in OF_THE_FILES]
    others = [each for each in unexpected if each not in in_files and each.matters in ("yes", "maybe")]
    is_another = differing.is_another_model(theirs, ours)
    is_enough = is_another or differing.has_coarse_weights(ours, theirs)
    # What follows from the files, such as a setting in force, is no rival to them.
    rivals = [each for each in others if each.kind != "setting" and (each.matters == "yes" or not is_enough)]
    machines = {side.identity and side.identity.machine for side in (theirs, ours)}
    return Comparison(
        differences=found,
        not_compared=differing.not_compared(theirs, ours),
        sampled_tensors=_sampled(theirs, ours),
        another_model=is_another,
        another_engine=theirs.engine != ours.engine,
        same_machine=len(machines) == 1 and None not in machines and ours.arguments is not None,
        in_files=[each.words for each in in_files],
        elsewhere=[each.words for each in others],
        in_sampling=differing.in_sampling(found),
        files_explain=bool(in_files) and not (rivals or theirs.is_the_model),
    )


def _sampled(theirs: Description, ours: Description) -> int:
    if not (theirs.model and ours.model and theirs.model.is_same_design(ours.model)):
        return 0
    if theirs.is_the_model and theirs.model_path == ours.model_path:
        return 0
    shared = ours.model.groups.keys() & theirs.model.groups.keys()
    return sum(
        len(ours.model.groups[name].samples.keys() & theirs.model.groups[name].samples) for name in shared
    )


def _shared_commit(context: Context, theirs: Description, ours: Description) -> str | None:
    if not (theirs.commit and ours.commit) or theirs.commit == ours.commit:
        return None
    repo = Repo.at(context, source_root(context, context.server().launch) or "")
    ((code, _, _),) = repo.steps([git("merge-base", "--is-ancestor", theirs.commit, "HEAD")])
    return None if code else theirs.commit


class DivergenceArgs(CompareArgs):
    reference_is_good: SkipJsonSchema[bool] = False  # the user's word, where the figures cannot tell


class Curve(BaseModel):
    """One fixed text, scored in one way."""

    text: str
    way: str
    positions: list[int]
    values: list[float]


class Divergence(Judgement, Block):
    agrees: bool | None = Field(None, description="no real divergence, or the reference is the worse")
    passage: str | None = Field(None, description="where they part most")
    differences: list[Difference] = Field([], description="in the tokens of a text, and the prompt of a chat")
    obstacle: str | None = Field(None, description="why no change may be judged by this")
    no_answer: str | None = Field(None, description="in a check-up, if it crashed or hung")
    settled: bool = Field(True, description="it has no noise, so one measurement is enough")
    curves: SkipJsonSchema[list[Curve]] = []
    fingerprint: SkipJsonSchema[Fingerprint | None] = None


@probe(loads=True, metrics={"divergence": Metric(kind="distance", higher_is_better=False, floor=NOISE)})
def divergence(context: Context, args: DivergenceArgs) -> Divergence:
    """Measure loss of quality against the reference."""
    result, theirs = Divergence(workload="fixed texts"), None
    if context.reference or not args.record:
        try:
            theirs = reference.fingerprint_of_reference(context, afresh=args.record)
        except InterruptedStepError:
            raise
        except ToolError as error:
            if not args.record:
                raise
            result.not_compared = str(error)
    try:
        ours = reference.fingerprint_of(context, theirs.size if theirs else None)
    except NoAnswerError as error:
        if not args.record:
            raise
        return Divergence(workload=result.workload, not_compared="it stopped answering", no_answer=str(error))
    except NotGivenError as error:
        if args.record:
            return Divergence(workload=result.workload, not_compared=str(error))
        raise ToolError(f"The server cannot be compared, since {error}.") from None
    if theirs:
        result = _held_against(context, theirs, ours, args.reference_is_good)
    if not args.record and result.agrees is None:
        raise ToolError(f"The two cannot be compared, since {result.not_compared}.")
    result.fingerprint = ours if args.record else None
    return result


def _held_against(context: Context, theirs: Fingerprint, ours: Fingerprint, is_good: bool) -> Divergence:
    described = both_descriptions(context)
    judgement, found = judging.judge(
        Portrait(description=described[0], fingerprint=theirs),
        Portrait(description=described[1], fingerprint=ours),
    )
    result = Divergence(workload="fixed texts", **judgement.model_dump())
    ask = Asker(Api.of_running_server(context))
    result.differences = judging.in_the_chat(theirs, ours)
    if result.cuts_otherwise:
        result.differences.insert(0, _in_tokens(ask, theirs.cut, ours.cut))
    if found:
        _add_places(result, found, ask)
    if result.is_real:
        result.worse = result.worse or ("server" if is_good else None)
        result.obstacle = {"server": None, "reference": IS_WORSE, None: CANNOT_TELL}[result.worse]
    if found or result.is_real:
        result.agrees = not result.is_real or (result.worse == "reference" and not result.cuts_otherwise)
    return result


def _add_places(result: Divergence, found: Apart, ask: Asker) -> None:
    result.workload = (
        f"{len(found.places)} places in fixed texts, against {reference.required(ask.api.context).name}"
    )
    texts = [list(group) for _, group in groupby(found.places, lambda each: each.passage)]
    result.samples = {"divergence": [round(mean(places), 4) for places in texts]}
    for (text, way), group in groupby(found.places, lambda each: (each.passage, each.way)):
        values = {each.position: round(each.divergence, 4) for each in group}
        result.curves.append(Curve(text=text, way=way, positions=[*values], values=[*values.values()]))
    if result.likelier:
        result.passage = _passage(ask, found.worst)


def _passage(ask: Asker, place: Place) -> str:
    """By the token whose probability differs most."""
    theirs, ours = (
        {token: math.exp(value) for token, value in top.items()}
        for top in filled(place.reference, place.server)
    )
    token = max(theirs, key=lambda each: abs(theirs[each] - ours[each]))
    before, word = ask.texts([place.before[-QUOTED_TOKENS:], [token]])
    shares = f"{ours[token]:.0%}, and the reference {theirs[token]:.0%}"
    return f"After {before!r}, this server gives {word!r} {shares}."


def _in_tokens(ask: Asker, theirs: list[int], ours: list[int]) -> Difference:
    """From where they part. The reference's may be no tokens of this server."""
    start = judging.parting(theirs, ours)
    sides: list[Any] = [side[start : start + 4] for side in (theirs, ours)]
    try:
        sides = [repr("|".join(ask.texts([[token] for token in side]))) for side in sides]
    except InterruptedStepError:
        raise
    except ToolError:
        sides = [f"ids {side}" for side in sides]
    return Difference(
        what="the tokens of one text", reference=sides[0], server=sides[1], kind="tokens", matters="yes"
    )
