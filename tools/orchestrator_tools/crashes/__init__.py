"""A server that will not start, has died or hangs, and the smallest request that makes it fail."""

from orchestrator_tools.contract import Tool
from orchestrator_tools.crashes import aftermath, check, start, varying

TOOLS: list[Tool] = [start.start_check, aftermath.crash_diagnose, check.crash_check, varying.request_vary]
