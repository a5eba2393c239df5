"""What a measurement says, in words."""

from typing import Any

from orchestrator.views.figures import count, figure, metric_name, metric_value

UNITS = {"ttft_s": " s", "mean_ttft_s": " s"}


def has_draft(result: dict[str, Any]) -> bool:
    """With no draft, a benchmark gives an accept length of 1 so that a trial can be judged. It is no news."""
    return result.get("drafted_per_step") != 0


def value_words(metric: str, value: float | None) -> str:
    return metric_value(metric, value) + ("" if value is None else UNITS.get(metric, ""))


def measured_words(result: dict[str, Any], metric: str | None) -> str:
    names = [metric, "accept_length" if has_draft(result) else None, "tok_s"]
    words = [_named(name, result) for name in dict.fromkeys(names) if name and result.get(name) is not None]
    if positions := result.get("by_position"):
        words.append("by position " + " ".join(f"{share:.0%}" for share in positions[:8]))
    return ", ".join(words)


def _named(metric: str, result: dict[str, Any]) -> str:
    if metric == "tok_s":
        return f"{figure(result[metric])} tok/s"
    if metric == "started":
        return "it starts" if result[metric] else "it does not start"
    words = f"{metric_name(metric)} {value_words(metric, result[metric])}"
    return f"{words} (nothing is drafted)" if metric == "accept_length" and not has_draft(result) else words


def recall_words(result: dict[str, Any]) -> str | None:
    """The figure leaves out most of the grid, so the two would seem to disagree."""
    grid, samples = result.get("grid"), result.get("samples")
    counted = samples.get("recall") if isinstance(samples, dict) else None
    if not (isinstance(grid, list) and isinstance(counted, list)) or len(grid) == len(counted):
        return None
    others = count(len(grid) - len(counted), "other prompt")
    return (
        f"the figure counts {sum(counted):.0f} of {count(len(counted), 'code')} in the prompts that each "
        f"trial repeats. The grid also holds {others}, some in the same cells: short controls, and any "
        "search for where it breaks."
    )
