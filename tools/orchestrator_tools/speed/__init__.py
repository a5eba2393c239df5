"""How near a server comes to what its hardware allows, which takes no earlier figure."""

from orchestrator_tools.contract import Tool
from orchestrator_tools.speed import ceiling, curve

TOOLS: list[Tool] = [ceiling.speed_ceiling, curve.speed_curve]
