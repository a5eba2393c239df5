"""Runs tools by name, JSON in and JSON out, and keeps each mutation's record on the host."""

import json
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from typing import Any

from orchestrator_tools import registry, source
from orchestrator_tools.comparing.reference import require_spared
from orchestrator_tools.context import SUBJECT, Context, Role, Site
from orchestrator_tools.contract import Mutation, Plan, Preview, Verification
from orchestrator_tools.copies.own_files import renamed
from orchestrator_tools.copies.room import Room
from orchestrator_tools.copies.starting import Copies, Copy, Outcome
from orchestrator_tools.errors import CannotContinueError, InterruptedStepError, ToolError, UserError
from orchestrator_tools.host.client import Host
from orchestrator_tools.server import own_writes
from orchestrator_tools.server.api import Api
from orchestrator_tools.server.launch_edit import RestartArgs
from orchestrator_tools.supervisors.base import records
from orchestrator_tools.supervisors.custody import remember_launch
from orchestrator_tools.supervisors.detect import find_server
from orchestrator_tools.supervisors.finding import port_claim
from orchestrator_tools.supervisors.inside import why_no_source

RECORD_FORMAT = 1
SPARE_BYTES = 1 << 20  # for receipts and a new log's first lines
RESERVE = bytes(128 << 10)  # given up on a full disk, so that the way back can keep its own records


def context_for(
    host: Host, outer_host: Host, site: Site, run: str, name: str = SUBJECT, role: Role = "subject"
) -> Context:
    """What each tool that works on this server is handed."""
    return Context(host, outer_host, site, run, find_server, name, role)


def run_probe(context: Context, tool: str, args: dict[str, Any]) -> dict[str, Any]:
    found = registry.probe_for(tool, args)
    if found is None:
        raise ToolError(f"{tool} would change the host with these arguments, so it cannot run as a probe.")
    watched = replace(context, host=context.host.watching(context.stop))
    parsed = registry.parse(tool, args)
    with _saying_why(context, tool, args):
        result: dict[str, Any] = found.run(watched, parsed).model_dump(mode="json")
    if found.loads and context.memory.is_claimed:
        context.memory.recall("remembered", lambda: _remember_as_found(watched))
    return result


def run_probe_on(copy: Copy, context: Context, tool: str, args: dict[str, Any]) -> dict[str, Any]:
    """As if it were the subject, whose paths the arguments and the result name."""
    try:
        return renamed(run_probe(context, tool, renamed(args, copy.files.moved)), copy.files.back)
    finally:
        copy.require_not_lost()


def start_copy(
    copies: Copies,
    subject: Context,
    name: str,
    room: Room,
    place: int,
    calls: list[tuple[str, dict[str, Any]]],
) -> Outcome:
    """The last of the calls is the restart."""
    *edits, (_, restart) = calls
    mutations = [(registry.mutation(tool), args) for tool, args in edits]
    return copies.start(subject, name, room, place, mutations, RestartArgs.model_validate(restart))


def _remember_as_found(context: Context) -> None:
    """For the day when the server no longer starts. Each restart of ours saves its own launch."""
    with suppress(ToolError, UserError):
        if not (context.site.url or records(context)) and (server := context.server()).listener:
            remember_launch(context, server)


@contextmanager
def _saying_why(context: Context, tool: str, args: dict[str, Any]) -> Iterator[None]:
    """A source tool that is given a path which only a container has would just say that it is missing."""
    try:
        yield
    except InterruptedStepError:
        raise
    except ToolError as error:
        is_source_tool = any(each.name == tool for each in source.TOOLS)
        is_missing = is_source_tool and "path" in args and not context.host.stat(str(args["path"]))
        if is_missing and (why := why_no_source(context)):
            raise ToolError(f"{error} {why}") from None
        raise


def claim_server(context: Context) -> None:
    """Become the one run that may load or change this server."""
    port = port_of(context)
    if port is not None and (other := context.outer_host.claim(port_claim(port), context.run)):
        raise UserError(
            f"Run {other} is working on the server at port {port}. "
            "Wait for it to end, or look without changing anything by adding --read-only."
        )
    context.memory.is_claimed = True


def port_of(context: Context) -> int | None:
    try:
        return context.memory.port or context.site.port or context.server().launch.port
    except CannotContinueError:
        raise
    except UserError:
        return None  # files can be edited on a host that runs no server


def model_of(context: Context) -> str | None:
    """The one that is asked, where the server has several or the user has named one."""
    try:
        api = Api(context, context.server())
        return api.serving.model_name if api.model else None
    except CannotContinueError:
        raise
    except (UserError, ToolError):
        return None  # the first probe will say what is wrong


class Change:
    """One use of a mutation. Past `stage`, it needs nothing but its id and the host's folder."""

    def __init__(self, change_id: str) -> None:
        self._file = f"{change_id}.json"
        self._tool = ""
        self._plan: Plan[Any] | None = None

    def prepare(self, context: Context, tool: str, args: dict[str, Any]) -> Preview:
        if context.role == "reference":
            raise ToolError(f"The server {context.name!r} is a reference, which is read and never changed.")
        self._tool = tool
        watched = replace(context, host=context.host.watching(context.stop))
        parsed = registry.parse(tool, args)
        with _saying_why(context, tool, args):
            self._plan = registry.mutation(tool).prepare(watched, parsed)
        require_spared(watched, self._plan.preview.touches)
        return self._plan.preview

    def stage(self, context: Context) -> None:
        """Save the way back. If that fails, the change is never made."""
        assert self._plan is not None
        record = {"format": RECORD_FORMAT, "tool": self._tool, "record": self._plan.record.model_dump()}
        files = {**self._plan.files, self._file: json.dumps(record).encode()}
        try:
            if (reserve := context.outer_host.stat(context.saved("reserve"))) is None or not reserve.size:
                files["reserve"] = RESERVE
            if context.outer_host.free_bytes(context.saved("")) < sum(map(len, files.values())) + SPARE_BYTES:
                raise ToolError("the disk is full")
            for name, data in files.items():
                context.outer_host.save(context.saved(name), data)
        except ToolError as error:
            raise CannotContinueError(
                f"The undo data cannot be saved in {context.saved('')} on the host ({error}), "
                "so the change was not made. Free some room there, or name another folder with --state-dir."
            ) from error

    def apply(self, context: Context) -> str:
        mutation, record = self._load(context)
        with own_writes.noted(context, mutation.writes(record)):
            return mutation.apply(context, record) or ""

    def verify(self, context: Context) -> Verification:
        mutation, record = self._load(context)
        return mutation.verify(context, record)

    def undo(self, context: Context) -> None:
        mutation, record = self._load(context)
        reserve = context.saved("reserve")
        if context.outer_host.free_bytes(reserve) < SPARE_BYTES and context.outer_host.stat(reserve):
            context.outer_host.save(reserve, b"")
        with own_writes.noted(context, mutation.writes(record)):
            mutation.undo(context, record)

    def verify_undo(self, context: Context) -> Verification:
        mutation, record = self._load(context)
        return mutation.verify_undo(context, record)

    def _load(self, context: Context) -> tuple[Mutation[Any, Any], Any]:
        saved = json.loads(context.outer_host.read(context.saved(self._file)))
        if saved["format"] > RECORD_FORMAT:
            raise UserError("A newer orchestrator wrote this undo record. Upgrade, then try again.")
        mutation = registry.mutation(saved["tool"])
        return mutation, mutation.record.model_validate(saved["record"])
