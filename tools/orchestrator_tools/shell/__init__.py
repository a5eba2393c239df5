"""Shell text, judged and built without running it."""
