"""A check-up of a server. `planner.next_action` says what to do next, and `report.report` what was found.

Both are pure functions of a run's state, so any front end can use them. The findings are hypotheses, in
playbooks/ and playbooks/doctor/.
"""
