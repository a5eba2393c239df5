hypotheses:
  - id: stale-state
    claim: The running process has gone bad, and the same launch is fine when fresh.
    tier: 3
    when: not restarted
    skipped_because: The server has been restarted since, so its old state is gone.
    cleared_because: The symptom was still there after a restart.
    experiment: [{tool: server_restart}]
    remedy: Restart. If it returns, note what the server was asked to do beforehand, and watch its memory.
    examples:
      - {given: {restarted: false}, status: open, sets: {}}
      - {given: {restarted: true}, status: skipped}
