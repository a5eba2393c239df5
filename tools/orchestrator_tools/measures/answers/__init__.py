"""Asks easy questions, and says which kind of reply is broken and in which layer."""
