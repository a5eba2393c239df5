"""What the page's first screen says beyond the summary's own words."""

from typing import NamedTuple

from orchestrator.ledger.state import State
from orchestrator.method.figures import figure, metric_name
from orchestrator.transcript.events import WELL
from orchestrator.views.summary import Summary


class Figure(NamedTuple):
    name: str
    before: str
    after: str | None
    change: str


class Fix(NamedTuple):
    title: str
    language: str
    text: str


def tone(summary: Summary) -> str:
    if summary.checkup and summary.finished and summary.outcome is None:
        return "warn" if summary.checkup.faults else "good"
    if summary.undone or (summary.finished and summary.outcome is None):
        return "plain"
    return "good" if summary.outcome in WELL else "warn"


def figures(summary: Summary) -> list[Figure]:
    pairs = {summary.metric or "": (summary.before, summary.after)}
    pairs.setdefault("tok_s", (summary.before_tok_s, summary.after_tok_s))
    found = []
    for metric, (before, after) in pairs.items():
        if before is None:
            continue
        moved = (summary.before != summary.after or summary.left_changed) and after != before
        change = f"{after / before - 1:+.0%}" if moved and before and after is not None else ""
        found.append(Figure(metric_name(metric), figure(before), figure(after) if moved else None, change))
    return found


def fixes(state: State, summary: Summary) -> list[Fix]:
    """The edits and launches that were confirmed, whether or not they were left in force."""
    confirmed = [each for each in summary.hypotheses if each.status == "confirmed"]
    cases = state.cases[-len(summary.cases) :]
    wanted = {call.key for each in confirmed for call in cases[each.case].hypotheses[each.id].fix}
    edits = {
        change.call.key: Fix(change.preview.summary, "diff", change.preview.diff)
        for change in state.changes.values()
        if not change.is_restart and change.preview.diff and change.call.key in wanted
    }
    launches = {
        each.command: Fix("This launch was tested, and is not in force", "sh", each.command)
        for each in confirmed
        if each.command and not each.kept
    }
    if summary.command:
        launches[summary.command] = Fix("The launch now in force", "sh", summary.command)
    return [*edits.values(), *launches.values()]
