"""The planner that follows a playbook."""
