"""Each event as lines for a terminal. A live run and its replay tell the same story."""

import json
from typing import NamedTuple

from orchestrator.ledger.entries import Change
from orchestrator.ledger.state import State
from orchestrator.transcript import actions as a
from orchestrator.transcript import events as e
from orchestrator.views.copies import how_many
from orchestrator.views.measures import measured_words
from orchestrator.views.reasons import claim_of, standing_of
from orchestrator.views.server_state import status_words
from orchestrator.views.text import cautions, count, one_line

STATUS_STYLES = {
    "confirmed": "bold green",
    "suspected": "yellow",
    "inconclusive": "magenta",
    "open": "",
    "ruled_out": "dim",
    "skipped": "dim",
}
LAB_NOTICE = "This is the lab: a practice server with planted faults, not a real one."


class Line(NamedTuple):
    verb: str
    text: str
    style: str = ""


def call_words(call: a.Call) -> str:
    values = (value if isinstance(value, str) else json.dumps(value) for value in call.args.values())
    return " ".join(
        [call.tool, *(f"{name}={_tail(value)}" for name, value in zip(call.args, values, strict=True))]
    )


def _tail(value: str) -> str:
    """Of a long path, the end says most."""
    return f"…{value[-39:]}" if len(value) > 40 and value.startswith("/") else one_line(value, 60)


def narrate(event: e.Event, state: State) -> list[Line]:
    """`state` already holds the event."""
    match event:
        case e.Started():
            opening = Line("run", f"{event.run} on {event.where}", "bold")
            return [opening, Line("lab", LAB_NOTICE, "cyan")] if event.lab else [opening]
        case e.Resumed():
            return [Line("undo" if event.purpose == "undo" else "resume", state.started.run, "bold")]
        case e.StopAsked():
            return [Line("stop", event.reason, "yellow")]
        case e.Said():
            return [Line("user", event.text, "bold")]
        case e.Replied():
            said = [Line("model", str(event.message["content"]))] if event.message.get("content") else []
            trouble = [event.warning, event.error.message if event.error else None]
            return said + [Line("model", words, "yellow") for words in trouble if words]
        case e.Refused():
            return [Line("refused", event.reason, "red")]
        case e.Decided():
            return _decided(event.step, state)
        case e.Probed() | e.Measured():
            return _probed(event, state)
        case e.Judged(verdict=verdict) if verdict.cannot_restart:
            return [Line("skipped", f"{event.hypothesis}: it needs a restart", "dim")]
        case e.Judged(verdict=verdict):
            about = verdict.names.id if verdict.names else event.hypothesis
            verb = (verdict.status or "noted").replace("_", " ")
            return [Line(verb, f"{about}: {verdict.reason}", STATUS_STYLES.get(verdict.status or "", ""))]
        case e.Permission(granted=False):
            return [Line("declined", f"{event.preview.summary}: {event.reason}", "yellow")]
        case e.Permission():
            return [Line("approved", " ".join([f"{event.preview.summary}.", *event.preview.warnings[:1]]))]
        case e.Copied():
            return [_copied(event)]
        case e.Looked(server=server) if server.state in ("down", "not_answering"):
            return [Line("server", status_words(server), "red")]
        case e.TaskStarted():
            return [Line("task", f"{event.id} begins: {event.task.title}", "cyan")]
        case e.Ended() if event.lane != e.MAIN:
            conclusion = state.lanes[event.lane].conclusion
            return [
                Line(
                    "task",
                    f"ended: {conclusion.words}" if conclusion and conclusion.words else "done",
                    "cyan",
                )
            ]
    return _change(event, state)


def _decided(step: a.Step, state: State) -> list[Line]:
    match step:
        case a.Update(findings=findings):
            lines = [
                Line(
                    standing_of(f),
                    f"{f.id}: {f.reason or f.claim or ''}",
                    STATUS_STYLES[f.status],
                )
                for f in findings
                if f.status == "suspected"
            ]
            if listed := sum(finding.status is None for finding in findings):
                lines.append(Line("ledger", "1 hypothesis" if listed == 1 else f"{listed} hypotheses", "dim"))
            if ruled_out := [finding.id for finding in findings if finding.status == "ruled_out"]:
                lines.append(Line("ruled out", ", ".join(ruled_out), "dim"))
            return lines
        case a.Experiment(design="search"):
            return [Line("search", count(len({arm.label for arm in step.arms}), "suspect"), "bold")]
        case a.Experiment():
            design = "" if step.design == "compare" else f" ({_size(step)})"
            verb, design = ("observe", "") if step.design == "observe" else ("test", design)
            known = state.case.hypotheses.get(step.hypothesis)
            return [Line(verb, step.hypothesis + design + (f": {claim_of(known)}" if known else ""), "bold")]
        case a.StartCopies(starts=starts):
            return [Line("round", f"{state.copies.rounds}: starting {how_many(len(starts))}", "bold")]
        case a.Answer(ok=False):
            return [Line("refused", step.text, "red")]
    return []


