"""Typed tools and the host they act on. Internal to orchestrator."""
