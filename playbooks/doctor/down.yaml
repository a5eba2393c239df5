name: down
description: What `doctor` says of a server that is gone, or does not answer.

vars:
  last_error: {help: "Filled in where no server is found: the error in the log that it last had."}

symptom:
  measure: {tool: server_inspect}
  healthy_if: running

facts:
  server: {tool: server_inspect}
  start: {tool: start_diagnose}
  crash: {tool: crash_diagnose}
  latency: {tool: latency}
  answers: {tool: answers}
  scored: {tool: divergence}

let:
  error: start.error or crash.error or last_error
  crashed: crash.error is defined and start.error is undefined

hypotheses:
  # Where no server is found, only an error in its log shows that there should be one.
  - id: server-down
    claim: "{{ 'No server listens on port ' ~ server.port if server is defined else 'The server is not running' }}."
    proves_if: not server.running or last_error.fatal
    because: "{{ 'Its log says: ' ~ error.line.strip()[:300] if error is defined else 'No error was found in a log.' }}"
    remedy: >-
      {{ error.remedy | default('') }}
      {{ "To go on, run startup_failure with --launch 'COMMAND'." if server is undefined else '' }}
    doctor:
      playbook: "{{ '' if server is undefined else 'crash_or_hang' if crashed else 'startup_failure' }}"
    examples:
      - {given: {server: {running: false, port: 80}}, status: proved, says: No error was found}
      - {given: {last_error: {fatal: true, line: "killed\n", remedy: ""}}, status: proved, says: "says: killed"}
      - {given: {last_error: {fatal: false}}, status: open}

  - id: no-answer
    claim: The server listens, and does not answer.
    proves_if: server.running and (crash.frozen or latency.no_answer or scored.no_answer or answers.evidence.alive)
    because: >-
      {{ 'A signal has stopped ' ~ crash.frozen | join(', ') ~ '.' if crash.frozen | default([])
      else latency.no_answer or scored.no_answer or answers.evidence.alive }}
    doctor: {playbook: crash_or_hang}
    examples:
      - {given: {server.running: true, crash.frozen: [process 7]}, status: proved, says: stopped process 7.}
      - {given: {server.running: true, answers.evidence: {alive: It crashed.}}, status: proved, says: It crashed.}
      - {given: {server.running: true, scored.no_answer: It did not answer.}, status: proved, says: did not answer}
