"""Compares a server with a reference: how far apart their answers are, and what differs between them."""

from orchestrator_tools.comparing import probes
from orchestrator_tools.comparing.layers.probe import layer_compare
from orchestrator_tools.comparing.model import scoring
from orchestrator_tools.contract import Tool

TOOLS: list[Tool] = [probes.server_compare, probes.divergence, scoring.model_score, layer_compare]
