"""Turns the causes that a run confirmed into a playbook. `writing.py` puts it together."""
