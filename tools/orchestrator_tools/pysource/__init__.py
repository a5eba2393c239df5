"""Python source as bytes: read its structure and change it, leaving every other byte alone."""
