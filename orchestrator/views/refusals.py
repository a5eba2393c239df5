"""What a planner is told when the method refuses its proposal. Each says what to do instead."""

SENTENCES = {
    "bad_call": "{{ error }}",
    "busy": "Task {{ task }} is working on the server. Join or cancel it first.",
    "unknown_server": "This run has no server '{{ name }}'.{{ did_you_mean(name, known) }}",
    "reference_is_read_only": "The server '{{ name }}' is a reference, which is read and never changed.",
    "no_symptom": "Nothing says what to measure yet. Set the symptom first.",
    "unknown_change": "No change '{{ name }}' is in force.{{ did_you_mean(name, known) }}",
    "too_many_tasks": "{{ most }} sub-tasks are running. Join one first.",
    "unknown_task": "There is no sub-task '{{ name }}'.{{ did_you_mean(name, known) }}",
    "task_is_running": "Sub-task {{ name }} is still running. Join it first.",
    "only_the_method": "Only the method may apply, verify, revert or judge.",
    "one_change_at_a_time": "Changes are made one at a time.",
    "tool_not_allowed": "This sub-task may use only: {{ tools | join(', ') }}.",
    "needs_claim": "'{{ name }}' is new, so it needs a claim.",
    "only_the_judge": "Only the judge writes `confirmed`. Run an experiment.",
    "in_the_judges_hands": "{{ name }} is confirmed or under test, so its claim and status are the judge's.",
    "needs_evidence": "Cite the events that show {{ name }} to be {{ status }}.",
    "not_a_result": "Event {{ event }} is not a tool's result. Cite only events that you were shown.",
    "failed_call_cited": "A call that failed rules nothing out. Cite a result.",
    "claim_has_evidence": "{{ name }} has evidence for its claim as it stands. Add a new hypothesis.",
    "remedy_was_tested": "{{ name }} is confirmed, so its remedy is the change that was tested.",
    "already_judged": "The judge found {{ name }} {{ status }}. Only another experiment changes that.",
    "unknown_hypothesis": (
        "Add the hypothesis '{{ name }}' to the ledger first.{{ did_you_mean(name, known) }}"
    ),
    "no_baseline": "There is no measurement of the host as it is now. Measure the symptom first.",
    "only_a_playbook_proves": "Only a playbook's probe can prove a limit.",
    "no_change": "An experiment needs at least one change in each of its settings.",
    "only_reads": "{{ tool }} only reads here, so it cannot be an experiment's change.",
    "needs_undo": "An experiment must be able to go back, so {{ tool }} needs `undo`.",
}
