"""Which lines of a log were written by its latest process."""

from orchestrator_tools.logs import shapes
from orchestrator_tools.logs.lines import Line

_OF_AN_EARLIER_PROCESS = shapes.any_of(
    shapes.READY.pattern,
    shapes.FAREWELL.pattern,
    shapes.CLEANING_UP.pattern,
    shapes.EXIT.pattern,
    shapes.ENGINE_GONE.pattern,
    r"\b(?:GET|POST) /|^(?:srv|slot) |exiting due to|Engine core initialization failed|GGML_ASSERT",
    r"^KeyboardInterrupt|^Terminated|^Hangup|Main process exited|^Stopped \S+",
)


def latest_process(lines: list[Line]) -> list[Line]:
    """A process writes some lines before the one by which a start is known: of its flags, or its GPUs."""
    first_lines: set[str] = set()
    for at in reversed(range(len(lines))):
        text = lines[at].text.strip()
        if begins := shapes.START.search(text):
            if begins[0] in first_lines:
                return lines[at + 1 :]
            first_lines.add(begins[0])
        elif first_lines and _OF_AN_EARLIER_PROCESS.search(text):
            return lines[at + 1 :]
    return lines


def while_starting(process: list[Line]) -> list[Line]:
    """All of the lines, if it never came to serve."""
    for at, line in enumerate(process):
        if shapes.READY.search(line.text) or shapes.SERVED.search(line.text):
            return process[:at]
    return process
