"""The world as it really is: a host, a user who is asked, and perhaps a model."""

import json
import re
import time
from collections import defaultdict
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, nullcontext, suppress
from dataclasses import replace
from functools import partial
from threading import Event, Lock
from typing import Any

import structlog

from orchestrator.doctor import past
from orchestrator.graph.journal import Journal
from orchestrator.graph.locks import EVERYTHING, Locks
from orchestrator.ledger.entries import Change
from orchestrator.ledger.restart_edits import other_code
from orchestrator.ledger.state import State
from orchestrator.method.planner import Model
from orchestrator.transcript import actions as a
from orchestrator.transcript import events as e
from orchestrator.transcript.actions import RESTART, Call
from orchestrator.transcript.redaction import MASK
from orchestrator.views import builds
from orchestrator.views.search_question import whereabouts
from orchestrator_tools import registry, toolbox
from orchestrator_tools.context import REFERENCE, SUBJECT, Context, Reference, together
from orchestrator_tools.contract import Verification
from orchestrator_tools.copies.room import Room
from orchestrator_tools.copies.starting import Copies, Copy
from orchestrator_tools.errors import (
    CannotContinueError,
    InterruptedStepError,
    ToolError,
    UnchangeableError,
    UserError,
)
from orchestrator_tools.files.command_output import without_logged_prompts
from orchestrator_tools.server.processes import hide_host_secrets
from orchestrator_tools.server.traffic import LiveTrafficError
from orchestrator_tools.supervisors import status

MOST_PROBES_AT_ONCE = 16
NO_TO_ALL = "No to all."
READ_ONLY = "the run is read-only."
_COULD_BE_CODE = re.compile(r"""[\s;&|<>(){}`$'"\\*?]""")
log = structlog.get_logger()

Ask = Callable[[Change, Event], tuple[bool, str]]
"""Show a change to the user; returns whether they allow it, and their words. The event says to give up."""


