name: quality_loss
description: The answers are worse than a good server's or the model's own, or than they were.
include: [running-server, bad-patch]

vars:
  suspects: {type: yaml_file, help: "Your own patches, with risk tiers."}
  base: {type: text, help: "A commit of the engine's checkout at which it was good; by default the reference's."}
  reference_is_good: {default: false, help: Go on where the figures cannot tell which of the two is the better.}
  layers: {default: false, help: "With --against model: compare the layers before the search, and not after it."}

symptom:
  measure: {tool: divergence, reference_is_good: "{{ reference_is_good }}"}
  metric: divergence
  healthy_if: not cuts_otherwise and (divergence < line or worse | default('') == 'reference')

facts:
  compared_with: {tool: server_compare}
  scored:
    tool: model_score
    when: not compared_with.of_the_model.is_scored
    memory_gib: "{{ compared_with.of_the_model.cost.memory_gib }}"
    minutes: "{{ compared_with.of_the_model.cost.minutes }}"
  patches:
    tool: git_suspects
    when: history is defined and compared_with is defined
    path: "{{ server.source_root if suspects is defined else history.root }}"
    base: "{{ base | default(compared_with.shared_commit) | default(none) }}"
    listed: "{{ suspects | default(none) }}"
    leave_out: "{{ mended + compared_with.shared_edits }}"

let:
  in_files: compared_with.in_files
  is_worse: worse | default('') == 'server'
  is_apart: not agrees
  of_the_model: compared_with.of_the_model
  is_searched: "'search' in tried | default([])"

requires:
  - that: scored is defined or of_the_model.is_scored | default(true)
    otherwise: The model could not be run; the model_score line above says why.
  - that: (suspects is undefined and base is undefined) or history is defined
    otherwise: >-
      This server does not run from a git checkout of Python source, so no patch can be reverted.
      Leave out --var suspects and --var base.
  - that: (suspects is undefined and base is undefined) or patches is defined
    otherwise: >-
      The suspects could not be listed in {{ history.root }}; the git_suspects line above says why.
      Correct --var suspects or --var base.

