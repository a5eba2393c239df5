"""Reads a log from end to end, and describes its root error."""

import re
from collections.abc import Iterable, Iterator
from typing import Literal

from orchestrator_tools.logs import advice, circumstances, endings, in_force, naming, shapes
from orchestrator_tools.logs.client_text import STAMP, Cutter, without_client_text
from orchestrator_tools.logs.excerpt import BLOCK_BYTES, Block, excerpt
from orchestrator_tools.logs.findings import Finding, starts_of
from orchestrator_tools.logs.latest import latest_process
from orchestrator_tools.logs.lines import Line, unwrap
from orchestrator_tools.logs.root import NEARBY_LINES, Candidate, candidates, last_resort, root_of
from orchestrator_tools.logs.symptoms import ONLY_HOW
from orchestrator_tools.logs.values import Advice, LogError, Reading, failure_code
from orchestrator_tools.logs.warned import Asked, warnings_of

MOST_SURVIVED = 5
MOST_EARLIER_STARTS = 6
TRACEBACK_LINES = 60
_SIGNS_OF: dict[Literal["sglang", "vllm", "llamacpp"], re.Pattern[bytes]] = {
    "sglang": re.compile(
        rb"sglang[/.\\: ]|SGLang|sgl_kernel|server_args=|TP\d+\] |Scheduler hit|#running-req|Received sigquit"
    ),
    "vllm": re.compile(rb"vllm[/.\\: ]|vLLM|Vllm|EngineCore|APIServer|(?:INFO|ERROR|WARNING) \d\d-\d\d \d"),
    "llamacpp": re.compile(
        rb"ggml|GGML|gguf_|llama[_-](?:model|server|context|init|kv|new)|llama\.cpp|srv  |slot +\w+: id"
        rb"|error while handling (?:argument|environment)|error: invalid argument: "
    ),
}
_REQUEST_LINE = re.compile(r"\b(GET|POST) /")
_ENGINE_FILE = re.compile(r"(?:^|/)((?:vllm|sglang)/(?!.*\b(?:vllm|sglang)/).+)")
_LIBRARY_FOLDER = re.compile(r".*(?:-packages|/lib/python[\d.]+)/")
_NATIVE_PLACE = re.compile(r"[\w.-]+\.(?:c|cc|cpp|cu|cuh|h|m):\d+")
_LOADING_WEIGHTS = re.compile(r"error loading model|in (?:load_model|create_weights|load_weights)\b")
_CAPTURING = re.compile(r"(?i)Capture (?:\w+ )?cuda graph failed|in capture(?:_model|_one_batch_size)?\b")
_WEIGHTS_REMEDY = (
    "The weights do not fit, so a shorter context will not help. Free the GPU, put fewer layers on it "
    "(--gpu-layers), add cards, or use smaller weights."
)
_CAPTURE_REMEDY = "Reserve less memory for the cache, or lower the largest batch that CUDA graphs capture."
_CONSEQUENCE_REMEDY = "This only says that something else failed. Look further up, or in each worker's log."


def read_error(log: str) -> LogError | None:
    """The root error of the log's latest start, or None if it has none."""
    return read_text(log).error


def read_text(log: str, asked: Asked | None = None) -> Reading:
    data = log.encode(errors="replace")
    return read_stream((data[at : at + BLOCK_BYTES] for at in range(0, len(data), BLOCK_BYTES)), asked)


def read_stream(chunks: Iterable[bytes], asked: Asked | None = None) -> Reading:
    """`chunks` are UTF-8, of about BLOCK_BYTES each. `asked` is the launch, where that is known."""
    blocks = excerpt(chunks)
    lines = list(unwrap(_numbered(blocks)))
    *before, latest = starts_of(lines)
    found = candidates(latest)
    root = root_of(found)
    earlier_roots = (root_of(candidates(start)) for start in reversed(before[-MOST_EARLIER_STARTS:]))
    earlier = next((each for each in earlier_roots if each and _ended_its_start(each)), None)
    if root is None and not latest.ready and not latest.served:
        root, earlier = earlier, None  # the log stops part of the way into the next try
    if root is None or (root.is_consequence and not root.named):
        root = last_resort(latest, has_consequence=root is not None) or root
    survived = {each.finding.message: each for each in found if each.was_survived and not each.is_consequence}
    was_up = latest.ready or latest.served > 0
    last_death = root or earlier
    process = latest_process(lines)
    return Reading(
        engine=_engine(blocks),
        error=_described(root, lines) if root else None,
        earlier_error=_described(earlier, lines) if earlier else None,
        survived=[_described(each, lines) for each in list(survived.values())[-MOST_SURVIVED:]],
        warnings=warnings_of(process, asked),
        ending=endings.ending_of(process),
        was_up=was_up if was_up or latest.from_its_beginning else None,
        shut_down=latest.said_farewell,
        in_flight=last_death.finding.in_flight if last_death else latest.in_flight,
    )


def last_line(log: str | None) -> str | None:
    lines = (line.strip() for line in reversed(without_client_text(log or "").splitlines()))
    return next((line[:300] for line in lines if line and not _REQUEST_LINE.search(line)), None)


def _ended_its_start(root: Candidate) -> bool:
    return any(each.ended_process or each.is_consequence for each in candidates(root.start))


