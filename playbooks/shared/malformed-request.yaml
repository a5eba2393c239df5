# The playbook gives the variables `request` and `timeout`, and under `let`: `can_vary` (the request fails, and
# the server survives it), `wanted_reply` (a regular expression, or '') and `is_shrunk` (its measure shrinks it).
hypotheses:
  - id: malformed-request
    claim: The request is in a form that this engine, or the model's template, does not take.
    tier: 1
    when: request is defined and can_vary
    skipped_because: "{{ 'No request was given.' if request is undefined else 'The request passes, or the server does not survive it.' }}"
    facts:
      varied: {tool: request_vary, path: "{{ request.path }}", body: "{{ request.body }}", expect: "{{ wanted_reply or none }}",
        shrink: "{{ not is_shrunk }}", timeout_s: "{{ timeout }}"}
    proves_if: varied.malformed
    because: >-
      {{ varied.why }} In another form, the same request {{ 'gets past that' if varied.right_form.still is defined else 'passes' }}
      every time. {{ 'But then: ' ~ varied.right_form.still if varied.right_form.still is defined else '' }}
    cleared_because: >-
      {{ 'No other form of it mends the fault.' if varied.forms_tried else 'We know no other form of it.' }}
    remedy: "In the client, {{ varied.right_form.advice | default('send it in the form that this server takes') }}."
    examples:
      - given: &failing {request: {path: /v1/chat/completions, body: {}}, can_vary: true}
        status: open
      - given: {<<: *failing, varied: {malformed: true, why: "HTTP 500.", right_form: {advice: join the messages}}}
        status: proved
        says: In the client, join the messages.
        tries: []
      - {given: {<<: *failing, varied: {malformed: false, forms_tried: 0, workaround: {advice: leave out tools}}}, status: ruled_out}
      - {given: {}, status: skipped}

notes:
  - "The request that works: {{ request.path }} {{ varied.right_form.shown }}"
  - "A workaround, which only avoids the fault: {{ varied.workaround.advice }}."
  - "The smallest request that gets the same error: {{ varied.smallest }}"
  - "{{ varied.stopped }}"
