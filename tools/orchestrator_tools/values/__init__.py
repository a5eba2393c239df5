"""A server as plain values: its launch, where it runs, and its processes. None of them asks anything."""
