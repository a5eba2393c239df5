"""Tools for lost speed, lost recall and failed starts."""

from orchestrator_tools.contract import Tool
from orchestrator_tools.diagnostics import drift, gpu, machine, recall, start_check, start_diagnosis

TOOLS: list[Tool] = [
    gpu.gpu_inspect,
    machine.host_inspect,
    drift.server_changes,
    recall.recall_test,
    start_check.start_check,
    start_diagnosis.start_diagnose,
]
