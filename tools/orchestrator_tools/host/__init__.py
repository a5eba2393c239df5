"""The machine being debugged: an agent at the far end of one byte pipe."""
