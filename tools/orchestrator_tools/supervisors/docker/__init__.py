"""A Docker container, alone or under Compose."""
