"""The record of a run: its events, their store and their redaction."""
