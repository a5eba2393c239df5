"""Probes that put a figure on a symptom, so that the judge can compare before and after."""

from orchestrator_tools.contract import Tool
from orchestrator_tools.measures import benchmark, command, recall, request
from orchestrator_tools.measures.answers import probe as answering
from orchestrator_tools.measures.latency import probe as timing

TOOLS: list[Tool] = [
    benchmark.benchmark,
    recall.recall_test,
    request.server_request,
    command.command_check,
    answering.answers,
    timing.latency,
]
