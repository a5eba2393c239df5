name: given
description: What `doctor` says of the request or the check that the user gave it.

vars:
  what: {type: text, help: "Which was given: request or check."}

symptom:
  measure: {tool: server_request, path: /v1/completions, body: {}}  # or command_check, which has the same fields
  healthy_if: passed

hypotheses:
  - id: your-check-fails
    claim: Your {{ what }} fails.
    proves_if: not passed
    because: "{{ why }}"
    remedy: >-
      {{ 'Find what it died of.' if server_down else 'It passes directly, so mend the proxy.' if failure | default('') is matching('^via the proxy')
      else 'Search the launch for the cause.' if what == 'check'
      else 'Try other forms of it, and then search the launch for the cause.' }}
    doctor:
      proved: fault
      playbook: "{{ 'crash_or_hang' if server_down else 'failing_check' }}"
      fine: your {{ what }}
      fine_if: passed
