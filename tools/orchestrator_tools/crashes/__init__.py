"""A server that was up: why it died, where it hangs, and the smallest request that makes it fail."""

from orchestrator_tools.contract import Tool
from orchestrator_tools.crashes import aftermath, check

TOOLS: list[Tool] = [aftermath.crash_diagnose, check.crash_check]
