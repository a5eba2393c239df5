"""Tools for the engine's source: its Python structure, its debug prints and its history."""

from orchestrator_tools.contract import Tool

TOOLS: list[Tool] = []
