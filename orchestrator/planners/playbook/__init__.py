"""Playbooks: investigations written as data."""
