"""The lab: a practice server with planted faults. Importing this loads no numpy."""

from orchestrator.lab.faults import Cause
from orchestrator.lab.lab import Lab, Launch, Snapshot
from orchestrator.lab.scenarios import SCENARIOS, Scenario, random_scenario

__all__ = ["SCENARIOS", "Cause", "Lab", "Launch", "Scenario", "Snapshot", "random_scenario"]
