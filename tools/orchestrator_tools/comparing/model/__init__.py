"""The model's own code in Transformers, run on the host, as a reference."""
