"""Does a draft fit its target, as this engine runs the two? The arithmetic behind `low_accept_length`."""

from orchestrator_tools.drafts.check import draft_check

__all__ = ["draft_check"]