def _copied(event: e.Copied) -> Line:
    name, check = event.start.server, event.check
    if check is None:
        return Line(name, f"not started: {event.error.message if event.error else ''}", "yellow")
    made = [
        each.summary.removeprefix("Restart the server ") for each in event.previews if not each.same_launch
    ]
    words = "; ".join(made) or "as found"
    return Line(name, words) if check.ok else Line(name, f"{words}. {check.detail}", "red")


def _size(experiment: a.Experiment) -> str:
    if experiment.design == "builds":
        return count(len(experiment.arms), "older build")
    if experiment.design == "way_back":
        return f"the way back to {experiment.arms[0].label}"
    if experiment.design == "bisect":
        return f"a bisection of {count(len(experiment.arms), 'suspect')}"
    return f"a sweep of {count(len(experiment.arms), 'setting')}"


def _probed(event: e.Probed | e.Measured, state: State) -> list[Line]:
    verb = "measure" if isinstance(event, e.Measured) else "probe"
    if event.error:
        if event.error.by == "user" and not state.chatting:
            return []  # the run ends with this very message
        return [Line(verb, f"{call_words(event.call)}: {one_line(event.error.message, 300)}", "yellow")]
    if isinstance(event, e.Measured) and event.passed is not None:
        return _checked(event, state)
    if isinstance(event, e.Measured):
        return [
            Line(
                verb,
                _where(event, state)
                + measured_words(event.result or {}, state.goal.metric if state.goal else None),
            )
        ]
    figures = measured_words(event.result or {}, None)
    lines = [Line(verb, call_words(event.call) + (f": {figures}" if figures else ""), "dim")]
    if (
        state.subject.restart_obstacle
        and state.subject.cannot_restart
        and state.subject.cannot_restart.seq == event.seq
    ):
        lines.append(Line("no restarts", state.subject.restart_obstacle, "yellow"))
    return lines


def _where(event: e.Measured, state: State) -> str:
    return f"{event.call.server}: " if state.servers[event.call.server].role == "copy" else ""


def _checked(event: e.Measured, state: State) -> list[Line]:
    """A check is run many times. Only its first run on a start, and its first other result, are news."""
    own = (trial for trial in reversed(state.case.trials) if trial.server == event.call.server)
    runs = next((trial.passes for trial in own), [])
    if runs.count(bool(event.passed)) > 1:
        return []
    how = (event.result or {}).get("failure")
    words = "passes" if event.passed else f"fails: {one_line(str(how), 200)}" if how else "fails"
    words = _where(event, state) + words
    return [Line("check", words if len(runs) < 2 else f"{words} (run {len(runs)})")]


def _later_restarts(state: State, change: Change) -> str:
    """They go with the one that is undone."""
    made = [each for each in state.restarts_made if each.id in state.standing]
    later = len(made) - made.index(change) - 1 if change in made else 0
    return f", and {count(later, 'later restart')}" if later else ""


def _change(event: e.Event, state: State) -> list[Line]:
    change = state.changes.get(getattr(event, "change", ""))
    match event:
        case e.Prepared(error=e.Failure(message=message)):
            return [Line("cannot", f"{event.call.tool}: {message}", "yellow")]
        case e.Prepared(preview=preview) if preview and not preview.needed:
            return [Line("no change", " ".join([preview.summary, *preview.warnings]), "dim")]
        case e.Approval(granted=False) if change:
            return [Line("declined", f"{change.preview.summary}: {event.reason}", "yellow")]
        case e.Intent(undo=False) if change:
            return [
                Line("change", change.preview.summary),
                *(Line("warning", w, "yellow") for w in cautions(change.preview)),
            ]
        case e.Intent() if change:
            return [Line("put back", f"undoing: {change.preview.summary}{_later_restarts(state, change)}")]
        case e.Applied(error=e.Failure(message=message)):
            return [Line("error", message, "red")]
        case e.Verified() if change and change.status == "lost":
            return [Line("LOST", f"the restart lost this change: {change.preview.summary}", "red")]
        case e.Verified(check=check) | e.Undone(check=check):
            return [
                Line("verified", check.detail, "green") if check.ok else Line("FAILED", check.detail, "red")
            ]
    return []


def activity(state: State, lane_id: str) -> str | None:
    """What a lane is busy with."""
    lane = state.lanes[lane_id]
    step = lane.last_step
    unfinished = [c for c in state.changes.values() if c.status in ("applying", "undoing")]
    under_way = [c for c in unfinished if state.events[c.step].lane == lane_id]  # not always who made it
    if lane.ended or isinstance(step, a.Pause):
        return None
    if under_way:
        return "Putting back" if under_way[-1].status == "undoing" else under_way[-1].preview.summary
    match step:
        case a.Calls(calls=calls):
            return ", ".join(dict.fromkeys(call.tool for call in calls))
        case a.Apply(call=call):
            return f"Preparing {call.tool}"
        case a.StartCopies(starts=starts):
            return f"Starting {how_many(len(starts))}"
        case a.Join(task=task):
            return f"Waiting for {task}"
    return (
        "Measuring"
        if isinstance(step, a.Measure)
        else "Thinking"
        if isinstance(step, a.Consult)
        else "Planning"
    )
