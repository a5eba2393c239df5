"""Probes of the machine, of what changed, and of a failed start."""

from orchestrator_tools.contract import Tool
from orchestrator_tools.diagnostics import drift, gpu, machine, start_diagnosis

TOOLS: list[Tool] = [
    gpu.gpu_inspect,
    machine.host_inspect,
    drift.server_changes,
    start_diagnosis.start_diagnose,
]
