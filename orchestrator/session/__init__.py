"""Puts a run together: its target, consent, earlier runs and signals."""
