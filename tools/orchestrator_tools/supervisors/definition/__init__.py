"""A launch as its owner wrote it, in a unit, a script or a manifest: read it, and edit its words."""
