"""Time to the first token and between tokens, and where that time goes."""
