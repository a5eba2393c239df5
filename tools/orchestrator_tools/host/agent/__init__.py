"""The part that runs on the host: standard library only, Python 3.8 or later, never installed."""
