"""How a metric, its value and a failed trial are written, wherever they are shown."""

from orchestrator.ledger.entries import Problem

METRIC_NAMES = {
    "passed": "check passed",
    "figure": "the check's figure",
    "tok_s": "tok/s",
    "ttft_s": "time to first token",
    "ttft_p95_s": "time to first token (p95)",
    "mean_ttft_s": "mean time to first token",
}
SHARES = ("passed", "recall", "score")


def metric_name(metric: str) -> str:
    return METRIC_NAMES.get(metric, metric.replace("_", " "))


def figure(value: float | None) -> str:
    if value is None:
        return "not measured"
    if 0.0001 <= value < 0.1:
        return f"{value:#.2g}"
    return f"{value:.0f}" if value >= 100 else f"{value:.1f}" if value >= 10 else f"{value:.2f}"


def metric_value(metric: str, value: float | None) -> str:
    """A start is yes or no, and a check or recall a share of its tries."""
    if value is not None and metric == "started":
        return "yes" if value else "no"
    return f"{value:.0%}" if value is not None and metric in SHARES else figure(value)


def count(number: float, noun: str) -> str:
    return f"{number:.10g} {noun}{'' if number == 1 else 's'}"


def problem_words(problem: Problem | None, detail: str) -> str:
    """Why a trial gave no result."""
    match problem:
        case "not_needed":
            return f"nothing to change: {detail}"
        case "edit_lost":
            return f"the restart lost the edit: {detail}"
        case "live_traffic":
            return "other people's requests came in, so no load was sent"
        case "no_figure":
            return "the measurement lacks what the symptom is judged by"
    return detail


def some_of(labels: list[str], most: int = 5) -> str:
    named = "; ".join(labels[:most])
    return f"{named} and {len(labels) - most} more" if len(labels) > most else named
