"""`orchestrator mcp`: an outside agent is the planner."""