def _numbered(blocks: list[Block]) -> Iterator[tuple[int, str]]:
    """Clients' text is cut first, so that an error which a prompt quotes is never taken for the server's."""
    cutter, read_up_to = Cutter(), 0
    for block in blocks:
        text = block.data.decode(errors="replace").removesuffix("\n")
        if block.offset > read_up_to:
            cutter = Cutter(midway=bool(STAMP.search(text)))
        read_up_to = block.offset + len(block.data)
        yield from enumerate(map(cutter.cut, text.split("\n")), block.first_line)


def _engine(blocks: list[Block]) -> Literal["sglang", "vllm", "llamacpp"] | None:
    sample = b"".join(block.data for block in [*blocks[:1], *blocks[1:][-1:]])
    counts = {name: len(signs.findall(sample)) for name, signs in _SIGNS_OF.items()}
    counts["sglang"] *= 4  # older versions run much of vLLM's code
    likeliest = max(counts, key=counts.__getitem__)
    return likeliest if counts[likeliest] else None


def _described(root: Candidate, lines: list[Line]) -> LogError:
    finding, named = root.finding, root.named
    line = root.deepest_cause or finding.line
    if finding.form == "exit" and finding.in_shutdown:
        named = None  # the engine killed its own workers
    fallback = _CONSEQUENCE_REMEDY if root.is_consequence else naming.UNKNOWN_REMEDY
    parts = named.parts if named else {}
    successors = parts.get("use", "").partition(" instead of ")[0]
    error = LogError(
        cause=named.kind.cause if named else "unknown",
        line=line.text.strip().removeprefix("- ")[:1000],
        remedy=named.remedy if named else fallback,
        number=line.number,
        rank=finding.line.rank
        or next((link.traceback.rank for link in root.chain if link.traceback.rank), None),
        frame=_engine_frame(root),
        traceback=_traceback(root),
        failure=failure_code(line.text.strip()),
        fatal=root.ended_process or not (root.served_after or root.start.server_errors) or _others_died(root),
        only_how=named is not None and named.kind.cause in ONLY_HOW,
        only_consequence=root.is_consequence and not named,
        flag=parts.get("flag"),
        replacement=list(advice.flags_in(successors)),
        instead=parts.get("use"),
        limit=int(parts["limit"]) if "limit" in parts else None,
        advice=advice.advice_in(line.text) if root.deepest_cause else _advice(finding, parts),
    )
    if error.cause == "out-of-memory":
        error = _by_stage(error, root)
    above = latest_process([each for each in lines if each.number <= line.number])
    return in_force.without_what_was_tried(circumstances.reconsidered(error, root, above), above)


def _others_died(root: Candidate) -> bool:
    """An engine that dies under a request answers it with 500 too."""
    later = [each for each in root.start.findings[-50:] if each.line.number >= root.finding.line.number]
    return not root.served_after and any(shapes.ENGINE_GONE.search(each.message) for each in later)


def _advice(finding: Finding, parts: dict[str, str]) -> Advice | None:
    if "value" in parts:  # a removed value: its successor comes first, then any flags that it needs
        successor = re.match(r"use (\w+)([^(]*)", parts["use"])
        return (
            Advice(set={parts["flag"]: successor[1], **advice.flags_in(successor[2])}) if successor else None
        )
    if "use" in parts:
        return None  # `replacement` has the successors, which need the launch's own value
    return advice.advice_in("\n".join([finding.message, *finding.details[:3]]))


def _by_stage(error: LogError, root: Candidate) -> LogError:
    """What to do about memory depends on what was being allocated."""
    number = root.finding.line.number
    after = [each for each in root.start.findings if 0 <= each.line.number - number <= NEARBY_LINES]
    around = "\n".join(
        text for each in [*root.chain, *after] for text in [*each.traceback.text, each.message]
    )
    if (named := naming.name(around)) and named.kind.cause in ("no-kv-room", "host-memory"):
        return error.model_copy(update={"cause": named.kind.cause, "remedy": named.remedy})
    if _CAPTURING.search(around):
        return error.model_copy(update={"cause": "graph-capture", "remedy": _CAPTURE_REMEDY})
    if _LOADING_WEIGHTS.search(around):
        return error.model_copy(update={"loading_weights": True, "remedy": _WEIGHTS_REMEDY})
    return error


def _engine_frame(root: Candidate) -> str | None:
    for link in root.chain[root.chain.index(root.finding) :]:
        for frame in reversed(link.traceback.frames):
            path = _LIBRARY_FOLDER.sub("", frame["path"].replace("\\", "/"))
            if inside := _ENGINE_FILE.search(path):
                function = f" in {frame['function']}" if frame["function"] else ""
                return f"{inside[1]}:{frame['line']}{function}"
    if root.finding.form != "native":
        return None
    place = _NATIVE_PLACE.search("\n".join([root.finding.message, *root.finding.details[:2]]))
    return place[0] if place else None


def _traceback(root: Candidate) -> str | None:
    finding = root.finding
    above, below = finding.traceback.text[-TRACEBACK_LINES:], finding.details[:TRACEBACK_LINES]
    if deepest := root.deepest_cause:
        below = [line.text for line in finding.further_down if line.number <= deepest.number]
    if not above and not below:
        return None
    return "\n".join(line[:400] for line in [*above, finding.line.text, *below])
