"""A language model as the planner, over any OpenAI-compatible endpoint."""
