name: against
description: What `doctor` says of a server beside its reference, or beside its own baseline.

# The check-up fills these in.
vars:
  name: {type: text, help: The reference, in words.}
  is_given: {default: false, help: "The user named it. Otherwise it is the server's own baseline."}
  was_spoiled: {default: false, help: The reference is a run that found a fault in the answers.}
  accept_quality: {default: false, help: The user takes the server as it is for its baseline.}
  pairs: {help: "Each figure that both sides have: ours, and the reference's."}
  competing: {help: Other work on the server's cores or cards.}

symptom:
  measure: {tool: server_inspect}
  healthy_if: running

facts:
  listed: {tool: server_compare}
  apart: {tool: divergence}

let:
  is_real: apart.divergence >= apart.line
  is_accepted: accept_quality and apart is defined and not is_given
  is_another: apart.another_model | default(false) or listed.another_model | default(false)
  is_better: apart.worse | default('') == 'reference'
  figure: >-
    'Its divergence from ' ~ name ~ ' is ' ~ apart.divergence
    ~ (', ' if apart.where == 'everywhere' else ' ' ~ apart.where ~ ', ') ~ apart.like ~ '.'
  in_files: "'The files of the model differ.' if listed.in_files else ''"
  to_accept: "'' if is_given else 'If that is meant, run this again with --accept-quality.'"
  is_model: listed.of_the_model is defined
  can_matter: >-
    listed.differences | selectattr('matters', 'matching', '^yes$') | selectattr('kind', 'matching', 'flag|variable')
    | map(attribute='what') | list
  speeds: pairs.decode_tok_s
  has_less: listed.differences | selectattr('what', 'matching', '(?i)thread|cards|gpu.layers|ranks|cpu') | list

hypotheses:
  - id: quality-loss
    claim: >-
      {{ 'The server has lost quality.' if apart.worse is defined
      else 'The server computes differently, and it cannot be told whether for the worse.' }}
    when: not is_accepted
    proves_if: is_real and not is_better and (apart.worse is defined or not is_another)
    because: "{{ figure }} {{ in_files }}"
    remedy: "{{ to_accept }}"
    doctor:
      playbook: quality_loss
      fine: log-probabilities ({{ 'the same as' if apart.likelier is undefined else 'near' }} {{ name if not is_given else 'the reference' }})
      fine_if: apart.divergence < 0.01 and not (apart.cuts_otherwise or is_another)
    examples:
      - {given: {name: port 1, apart: {divergence: 0.03, line: 0.01, worse: server, where: everywhere, like: far}}, status: proved}
      - {given: {apart: {divergence: 0.03, line: 0.01, worse: reference}}, status: ruled_out}
      - {given: {apart: {divergence: 0.003, line: 0.01}}, status: ruled_out}

  - id: tokenizer-differs
    claim: The tokenizer cuts the same text otherwise.
    when: not is_accepted
    proves_if: apart.cuts_otherwise
    because: It gives {{ apart.differences[0].server }} where {{ name }} gives {{ apart.differences[0].reference }}.
    remedy: "{{ to_accept }}"
    doctor:
      playbook: "{{ '' if is_better else 'quality_loss' }}"

  - id: wrong-metadata
    claim: The server's model file states a number otherwise than the model does.
    proves_if: listed.of_the_model.wrong_fields
    because: "{{ listed.of_the_model.wrong_fields | join('; ') }}."
    remedy: Convert or fetch the file again.
    doctor:
      proved: "{{ 'fault' if is_real | default(false) else 'warning' }}"
      playbook: quality_loss
    examples:
      - {given: {listed.of_the_model.wrong_fields: [rope.freq_base is 5000]}, status: proved, says: rope.freq_base}

  - id: template-differs
    claim: A chat becomes another prompt than the model's own template makes of it.
    when: is_model
    proves_if: apart.differences | selectattr('what', 'matching', 'chat') | list
    because: It gives {{ apart.differences[-1].server }} where the model gives {{ apart.differences[-1].reference }}.
    remedy: If that is not meant, serve it with the model's template.
    doctor: {proved: warning}

  - id: within-quantization
    claim: It is no further from the model than its quantization explains, so a small fault would not show.
    proves_if: apart.divergence >= 0.01 and not is_real and apart.allowed_for is defined
    because: "{{ figure }} Weights of {{ apart.weight_bits }} bits are known to cost up to {{ apart.allowed_for }}."
    doctor: {proved: note}
    examples:
      - {given: {name: it, apart: {divergence: 0.04, line: 0.11, allowed_for: 0.1, weight_bits: 4, where: everywhere, like: far}}, status: proved, says: 4 bits}

  - id: reference-is-worse
    claim: "{{ 'The reference is the worse of the two.' if is_given else 'The server computes differently than it did, and better.' }}"
    when: not is_accepted
    proves_if: is_real and is_better
    because: "{{ figure }} {{ in_files }}"
    remedy: "{{ 'Examine that one, against this server.' if is_given else to_accept }}"
    doctor: {proved: warning}

  # A cold prompt never reads the cache, so this is the cache's doing and no other kernel's.
  - id: coarser-cache
    claim: The KV cache costs some precision.
    when: not is_accepted
    proves_if: >-
      apart.where == 'behind the cache' and not is_real
      and listed.elsewhere | matching('cache.d?type') | list
    because: "{{ figure }} It has {{ listed.elsewhere | matching('cache.d?type') | list | join('; ') }}."
    doctor: {proved: warning}

  - id: reference-had-a-fault
    claim: The reference is a run that found a fault in its server's answers.
    proves_if: was_spoiled
    because: To agree with {{ name }} shows only that nothing has changed since.
    doctor: {proved: warning}

  - id: unsteady-reference
    claim: A small loss would not show against this reference.
    proves_if: apart.divergence >= 0.01 and not is_real and apart.allowed_for is undefined
    because: "{{ figure }} But the reference differs nearly as much from itself, as a coarse KV cache does."
    doctor: {proved: warning}

  - id: another-model
    claim: "{{ 'The two serve different models.' if is_given else 'The model is another one than before.' }}"
    when: not is_accepted
    proves_if: is_another
    because: "{{ listed.in_files[:2] | join('; ') or 'Their vocabularies differ' }}."
    remedy: "{{ to_accept }}"
    doctor: {proved: "{{ 'note' if is_given else 'warning' }}"}

  - id: model-changed
    claim: "{{ 'The files of the model differ.' if is_given else 'The files of the model have changed.' }}"
    when: not is_accepted
    proves_if: listed.in_files and not is_another and not is_real | default(false)
    because: "{{ figure | default('What that does to its answers was not measured.') }}"
    remedy: "{{ to_accept }}"
    doctor: {proved: "{{ 'note' if is_given and apart.divergence is defined else 'warning' }}"}

  - id: model-replaced
    claim: The model's files were changed after the server started.
    proves_if: listed.description.model_is_replaced
    because: It may still hold the old ones, and then its next start will load another model.
    doctor: {proved: warning}

  - id: samples-otherwise
    claim: A request that names no sampling is answered otherwise, which log-probabilities do not show.
    when: not is_accepted
    proves_if: listed.in_sampling and not is_another
    because: "Against {{ name }}: {{ listed.in_sampling[:8] | join('; ') }}."
    remedy: "{{ to_accept or 'If that is not meant, make them alike.' }}"
    doctor: {proved: warning, fine: sampling defaults}

  # Its effect may lie in where a reply stops, or in how a chat is put together.
  - id: unmeasured-difference
    claim: The launch differs in something that can change replies, and it cannot be told whether it does.
    when: is_given and not is_model
    proves_if: apart.divergence == 0 and not apart.cuts_otherwise and can_matter
    because: The log-probabilities equal those of {{ name }}, so they say nothing of {{ can_matter | join(', ') }}.
    remedy: If that is not meant, make them alike. To test it, give `failing_check` a request that shows it.
    doctor: {proved: warning}
    examples:
      - given:
          {name: it, is_given: true, apart: {divergence: 0, cuts_otherwise: false},
           listed.differences: [{what: --override-kv, kind: flag, matters: "yes"}]}
        status: proved
        says: --override-kv
      - given:
          {is_given: true, apart: {divergence: 0, cuts_otherwise: false},
           listed.differences: [{what: --threads, kind: flag, matters: "no"}]}
        status: ruled_out

  - id: another-engine
    claim: The two run different engines, so their launches are not compared.
    proves_if: listed.another_engine
    because: "{{ listed.elsewhere | matching('^engine: ') | list | join }}."
    doctor: {proved: note}

  - id: quality-accepted
    claim: The server as it is now is its baseline.
    proves_if: is_accepted
    because: "Later check-ups compare with it.{{ ' It is ' ~ apart.divergence ~ ' from the previous one.' if apart.divergence is defined else '' }}"
    doctor: {proved: note}

  # Other hardware, a smaller share of it, or another model may be all that there is to it.
  - id: slower-than-reference
    claim: The server is slower than the reference.
    proves_if: speeds[0] < 0.8 * speeds[1]
    because: It decodes {{ speeds[0] | round(1) }} tok/s, against {{ speeds[1] | round(1) }}.
    doctor:
      proved: >-
        {{ 'fault' if speeds[0] < speeds[1] / 2 and listed.same_machine
        and not (has_less or competing or listed.in_files or listed.another_engine) else 'warning' }}
      playbook: throughput_regression
      fine: decoding, against the reference
      fine_if: speeds is defined

  - id: slower-prefill-than-reference
    claim: The server reads prompts more slowly than the reference.
    proves_if: pairs.prefill_tok_s[0] < pairs.prefill_tok_s[1] / 2
    because: It reads {{ pairs.prefill_tok_s[0] | round | int }} tok/s, against {{ pairs.prefill_tok_s[1] | round | int }}.
    doctor: {proved: warning, playbook: high_latency}

  - id: accepts-less-than-reference
    claim: Fewer drafted tokens are accepted than on the reference.
    proves_if: pairs.accept_length[0] < 0.8 * pairs.accept_length[1]
    because: Accept length is {{ pairs.accept_length[0] | round(2) }}, against {{ pairs.accept_length[1] | round(2) }}.
    doctor:
      proved: warning
      playbook: low_accept_length
      fine: accept length, against the reference
      fine_if: pairs.accept_length is defined
