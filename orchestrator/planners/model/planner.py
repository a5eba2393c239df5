"""When to ask the model, and when its turn is over."""

from orchestrator.ledger.entries import Lane
from orchestrator.ledger.state import State
from orchestrator.method.planner import Decision, propose
from orchestrator.transcript import actions as a
from orchestrator.transcript import events as e

MOST_OVERFLOWS = 4
MOST_UNUSABLE = 3  # replies in a row


def plan(state: State, lane: Lane) -> Decision:
    """Called once no request is waiting."""
    turn = _turn(lane)
    replies = [event for event in turn if isinstance(event, e.Replied)]
    if state.model is None or not _has_news(state, lane, turn):
        last = replies[-1].message.get("content") if replies else ""
        return propose("model" if replies else "outside", _end(state, lane, str(last or "")))
    if replies and (error := replies[-1].error) and error.by != "interruption" and turn[-1] is replies[-1]:
        overflows = sum(reply.fits_tokens is not None for reply in replies[-MOST_OVERFLOWS:])
        if error.by == "user" or overflows == MOST_OVERFLOWS:
            return propose("model", _end(state, lane, error.message, failed=True))
        unusable = sum(bool(reply.error and not reply.fits_tokens) for reply in replies[-MOST_UNUSABLE:])
        if unusable == MOST_UNUSABLE:
            words = (
                f"The model's last {MOST_UNUSABLE} replies were cut off, or held only thinking. Raise "
                "--context-tokens, or limit its thinking with `extra_body` in the settings."
            )
            return propose("model", _end(state, lane, words, failed=True))
    if limit := _limit_reached(state, state.model, turn, len(replies)):
        return propose(
            "model", _end(state, lane, f"The model was stopped at its limit of {limit}.", at_limit=True)
        )
    return propose("model", a.Consult())


def _turn(lane: Lane) -> list[e.Event]:
    """The lane's events since it last paused or was begun anew."""
    for at in range(len(lane.events) - 1, -1, -1):
        event = lane.events[at]
        if isinstance(event, e.TaskStarted) and event.id == lane.id:
            return lane.events[at:]
        if isinstance(event, e.Decided) and isinstance(event.step, a.Pause):
            return lane.events[at + 1 :]
        if isinstance(event, e.Resumed) and event.purpose == "chat":
            return lane.events[at + 1 :]
    return lane.events


def _has_news(state: State, lane: Lane, turn: list[e.Event]) -> bool:
    """Whether anything has happened that the model has not seen and should answer."""
    replied = False
    for event in reversed(turn):
        match event:
            case e.Said():
                return True
            case e.TaskStarted() if event.id == lane.id:
                return True
            case e.Ended() if event.lane != lane.id and lane.consulted:
                if not _was_stopped(state.lanes[event.lane]):  # or Ctrl-C would begin the next turn
                    return True
            case e.Replied() if event.requests or event.error:
                return True
            case e.Replied():
                replied = True  # the user may have spoken while it was answering
            case e.Decided(step=a.Consult()):
                return not replied
    return False


def _was_stopped(task: Lane) -> bool:
    decisions = (event for event in reversed(task.events) if isinstance(event, e.Decided))
    return next((each.by == "method" for each in decisions if isinstance(each.step, a.Conclude)), False)


def _limit_reached(state: State, limits: e.ModelLimits, turn: list[e.Event], steps: int) -> str | None:
    began = next((event.time for event in reversed(turn) if isinstance(event, e.Resumed)), turn[0].time)
    if steps >= limits.max_steps:
        return f"{limits.max_steps} steps"
    if state.tokens >= limits.max_tokens:
        return f"{limits.max_tokens:,} tokens"
    return f"{limits.max_minutes:g} minutes" if state.now - began >= 60 * limits.max_minutes else None


def _end(state: State, lane: Lane, words: str, failed: bool = False, at_limit: bool = False) -> a.Action:
    if state.chatting and not lane.task:
        return a.Pause(reason=words if failed or at_limit else "")
    return a.Conclude(words=words, failure="stopped" if failed else None)
