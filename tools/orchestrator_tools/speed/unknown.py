"""A wrong ceiling would accuse a sound server, so any doubt ends the arithmetic."""


class NoCeilingError(Exception):
    """Its message says why, as the end of a sentence."""
