"""What the slash commands show of the ledger."""

from collections.abc import Iterable

from rich.console import Group, RenderableType
from rich.table import Table

from orchestrator.ledger.state import State
from orchestrator.method.outcome import outcome
from orchestrator.views.figures import metric_name, metric_value
from orchestrator.views.narration import STATUS_STYLES, activity
from orchestrator.views.reasons import claim_of, reason_of, standing_of
from orchestrator.views.summary import Summary, left_changed, summarize
from orchestrator.views.text import count, diff_text, plain


def table(rows: Iterable[tuple[list[str], str]], empty: str = "") -> RenderableType:
    """Each row is its cells and their style. The last cell takes the width that is left."""
    grid = Table.grid(padding=(0, 2))
    for cells, style in rows:
        grid.add_row(*(plain(cell, style) for cell in cells))
    for column in grid.columns:
        column.overflow = "fold"
    for column in grid.columns[:-1]:
        column.no_wrap = True
    return grid if grid.row_count else plain(empty)


def hypotheses(state: State) -> RenderableType:
    order, rows = list(STATUS_STYLES), []
    for each in sorted(
        state.case.hypotheses.values(), key=lambda each: (order.index(each.status), each.tier)
    ):
        why = " ".join([each.untested or reason_of(each), *(f"#{seq}" for seq in each.evidence)]).strip()
        words = "\n".join(filter(None, [f"{each.id}: {claim_of(each)}", why]))
        rows.append(([standing_of(each), f"tier {each.tier}", words], STATUS_STYLES[each.status]))
    return table(rows, "No hypotheses yet. Paste a list of suspects in tiers, or /run a playbook.")


def tasks(state: State) -> RenderableType:
    rows = []
    for lane in state.lanes.values():
        if lane.task is None:
            continue
        failed = lane.conclusion is not None and lane.conclusion.failure is not None
        status = "running" if not lane.ended else "stopped" if failed else "done"
        more = activity(state, lane.id) or (lane.conclusion.words if lane.conclusion else "")
        words = "\n".join(filter(None, [lane.task.title, more]))
        rows.append(([lane.id, status, words], "" if lane.ended else "cyan"))
    return table(rows, "No sub-task has been started.")


def changes(state: State) -> RenderableType:
    shown: list[RenderableType] = []
    for left in left_changed(state):
        shown.append(plain(f"{left.id}  {left.summary} ({left.why})", "bold"))
        shown += [plain(f"in {left.patch.root}", "dim")] if left.patch.root else []
        shown += [diff_text(left.patch.text)] if left.diff else []
    return Group(*shown) if shown else plain("Nothing is changed.")


def so_far(state: State) -> Summary:
    """How the run would come out by its measurements up to now."""
    return summarize(state).model_copy(update={"finished": True, "outcome": outcome(state)})


def status(state: State) -> str:
    parts = [f"LAB {state.started.lab}" if state.started.lab else state.started.where]
    parts += ["read-only"] * (state.consent == "read_only")
    parts += [count(len(running), "task")] if (running := state.running_tasks()) else []
    statuses = [each.status for each in state.case.hypotheses.values()]
    totals = [f"{statuses.count(s)} {s.replace('_', ' ')}" for s in STATUS_STYLES if s in statuses]
    parts.append(", ".join(totals) or "no hypotheses")
    if state.baseline and (metric := state.case.metric):
        parts.append(f"{metric_name(metric)} {metric_value(metric, state.baseline.value)}")
    return " · ".join(parts)
