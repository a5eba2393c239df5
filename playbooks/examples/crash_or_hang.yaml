given:
  survives: false
  last: {engine: sglang, running: true, frozen: []}
  death: {died_with_error: true}

frozen:
  - {given: {last.frozen: [process 7]}, status: proved, says: process 7, tries: []}
  - {given: {}, status: ruled_out}
  - {given: {last.frozen: null}, status: skipped}

host-memory:
  - {given: {state: dead, last.running: false, death.oom_kill: Killed process 7}, status: proved, says: Killed process 7}
  - {given: {state: dead, last.running: false}, status: open}
  - {given: {state: dead, last.running: false, death.error: {cause: assertion, line: Oops., fatal: true, remedy: Do so.}}, status: ruled_out}

gpu-fault:
  - {given: {death.gpu_fault: Xid 79}, status: proved}
  - {given: {death.kernel: []}, status: ruled_out}

killed:
  - {given: {state: dead, last.running: false, death: {shut_down: false, last_line: Decode, in_flight: 3}}, status: proved, says: were 3}
  - {given: {state: dead, last.running: false, death: {shut_down: false, last_line: Decode, kernel: ["Out of memory: Killed process 7"]}}, status: proved, says: may be of another}
  - {given: {state: dead, last.running: false, death.shut_down: true}, status: ruled_out}
  - {given: {state: dead, last.running: false}, status: open}
  - {given: {state: dead, trigger: the request}, status: skipped}
  - {given: {state: dead, last.running: false, death.shut_down: false, kept.troubles: [oom-killed]}, status: skipped}
  - given: &outlived_or_not
      {state: dead, last.running: false, death.died_with_error: false, death.shut_down: true,
       death.error: {cause: grammar, line: Oops., fatal: true, remedy: Do so.}}
    status: open
  - {given: {state: dead, last.running: false, death.error: {cause: unknown, only_consequence: true, fatal: true}}, status: open}

asked-to-stop:
  - {given: {state: dead, last.running: false, death.shut_down: true}, status: proved}
  - {given: {state: dead, last.running: false, death.shut_down: true, death.error: {cause: unknown, line: Oops., fatal: true, remedy: Do so.}}, status: ruled_out}
  - {given: *outlived_or_not, status: open}

out-of-memory:
  - {given: {state: dead, server.settings.memory_share: 0.9, death.error: {cause: out-of-memory, line: Oops., fatal: true, remedy: Do so.}}, status: proved, sets: {memory_share: 0.8}}
  - {given: {state: dead, last.running: false, server.settings.memory_share: 0.9, death.error: {cause: out-of-memory, line: Oops., fatal: true, remedy: Do so.}}, status: proved, tries: []}
  - {given: {death.error: {cause: unknown, line: Oops., fatal: true, remedy: Do so.}}, status: open}
  - {given: {death.error: {cause: segfault, line: Oops., fatal: true, remedy: Do so.}}, status: ruled_out}

known-error:
  - {given: {state: dead, last.running: false, death.error: {cause: collective-timeout, line: Oops., fatal: true, remedy: Do so.}}, status: proved, says: Do so}
  - {given: {state: dead, last.running: false, death.error: {cause: unknown, line: Oops., fatal: true, remedy: Do so.}}, status: ruled_out}
  - {given: *outlived_or_not, status: open}

rank-stuck:
  - {given: {state: stuck, evidence: Idle., odd_one_out: TP2}, status: proved, says: TP2, sets: {}}
  - {given: {state: stuck, stacks: All wait.}, status: ruled_out}
  - {given: {state: stuck, no_stacks: No py-spy.}, status: skipped, says: py-spy}

stuck:
  - {given: {state: stuck}, status: proved, sets: {}}
  - {given: {state: busy}, status: ruled_out, says: is busy}
  - {given: {state: silent}, status: skipped}

busy:
  - {given: {state: busy}, status: proved, tries: []}
  - {given: {state: stuck}, status: ruled_out}
  - {given: {state: silent}, status: skipped}

stuck-or-busy:
  - {given: {state: silent, evidence: It uses 8.0 cores.}, status: suspected, says: 8.0 cores, tries: []}
  - {given: {state: busy}, status: skipped}

stale-state:
  - {given: {state: failing}, status: suspected, sets: {}}
  - {given: {state: failing, trigger: the request}, status: skipped}
  - {given: {state: stuck}, status: skipped}

unknown-error:
  - {given: {death.error: {cause: shape-mismatch, only_how: true, line: Oops., fatal: true, remedy: Do so.}}, status: suspected}
  - {given: {death.error: {cause: unknown, line: Oops., fatal: true, remedy: Do so.}}, status: suspected, says: Oops, tries: []}
  - {given: {death.error: {cause: segfault, line: Oops., fatal: true, remedy: Do so.}}, status: ruled_out}
  - {given: *outlived_or_not, status: suspected}
  - {given: {state: dead}, status: skipped, says: no log}

earlier-crash:
  - {given: {survives: true, last.earlier_error.line: Oops.}, status: suspected, says: Oops}
  - {given: {survives: true, kept.previous_error.line: Oops.}, status: suspected, says: Oops}
  - {given: {survives: true, kept.restarts: 2}, status: suspected, says: 2 times}
  - {given: {kept.restarts: 0}, status: ruled_out}
  - {given: {}, status: skipped}
