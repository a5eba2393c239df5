"""Compares a server with itself: the same question, asked in two ways, must get the same answer."""

from orchestrator_tools.contract import Tool
from orchestrator_tools.itself import probe, proxy

TOOLS: list[Tool] = [probe.self_check, proxy.proxy_check]