hypotheses:
  - id: wrong-metadata
    claim: The server's model file states a number otherwise than the model does.
    tier: 1
    when: of_the_model is defined
    skipped_because: It takes --against model.
    proves_if: is_apart and of_the_model.wrong_fields
    suspect_if: of_the_model.wrong_fields
    ruled_out_if: not of_the_model.wrong_fields
    because: "{{ of_the_model.wrong_fields | join('; ') }}."
    cleared_because: The numbers that both state are equal.
    remedy: Convert or fetch the file again.
    examples:
      - {given: {agrees: false, compared_with.of_the_model.wrong_fields: [rope.freq_base is 5000]}, status: proved, says: rope.freq_base}
      - {given: {agrees: true, compared_with.of_the_model.wrong_fields: [rope.freq_base is 5000]}, status: suspected}
      - {given: {agrees: false, compared_with.of_the_model.wrong_fields: []}, status: ruled_out}

  # Where something else could be the cause too, the search tries that, and then the reference's files.
  - id: other-model-files
    claim: The model's files differ from the reference's, and so do its answers.
    tier: 1
    when: not of_the_model.is_the_servers | default(false)
    skipped_because: Both run from the same files.
    proves_if: is_apart and compared_with.files_explain
    suspect_if: is_apart and (in_files or not compared_with.elsewhere)
    ruled_out_if: not is_apart
    last_resort: true
    because: >-
      {{ 'This server against the reference: ' ~ in_files[:12] | join('; ') if in_files
      else 'Nothing else is seen to differ, and samples miss small damage. Compare the checksums of the files' }}.
    cleared_because: The two agree.
    remedy: Serve the same files as the reference does. If the loss is meant, give this server's `doctor` --accept-quality.
    examples:
      - {given: {agrees: false, compared_with: {in_files: ["all 30 ffn_down: Q2_K against Q8_0"], files_explain: true}}, status: proved, says: Q2_K}
      - {given: {agrees: false, compared_with: {in_files: [], elsewhere: [], files_explain: false}}, status: suspected, says: checksums}
      - {given: {agrees: true}, status: ruled_out}

  # It is a diagnosis only once nothing is left to try, since a known cause ends the guessing.
  - id: wrong-layer
    claim: A layer computes otherwise than the model's own code.
    tier: 1
    when: of_the_model.can_dump | default(false) and is_apart and (layers or is_searched)
    skipped_because: >-
      {{ 'It takes --against model, and SGLang or vLLM outside a container.' if not of_the_model.can_dump | default(false)
      else 'The server agrees with its model now.' if agrees else 'It comes after the search, or with --var layers=true.' }}
    observe:
      changes:
        - {tool: server_restart, settings: {layer_dump: true}}
      facts:
        states:
          tool: layer_compare
          memory_gib: "{{ of_the_model.cost.memory_gib }}"
          minutes: "{{ of_the_model.cost.minutes }}"
    proves_if: states.first is defined and is_searched and (not states.leads or 'patch-to-that-module' in tried)
    suspect_if: states is undefined or states.first is defined
    ruled_out_if: states is defined and states.first is undefined
    evidence: "{{ states.summary | default('Its hidden states have not been compared.') }}"
    remedy: "{{ 'Read that module beside the one in Transformers, or report it with this run.' if states is defined else '' }}"
    examples:
      - given: {agrees: false, layers: true, compared_with.of_the_model.can_dump: true, states: {summary: All agree.}}
        status: ruled_out
      - given: {agrees: false, tried: [search], compared_with.of_the_model.can_dump: true, states: {summary: Layer 3., first: {layer: 3}, leads: []}}
        status: proved
        says: Layer 3
      - {given: {agrees: false, tried: [], compared_with.of_the_model.can_dump: true}, status: skipped}

  - id: patch-to-that-module
    claim: An edit or a recent commit has broken the first module that differs from the model.
    tier: 1
    when: states.first is defined and history is defined
    skipped_because: No layer is known to differ, or the engine does not run from a git checkout.
    suspect_if: states.leads
    ruled_out_if: not states.leads
    because: "{{ states.summary }}"
    cleared_because: No edit, and none of the last 20 commits, is seen to touch that module.
    experiment:
      bisect:
        over: "{{ states.leads }}"
        changes:
          - {tool: git_revert, path: "{{ history.root }}", ids: "{{ removed | map(attribute='id') | list }}"}
        fix:
          - {tool: git_revert, path: "{{ history.root }}", ids: ["{{ item.id }}"]}
    remedy: Leave that patch out, or mend it.
    examples:
      - given: {history.root: /src, states: {summary: Layer 3., first: {layer: 3}, leads: [{id: a, label: one}]}}
        status: suspected
        tries: [one]
      - {given: {history.root: /src, states: {first: {layer: 3}, leads: []}}, status: ruled_out}

  - {id: bad-patch, adapts: bad-patch, tier: 2, claim: "One of the patches to the engine's source changes what the model computes."}

  - id: samples-otherwise
    claim: Its sampling defaults differ, which log-probabilities do not show.
    tier: 1
    suspect_if: compared_with.in_sampling
    ruled_out_if: not compared_with.in_sampling
    because: "This server against the reference: {{ compared_with.in_sampling[:12] | join('; ') }}."
    cleared_because: No sampling default is seen to differ.
    remedy: If that is not meant, make them alike.
    examples:
      - {given: {compared_with.in_sampling: ["--temp 1.5, only here"]}, status: suspected, says: --temp 1.5}
      - {given: {compared_with.in_sampling: []}, status: ruled_out}

  - id: other-differences
    claim: What is left to differ is something that no trial may change.
    when: compared_with.elsewhere
    skipped_because: Nothing else that can matter is seen to differ.
    last_resort: true
    suspect_if: is_apart and not compared_with.files_explain
    because: "This server against the reference: {{ compared_with.elsewhere[:12] | join('; ') }}."
    remedy: Make these alike, one at a time, and run this again.
    examples:
      - {given: {agrees: false, compared_with: {elsewhere: ["engine: b2 against b1"], files_explain: false}}, status: suspected, says: b2}
      - {given: {compared_with.elsewhere: []}, status: skipped}

search:
  when: is_worse

notes:
  - when: divergence > 0 and like != 'the same'
    say: "as found: {{ like }}{{ '' if where == 'everywhere' else ', only ' ~ where }}. {{ passage | default('') }}"
  - when: allowed_for is defined
    say: Its {{ weight_bits }}-bit weights are known to cost up to {{ allowed_for }}, which is allowed for.
  - when: cuts_otherwise
    say: "It cuts a text as {{ differences[0].server }}, and the reference as {{ differences[0].reference }}."
  - "{{ obstacle }}"
  - "{{ states.summary }}"
  - when: outcome == 'fixed'
    say: "now: {{ now.like }}"
  - when: outcome == 'unexplained' and compared_with.not_compared
    say: "These were not compared: {{ compared_with.not_compared | list | join('; ') }}."
