"""Finds the first layer in which a server's hidden states part from those of the model's own code."""
