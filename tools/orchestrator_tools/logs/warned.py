"""The warnings of one process, less those that healthy servers print."""

import re
from collections import Counter
from collections.abc import Mapping
from typing import Any

from orchestrator_tools.logs import naming, shapes
from orchestrator_tools.logs.advice import as_flag
from orchestrator_tools.logs.cpu_fallback import SIGNS, cpu_fallback
from orchestrator_tools.logs.latest import while_starting
from orchestrator_tools.logs.lines import Line
from orchestrator_tools.logs.routine import ROUTINE
from orchestrator_tools.logs.shapes import any_of
from orchestrator_tools.logs.values import LogWarning, failure_code

MOST_WARNINGS = 10
MOST_QUOTED = 400
REPEATED = 3  # once it serves, a warning counts from this many times
Asked = Mapping[str, Any]
"""The flags and variables of a launch, with their values."""

_CALLS_ITSELF_ONE = re.compile(r"(?i)^(?:\w+: +)?warning: ")
_NOT_IN_FORCE = re.compile(
    r"(?i)\bignor(?:ed|ing|es)\b|\bno effect\b|\bfall(?:ing|s)? ?back\b|\bwill be disabled|\bdisabling\b"
    r"|\bforcing off|\bwill not be (?:used|applied)"
)
_SPOILS_REPLIES = any_of(
    r"(?i:quality will be degraded|(?:may|will) produce (?:bad|incorrect|wrong))",
    r"(?:will not|won't) work\b(?! with)",
    r"(?i:weights (?:were|are) not initialized|not found in params_dict|newly initialized)",
)
_SHORT_OF_CACHE = re.compile(r"is preempted by|KV cache pool is full|failed to find free space in the KV")
_TELLS_OF_HARM = re.compile(r"(?i)\b(?:fail(?:ed|s)?|degrad\w+|corrupt\w*|incorrect\w*|NaN|truncat\w+)\b")
_NOT_ITS_OWN_WORDS = any_of(
    shapes.START.pattern,
    r"with config: |^llama_model_loader: - |^print_info: |example_format|args: Namespace",
)

_LOOKS_LIKE_A_SETTING = re.compile(r"(?<![\w/.-])(?:--[a-z][\w-]+|[a-z]+(?:_[a-z]+)+(?= (?:is|has) ))")
# Beside these words, a setting is the reason or the way out, and not what was set aside.
_REASON_BEFORE = re.compile(
    r"(?i)\b(?:with|without|when|because(?: of)?|requires?|for|if|since|by|under"
    r"|use|using|set|pass|to|add|try) (?:the )?[`'\"]?$"
)
_REASON_AFTER = re.compile(r"(?i)[`'\"]?(?:=\S+ (?:ignores|uses)| (?:is )?(?:set|enabled|on)\b| ignores)")
_LOGGED_AS = {"--context-shift": "ctx_shift", "--flash-attn": "flash attention"}
_OFF = ("0", "false", "none", "off", "auto", "")

_READ_IT = "Read the log around this line, and change the setting or the file that it names."
_ENLARGE = (
    "Requests in flight outgrow the KV cache, and are computed again. Enlarge it, or run fewer at once."
)
_WORST_FIRST = ("fault", "warning", "note")


def warnings_of(process: list[Line], asked: Asked | None) -> list[LogWarning]:
    starting = while_starting(process)
    on_the_cpu = _on_the_cpu(starting, asked)
    found = [on_the_cpu] if on_the_cpu else []
    # An error is a warning only if the start got past it.
    came_up = len(starting) < len(process)
    for line, times in _counted([line for line in starting if came_up or line.level != "error"]):
        if not SIGNS.search(line.text) and (warning := _of_the_start(line, times, asked)):
            found.append(warning)
    # Errors from here on are the reader's, and a single warning may be about a single request.
    serving = [line for line in process[len(starting) :] if line.level != "error"]
    for line, times in _counted(serving):
        if times >= REPEATED and (warning := _graded(line, times)):
            found.append(warning)
    return sorted(found, key=lambda each: _WORST_FIRST.index(each.severity))[:MOST_WARNINGS]


def _on_the_cpu(starting: list[Line], asked: Asked | None) -> LogWarning | None:
    given = asked or {}
    shown = cpu_fallback(starting, asks_for_a_gpu="--gpu-layers" in given)
    if shown is None:
        return None
    line, remedy = shown
    # llama-server warns of --gpu-layers whatever its value.
    if str(given.get("--gpu-layers")) == "0" or given.get("--device") in ("none", "cpu"):
        return None
    setting = "--gpu-layers" if "--gpu-layers" in given else None
    return LogWarning(
        cause="cpu-fallback",
        severity="fault" if setting or asked is None else "warning",
        line=line.text.strip()[:MOST_QUOTED],
        number=line.number,
        setting=setting,
        remedy=remedy,
    )


