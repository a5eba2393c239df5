"""The inference server: finding it, asking it, measuring it and restarting it."""
