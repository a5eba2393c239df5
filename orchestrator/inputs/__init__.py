"""Reads the files that people type, as they really save them. A mistake gets its file and line."""
