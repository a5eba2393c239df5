"""Takes an agent's calls into one run, and collects their replies. It knows nothing of the protocol."""

import time
import traceback
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from itertools import count
from threading import Event
from typing import TYPE_CHECKING, Any

from orchestrator.ledger.entries import Exchange, Lane
from orchestrator.ledger.state import State
from orchestrator.mcp.progress import progress
from orchestrator.mcp.questions import Questions
from orchestrator.planners import answers
from orchestrator.planners.model.settings import Settings
from orchestrator.session.earlier import VARIABLE, with_earlier
from orchestrator.session.options import MethodOptions, RunOptions
from orchestrator.session.target import Target
from orchestrator.transcript import events as e
from orchestrator.views import output
from orchestrator.views.summary import left_changed
from orchestrator_tools.errors import ToolError, UserError

if TYPE_CHECKING:
    from orchestrator.session.session import Session

IN_THE_CONCLUSION = {"run", "outcome", "metric", "before", "after", "restarts", "notes", "command"}


class AgentCalls:
    """The host is reached at the first call, so a client that only lists the tools starts nothing."""

    def __init__(
        self,
        target: Target,
        options: RunOptions,
        method: MethodOptions,
        model: Settings | None,
        wait_s: float,
    ) -> None:
        self.model, self.wait_s = model, wait_s
        self.questions = Questions()
        self.replies: dict[str, dict[str, Any] | None] = {}  # None: not yet
        self._target, self._options, self._method = target, options, method
        self._session: Session | None = None
        self._numbers = count(1)
        self._intake, self._driver = ThreadPoolExecutor(1), ThreadPoolExecutor(1)
        self._work, self._closing = Event(), Event()
        self._latest_lines: dict[str, str] = {}  # by lane

    def submit(self, name: str, arguments: dict[str, Any], can_ask: bool) -> str:
        """Returns at once, with the id under which the reply will be."""
        request = e.Request(id=f"r{next(self._numbers)}", name=name, arguments=arguments, wait_s=self.wait_s)
        self.replies[request.id] = None
        if self._closing.is_set():
            self.replies[request.id] = {"ok": False, "error": "orchestrator is shutting down."}
        else:
            self._intake.submit(self._take, request, can_ask)
        return request.id

    def progress(self) -> dict[str, Any]:
        """What the run is doing, and how long that is likely to go on."""
        if self._session is None:
            return {"doing": "Connecting"}
        with self._session.journal.changed:
            found = progress(self._session.state, time.time(), self._latest_lines)
        return found | ({"doing": "Waiting for the user's approval"} if self.questions.any_open else {})

    def close(self) -> bool:
        """End the run in good order. Returns whether the host could be put back."""
        self._closing.set()
        self._intake.shutdown(cancel_futures=True)
        if (session := self._session) is None:
            return True
        with session:
            with session.journal.changed:
                main = session.state.lanes[e.MAIN]
                if main.answering or main.waiting() or session.state.running_tasks():
                    session.runner.stop("The client left before the work was done.")
                elif not main.ended:
                    request = e.Request(id="end", name="conclude", arguments={"summary": ""}, by_user=True)
                    session.journal.append(e.Requested(request=request))
            self._work.set()
            self._driver.shutdown()
            if not main.ended:
                session.runner.drive()
            summary = session.write_report()
            _say(f"Report and transcript: {session.folder}")
        return summary.ended_in_order

    def _take(self, request: e.Request, can_ask: bool) -> None:
        try:
            session = self._session or self._open(can_ask)
            if request.name == "put_back" and session.state.consent == "ask":
                request.by_user = self._may_put_back(session, request.arguments.get("change"))
            session.journal.append(e.Requested(request=request))
            self._work.set()
        except Exception as error:
            self.replies[request.id] = _failure(error)

    def _open(self, can_ask: bool) -> "Session":
        from orchestrator.session.session import Session  # the handshake does not wait for LangGraph

        with ExitStack() as on_failure:
            session = on_failure.enter_context(Session(self._target, self._options))
            session.notify, session.world.ask = _say, self.questions
            session.world.on_progress = self._latest_lines.__setitem__
            if self.model:
                session.use_model(self.model)
            session.journal.watchers.append(self._collect)
            limits = self.model and self.model.limits()
            earlier = with_earlier({VARIABLE: None}, self._options.transcripts, self._target)
            session.begin("mcp", session.consent(can_ask), self._method, model=limits, vars=earlier)
            on_failure.pop_all()
        self._session = session
        self._driver.submit(self._drive, session)
        return session

    def _may_put_back(self, session: "Session", change: object) -> bool:
        """Going back can restart the server, and the graph asks nobody before it goes back."""
        with session.journal.changed:
            listed = [f"- {c.summary}" for c in left_changed(session.state) if change in (None, c.id)]
        text = "\n".join(["Put back, restarting the server if need be:", *(listed or ["- nothing"])])
        if (answer := self.questions.ask(text, ["yes", "no"], self._closing)) != "yes":
            raise ToolError(f"Not done: declined by the user. {answer.removeprefix('no').strip()}".strip())
        return True

    def _drive(self, session: "Session") -> None:
        while not self._closing.is_set():
            self._work.wait()
            self._work.clear()
            try:
                while not self._closing.is_set() and self._take_a_turn(session):
                    pass
            except Exception as error:
                self.replies.update(dict.fromkeys(self._unanswered(), _failure(error)))

    def _take_a_turn(self, session: "Session") -> bool:
        """Returns whether a call was waiting."""
        main, errors = session.state.lanes[e.MAIN], len(session.runner.errors)
        with session.journal.changed:
            oldest = next(iter(main.waiting()), None)
        if oldest is None:
            return False
        if main.conclusion:
            session.go_on("chat", session.state.consent)
        session.runner.drive()
        trouble = session.runner.errors[errors:]
        if trouble and not oldest.taken:
            raise trouble[0]  # another turn would end the same way
        if main.conclusion:
            ending = _ending(session)
            reply = _failure(trouble[0]) if trouble else ending
            self.replies.update({each.request.id: reply for each in self._in_hand(main)})
        return True

    def _collect(self, event: e.Event, state: State) -> None:
        """A call is answered once the planner has gone on. The one that ends the run waits for the report."""
        main = state.lanes[e.MAIN]
        if isinstance(event, e.Decided):
            self._latest_lines.pop(event.lane, None)
        if main.conclusion and main.conclusion.failure:
            return
        busy = {each.request.id for each in main.answering}
        for exchange in self._in_hand(main):
            if exchange.request.id not in busy and not (main.ended and exchange.request.name == "conclude"):
                self.replies[exchange.request.id] = answers.reply(state, exchange)

    def _in_hand(self, main: Lane) -> list[Exchange]:
        return [each for id in self._unanswered() if (each := main.exchanges.get(id)) and each.taken]

    def _unanswered(self) -> list[str]:
        return [id for id, reply in list(self.replies.items()) if reply is None]


