"""What a run knows, folded from its events."""
