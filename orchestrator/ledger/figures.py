"""How a metric and its value are written, wherever they are shown."""

METRIC_NAMES = {"tok_s": "tok/s", "ttft_s": "time to first token"}


def metric_name(metric: str) -> str:
    return METRIC_NAMES.get(metric, metric.replace("_", " "))


def figure(value: float | None) -> str:
    if value is None:
        return "not measured"
    return f"{value:.0f}" if value >= 100 else f"{value:.1f}" if value >= 10 else f"{value:.2f}"
