"""A conversation's events on the screen: the model's words, the results asked for, and the run's story."""

import json
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from rich.console import Console, RenderableType

from orchestrator.chat import listings, markdown
from orchestrator.doctor.report import report as findings_of
from orchestrator.ledger.state import State
from orchestrator.planners import checkup
from orchestrator.session.session import Session
from orchestrator.transcript import actions as a
from orchestrator.transcript import events as e
from orchestrator.views import report
from orchestrator.views.checkup import show as show_findings
from orchestrator.views.results import as_text
from orchestrator.views.terminal import TerminalView
from orchestrator.views.text import plain

if TYPE_CHECKING:
    from orchestrator.planners.model.client import Client


class ChatView:
    """Answers go to `console`. What the run does on the way goes to `story`, which may be the same."""

    def __init__(self, session: Session, client: "Client | None", console: Console, story: Console) -> None:
        self.console, self.story = console, TerminalView(story, live_board=False)
        self._journal, self._redact = session.journal, session.journal.redactor.redact
        self._streamed: str | None = None  # None: the model is not speaking
        self._shown = 0
        session.journal.watchers.append(self._show)
        session.notify = self.story.notice
        if client:
            client.on_text = self._hear

    def print(self, what: RenderableType, style: str = "") -> None:
        with suppress(OSError):  # the terminal has gone, and the host must still be put back
            if isinstance(what, str):
                self.console.print(plain(self._redact(what), style), soft_wrap=not self.console.is_terminal)
            else:
                self.console.print(what)

    def unfinished_words(self) -> str:
        """The block that the model is writing, less its last word, which may be half of a secret."""
        words: str = self._redact((self._streamed or "")[self._shown :].rpartition(" ")[0][-2000:])
        return words

    def _hear(self, lane: str, text: str) -> None:
        with self._journal.changed:
            if lane != e.MAIN or self._streamed is None:
                return
            self._streamed += text
            if "\n" in text:
                blocks = markdown.finished_blocks(self._streamed[self._shown :])
                self._shown += len(blocks)
                self._print_markdown(blocks)

    def _print_markdown(self, text: str) -> None:
        if not text.strip():
            return
        if self.console.is_terminal:
            self.print(markdown.rendered(self._redact(text), self.console))
        else:
            self.print(text.strip("\n"))
        self.print("")

    def _end_reply(self, event: e.Replied) -> None:
        streamed, self._streamed = self._streamed or "", None
        whole = str(event.message.get("content") or "")
        if whole and len(self._redact(streamed)) > len(whole):
            self.story.notice("The model's reply broke off, and was asked for again.")
            self._print_markdown(whole)
        else:
            self._print_markdown(streamed[self._shown :])
        mendable = event.error and event.error.by == "planner"  # the others end the turn, in their own words
        for words in filter(None, [event.warning, event.error.message if event.error and mendable else None]):
            self.story.notice(words)

    def _show(self, event: e.Event, state: State) -> None:
        lane = state.lanes[event.lane]
        by_user = any(exchange.request.by_user for exchange in lane.answering)
        match event:
            case e.Said() | e.StopAsked(turn_only=True):
                pass
            case e.Decided(step=a.Consult()) if lane.id == e.MAIN:
                self._streamed, self._shown = "", 0
            case e.Replied() if lane.id == e.MAIN:
                self._end_reply(event)
            case e.Replied(requests=[], warning=None, error=None):
                pass  # a sub-task's last words come with its end
            case e.Decided(step=a.Pause(reason=reason)) if reason:
                self.story.notice(reason)
            case e.Probed(result=dict(result)) if by_user:
                self.story.show(event, state)
                self._print_result(event.call.tool, result)
            case e.Decided(step=a.Answer(ok=True, text=text)) if by_user:
                self._print_result("", json.loads(text))
            case e.Decided(step=a.Update()) if by_user:
                self.print(listings.hypotheses(state))
            case e.Ended() if checkup.is_checkup(lane.task) and not lane.cut_short:
                self._print_findings(state, lane.id)
            case e.Ended() if lane.task and lane.task.playbook and not lane.cut_short:
                self.story.show(event, state)
                self.print(f"{report.headline(listings.so_far(state))} /report has the details.", "bold")
            case _:
                self.story.show(event, state)

    def _print_findings(self, state: State, lane: str) -> None:
        if (ending := state.lanes[lane].conclusion) and ending.failure:
            self.print(ending.words, "red")
            return
        found = findings_of(state, lane)
        for finding in found.findings:
            if finding.playbook:
                finding.next = " ".join(
                    ["/run", finding.playbook, *(f"{k}={v}" for k, v in finding.vars.items())]
                )
        with suppress(OSError):
            show_findings(self.console, found, state.started.where)

    def _print_result(self, tool: str, result: dict[str, Any]) -> None:
        if tool == "ssh_exec":
            printed = [result["stdout"].rstrip("\n"), result["stderr"].rstrip("\n")]
            printed += ["[timed out]"] * result["timed_out"] + ["[cut short]"] * result["capped"]
            printed += [f"[exit status {result['exit_code']}]"] * bool(result["exit_code"])
            text = "\n".join(filter(None, printed))
        else:
            text = as_text(result)
        with suppress(OSError):
            self.console.print(plain(text), soft_wrap=True)  # whole lines, to copy
