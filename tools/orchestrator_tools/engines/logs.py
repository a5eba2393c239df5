"""Reading logs: lines by template, where the latest start begins, and why a start failed."""

import re
from dataclasses import dataclass
from functools import cached_property

from orchestrator_tools.engines.base import StartError

_SLOTS = {"": r".*?", "n": r"(-?\d+(?:\.\d+)?)", "word": r"([^\s,]+)", "rest": r"(.*)"}
_SLOTS |= {"limit": r"(?P<limit>\d+)", "flag": r"(?P<flag>[\w-]+)", "use": r"(?P<use>.*)"}
_SLOT = re.compile(r"\{(\w*)\}")
_COLOUR = re.compile(r"\x1b\[[\d;]*m")
_PREFIX = re.compile(r"(\(\S+ pid=\d+\) )?([A-Z]+ [\d-]+ [\d:]+ \[\S+\] |\[[^\]]*\]:? )?")
_WARNING = re.compile(r"(\(\S+ pid=\d+\) )?(WARNING|INFO|DEBUG) |[\d.]+ [WID] ")
_EXCEPTION = re.compile(r"[\w.]*(Error|Exception)(: |$)|  Value error, ")  # the second is pydantic's
_ERROR = re.compile(rf"{_EXCEPTION.pattern}|(\S+( \w+)?: )?error\b|[\d.]+ E ")
_OUTERMOST_FRAME = re.compile(r'call last\):\n.*File "(<frozen runpy>|.*/runpy\.py|.*/bin/[\w-]+)"')
_NEVER_RAN = (
    r"^usage: \S|^error: invalid argument|^error while handling (argument|environment)"
    r"|^\S*python[\d.]*: (No module named|Error while finding)|^\S+: error while loading shared libraries"
)


@dataclass(frozen=True)
class Line:
    """Words that an engine prints, with `{}`, `{n}`, `{word}` or `{rest}` for the parts that vary."""

    template: str
    only: str | None = None  # the one supported version that prints it

    @cached_property
    def pattern(self) -> re.Pattern[str]:
        parts = _SLOT.split(self.template)
        return re.compile("".join(_SLOTS[p] if i % 2 else re.escape(p) for i, p in enumerate(parts)))

    @property
    def fragments(self) -> list[str]:
        return [part for part in _SLOT.split(self.template)[::2] if part]

    def all(self, log: str) -> list[str]:
        return [match[1] for match in self.pattern.finditer(plain(log))]

    def first(self, log: str) -> str | None:
        return next(iter(self.all(log)), None)


@dataclass(frozen=True)
class Signature:
    """A fatal message. `{flag}`, `{use}` and `{limit}` in its line fill the fields of StartError."""

    cause: str
    line: Line
    remedy: str
    vague: bool = False  # often followed by a message that says more, which then wins
    raised: bool = False  # the same words are also logged as a warning, so it must be an exception


def fatal(
    cause: str, remedy: str, *lines: str | Line, vague: bool = False, raised: bool = False
) -> list[Signature]:
    return [Signature(cause, Line(x) if isinstance(x, str) else x, remedy, vague, raised) for x in lines]


# From Python, PyTorch, NCCL and the system, so the same under every engine.
LIBRARY_ERRORS = [
    *fatal(
        "port-taken",
        "Find what listens on the port, and stop it if it is a stale copy of this server.",
        "ddress already in use",
    ),
    *fatal(
        "unknown-flag",
        "Remove the flag, or use its name in the installed version's --help.",
        "error: unrecognized arguments: {flag}",
        "error: ambiguous option: {flag}{}could match {use}",
    ),
    *fatal("bad-value", "Give the flag a value that --help lists.", "error: argument {flag}", vague=True),
    *fatal(
        "out-of-memory",
        "Free the GPU, spread the model over more GPUs, or use smaller weights.",
        "CUDA out of memory",
        "HIP out of memory",
        "CUDA error: out of memory",
        vague=True,
    ),
    *fatal(
        "shared-memory",
        "Enlarge /dev/shm (in Docker, --shm-size or --ipc=host).",
        "Error while creating shared memory segment",
        "failed to extend /dev/shm",
        "No space left on device{}/dev/shm",
        "unable to allocate shared memory",
    ),
    *fatal(
        "nccl",
        "Start with NCCL_DEBUG=INFO to see which transport fails, then try NCCL_P2P_DISABLE=1.",
        "NCCL error",
        vague=True,
    ),
    *fatal(
        "import-error",
        "Install the package versions that this engine pins, in the environment that runs it.",
        "ModuleNotFoundError: ",
        "ImportError: ",
        vague=True,
        raised=True,
    ),
    *fatal(
        "import-error",
        "Launch from the environment in which the engine and its libraries are installed.",
        "python{}: No module named",
        "Error while finding module specification",
        "error while loading shared libraries",
    ),
    *fatal(
        "proxy",
        "Add 127.0.0.1 and localhost to no_proxy, or launch without the proxy variables.",
        "ProxyError",
        raised=True,
    ),
    *fatal(
        "model-missing",
        "Correct the model's path, or log in to the hub that holds it.",
        "Repo id must ",
        "is not a local folder and is not a valid model identifier",
        "Can't load the configuration of",
        "GatedRepoError",
        raised=True,
    ),
    *fatal(
        "model-damaged",
        "Download the weights again and check their hash.",
        "Error while deserializing header",
    ),
    *fatal(
        "unknown-architecture",
        "Upgrade the engine and Transformers to versions that know this model.",
        "Transformers does not recognize this architecture",
        raised=True,
    ),
]


