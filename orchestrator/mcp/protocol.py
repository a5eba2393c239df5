"""The MCP side of a call: wait for its reply, and meanwhile carry approvals to the user."""

import json
import time
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from importlib.metadata import version
from typing import Any

import anyio
from anyio.abc import TaskGroup
from mcp import MCPError, types
from mcp.server import Server, ServerRequestContext
from mcp.server.stdio import stdio_server
from pydantic import ValidationError

from orchestrator.mcp import declarations
from orchestrator.mcp.calls import AgentCalls
from orchestrator.mcp.questions import NO_ANSWER, Question
from orchestrator.planners import answers
from orchestrator.planners.functions import JoinTask

GRACE_S = 2  # lets the run's own wait end first, so that the reply names the sub-task
MOST_ROUNDS = 5  # of questions in one call; the official client gives up after ten
PROGRESS_EVERY_S = 2
Context = ServerRequestContext[TaskGroup]
Result = types.CallToolResult | types.InputRequiredResult


def serve(calls: AgentCalls, on_end: Callable[[], None]) -> None:
    async def run() -> None:
        async with stdio_server() as (reading, writing):
            await app.run(reading, writing, app.create_initialization_options())

    try:
        app = server(calls)
        anyio.run(run)
    finally:
        on_end()


def server(calls: AgentCalls) -> Server[TaskGroup]:
    async def list_tools(context: Context, params: object) -> types.ListToolsResult:
        return types.ListToolsResult(tools=declarations.tools(with_model=calls.model is not None))

    async def call_tool(context: Context, params: types.CallToolRequestParams) -> Result:
        return await _call(calls, context, params)

    return Server(
        "orchestrator",
        version=version("debug-orchestrator"),
        instructions=declarations.instructions(),
        lifespan=_open_questions,
        on_list_tools=list_tools,
        on_call_tool=call_tool,
    )


@asynccontextmanager
async def _open_questions(app: object) -> AsyncIterator[TaskGroup]:
    """A question stays on the user's screen after the call that carried it has returned."""
    async with anyio.create_task_group() as group:
        yield group
        group.cancel_scope.cancel()


async def _call(calls: AgentCalls, context: Context, params: types.CallToolRequestParams) -> Result:
    id, rounds = _begin_or_go_on(calls, context, params)
    wait_s = _asked_wait_s(params) or calls.wait_s
    began = reported = time.monotonic()
    may_follow = params.name == "join_task" and id == (params.arguments or {}).get("task")
    while True:
        now, reply, question = time.monotonic(), calls.replies[id], calls.questions.waiting()
        left_s = began + wait_s - now
        if reply and reply.get("running") and may_follow and left_s > GRACE_S:
            # The earlier call has become a sub-task meanwhile, and this one has time to wait for that.
            id, may_follow = (
                calls.submit("join_task", {"task": reply["task"], "wait_s": left_s}, False),
                False,
            )
        elif reply:
            return await _result(calls, reply)
        elif left_s < -GRACE_S or (question and rounds >= MOST_ROUNDS):
            return await _result(calls, answers.still_running(id))
        elif question and context.session.can_send_request:
            question.on_screen = True
            context.lifespan_context.start_soon(_elicit, calls, context, question)
        elif question:  # since protocol 2026-07-28 a server asks by returning, and the client calls again
            asked: types.InputRequests = {question.id: types.ElicitRequest(params=_form(question))}
            return types.InputRequiredResult(input_requests=asked, request_state=f"{id} {rounds + 1}")
        elif now - reported > PROGRESS_EVERY_S:
            reported = now
            await _report_progress(calls, context, now - began)
        else:
            await anyio.sleep(0.02)


def _begin_or_go_on(
    calls: AgentCalls, context: Context, params: types.CallToolRequestParams
) -> tuple[str, int]:
    """The call's id, and how many questions it has carried."""
    arguments = params.arguments or {}
    if params.request_state is not None:
        id, _, rounds = params.request_state.partition(" ")
        if id not in calls.replies or not rounds.isdecimal():
            raise MCPError(types.INVALID_PARAMS, "That requestState is not from this server. Call anew.")
        for question, response in (params.input_responses or {}).items():
            calls.questions.settle(question, _as_typed(response))
        return id, int(rounds)
    if params.name == "join_task" and str(arguments.get("task")) in calls.replies:
        return arguments["task"], 0
    offered = getattr(context.session.client_capabilities, "elicitation", None)
    can_ask = offered is not None and (offered.form is not None or offered.url is None)
    return calls.submit(params.name, arguments, can_ask), 0


def _asked_wait_s(params: types.CallToolRequestParams) -> float | None:
    try:
        return JoinTask.model_validate(params.arguments).wait_s if params.name == "join_task" else None
    except ValidationError:
        return None  # the run says what is wrong with it


async def _report_progress(calls: AgentCalls, context: Context, waited_s: float) -> None:
    found = await anyio.to_thread.run_sync(calls.progress)
    left_s = found.get("likely_left_s")
    words = f"{found['doing']}; about {left_s} s left" if left_s else found["doing"]
    await context.session.report_progress(
        round(waited_s, 1), round(waited_s + left_s) if left_s else None, words
    )


async def _elicit(calls: AgentCalls, context: Context, question: Question) -> None:
    form = _form(question)
    try:
        answer = _as_typed(await context.session.elicit_form(form.message, form.requested_schema))
    except (MCPError, ValueError):
        answer = NO_ANSWER
    calls.questions.settle(question.id, answer)


def _form(question: Question) -> types.ElicitRequestFormParams:
    fields = {
        "answer": {"type": "string", "title": "Go ahead?", "enum": question.choices},
        "why": {"type": "string", "title": "If not, why?"},
    }
    schema = {"type": "object", "properties": fields, "required": ["answer"]}
    return types.ElicitRequestFormParams(message=question.text, requested_schema=schema)


def _as_typed(response: object) -> str:
    """As at the terminal. Only an accepted form that says so is a yes."""
    accepted = isinstance(response, types.ElicitResult) and response.action == "accept" and response.content
    form = accepted or {}
    is_plain = form.get("answer") in ("yes", "always", "no to all")
    return str(form["answer"]) if is_plain else f"no {form.get('why') or ''}"


async def _result(calls: AgentCalls, reply: dict[str, Any]) -> types.CallToolResult:
    if reply.get("running"):
        reply = reply | {"result": reply["result"] | await anyio.to_thread.run_sync(calls.progress)}
    text = types.TextContent(text=json.dumps(reply, ensure_ascii=False, separators=(",", ":")))
    return types.CallToolResult(content=[text], structured_content=reply, is_error=not reply["ok"])
