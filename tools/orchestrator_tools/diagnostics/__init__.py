"""Tools for lost speed, lost recall and failed starts."""

from orchestrator_tools.contract import Tool

TOOLS: list[Tool] = []
