"""The MCP side of a call: wait for its reply, and meanwhile carry approvals to the user."""

import json
import time
from collections.abc import Callable
from importlib.metadata import version
from typing import Any

import anyio
from mcp import MCPError, types
from mcp.server import Server, ServerRequestContext
from mcp.server.stdio import stdio_server

from orchestrator.mcp import declarations
from orchestrator.mcp.desk import Desk
from orchestrator.mcp.questions import NO_ANSWER, Question
from orchestrator.planners import answers

GRACE_S = 2  # lets the run's own wait end first, so that the reply names the sub-task
MOST_ROUNDS = 5  # of questions in one call; the official client gives up after ten
Context = ServerRequestContext[Any]
Result = types.CallToolResult | types.InputRequiredResult


def serve(desk: Desk, on_end: Callable[[], None]) -> None:
    async def run() -> None:
        async with stdio_server() as (reading, writing):
            await app.run(reading, writing, app.create_initialization_options())

    try:
        app = server(desk)
        anyio.run(run)
    finally:
        on_end()


def server(desk: Desk) -> Server[Any]:
    async def list_tools(context: Context, params: object) -> types.ListToolsResult:
        return types.ListToolsResult(tools=declarations.tools(with_model=desk.model is not None))

    async def call_tool(context: Context, params: types.CallToolRequestParams) -> Result:
        return await _call(desk, context, params)

    return Server(
        "orchestrator",
        version=version("debug-orchestrator"),
        instructions=declarations.instructions(),
        on_list_tools=list_tools,
        on_call_tool=call_tool,
    )


async def _call(desk: Desk, context: Context, params: types.CallToolRequestParams) -> Result:
    id, rounds = _begin_or_go_on(desk, context, params)
    deadline = time.monotonic() + desk.wait_s + GRACE_S
    while (reply := desk.replies[id]) is None:
        question = desk.questions.waiting()
        if time.monotonic() > deadline or (question and rounds >= MOST_ROUNDS):
            return _result(answers.still_running(id))
        if question is None:
            await anyio.sleep(0.02)
        elif context.session.can_send_request:
            await _elicit(desk, context, question)
        else:  # since protocol 2026-07-28 a server asks by returning, and the client calls again
            asked: types.InputRequests = {question.id: types.ElicitRequest(params=_form(question))}
            return types.InputRequiredResult(input_requests=asked, request_state=f"{id} {rounds + 1}")
    return _result(reply)


def _begin_or_go_on(desk: Desk, context: Context, params: types.CallToolRequestParams) -> tuple[str, int]:
    """The call's id at the desk, and how many questions it has carried."""
    arguments = params.arguments or {}
    if params.request_state is not None:
        id, _, rounds = params.request_state.partition(" ")
        if id not in desk.replies or not rounds.isdecimal():
            raise MCPError(types.INVALID_PARAMS, "That requestState is not from this server. Call anew.")
        for question, response in (params.input_responses or {}).items():
            desk.questions.settle(question, _as_typed(response))
        return id, int(rounds)
    if params.name == "join_task" and str(arguments.get("task")) in desk.replies:
        return arguments["task"], 0
    offered = getattr(context.session.client_capabilities, "elicitation", None)
    can_ask = offered is not None and (offered.form is not None or offered.url is None)
    return desk.submit(params.name, arguments, can_ask), 0


async def _elicit(desk: Desk, context: Context, question: Question) -> None:
    form, question.on_screen = _form(question), True
    try:
        response = await context.session.elicit_form(form.message, form.requested_schema, context.request_id)
        desk.questions.settle(question.id, _as_typed(response))
    except (MCPError, ValueError):
        desk.questions.settle(question.id, NO_ANSWER)
    finally:
        question.on_screen = False  # if this call was cancelled, the next one asks again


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
    return str(form["answer"]) if form.get("answer") in ("yes", "always") else f"no {form.get('why') or ''}"


def _result(reply: dict[str, Any]) -> types.CallToolResult:
    text = types.TextContent(text=json.dumps(reply, ensure_ascii=False, separators=(",", ":")))
    return types.CallToolResult(content=[text], structured_content=reply, is_error=not reply["ok"])
