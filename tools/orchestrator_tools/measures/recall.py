"""Finds the prompt length at which a server stops recalling a planted fact."""

import secrets
from itertools import cycle, islice

from pydantic import Field
from pydantic.json_schema import SkipJsonSchema

from orchestrator_tools.context import Context
from orchestrator_tools.contract import Args, Block, Metric, probe
from orchestrator_tools.errors import ToolError
from orchestrator_tools.measures.intended import why_answers_are_intended
from orchestrator_tools.measures.needles import Asker, Cell, Spot, draw
from orchestrator_tools.server import traffic
from orchestrator_tools.server.api import Api

CONTROL_TOKENS = 128
FIRST_RUNG = 512
DEFAULT_LONGEST = 32_768
SLOWEST_REQUEST_S = 15  # with no length asked for, longer prompts are left out
CHAT_TURNS = 3
DEPTHS = (0.05, 0.25, 0.5, 0.75, 0.95)
PAIRED = 8  # the exact test needs seven pairs that differ, to reach p <= 0.01
BROKEN, SURELY_BROKEN = 2, 3  # misses at one length


class RecallArgs(Args):
    up_to: int | None = Field(None, ge=256, le=10_000_000, description="the context to test, in tokens")
    seed: SkipJsonSchema[int | None] = None
    spots: SkipJsonSchema[list[Spot] | None] = Field(None, min_length=1)


class Recall(Block):
    recall: float = Field(description="share of the long prompts whose code came back")
    breaks_at: int | None = Field(description="the shortest length that failed")
    longest: int
    only_in_chat: bool
    refused: str | None = Field(description="the server's words on a prompt that overflowed")
    truncated_to: int | None
    misses: list[str]
    seed: int
    drawing: str
    grid: list[Cell]


@probe(loads=True, metrics={"recall": Metric(kind="count")})
def recall_test(context: Context, args: RecallArgs) -> Recall:
    """Plant codes in ever longer prompts, and find where recall breaks."""
    api = Api.of_running_server(context)
    warnings = traffic.require_idle(api)
    if why := why_answers_are_intended(api):
        raise ToolError(f"Recall cannot be judged, since {why}. Run failing_check with a check of your own.")
    seed = secrets.randbelow(1 << 32) if args.seed is None else args.seed
    asker = Asker(api, seed)
    control = asker.ask([Spot(CONTROL_TOKENS, depth, 1) for depth in DEPTHS[::2]])
    if not all(control):  # one slip is no failure, so ask again
        control += asker.ask([Spot(CONTROL_TOKENS, depth, 1) for depth in DEPTHS[1::2]])
    intact = control.count(False) < BROKEN
    if args.spots:
        spots, recalled = args.spots, asker.ask(args.spots)
    elif intact:
        spots, recalled = _search(asker, args.up_to, api.serving.context_length)
    else:  # enough of them that a cure can be confirmed
        spots = [Spot(CONTROL_TOKENS, depth, 1) for depth in islice(cycle(DEPTHS), PAIRED)]
        recalled = asker.ask(spots)
    failed = f"the short control failed ({sum(control)} of {len(control)} at {CONTROL_TOKENS} tokens)"
    long = [cell for cell in asker.cells if cell.tokens > CONTROL_TOKENS or not intact]
    missed = [cell for cell in long if not cell.recalled]
    lengths = [cell.tokens for cell in missed]
    return Recall(
        workload=_in_words(spots),
        samples={"recall": [float(each) for each in recalled]},
        repeat_with={"spots": [list(spot) for spot in spots]},
        spoiled=None if intact else failed,
        disturbed=bool(warnings),
        recall=round(sum(recalled) / len(recalled), 3),
        breaks_at=min((tokens for tokens in lengths if lengths.count(tokens) >= BROKEN), default=None),
        longest=max(cell.tokens for cell in asker.cells),
        only_in_chat=len(missed) >= BROKEN and all(cell.turns > 1 for cell in missed),
        refused=asker.refused,
        truncated_to=asker.truncated_to,
        misses=asker.misses[-3:],
        seed=seed,
        drawing=draw(asker.cells),
        grid=asker.cells,
    )


def _search(asker: Asker, up_to: int | None, context_length: int | None) -> tuple[list[Spot], list[bool]]:
    """Double the length until recall breaks. Returns the spots to repeat, and how they went."""
    chat = all(asker.ask([Spot(CONTROL_TOKENS, depth, CHAT_TURNS) for depth in DEPTHS[::2]]))
    if not (chat or asker.chats_show_a_defect):  # it declines, or is too weak, so only raw text is judged
        asker.cells = [cell for cell in asker.cells if cell.turns == 1]
    kinds = [(depth, turns) for turns in ([1, CHAT_TURNS] if chat else [1]) for depth in DEPTHS]
    scouts = [(DEPTHS[0], 1), (DEPTHS[2], 1), (DEPTHS[0], CHAT_TURNS) if chat else (DEPTHS[4], 1)]
    rungs = ladder(up_to or min(context_length or DEFAULT_LONGEST, DEFAULT_LONGEST))

    def affordable(tokens: int) -> bool:
        return bool(up_to) or tokens == rungs[0] or tokens * asker.seconds_per_token <= SLOWEST_REQUEST_S

    seen: dict[Spot, bool] = {}
    failing: list[Spot] = []
    for tokens in filter(affordable, rungs):
        row = _row(asker, tokens, scouts)
        if not all(row.values()):
            row |= _row(asker, tokens, [kind for kind in kinds if kind not in scouts])
        seen |= row
        missed = [spot for spot, recalled in row.items() if not recalled]
        failing = missed if len(missed) >= BROKEN else failing
        if len(missed) >= SURELY_BROKEN:
            break
    if not failing:
        return list(seen), list(seen.values())
    # These were chosen for having missed, so they are asked anew. The longest prompts expose a half cure.
    spots, top = list(islice(cycle(failing), PAIRED)), max(filter(affordable, rungs))
    spots += [Spot(top, *kind) for kind in scouts if top > failing[0].tokens]
    return spots, asker.ask(spots)


def _row(asker: Asker, tokens: int, kinds: list[tuple[float, int]]) -> dict[Spot, bool]:
    spots = [Spot(tokens, *kind) for kind in kinds]
    return dict(zip(spots, asker.ask(spots), strict=True))


def ladder(context_length: int) -> list[int]:
    """The last rung leaves room for a template, the reply, and error in our count of tokens."""
    top = max(int(0.92 * context_length) - 112, CONTROL_TOKENS + 1)
    doubled = (FIRST_RUNG << times for times in range(top.bit_length()))
    return [*(tokens for tokens in doubled if tokens < 0.8 * top), top]


def _in_words(spots: list[Spot]) -> str:
    lengths = ", ".join(map(str, sorted({spot.tokens for spot in spots})))
    kinds = sorted({"raw text" if spot.turns == 1 else "chats" for spot in spots}, reverse=True)
    return f"{len(spots)} fresh codes in {' and '.join(kinds)} of about {lengths} tokens"