def _ending(session: "Session") -> dict[str, Any]:
    summary = session.write_report()
    if summary.outcome == "stopped":
        return {"ok": False, "error": summary.words}
    result = summary.model_dump(mode="json", include=IN_THE_CONCLUSION)
    result["left_changed"] = [f"{change.summary} ({change.why})" for change in summary.left_changed]
    found = [each for each in summary.hypotheses if each.cause or each.kept]
    result["causes"] = [{"claim": each.claim, "proved": each.status == "confirmed"} for each in found]
    if len(summary.cases) > 1:  # the keys above are of the last one
        keys = {"workload", "outcome", "metric", "before", "after"}
        result["cases"] = [case.model_dump(mode="json", include=keys) for case in summary.cases]
    if summary.lasting:
        result["lasting"] = summary.lasting
    return {"ok": True, "result": result | {"report": str((session.folder / "report.md").absolute())}}


def _failure(error: Exception) -> dict[str, Any]:
    if not isinstance(error, UserError | ToolError):
        _say("".join(traceback.format_exception(error)))
        error = UserError(f"Internal error: {error!r}. The server's stderr has the traceback.")
    return {"ok": False, "error": output.REDACTOR.redact(str(error))}


def _say(words: str) -> None:
    with suppress(OSError):  # the client has gone, and its end of stderr with it
        output.say(words)
