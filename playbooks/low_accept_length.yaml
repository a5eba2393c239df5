name: low_accept_length
description: A server uses speculative decoding, but few drafted tokens are accepted.
include: [running-server, stale-state]
examples: examples/low_accept_length.yaml
search: {likeliest: [feature-bug]}

vars:
  min_accept_length: {default: 2.0, help: "The least accept length that counts as healthy; 1 is none accepted."}
  max_slowdown: {default: 0.1, help: A fix that costs more than this share of tok/s is put back.}
  prompts: {type: prompts_file, help: "Your own prompts: one a line, or JSON Lines."}
  temperature: {default: 0.0, help: The temperature to measure at.}
  concurrency: {default: 1, help: Requests at once while measuring.}
  trained_layers: {type: numbers, help: "The target layers, from 0, whose inputs the draft was trained on: 2,16,29."}
  compare_off: {default: false, help: "Also measure tok/s with speculation off, for two more restarts."}

symptom:
  measure: &workload {tool: benchmark, prompts: "{{ prompts | default(none) }}", temperature: "{{ temperature }}", concurrency: "{{ concurrency }}",
    steady: "{{ max_slowdown < 1 }}"}
  metric: accept_length
  healthy_if: (accept_length >= min_accept_length or accept_length >= enough) and accept_length >= like_the_reference | default(0)
  doubt_if: log_disagrees
  keep_if: tok_s >= before.tok_s * (1 - max_slowdown)

facts:
  target: {tool: model_inspect, path: "{{ server.model_path }}"}
  draft: {tool: model_inspect, path: "{{ draft_path }}"}
  fit: {tool: draft_check, when: draft_path is defined, trained_layers: "{{ trained_layers | default(none) }}"}
  timed: {tool: draft_check, when: method == 'draft', accept_length: "{{ accept_length }}", drafted_per_step: "{{ drafted_per_step }}"}
  hooks: {tool: python_check, path: "{{ fit.hooks.path }}", class_name: "{{ fit.hooks.class_name }}", methods: "{{ fit.hooks.methods }}"}
  edits: {tool: diff_read, path: "{{ server.source_root }}"}

let:
  spec: server.speculation
  method: server.settings.speculation
  draft_path: server.model_path if method | default('') == 'mtp' and spec.draft_path is undefined else server.settings.draft_path
  has_draft: spec.active and method not in ['ngram', 'suffix']
  drafts: drafted_per_step > 0 or accept_length > 1
  wrong_mode: draft.is_eagle3 and method in ['eagle', 'draft']
  one_mtp_step: spec.depth == 1 and (method == 'mtp' or fit.right_method == 'mtp')  # which can never reach 2
  enough: 0.3 + 0.7 * min_accept_length if one_mtp_step | default(false) else min_accept_length
  like_the_reference: 0.85 * against.accept_length | default(0)
  too_low: accept_length < [enough, like_the_reference] | max
  too_long: prompt_tokens > draft.max_positions | default(prompt_tokens)
  much_lower: "[0.75 * accept_length, enough] | min"
  log_disagrees: not too_low and server.logged_accept_length | default(enough) < [enough, 0.9 * accept_length] | min
  first_accepted: "[by_position[0] | default(0), accept_rate] | max"  # under a threshold, many steps draft nothing
  last_accepted: by_position[spec.depth - 1] if by_position is defined else accept_rate
  lower_threshold: 0.4 if spec.depth > 4 and spec.min_probability > 0.5 else 0
  draft_works: first_accepted | default(0) >= 0.3
  acceptance: "'The first drafted token is accepted ' ~ first_accepted | percent ~ ' of the time.'"
  copy: server.state_dir ~ '/drafts/' ~ server.port ~ '-' ~ server.pid

requires:
  - that: spec.active != false or draft_path is defined
    otherwise: The server on port {{ server.port }} has no draft, so it has no accept length. If it is slow, run throughput_regression.