def _counted(lines: list[Line]) -> list[tuple[Line, int]]:
    """The first line of each wording that may be a warning, and how often it comes."""
    firsts: dict[str, Line] = {}
    times: Counter[str] = Counter()
    for line in filter(_may_be_a_warning, lines):
        wording = failure_code(line.text)
        firsts.setdefault(wording, line)
        times[wording] += 1
    return [(line, times[wording]) for wording, line in firsts.items()]


def _is_marked(line: Line) -> bool:
    return line.level in ("warning", "error") or bool(_CALLS_ITSELF_ONE.search(line.text))


def _may_be_a_warning(line: Line) -> bool:
    """SGLang names no level, and neither do older builds of llama-server, so their words must do."""
    text = line.text
    if text.startswith("  ") or line.level == "info":
        return False
    by_its_words = (_NOT_IN_FORCE, _SPOILS_REPLIES, _SHORT_OF_CACHE)
    if not (_is_marked(line) or any(words.search(text) for words in by_its_words)):
        return False
    of_an_error = (shapes.HEADER, shapes.CHAINED, shapes.FAILED_REQUEST, shapes.STALLED, shapes.CONSEQUENCE)
    return not (
        shapes.EXCEPTION.match(text) or any(each.search(text) for each in (*of_an_error, _NOT_ITS_OWN_WORDS))
    )


def _of_the_start(line: Line, times: int, asked: Asked | None) -> LogWarning | None:
    warning = _graded(line, times)
    if warning is None or not _NOT_IN_FORCE.search(line.text):
        return warning
    setting = _set_aside(line.text, asked)
    if setting is None:
        return warning if _is_marked(line) or warning.severity != "note" else None
    remedy = (
        f"{setting} is not in force. Remove the obstacle that the line names, or take it out of the launch."
    )
    changed = {"cause": "setting-ignored", "severity": "fault", "setting": setting, "remedy": remedy}
    return warning.model_copy(update=changed)


def _graded(line: Line, times: int) -> LogWarning | None:
    """One that tells of no harm is only a note, since no list has all that healthy servers print."""
    text = line.text.strip()
    if ROUTINE.search(text):
        return None
    warning = LogWarning(
        cause="warning",
        severity="note",
        line=text[:MOST_QUOTED],
        number=line.number,
        times=times,
        remedy=_READ_IT,
    )
    named = naming.name(text)
    if _SHORT_OF_CACHE.search(text):
        return warning.model_copy(
            update={"cause": "kv-cache-full", "severity": "warning", "remedy": _ENLARGE}
        )
    if named and named.kind.cause == "request-too-long":
        return None  # the client's doing
    if named and not named.kind.vague:
        warning.remedy = named.remedy
    if _SPOILS_REPLIES.search(text) or line.level == "error" or _TELLS_OF_HARM.search(text):
        warning.severity = "warning"
    return warning


def _set_aside(text: str, asked: Asked | None) -> str | None:
    """The setting that the line says is not in force. With no launch to go by, any that it names."""
    if asked is None:
        mentions = [(found, as_flag(found[0])) for found in _LOOKS_LIKE_A_SETTING.finditer(text)]
    else:
        turned_on = [name for name, value in asked.items() if str(value).lower() not in _OFF]
        mentions = [(found, name) for name in turned_on for found in re.finditer(_spellings(name), text)]
    for found, name in sorted(mentions, key=lambda mention: mention[0].start()):
        if not (_REASON_BEFORE.search(text[: found.start()]) or _REASON_AFTER.match(text, found.end())):
            return name
    return None


def _spellings(name: str) -> str:
    """`--swa-full` is also logged as `swa_full` or "swa full". A name of one word counts only as a flag."""
    words = re.split(r"[-_]", name.lstrip("-"))
    spellings = [re.escape(name)] if name.startswith("-") or len(words) > 1 else ["(?!)"]
    if name.startswith("--") and len(words) > 1:
        spellings.append("(?i:" + "[-_ ]".join(map(re.escape, words)) + ")")
    if name in _LOGGED_AS:
        spellings.append(f"(?i:{_LOGGED_AS[name]})")
    return rf"(?<![\w-])(?:{'|'.join(spellings)})(?![\w-])"
