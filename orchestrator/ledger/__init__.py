"""What a run knows, folded from its events, and the rules for judging it."""