hypotheses:  # the mode comes first, since deeper drafting raises accept length under any fault
  - id: speculation-off
    claim: A draft is given, but {{ 'the server drafts nothing with it' if spec.active | default(false) else 'speculation is not switched on' }}.
    tier: 1
    when: not fit.refused | default(false)
    skipped_because: The server has refused its draft, so no switch would make it speculate.
    proves_if: spec.active == false
    suspect_if: not drafts
    ruled_out_if: drafts
    because: "{{ 'Speculation is switched on, yet not one token was drafted.' if spec.active | default(false) else 'The server is given a draft, and drafts nothing.' }}"
    cleared_because: The server was seen to draft.
    experiment: [{tool: server_restart, when: "spec.active == false and not hooks.lacking | default([])", settings: {speculation: "{{ fit.right_method }}"}}]
    remedy: >-
      {{ 'Check the least and the greatest length of a draft, and its threshold.' if spec.active | default(false)
      else 'Launch with ' ~ fit.right_method_flags | default('the speculative method named beside the draft') ~ '.' }}

  - id: missing-eagle3-methods
    claim: The target's class lacks the methods that feed an EAGLE3 draft.
    tier: 1
    when: fit.hooks is defined
    skipped_because: The draft is no EAGLE3 head, or the target's model code was not found.
    proves_if: method != 'eagle3' and hooks.lacking
    because: "{{ hooks.lacking | join(' and ') }}: missing from the class in {{ hooks.path }}, or dead code there."
    cleared_because: "{{ 'The server runs in EAGLE3 mode' if method == 'eagle3' else 'The class has ' ~ fit.hooks.methods | join(' and ') }}."
    experiment:
      - {tool: python_add_method, path: "{{ hooks.path }}", class_name: "{{ fit.hooks.class_name }}", name: "{{ hooks.lacking if hooks.cannot_add is undefined }}"}
      - {tool: server_restart, settings: {speculation: eagle3}}
    remedy: "{{ hooks.cannot_add | default('Put the methods inside the class, and launch in EAGLE3 mode.') }}"

  - id: eagle3-run-as-eagle
    claim: The draft was trained for EAGLE3, but the server runs it in another mode.
    tier: 1
    proves_if: wrong_mode and not hooks.lacking | default([])
    ruled_out_if: not wrong_mode
    evidence: The mode in force is {{ method | upper }}, and the draft is {{ draft.architecture | default('no EAGLE head') }}.
    experiment: [{tool: server_restart, settings: {speculation: eagle3}}]
    remedy: Launch with {{ fit.right_method_flags | default('the method EAGLE3') }}.

  - id: eagle-run-as-eagle3
    claim: The draft was trained for EAGLE, but the server runs it as EAGLE3.
    tier: 1
    proves_if: method == 'eagle3' and not draft.is_eagle3 and not draft_works
    evidence: The mode in force is {{ method | upper }}, and the draft is {{ draft.architecture | default('no EAGLE head') }}. {{ acceptance | default('') }}
    experiment: [{tool: server_restart, settings: {speculation: eagle}}]
    remedy: Launch in EAGLE mode, or use an EAGLE3 draft.

  - id: faked-acceptance
    claim: A setting fakes acceptance or buys it with worse output, so the figure means nothing.
    tier: 1
    when: server.fakes or server.env is defined
    skipped_because: No flag fakes it, but a variable can, and the server's variables cannot be read.
    proves_if: server.fakes | length > 0
    evidence: "Settings in force that fake acceptance: {{ server.fakes | join(', ') or 'none' }}."
    remedy: Remove that setting, restart, and run this playbook again.

  - id: drafting-suppressed
    claim: A confidence threshold stops the draft from proposing tokens that would be accepted.
    engines: [llamacpp]
    tier: 1
    when: spec.active
    skipped_because: &no_speculation The server does not speculate.
    # A poor draft is seldom confident either, so only an extreme threshold is proof.
    proves_if: spec.min_probability >= 0.9 and drafted_per_step < [1, spec.depth / 2] | min and accept_rate | default(1) >= 0.5
    gone_if: spec.min_probability < before.spec.min_probability
    suspect_if: too_low and spec.min_probability > 0 and drafted_per_step < spec.depth / 2 and accept_rate >= 0.7
    ruled_out_if: spec.min_probability == 0 or drafted_per_step >= spec.depth / 2 or accept_rate < 0.5
    evidence: Under a threshold of {{ spec.min_probability }} it drafts {{ drafted_per_step | round(2) }} tokens a step, of {{ spec.depth }} allowed.
    experiment: [{tool: server_restart, set: {--spec-draft-p-min: "{{ lower_threshold }}"}}]
    remedy: Lower --spec-draft-p-min to {{ lower_threshold | default(0) }}.

  - id: draft-capped
    claim: The draft is good, but its settings stop it too early.
    when: has_draft and not wrong_mode | default(false)
    skipped_because: "{{ 'The draft runs in the wrong mode, so its depth says nothing yet.' if has_draft else 'The server runs no draft model.' }}"
    proves_if: too_low and last_accepted >= 0.5
    gone_if: spec.depth > before.spec.depth
    evidence: At depth {{ spec.depth }}, the last token is accepted {{ last_accepted | percent }} of the time. {{ fit.overruled | default('') }}
    experiment: [{tool: server_restart, settings: {draft_depth: "{{ [2 * spec.depth + 1, 3] | max }}"}}]  # 0 can draft as 1 does
    remedy: Draft deeper, with {{ fit.deeper_flags | default('a depth of twice as many tokens and one') }}.

  - id: draft-weights-broken
    claim: Some of the draft's weights are missing, cut short or not loaded.
    tier: 1
    when: draft_path is defined
    skipped_because: &no_draft The server runs no draft model.
    proves_if: (fit.broken_weights and not draft_works) or (fit.loader_warnings and first_accepted < 0.3)
    because: "{{ (fit.broken_weights | default([]) + fit.loader_warnings | default([])) | join(' ') }}"
    cleared_because: "{{ acceptance if draft_works else 'The draft has all the weights that this engine needs.' }}"
    remedy: Export or download the draft again, and check the loader's warnings at start-up.

  - id: draft-quantization
    claim: The draft is loaded with the target's quantization, which is not its own.
    engines: [sglang]
    when: has_draft
    skipped_because: *no_draft
    suspect_if: fit.forced_quantization
    ruled_out_if: not fit.forced_quantization
    evidence: The draft's files are {{ draft.quantization | default('unquantized') }}, and it is loaded {{ 'as ' ~ fit.forced_quantization if fit.forced_quantization else 'that way' }}.
    experiment: [{tool: server_restart, set: {--speculative-draft-model-quantization: unquant}}]
    remedy: Launch with --speculative-draft-model-quantization unquant.

  - id: vocabulary-mismatch
    claim: The draft's tokens are not the target's.
    tier: 1
    when: draft_path is defined
    skipped_because: *no_draft
    proves_if: fit.refused or (fit.lacks_token_map and not draft_works) or (fit.has_other_tokens and first_accepted < 0.3)
    because: "{{ 'It has fewer tokens, and no d2t tensor to map them.' if fit.lacks_token_map | default(false) else 'The two tokenizers differ.' }}"
    cleared_because: "{{ acceptance if draft_works else 'The draft and the target share their tokens.' }}"
    remedy: Use a draft with the target's tokenizer, and ship the d2t map that its head was trained with.

  - id: draft-for-another-target
    claim: The draft was made for a different target model.
    when: method in ['eagle', 'eagle3']
    skipped_because: The method is {{ method }}, and this concerns only a separate EAGLE head.
    proves_if: fit.expects_width != target.hidden_size and not draft_works
    ruled_out_if: first_accepted >= 0.7  # a fine-tuned target has the same shapes, so they clear nothing
    because: The draft expects a hidden size of {{ fit.expects_width }}, and the target's is {{ target.hidden_size }}.
    cleared_because: "{{ acceptance }}"
    remedy: Use a draft that was trained for this target.

  - id: wrong-aux-layers
    claim: The draft is fed other layers of the target than those it was trained on.
    tier: 1
    when: method == 'eagle3' and fit.layers is defined
    skipped_because: "{{ 'The draft takes no inner layers of the target, or they cannot be read.' if method == 'eagle3' else 'The server does not run in EAGLE3 mode.' }}"
    proves_if: fit.layers.trained != fit.layers.in_use
    gone_if: fit.layers.in_use == before.fit.layers.trained
    suspect_if: fit.layers.one_off or ((too_low or first_accepted < 0.7) and not fit.layers.are_usual)
    ruled_out_if: fit.layers.trained == fit.layers.in_use or (first_accepted >= 0.7 and not fit.layers.one_off)
    evidence: "{{ fit.layers.evidence | default('') }} {{ acceptance | default('') }}"
    experiment:
      sweep:
        over: "{{ fit.layers.to_try }}"
        label: ids {{ item.ids }}
        remedy: "{{ item.edit }}"
        first_healthy: true
        changes:
          - {tool: model_copy, path: "{{ draft.path }}", to: "{{ copy }}-{{ item.name }}", config: "{{ item.config }}"}
          - {tool: server_restart, settings: {draft_path: "{{ copy }}-{{ item.name }}", captured_layers: "{{ item.layers }}"}}
    remedy: "{{ fit.layers.remedy | default('Pin the layers that it was trained on in its config.') }}"

  - id: wrong-hidden-states
    claim: The target hands the draft hidden states of the wrong width or makeup.
    when: method == 'eagle3' and fit.hidden_states is defined
    skipped_because: "{{ 'No place was found at which to print them.' if method == 'eagle3' else 'The server does not run in EAGLE3 mode.' }}"
    suspect_if: first_accepted < 0.5 and edits.changed_files | matching('models/|speculative/')
    observe:
      changes:
        - {tool: debug_print_add, tag: "[hidden-states]", path: "{{ fit.hidden_states.path }}", function: "{{ fit.hidden_states.function }}",
           after: "{{ fit.hidden_states.after }}", expressions: "{{ fit.hidden_states.expressions }}"}
        - {tool: server_restart, settings: {cuda_graphs: false}}  # a replayed CUDA graph runs no Python
      facts: {seen: {tool: debug_print_read, tag: "[hidden-states]"}}
    proves_if: seen.values[0] != fit.hidden_states.width or seen.values[1] | min == 0
    ruled_out_if: first_accepted >= 0.7 or (seen.values[0] == fit.hidden_states.width and seen.values[1] | min > 0)
    because: >-
      {{ 'The model code has local edits, and the first position is seldom accepted.' if seen.values is undefined
      else 'A print shows that the draft gets the same layer more than once.' if seen.values[0] == fit.hidden_states.width
      else 'A print shows that the draft gets ' ~ seen.values[0] ~ ' values a token, not ' ~ fit.hidden_states.width ~ '.' }}
    cleared_because: "{{ 'A print shows different layers, and the right ' ~ seen.values[0] ~ ' values a token.' if seen.values is defined else acceptance }}"
    remedy: Make the target's forward pass hand over each of the layers once, joined on the last axis.

  - id: draft-context-short
    claim: Real prompts are longer than the draft can follow.
    when: has_draft and (drafts | default(true) or too_long)
    skipped_because: "{{ 'Nothing is drafted, so no length could show it.' if has_draft else 'The server runs no draft model.' }}"
    facts: {long: {<<: *workload, when: log_disagrees, requests: 3, prompt_tokens: "{{ fit.long_prompt }}", max_tokens: "{{ repeat_with.max_tokens }}"}}
    proves_if: long.accept_length < much_lower and long.prompt_tokens > draft.max_positions
    suspect_if: too_long or long.accept_length < much_lower  # it may declare more than it was trained on
    ruled_out_if: long.accept_length >= 0.75 * accept_length or (too_low and prompt_tokens < 512 and not too_long)
    evidence: >-
      {{ 'Even short prompts' if too_low and prompt_tokens < 512 and not too_long | default(false) else 'Prompts' }} of
      {{ long.prompt_tokens | default(prompt_tokens) }} tokens give an accept length of {{ long.accept_length | default(accept_length) | round(2) }}.
    experiment:
      - {tool: model_copy, path: "{{ draft.path }}", to: "{{ copy }}-context", config: "{{ fit.same_context }}"}
      - {tool: server_restart, settings: {draft_path: "{{ copy }}-context"}}
    remedy: If it was trained that long, raise max_position_embeddings to {{ target.max_positions | default('the length of the target') }} in {{ fit.config_file | default('its config') }}. If not, use a long-context draft.

  - id: traffic-unlike-training
    claim: The traffic is unlike what the draft was trained on, in its prompts or its temperature.
    when: spec.active and (drafts | default(true) or prompts is defined or temperature > 0)
    skipped_because: &nothing_drafted "{{ 'Nothing is drafted, so no workload could show it.' if spec.active else 'The server does not speculate.' }}"
    facts:
      plain: {tool: benchmark, when: too_low and (prompts is defined or temperature > 0), concurrency: "{{ concurrency }}"}
      hot: {<<: *workload, when: log_disagrees and temperature == 0, temperature: 1}
    proves_if: hot.accept_length < much_lower or (plain.accept_length >= [enough, 1.3 * accept_length] | max and not too_long)
    suspect_if: log_disagrees
    ruled_out_if: too_low and ((prompts is undefined and temperature == 0) or plain.accept_length < enough)
    evidence: >-
      {{ 'The easiest traffic, our own prompts at temperature 0, gives an accept length of ' ~ plain.accept_length | default(accept_length) | round(2) if too_low else 'The log of real traffic shows '
      ~ server.logged_accept_length ~ ', and temperature 1 gives ' ~ hot.accept_length | default('an unknown figure') }}.
    remedy: Check the clients' chat template and temperature, or retrain the draft on real traffic. Measure yours with --var prompts=FILE.

  - id: depends-on-batch
    claim: Acceptance falls when requests are batched, which points to an engine bug.
    when: spec.active and (drafts | default(true) or concurrency > 1)
    skipped_because: *nothing_drafted
    facts:
      batched: {<<: *workload, when: log_disagrees and concurrency == 1, concurrency: 4}
      alone: {<<: *workload, when: concurrency > 1, concurrency: 1}
    proves_if: batched.accept_length < 0.75 * accept_length or accept_length < 0.75 * alone.accept_length
    ruled_out_if: (too_low and concurrency == 1) or batched.accept_length is defined or alone.accept_length is defined
    because: One request at a time gives {{ alone.accept_length | default(accept_length) }}, and a batch {{ batched.accept_length | default(accept_length) }}.
    cleared_because: Accept length is {{ alone.accept_length | default(accept_length) | round(2) }} with no batching{{ ', so it is low without any' if too_low and concurrency == 1 else ', and no batch was seen to do much worse' }}.
    remedy: Try another attention backend or version of the engine, and report it upstream.

  - {id: stale-state, tier: 1, when: spec.active, skipped_because: *no_speculation, ruled_out_if: restarted and too_low,
     cleared_because: "After a restart, accept length was still only {{ accept_length | round(2) }}."}

  - id: speculation-does-not-pay
    claim: The separate draft model looks as if it costs more than it saves, so the server may be faster without it.
    tier: 1
    when: method == 'draft' and timed.cost is defined
    skipped_because: "{{ 'No probe could price this drafting. To measure it, give --var compare_off=true.' if spec.active else 'The server does not speculate.' }}"
    suspect_if: timed.cost.best_speedup < 1
    ruled_out_if: timed.cost.best_speedup >= 1
    evidence: "{{ timed.cost.evidence }}"
    remedy: Run `orchestrator run throughput_regression`, or this playbook with --var compare_off=true. Then draft less deep, or not at all.

  - id: draft-rope
    claim: The draft's RoPE base is not the target's, and not the one that it was trained with.
    tier: 3
    when: has_draft
    skipped_because: *no_draft
    suspect_if: draft.rope_theta != target.rope_theta  # only a lead: a draft may rightly differ from its target
    ruled_out_if: draft.rope_theta == target.rope_theta
    evidence: The draft's RoPE base is {{ draft.rope_theta }}, and the target's {{ target.rope_theta }}.
    experiment:
      - {tool: model_copy, path: "{{ draft.path }}", to: "{{ copy }}-rope", config: "{{ fit.same_rope }}"}
      - {tool: server_restart, settings: {draft_path: "{{ copy }}-rope"}}
    remedy: Set the RoPE base to {{ target.rope_theta | default('the trained one') }} in {{ fit.config_file | default('the draft') }}.

  - id: draft-config-differs
    claim: Another of the draft's settings is not the target's, and not the one that it was trained with.
    tier: 3
    when: has_draft and fit.same_others is defined
    skipped_because: "{{ 'The draft is not known to be of the same family as the target, so its settings were not held against those.' if has_draft else 'The server runs no draft model.' }}"
    suspect_if: fit.same_others
    ruled_out_if: not fit.same_others
    because: It differs from the target in {{ fit.same_others | list | join(', ') }}.
    cleared_because: The draft's other settings agree with the target's, where they should.
    experiment:
      - {tool: model_copy, path: "{{ draft.path }}", to: "{{ copy }}-config", config: "{{ fit.same_others }}"}
      - {tool: server_restart, settings: {draft_path: "{{ copy }}-config"}}
    remedy: Set {{ fit.same_others | default('the trained values') }} in {{ fit.config_file | default('the draft') }}.

  - id: draft-undertrained
    claim: The draft is undertrained{{ '' if trained_layers is defined else ', or fed differently from training' }}.
    tier: 3
    when: has_draft
    skipped_because: *no_draft
    last_resort: true
    suspect_if: first_accepted < 0.7 and not (method == 'draft' and fit.differences | default([]))
    ruled_out_if: first_accepted >= 0.7
    evidence: "{{ acceptance }}"
    remedy: "{{ fit.retraining | default('Retrain the draft on the output of this target.') }}"

while_restarting: [{tool: debug_print_cleanup, path: "{{ server.source_root }}"}]
comparisons:
  speculation_off: {when: compare_off and spec.active, changes: [{tool: server_restart, settings: {speculation: "off"}}]}

notes:
  - "accept length in the server's own log, before this run: {{ server.logged_accept_length | default('none logged') }}"
  - {when: log_disagrees and outcome != 'healthy', say: "Our own prompts give a healthy figure. But the log shows a low one on your real traffic, so the server does not count as healthy."}
  - {when: (now.wrong_mode or now.spec.active == false) and not confirmed, say: "Run this again once the draft runs in the right mode. Until then, a draft that is too short or is fed the wrong layers cannot be seen."}
  - {when: "fit.differences and (too_low or method == 'draft')", say: "The draft differs from the target: {{ fit.differences | join('; ') }}."}
  - "with speculation off: {{ compared.speculation_off.tok_s | round(1) }} tok/s"
  - {when: compared.speculation_off.tok_s > now.tok_s, say: Speculation does not pay here. The server is faster without it.}
  - {when: compared.speculation_off is undefined, say: "with speculation off: not measured (--var compare_off=true)"}
