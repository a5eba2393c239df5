"""The two ways over SSH: paramiko, and the system's `ssh` for what paramiko cannot do."""
