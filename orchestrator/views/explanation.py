"""What `explain` prints."""

from orchestrator_tools.logs import Advice, LogError, LogWarning, Reading

ENGINE_NAMES = {"sglang": "SGLang", "vllm": "vLLM", "llamacpp": "llama-server"}
WITHOUT_AN_ERROR = ("start-hangs", "stopped-from-outside")


def explanation(reading: Reading) -> str:
    engine = ENGINE_NAMES[reading.engine] if reading.engine else "not known"
    if reading.error:
        return _with_its_error(engine, reading.error, reading.warnings)
    parts = [
        "No error ended this log." if reading.earlier_error or reading.survived else "No error was found."
    ]
    if reading.earlier_error:
        parts += [
            "The latest start is well, but an earlier one failed:",
            _table(_rows(reading.earlier_error)),
        ]
    if reading.survived:
        lines = [f"  line {error.number}: {error.line[:200]}" for error in reading.survived]
        parts.append("\n".join(["The server went on serving after these:", *lines]))
    if reading.warnings:
        parts.append(_listed("It warns of these, which tell of no harm:", reading.warnings))
    if ending := reading.ending:
        parts.append(f"It ends at line {ending.number}: {ending.line[:200]}\n{ending.remedy}")
    elif len(parts) == 1:
        parts.append("If the server is gone or silent all the same: orchestrator run crash_or_hang")
    return "\n\n".join(parts)


def _with_its_error(engine: str, error: LogError, warnings: list[LogWarning]) -> str:
    rows = _rows(error)
    is_a_warning = not error.fatal and any(each.number == error.number for each in warnings)
    if is_a_warning or error.cause in WITHOUT_AN_ERROR:
        rows = {"Line": rows.pop("Error"), **rows, "Effect": None}
    table = _table({"Engine": engine, **rows})
    others = [each for each in warnings if each.number != error.number and each.severity != "note"]
    return f"{table}\n\n{_listed('It also warns:', others)}" if others else table


def _listed(title: str, warnings: list[LogWarning]) -> str:
    return "\n".join([title, *(f"  line {each.number}: {each.line[:200]}" for each in warnings)])


def _rows(error: LogError) -> dict[str, str | None]:
    place = [f"line {error.number}", f"rank {error.rank}" if error.rank else None, error.frame]
    return {
        "Error": error.line,
        "Where": ", ".join(filter(None, place)),
        "Effect": None if error.fatal else "A request failed, and the server went on.",
        "Cause": _cause(error),
        "Limit": None if error.limit is None else str(error.limit),
        "Remedy": error.remedy,
        "It says": _advice(error.advice) if error.advice else None,
    }


def _cause(error: LogError) -> str:
    if error.cause == "unknown":
        return "not known"
    return f"{error.cause} (this says how it failed, and not why)" if error.only_how else error.cause


def _advice(advice: Advice) -> str:
    added = [f"{name}={value}" for name, value in advice.env.items()]
    added += [flag if value is True else f"{flag} {value}" for flag, value in advice.set.items()]
    return f"Launch with {' '.join(added)}" if added else f"Launch without {' '.join(advice.unset)}"


def _table(rows: dict[str, str | None]) -> str:
    return "\n".join(f"{name + ':':9}{value}" for name, value in rows.items() if value)
