"""Playbooks, which are investigations written as data: their keys, loading, checks and expressions."""
