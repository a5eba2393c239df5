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
    remedy: Vary the request, and search the launch, with the failing_check playbook.
    doctor: {proved: fault, fine: "your {{ what }}", fine_if: passed}
