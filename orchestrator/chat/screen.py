"""The prompt. It stays up for the whole conversation, and all output scrolls above it."""

import asyncio
import sys
import time
from contextlib import redirect_stderr, redirect_stdout, suppress
from typing import TYPE_CHECKING, TextIO, cast

from prompt_toolkit import PromptSession
from prompt_toolkit.buffer import Buffer
from prompt_toolkit.filters import Condition, has_focus
from prompt_toolkit.formatted_text import StyleAndTextTuples
from prompt_toolkit.key_binding import KeyBindings, KeyPressEvent
from prompt_toolkit.patch_stdout import StdoutProxy

from orchestrator.chat.commands import NO_MODEL, SLASH, Commands
from orchestrator.chat.questions import PromptApprovals
from orchestrator.chat.status import Status
from orchestrator.chat.turns import Turns
from orchestrator.chat.typing_aids import PrivateHistory, SlashCompleter
from orchestrator.chat.view import ChatView
from orchestrator.session import watching
from orchestrator.session.session import Session
from orchestrator.views import output
from orchestrator.views.narration import LAB_NOTICE
from orchestrator_tools.errors import ToolError, UserError

if TYPE_CHECKING:
    from orchestrator.planners.model.client import Client

CONSENT = {
    "ask": "Each change is shown for your approval first.",
    "yes": "Changes are made without asking.",
    "read_only": "Read-only: nothing will be changed.",
}


def run(session: Session, client: "Client | None", as_json: bool) -> int:
    console = output.console(stderr=True)
    with redirect_stdout(sys.stderr):  # stdout may be a file, for the report
        view, turns = ChatView(session, client, console, console), Turns(session)
        screen = Screen(turns, view)
        with watching.stopping_on_signals(session, end=screen.end):
            try:
                asyncio.run(screen.converse())
            finally:  # the host is put back even if the prompt never came up
                turns.start()
                turns.leave()
                turns.join()
            summary = session.write_report()
    return watching.finish(session, summary, as_json)


class Screen:
    def __init__(self, turns: Turns, view: ChatView) -> None:
        self._turns, self._view, self._session = turns, view, turns.session
        self._commands, self._status = Commands(turns, view), Status(turns.session)
        self._approvals = self._session.world.ask = PromptApprovals(view)
        self._line_began: float | None = None
        self._prompt: PromptSession[str] = PromptSession(
            self._message,
            history=PrivateHistory(self._session.journal.redactor),
            completer=SlashCompleter(self._session),
            complete_while_typing=Condition(lambda: self._buffer.text.startswith("/")),
            key_bindings=self._keys(),
            multiline=True,
            prompt_continuation="  ",
            reserve_space_for_menu=8,
            refresh_interval=0.2,
            erase_when_done=True,
        )
        self._buffer: Buffer = self._prompt.default_buffer
        self._buffer.on_text_changed += self._note_beginning
        turns.on_over = self._close

    async def converse(self) -> None:
        self._greet()
        with StdoutProxy(sleep_between_writes=0.05, raw=True) as proxy:
            above = cast(TextIO, proxy)
            with redirect_stdout(above), redirect_stderr(above), suppress(EOFError, OSError):
                await self._prompt.prompt_async(pre_run=self._turns.start, set_exception_handler=False)
        await asyncio.sleep(0.05)  # the proxy's last writes are still queued on this loop

    def end(self) -> None:
        """From any thread."""
        self._close()
        self._turns.leave()

    def _close(self) -> None:
        app = self._prompt.app

        def close() -> None:
            if app.is_running and not app.is_done:
                app.exit(result="")

        if loop := app.loop:
            with suppress(RuntimeError):  # it has just closed
                loop.call_soon_threadsafe(close)

    def _greet(self) -> None:
        state = self._session.state
        self._view.print(f"Run {state.started.run} on {state.started.where}", "bold")
        self._view.print(*((LAB_NOTICE, "cyan") if state.started.lab else (CONSENT[state.consent], "")))
        if state.model:
            self._view.print(f"Tell {state.model.name} what is wrong, or try /help. Ctrl-D leaves.")
        else:
            self._view.print(NO_MODEL)

    def _message(self) -> StyleAndTextTuples:
        width = self._prompt.output.get_size().columns - 1
        waiting = self._approvals.waiting
        asking_lane = waiting.change.lane if waiting else None
        lines = self._status.lines(width, self._view.unfinished_words(), asking_lane)
        if question := self._approvals.open_for(self._line_began):
            return [*lines, ("bold ansiyellow", self._approvals.question(question.change))]
        if waiting and self._buffer.text:
            lines.append(("ansiyellow", "Send or clear this line, and you will be asked about the change.\n"))
        return [*lines, ("bold", "> ")]

    def _note_beginning(self, buffer: Buffer) -> None:
        self._line_began = (self._line_began or time.monotonic()) if buffer.text else None

    def _keys(self) -> KeyBindings:
        keys, at_prompt = KeyBindings(), has_focus("DEFAULT_BUFFER")
        keys.add("enter", filter=at_prompt)(self._enter)
        keys.add("escape", "enter", filter=at_prompt)(lambda event: self._buffer.insert_text("\n"))
        keys.add("c-c")(self._ctrl_c)
        keys.add("<sigint>")(self._ctrl_c)  # the terminal is not raw while output is being written
        return keys

    def _enter(self, event: KeyPressEvent) -> None:
        text = self._buffer.text
        question = self._approvals.open_for(self._line_began)
        if question and not SLASH.fullmatch(text):
            if self._approvals.answer(question, text):
                self._view.print(self._approvals.question(question.change) + text, "yellow")
                self._clear()
            else:
                self._view.print(
                    "That is no answer. Type y, a, `no to all`, or n with a reason if you like.", "yellow"
                )
        elif _in_mid_paste(text, event):
            self._buffer.insert_text("\n")
        elif text.strip():
            self._clear(remember=True)
            self._take(text)

    def _take(self, text: str) -> None:
        self._view.print("\n> " + text.strip("\n").replace("\n", "\n  "), "bold")
        try:
            self._commands.take(text)
        except (UserError, ToolError) as error:
            self._view.print(str(error), "red")
        if self._turns.leaving:
            self._close()

    def _clear(self, remember: bool = False) -> None:
        self._buffer.reset(append_to_history=remember)
        self._line_began = None

    def _ctrl_c(self, event: KeyPressEvent) -> None:
        if self._buffer.text:
            self._clear()
            return
        question = self._approvals.waiting
        stopped = self._turns.interrupt("Stopped by Ctrl-C.")
        if question:
            self._approvals.answer(question, "no")
        elif not stopped:
            with self._session.journal.changed:
                running = ", ".join(lane.id for lane in self._session.state.running_tasks())
            hint = f"/cancel stops {running}." if running else "Ctrl-D or /quit leaves."
            self._view.print(f"There is no turn to stop. {hint}", "dim")


def _in_mid_paste(text: str, event: KeyPressEvent) -> bool:
    """A terminal that does not bracket a paste sends its lines at once, each with an Enter."""
    coming = next(iter(event.app.key_processor.input_queue), None)
    more_text = coming is not None and (coming.data.isprintable() or coming.data in "\r\n\t")
    return more_text and not any(
        each.startswith(("/", "!")) for each in (text, coming.data if coming else "")
    )
