"""Who proposes the next action: a playbook, a language model, or someone outside."""
