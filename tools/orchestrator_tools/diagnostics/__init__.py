"""Probes of the machine, of what changed, and of a failed start."""

from orchestrator_tools.contract import Tool
from orchestrator_tools.diagnostics import drift, explain, gpu, machine, start_diagnosis

TOOLS: list[Tool] = [
    explain.explain,
    gpu.gpu_inspect,
    machine.host_inspect,
    drift.server_changes,
    start_diagnosis.start_diagnose,
]
