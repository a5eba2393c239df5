"""Copies of the server, on which trials are made while it goes on serving."""