class LiveWorld:
    def __init__(self, journal: Journal, subject: Context, ask: Ask | None, model: Model | None) -> None:
        self.ask, self.model = ask, model
        self.may_keep_build = False  # --keep-build
        self.on_progress: Callable[[str, str], None] = lambda lane, line: None
        self.turn_to_load: AbstractContextManager[object] = nullcontext()  # among runs on one machine
        self._journal = journal
        self._contexts: dict[str, Context] = {}
        self.add_server(subject)
        self._locks = Locks()
        self._copies = Copies()
        self._one_prompt = Lock()
        self._prepared: dict[str, toolbox.Change] = {}
        self._stops: dict[str, Event] = defaultdict(Event)
        journal.watchers.append(self._follow_stops)

    def add_server(self, context: Context) -> None:
        self._contexts[context.name] = replace(context, hide=self._journal.redactor.hide)

    def compare_with(self, against: e.Against) -> None:
        """A live reference must have been added by now."""
        live = self._contexts.get(REFERENCE)
        reference = Reference(against.name, live, against.past, against.is_given, against.model)
        self._contexts[SUBJECT] = replace(self._contexts[SUBJECT], reference=reference)

    def port(self, server: str = SUBJECT) -> int | None:
        return toolbox.port_of(self._contexts[server])

    def served_model(self) -> str | None:
        return toolbox.model_of(self._contexts[SUBJECT])

    def probe(self, lane: str, calls: list[Call]) -> list[e.Probed]:
        """Those that load a server go one by one, after the others. Only copies are loaded side by side."""
        quiet = [call for call in calls if not registry.sends_load(call.tool)]
        if len({call.server for call in calls} & self._copies.running.keys()) == len(calls):
            quiet = calls
        with ThreadPoolExecutor(MOST_PROBES_AT_ONCE) as pool:
            results = pool.map(lambda call: self._probe(lane, call), quiet)
            done = {id(call): result for call, result in zip(quiet, results, strict=True)}
        return [done.get(id(call)) or self._probe(lane, call) for call in calls]

    def _probe(self, lane: str, call: Call) -> e.Probed:
        if copy := self._copies.running.get(call.server):
            return self._run_on(copy, lane, call)
        if call.server not in self._contexts:
            return self._from_the_record(call)
        with self.turn_to_load if registry.sends_load(call.tool) else nullcontext():
            return self._run(lane, call)

    def _from_the_record(self, call: Call) -> e.Probed:
        against = self._journal.state.started.against
        assert against is not None
        if result := past.answer(against.past, call):
            return e.Probed(call=call, result=result)
        return e.Probed(
            call=call, error=e.Failure(message=f"The reference, {against.name}, has no such figure.")
        )

    def _run(self, lane: str, call: Call) -> e.Probed:
        context, event, began = self._for(lane, call.server), e.Probed(call=call), time.monotonic()
        try:
            if registry.sends_load(call.tool):
                self._claim(context)
                self._locks.acquire(lane, call.server, [EVERYTHING], context.stop)
            args = self._journal.redactor.reveal(call.args)
            event.result = _with_output_cut(
                context, args.get("command"), toolbox.run_probe(context, call.tool, args)
            )
        except (ToolError, UserError) as error:
            event.error = _failure(error)
        finally:
            self.release(lane)
        event.seconds = round(time.monotonic() - began, 3)
        log.debug("probed", tool=call.tool, lane=lane, seconds=event.seconds, ok=event.error is None)
        return event

    def _run_on(self, copy: Copy, lane: str, call: Call) -> e.Probed:
        event, began = e.Probed(call=call), time.monotonic()
        try:
            args = self._journal.redactor.reveal(call.args)
            event.result = toolbox.run_probe_on(copy, self._in_lane(lane, copy.context), call.tool, args)
        except (ToolError, UserError) as error:
            event.error = _failure(error)
        event.seconds = round(time.monotonic() - began, 3)
        return event

    def start_copies(self, lane: str, starts: list[a.CopyStart]) -> list[e.Copied]:
        subject, room = self._for(lane, SUBJECT), self._journal.state.copies.room
        assert room is not None
        fitting, places = Room.model_validate(room.result), {each.server: _place(each) for each in starts}

        def start(wanted: a.CopyStart) -> e.Copied:
            event, began = e.Copied(start=wanted), time.monotonic()
            try:
                calls = [(call.tool, self._real_arguments(call)) for call in wanted.calls]
                made = toolbox.start_copy(
                    self._copies, subject, wanted.server, fitting, _place(wanted), calls
                )
                event.previews, event.check = made.previews, made.check
            except (ToolError, UserError) as error:
                event.error = _failure(error)
            event.seconds = round(time.monotonic() - began, 3)
            return event

        try:
            self._claim(subject)
            self._copies.make_way(subject, fitting, places)
        except (ToolError, UserError) as error:
            return [e.Copied(start=each, error=_failure(error)) for each in starts]
        return together(*(partial(start, each) for each in starts))

    def end_copies(self, lane: str) -> None:
        with suppress(ToolError):  # the host goes on ending them
            self._copies.end_all(self._contexts[SUBJECT])

    def prepare(self, lane: str, change: str, call: Call) -> e.Prepared:
        context, event = self._for(lane, call.server), e.Prepared(change=change, call=call)
        prepared = self._prepared[change] = toolbox.Change(change)
        try:
            args = self._real_arguments(call)
            self._claim(context)
            preview = prepared.prepare(context, call.tool, args)
            while self._locks.acquire(lane, call.server, preview.touches, context.stop):
                preview = prepared.prepare(context, call.tool, args)  # the other lane may have changed it
            event.preview = preview
        except (ToolError, UserError) as error:
            event.error = _failure(error)
        return event

    def approve(self, lane: str, change: Change) -> e.Approval:
        state = self._journal.state
        search = state.experiment.permission if state.experiment and change.trial is not None else None
        if search and search.granted and state.consent != "read_only":
            return e.Approval(change=change.id, granted=True, reason="as a part of the search")
        granted, reason = self._consent(change)
        if granted and change.kept and (names := other_code([change.call])):
            about, preview = Call(tool=a.KEEP_BUILD), builds.keep_preview(names)
            granted, reason = self._consent(replace(change, call=about, preview=preview))
            reason = reason if granted else f"it would leave the server on {names[0]}: {reason}"
        return e.Approval(change=change.id, granted=granted, reason=reason, for_all=_is_for_all(reason))

    def permit(self, lane: str, question: a.Ask) -> e.Permission:
        try:
            self._refuse_hidden_code(question.about)
            granted, reason = self._consent(
                Change("", lane, question.about, question.preview, None, False, False)
            )
        except ToolError as error:
            granted, reason = False, str(error)
        return e.Permission(
            about=question.about,
            preview=question.preview,
            granted=granted,
            reason=reason,
            for_all=_is_for_all(reason),
        )

    def _consent(self, change: Change) -> tuple[bool, str]:
        state = self._journal.state
        if change.call.tool == a.KEEP_BUILD and state.consent != "read_only":
            if self.may_keep_build:
                return True, "--keep-build"
            if state.consent == "yes":
                return False, builds.NEEDS_ITS_OWN_APPROVAL
        if state.consent == "yes":
            return True, "the lab needs no consent" if state.started.lab else "--yes"
        if state.consent == "read_only" or self.ask is None:
            return False, READ_ONLY
        with self._journal.turn(change.lane):  # it reads all events, to which other lanes add
            warnings = [*change.preview.warnings, whereabouts(state, change)]
        shown = replace(change, preview=change.preview.model_copy(update={"warnings": warnings}))
        with self._one_prompt:
            granted, words = self.ask(shown, self._stops[change.lane])
        return granted, words or "the user" if granted else f"declined by the user. {words}".strip()

    def look(self, lane: str) -> e.Looked:
        with self._journal.turn(lane) as state:
            restarts, wants_room = state.restarts_made, not state.rules.copies and state.met_live_traffic
        variables = [name for change in restarts for name in change.call.args.get("env", {})]
        context = replace(self._for(lane, SUBJECT), stop=Event())
        looked = e.Looked(server=status.look(context, restarts[0].id if restarts else None, variables))
        if wants_room:
            with suppress(ToolError, UserError):
                looked.room = toolbox.run_probe(context, a.ROOM, {})
        return looked

    def stage(self, lane: str, change: Change) -> None:
        self._prepared.pop(change.id).stage(self._for_step(lane, change))

    def apply(self, lane: str, change: Change) -> e.Applied:
        context, args = self._for_step(lane, change), self._journal.redactor.reveal(change.call.args)
        try:
            output = toolbox.Change(change.id).apply(context)
            if command := args.get("command"):
                output = without_logged_prompts(context, str(command), output)
            return e.Applied(change=change.id, output=output)
        except (ToolError, UserError) as error:
            return e.Applied(change=change.id, error=_failure(error))

    def verify(self, lane: str, change: Change) -> e.Verified:
        context, args = self._for_step(lane, change), self._journal.redactor.reveal(change.call.args)
        interrupted = False
        try:
            check = toolbox.Change(change.id).verify(context)
            check.result = _with_output_cut(context, args.get("verify"), check.result)
        except (ToolError, UserError) as error:
            failure = _failure(error)
            check, interrupted = Verification(ok=False, detail=failure.message), failure.by == "interruption"
        down = not check.ok and self.container_down()
        return e.Verified(change=change.id, check=check, interrupted=interrupted, container_down=down)

    def undo(self, lane: str, change: Change) -> str | None:
        context = replace(self._for_step(lane, change), stop=Event())  # nothing stops the way back
        while True:
            try:
                self._locks.acquire(lane, change.call.server, change.preview.touches, context.stop)
                toolbox.claim_server(context)
                toolbox.Change(change.id).undo(context)
                return None
            except InterruptedStepError:
                if self.verify_undo(lane, change).ok:
                    return None
            except ToolError as error:
                return str(error)

    def verify_undo(self, lane: str, change: Change) -> Verification:
        try:
            return toolbox.Change(change.id).verify_undo(replace(self._for_step(lane, change), stop=Event()))
        except (ToolError, UserError) as error:
            return Verification(ok=False, detail=_failure(error).message)

    def release(self, lane: str) -> None:
        self._locks.release(lane)

    def consult(self, lane: str) -> e.Replied:
        if self.model is None:
            return e.Replied(error=e.Failure(message="No model is set. Give one with --model.", by="user"))
        with self._journal.turn(lane) as state:
            request = self.model.request(state, state.lanes[lane])
        return self.model.reply(request, self._stops[lane].is_set, lane)

    def wait(self, until: Callable[[State], bool], timeout_s: float | None) -> None:
        self._journal.wait(until, timeout_s)

    def _for(self, lane: str, server: str) -> Context:
        return self._in_lane(lane, self._contexts[server])

    def _in_lane(self, lane: str, context: Context) -> Context:
        def progress(line: str) -> None:
            self.on_progress(lane, self._journal.redactor.redact(line))

        return replace(context, stop=self._stops[lane], progress=progress)

    def _for_step(self, lane: str, change: Change) -> Context:
        # By the clock: after a full disk has lost a transcript's end, its numbers are used again.
        step = round(self._journal.state.events[change.step].time * 1000) if change.step else 0
        return replace(self._for(lane, change.call.server), step=step)

    def claim(self) -> None:
        """Take the server before going on with a run. An agent left from before the crash is ended."""
        toolbox.claim_server(self._contexts[SUBJECT])

    def learn_secrets(self) -> None:
        """Before the first event, so that no tool can show one that is not yet known."""
        for context in self._contexts.values():
            hide_host_secrets(context)

    def container_down(self) -> bool:
        return self._contexts[SUBJECT].host.is_down()

    def _claim(self, context: Context) -> None:
        if self._journal.state.consent != "read_only" and context.role != "reference":
            toolbox.claim_server(context)

    def _real_arguments(self, call: Call) -> dict[str, Any]:
        args: dict[str, Any] = self._journal.redactor.reveal(call.args)
        if mask := MASK.search(json.dumps(args)):
            raise ToolError(
                f"{mask[0]} hides a secret that this process has not seen, and a mask is never written "
                "to the host. Leave that part out, or read it again first."
            )
        if call.tool != RESTART:  # its values are words of a command line, and no shell reads them
            self._refuse_hidden_code(call)
        return args

    def _refuse_hidden_code(self, call: Call) -> None:
        """Whoever approves sees only the mask. One that an edit merely carries over adds nothing."""
        masks = set(MASK.findall(call.key))
        for mask in sorted(masks - set(MASK.findall(str(call.args.get("old"))))):
            if _COULD_BE_CODE.search(self._journal.redactor.reveal(mask)):
                raise ToolError(
                    f"{mask} hides spaces, quotes or shell syntax, so nobody could see what this would do. "
                    "Read that value from a file or a variable on the host."
                )

    def _follow_stops(self, event: e.Event, state: State) -> None:
        for lane in state.lanes.values():
            if lane.stopping or state.undoing:  # an undo does not wait for a start that it will take back
                self._stops[lane.id].set()
            else:
                self._stops[lane.id].clear()


def _is_for_all(reason: str) -> bool:
    return reason.endswith((READ_ONLY, NO_TO_ALL))


def _place(start: a.CopyStart) -> int:
    return int(start.server.removeprefix("copy")) - 1


def _with_output_cut(context: Context, command: str | None, result: dict[str, Any]) -> dict[str, Any]:
    """A shell command may print the middle of a prompt, which the journal could not tell from other text."""
    streams = [name for name in ("stdout", "stderr") if command and name in result]
    return result | {name: without_logged_prompts(context, str(command), result[name]) for name in streams}


def _failure(error: ToolError | UserError) -> e.Failure:
    if isinstance(error, CannotContinueError):
        raise error
    if isinstance(error, InterruptedStepError):
        return e.Failure(message=str(error), by="interruption")
    if isinstance(error, UnchangeableError):
        return e.Failure(message=str(error), unchangeable=error.names)
    if isinstance(error, LiveTrafficError):
        return e.Failure(message=str(error), in_use=True)
    return e.Failure(message=str(error), by="user" if isinstance(error, UserError) else "planner")
