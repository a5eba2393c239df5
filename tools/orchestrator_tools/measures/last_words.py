"""Which error in the log of a dead server, if any, is the one that it died with.

The reader's root error is the earliest that stands out. A server may have outlived that one by hours.
"""

from dataclasses import dataclass, field

from orchestrator_tools.logs import LogError, read_error, shapes
from orchestrator_tools.logs.findings import starts_of
from orchestrator_tools.logs.lines import Line, unwrap
from orchestrator_tools.logs.root import SIGNS_OF_LIFE, candidates


@dataclass
class LastWords:
    error: LogError | None = None
    ended_it: bool = False  # the log shows the process ending with it; otherwise it may have lived on
    outlived: list[LogError] = field(default_factory=list)
    in_flight: int | None = None  # as last logged; the reader's own count is that at its root error


def last_words(log: str, root: LogError | None) -> LastWords:
    if root is None or root.number is None:
        return LastWords(root)
    texts = log.split("\n")
    lines = list(unwrap(enumerate(texts, 1)))
    death = _first_sign_of_death(lines, root.number)
    since = [line for line in lines if root.number <= line.number and (death is None or line.number < death)]
    alive_until = _last_sign_of_life(since, root)
    if alive_until is None:
        # The reader calls no error fatal once any request has failed, however long before.
        return LastWords(root.model_copy(update={"fatal": True}), ended_it=death is not None)
    if death is None:
        return LastWords(outlived=[root], in_flight=starts_of(lines)[-1].in_flight)
    # Read again without the part that it lived through. Blank lines keep the others' numbers.
    readies = [line.number for line in lines if line.number < root.number and shapes.READY.search(line.text)]
    kept = [text if at > alive_until or at in readies[-1:] else "" for at, text in enumerate(texts, 1)]
    rest = "\n".join(kept)
    later = last_words(rest, read_error(rest))
    later.outlived.insert(0, root)
    return later


def _first_sign_of_death(lines: list[Line], since: int) -> int | None:
    found = (each for start in starts_of(lines) for each in candidates(start))
    signs = (
        each.finding
        for each in found
        if each.ended_process or shapes.ENGINE_GONE.search(each.finding.message)
    )
    return min((sign.line.number for sign in signs if sign.line.number >= since), default=None)


def _last_sign_of_life(lines: list[Line], error: LogError) -> int | None:
    """A dying server still fails its requests and logs its shutdown, so those alone do not count."""
    answers, routine = [], []
    for line in lines:
        text = line.text.strip()
        if shapes.FAREWELL.search(text):
            break
        if any(sign.search(text) for sign in (shapes.SERVED, shapes.SERVER_ERROR, shapes.FAILED_REQUEST)):
            answers.append(line.number)
        elif line.level == "info":
            routine.append(line.number)
    went_on = len(routine) >= SIGNS_OF_LIFE or (answers and not error.fatal)
    return max(answers + routine) if went_on else None