def plain(log: str) -> str:
    return _COLOUR.sub("", log).replace("\r\n", "\n")


def latest_start(log: str, first_line: str, ready_line: str, serving_frame: str | None) -> str:
    """From the last `first_line` on, unless a later start died before printing its own.

    `first_line` is a pattern. `serving_frame` is a function that is entered only once it is printed.
    """
    log = plain(log)
    marks = [match.start() for match in re.finditer(f"{first_line}|{_NEVER_RAN}", log, re.MULTILINE)]
    start = log.rfind("\n", 0, marks[-1]) + 1 if marks else 0
    over = False
    for begin, text in _tracebacks(log, start):
        if _OUTERMOST_FRAME.search(text):
            # It ends the start above it, unless that one was over or this one never got as far.
            if over or ready_line in log[start:begin] or f", in {serving_frame}" not in text:
                start = begin
            over = True
    return log[start:]


def _tracebacks(log: str, start: int) -> list[tuple[int, str]]:
    """Each chain of Python tracebacks: where it begins, and the text up to the next one."""
    begins = []
    for header in re.compile(r"Traceback \(most recent call last\)").finditer(log, start):
        begin = log.rfind("\n", 0, header.start()) + 1
        above = log[max(begin - 400, 0) : begin].splitlines()[-2:]
        if not any(line.endswith(("exception occurred:", "following exception:")) for line in above):
            begins.append(begin)
    return [(begin, log[begin:end]) for begin, end in zip(begins, [*begins[1:], None], strict=False)]


def start_error(log: str, signatures: list[Signature], wrappers: tuple[str, ...]) -> StartError | None:
    log = plain(log)
    sure, vague = ([s for s in signatures if s.vague == kind] for kind in (False, True))
    fatal_lines = _error_lines(_without_survived_exceptions(log, wrappers))
    if error := _earliest(sure, _error_lines(log)) or _earliest(vague, fatal_lines):
        return error
    for line in fatal_lines:
        if _ERROR.match(_message(line)) and not any(wrapper in line for wrapper in wrappers):
            remedy = "This error is not a known one. Read the log around this line."
            return StartError(cause="unknown", line=line.strip()[:1000], remedy=remedy)
    return None


def _earliest(signatures: list[Signature], lines: list[str]) -> StartError | None:
    return next(filter(None, (_recognise(s, line) for line in lines for s in signatures)), None)


def _without_survived_exceptions(log: str, wrappers: tuple[str, ...]) -> str:
    """Healthy starts print tracebacks for optional packages. A fatal one ends a process or is announced."""
    for begin, text in reversed(_tracebacks(log, 0)):
        announcement = log[log.rfind("\n", 0, max(begin - 1, 0)) + 1 : begin] + text.partition("\n")[0]
        ended_process = _OUTERMOST_FRAME.search(text) or re.search(r'File ".*/multiprocessing/', text)
        if not (ended_process or any(wrapper in announcement for wrapper in wrappers)):
            kept = [line for line in text.splitlines(keepends=True) if not _EXCEPTION.match(_message(line))]
            log = log[:begin] + "".join(kept) + log[begin + len(text) :]
    return log


def _message(line: str) -> str:
    return _PREFIX.sub("", line, count=1)


def _error_lines(log: str) -> list[str]:
    """Neither warnings nor the source code that a traceback quotes."""
    return [
        line for line in log.splitlines() if not (_WARNING.match(line) or _message(line).startswith("    "))
    ]


def _recognise(signature: Signature, line: str) -> StartError | None:
    match = signature.line.pattern.search(line)
    if not match or (signature.raised and not _EXCEPTION.match(_message(line))):
        return None
    named = match.groupdict()
    advice = named.get("use", "").partition(" instead of ")[0]
    return StartError(
        cause=signature.cause,
        line=line.strip()[:1000],
        remedy=signature.remedy,
        flag=named.get("flag"),
        replacement=re.findall(r"(?<!\S)--[\w-]+\w(?![\w*-])", advice),
        limit=int(named["limit"]) if "limit" in named else None,
    )
