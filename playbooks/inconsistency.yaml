name: inconsistency
description: The server disagrees with itself, cold and warm, alone and together, or as launched and in force.
include: [running-server, stale-state]
examples: examples/inconsistency.yaml

vars:
  pause: {type: number, help: Also see what the cache keeps over this many idle seconds.}
  fill_cache: {default: false, help: "Also send long prompts at once, which may exhaust the cache. It asks first."}

symptom:
  measure: {tool: self_check, pause_s: "{{ pause }}", fill_cache: "{{ fill_cache }}"}
  healthy_if: not failed

let:
  promised: server.context_length * server.max_running
  of_the_model_or_the_launch: failed | matching('^(marks|capacity|adapter_works)$')

hypotheses:
  - id: adapter-left-on
    claim: An adapter is on, although the launch asks for it off.
    tier: 1
    when: evidence.adapter_scale is defined
    skipped_because: &no_adapter The server shows no adapter.
    proves_if: "'adapter_scale' in failed"
    evidence: "{{ evidence.adapter_scale }}"
    experiment:
      - {tool: server_restart, unset: [--lora, --lora-init-without-apply], set: {--lora-scaled: "{{ adapters_off }}"}}
    remedy: Load it at scale 0, with --lora-scaled {{ adapters_off }}. If it is meant to be on, leave out --lora-init-without-apply.

  - id: adapter-does-nothing
    claim: An adapter is loaded, and does nothing.
    when: evidence.adapter_works is defined
    skipped_because: *no_adapter
    proves_if: "'adapter_works' in failed"
    evidence: "{{ evidence.adapter_works }}"
    remedy: Check that it was trained and saved, and that its tensors name modules that this model has.

  - id: cache-mixes-adapters
    claim: The cache hands what one adapter computed to requests for another, or for the base model.
    tier: 1
    when: evidence.adapter_cache is defined
    skipped_because: The server shows no adapter whose effect is clear of its own noise.
    proves_if: "'adapter_cache' in failed"
    evidence: "{{ evidence.adapter_cache }}"
    experiment:
      - {tool: server_restart, engines: [llamacpp], set: {--cache-ram: 0}}
      - {tool: server_restart, engines: [sglang, vllm], settings: {prefix_cache: false}}
    remedy: >-
      That is the engine's bug. Until it is mended, launch
      {{ 'with --cache-ram 0' if engine == 'llamacpp' else 'with the prefix cache off' }}.

  - id: marks-are-cut
    claim: The template's marks reach the model as ordinary text, and not as the tokens that it was taught.
    when: evidence.marks is defined
    skipped_because: No mark of the template was seen to be a token of the vocabulary.
    proves_if: "'marks' in failed"
    evidence: "{{ evidence.marks }}"
    remedy: >-
      Export the model again, with its marks as special tokens.
      {{ 'In a GGUF file they are CONTROL in tokenizer.ggml.token_type.' if engine == 'llamacpp' else '' }}
    doctor: {fine: chat template}

  - id: wrong-pooling
    claim: The launch pools the model's output in another way than it was trained for.
    tier: 1
    when: evidence.pooling is defined
    skipped_because: The launch and the model's file do not both name a pooling.
    proves_if: "'pooling' in failed"
    evidence: "{{ evidence.pooling }}"
    experiment:
      - {tool: server_restart, unset: [--pooling]}
    remedy: Launch with the model's own pooling, and embed again all that was stored.

  - id: cache-emptied-by-a-pause
    claim: A pause empties the cache, so the first token after it comes late.
    tier: 1
    when: evidence.pause is defined
    skipped_because: No pause was tried. Give one with --var pause=SECONDS.
    proves_if: "'pause' in failed"
    evidence: "{{ evidence.pause }} {{ 'The launch has ' ~ sleep_flag ~ '.' if sleep_flag is defined else '' }}"
    experiment:
      - {tool: server_restart, unset: ["{{ sleep_flag }}"]}
    remedy: Keep the server awake for longer than its users pause, unless its memory is needed meanwhile.
    doctor: {proved: warning, fine: prefix cache}

  - id: cache-too-small
    claim: Requests that work alone fail together, since the cache holds less than the launch promises them.
    when: evidence.capacity is defined
    skipped_because: No load was sent that could fill the cache. Allow one with --var fill_cache=true.
    proves_if: "'capacity' in failed"
    evidence: "{{ evidence.capacity }}"
    remedy: >-
      {{ 'Give each slot a context of its own, with --parallel ' ~ server.max_running ~ ' --ctx-size ' ~ promised
      ~ ' if memory allows, or else run fewer slots.' if (server.total_context < promised) | default(false)
      else 'Give the cache more memory, or promise less context.' }}

  # These say only what is broken. The search finds the setting.
  - id: warm-differs-from-cold
    claim: A cached prompt is answered otherwise than the same prompt cold.
    when: evidence.cache is defined
    skipped_because: "It was not checked{{ ': ' ~ not_checked.cache if not_checked.cache is defined else '' }}."
    proves_if: "'cache' in failed"
    evidence: "{{ evidence.cache }}"
    remedy: &by_the_search Launch without the setting that the search names; failing that, try another version of the engine.
    doctor: {fine: prefix cache}

  - id: together-differs-from-alone
    claim: A request is answered otherwise when others run beside it.
    when: evidence.batch is defined or evidence.scores_in_batch is defined
    skipped_because: "It was not checked{{ ': ' ~ not_checked.batch if not_checked.batch is defined else '' }}."
    proves_if: failed | matching('batch$')
    evidence: "{{ evidence.batch | default(evidence.scores_in_batch) }}"
    remedy: *by_the_search

  - id: scores-all-alike
    claim: Every text gets the same score, so nothing can be found by it.
    when: evidence.scores_differ is defined
    skipped_because: The server does not embed or rerank.
    proves_if: "'scores_differ' in failed"
    evidence: "{{ evidence.scores_differ }}"
    remedy: Check the pooling. The first token of a model that reads from left to right has seen nothing of the text.

  - id: stale-state
    when: not restarted and not of_the_model_or_the_launch
    skipped_because: "{{ 'The server has been restarted since.' if restarted else 'No restart would change what was found.' }}"

search: {when: not of_the_model_or_the_launch}

notes:
  - {when: failed, say: "as found: {{ summary }}"}
  - when: sleeps_after_s is defined and evidence.pause is undefined
    say: It may sleep after {{ sleeps_after_s }} idle seconds. To see what that costs, add --var pause={{ sleeps_after_s + 2 }}.
