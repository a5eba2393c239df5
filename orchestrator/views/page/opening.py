"""What the page says of a run's result, beyond the report's own sections."""

from typing import NamedTuple

from orchestrator.doctor.findings import Report
from orchestrator.transcript.events import WELL
from orchestrator.views import sections
from orchestrator.views.figures import SHARES, metric_name
from orchestrator.views.headlines import verdict_of_case
from orchestrator.views.summary import HypothesisSummary, Summary


class Figure(NamedTuple):
    name: str
    before: str
    after: str | None
    change: str


class Verdict(NamedTuple):
    hypothesis: HypothesisSummary
    why: str


class CaseVerdicts(NamedTuple):
    title: str
    groups: list[tuple[str, list[Verdict]]]


def tone(summary: Summary) -> str:
    if summary.server and summary.server.state in ("down", "not_answering"):
        return "bad"
    if summary.checkup and summary.finished and summary.outcome is None:
        return "good" if summary.checkup.status == "fine" else "warn"
    if summary.undone or (summary.finished and summary.outcome is None):
        return "plain"
    return "good" if summary.outcome in WELL else "warn"


def findings_title(summary: Summary) -> str:
    causes = [each for each in summary.hypotheses if sections.is_named_as_cause(each)]
    if any(not (each.guess or each.unproved) for each in causes):
        return "What was wrong, and how we know"
    return "What may be wrong" if causes else "What was found"


def figures(summary: Summary) -> list[Figure]:
    found = []
    for metric, values in sections.before_and_after(summary, bool(summary.left_changed)).items():
        before, after = (sections.figure_words(summary, metric, value) for value in (values[0], values[-1]))
        change = "" if metric in (*SHARES, "started") or before == after else _ratio(values[0], values[-1])
        found.append(Figure(metric_name(metric), before, None if after == before else after, change))
    return found


def _ratio(before: float | None, after: float | None) -> str:
    if not before or after is None:
        return ""
    return f"{after / before:.1f} times" if after >= 2 * before else f"{after / before - 1:+.0%}"


def verdicts(summary: Summary) -> list[CaseVerdicts]:
    """Every hypothesis as the run left it, the last case first."""
    found = []
    for number, case in reversed(list(enumerate(summary.cases))):
        groups: dict[str, list[Verdict]] = {title: [] for title in ("Causes", *sections.GROUPS)}
        for each in summary.hypotheses_of(number):
            is_cause = sections.is_named_as_cause(each)
            verdict = Verdict(each, each.reason if is_cause else sections.why(each))
            groups["Causes" if is_cause else sections.group_of(each)].append(verdict)
        title = f"{sections.case_name(case)}: {verdict_of_case(summary, case, number)}"
        if listed := [(name, members) for name, members in groups.items() if members]:
            found.append(CaseVerdicts(title if len(summary.cases) > 1 else "", listed))
    return found


def checkup_tiles(found: Report) -> list[tuple[str, list[str]]]:
    """Everything that a check-up looked at, by how it came out."""
    tiles: dict[str, list[str]] = {"fault": [], "warning": [], "note": []}
    for each in found.findings:
        tiles[each.severity].append(each.id)
    tiles |= {"fine": found.fine, "not checked": [each.what for each in found.not_checked]}
    return [(result, names) for result, names in tiles.items() if names]
