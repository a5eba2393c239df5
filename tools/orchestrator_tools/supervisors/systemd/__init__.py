"""A systemd service, system or user. A change is a drop-in."""
