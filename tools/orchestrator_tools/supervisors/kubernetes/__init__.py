"""A Kubernetes workload, through the `kubectl` and context of the user."""
