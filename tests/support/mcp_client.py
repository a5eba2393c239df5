"""The official MCP client, connected to our server in the same process."""

import json
from contextlib import asynccontextmanager

from mcp import Client

from orchestrator.mcp.calls import AgentCalls
from orchestrator.mcp.protocol import server
from orchestrator.session.options import MethodOptions, RunOptions
from orchestrator.transcript import store


@asynccontextmanager
async def in_process(folder, target, *, wait_s=60, yes=False, model=None, **client):
    agent_calls = AgentCalls(
        target, RunOptions(yes=yes, transcripts=folder / "runs"), MethodOptions(), model, wait_s
    )
    try:
        async with Client(server(agent_calls), **client) as connected:
            yield connected
    finally:
        assert agent_calls.close()


async def ask(client, name, /, **arguments):
    result = await client.call_tool(name, arguments)
    assert json.loads(result.content[0].text) == result.structured_content
    assert result.is_error != result.structured_content["ok"]
    return result.structured_content


async def finish(client, name, /, **arguments):
    reply = await ask(client, name, **arguments)
    while reply.get("running"):
        reply = await ask(client, "join_task", task=reply["task"])
    return reply


def the_run(folder):
    (run,) = store.list_runs(folder / "runs")
    return run


def events(folder, kind):
    return [event for event in store.Reader(the_run(folder)).read() if isinstance(event, kind)]
