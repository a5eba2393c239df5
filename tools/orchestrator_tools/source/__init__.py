"""Tools for the engine's source: its Python structure, its debug prints and its history."""

from orchestrator_tools.contract import Tool
from orchestrator_tools.source import checkout, cleanup, diffs, history, prints, revert, structure, suspects

TOOLS: list[Tool] = [
    structure.python_outline,
    structure.python_check,
    structure.PythonAddMethod(),
    prints.DebugPrintAdd(),
    prints.debug_print_read,
    cleanup.debug_print_find,
    cleanup.DebugPrintCleanup(),
    history.git_history,
    diffs.diff_read,
    checkout.GitCheckout(),
    suspects.git_suspects,
    revert.GitRevert(),
]
