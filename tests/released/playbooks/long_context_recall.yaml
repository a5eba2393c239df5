name: long_context_recall
description: A server forgets things in long prompts, and short ones are fine.

vars:
  length: {type: number, help: "The context, in tokens, that should work; by default the server's own."}
  min_recall: {default: 0.85, help: The least share of planted codes that must come back.}
  suspects: {type: yaml_file, help: "Your own patches, with risk tiers."}
  base: {type: text, help: A commit of the engine's checkout at which recall was good.}

symptom:
  measure: {tool: recall_test, up_to: "{{ wanted }}"}
  metric: recall
  healthy_if: recall >= min_recall

facts:
  server: {tool: server_inspect}
  model: {tool: model_inspect, path: "{{ server.model_path }}"}
  history: {tool: git_history, path: "{{ server.source_root }}"}
  patches:
    tool: git_suspects
    when: history is defined
    path: "{{ server.source_root if suspects is defined else history.root }}"
    base: "{{ base | default(none) }}"
    listed: "{{ suspects | default(none) }}"

let:
  # Where slots divide the context, or long prompts are cut in silence, people expect more than they get.
  believed: >-
    [server.effective.ctx_size or 2 * server.context_length, model.max_positions] | min
    if server.truncates_prompts or server.effective.ctx_size > server.context_length
  wanted: length or (believed if believed > server.context_length)
  flags: server.requested | list
  override_flag: "'--hf-overrides' if engine == 'vllm' else '--json-model-override-args'"
  overrides: server.requested[override_flag] | default({})
  rope_keys: overrides | list | matching('rope|max_position')
  rope_flags: flags | matching('^--(rope-|yarn-|override-kv$)')
  window_keys: overrides | list | matching('top_?k|window|chunk')
  own_window_key: "'index_topk' if model.config.index_topk is defined else 'sliding_window'"
  own_window: model.config[own_window_key] if model.config.use_sliding_window | default(true)
  cache_flags: flags | matching('^--(kv-cache-dtype|cache-type-[kv])$')
  quantized_cache: server.kv_cache_type is matching('fp[48]|q\\d|int[48]')
  path_variables: >-
    server.env | list | matching('^(SGLANG|SGL|VLLM|GGML|FLASHINFER)_')
    | reject('matching', 'KEY|TOKEN|LOG|PORT|HOST|DIR|CACHE_ROOT|TIMEOUT|ALLOW_|USAGE') | list
  path_flags: flags | matching('attention-backend$|^--(nsa|dsa)-|^--(flash-attn|chat-template(-file)?|dtype)$')

requires:
  - that: server.running
    otherwise: >-
      No server listens on port {{ server.port }}. Start it first. If it will not start, run the
      startup_failure playbook.
  - that: (suspects is undefined and base is undefined) or history is defined
    otherwise: >-
      This server does not run from a git checkout of Python source, so no patch can be reverted.
      Leave out --var suspects and --var base.
  - that: (suspects is undefined and base is undefined) or patches is defined
    otherwise: >-
      The suspects could not be listed in {{ history.root }}; the git_suspects line above says why.
      Correct --var suspects or --var base.

hypotheses:
  - id: short-control-fails
    claim: The model does not recall a code even from a short prompt, so length is not the trouble.
    tier: 1
    proves_if: spoiled is defined
    because: "Nothing can be said of long prompts, since {{ spoiled }}. {{ misses[-1] | default('') }}"
    remedy: Check the weights, their precision and any RoPE override, or test with a stronger model.

  - id: context-too-small
    claim: A request gets less context than is wanted, so long prompts are refused or cut.
    tier: 1
    when: spoiled is undefined
    proves_if: (refused is defined or truncated_to is defined) and wanted | default(0) > server.context_length
    gone_if: server.context_length > before.server.context_length
    because: >-
      A request gets {{ server.context_length }} tokens, and {{ wanted }} are wanted.
      {{ refused or 'A longer prompt was cut to ' ~ truncated_to ~ ' tokens without an error.' }}
    experiment:
      - tool: server_restart
        when: wanted <= model.max_positions | default(wanted)
        engines: [sglang, vllm]
        set: {"{{ '--max-model-len' if engine == 'vllm' else '--context-length' }}": "{{ wanted }}"}
      - tool: server_restart
        when: wanted <= model.max_positions | default(wanted)
        engines: [llamacpp]
        set: {--ctx-size: "{{ wanted * (server.effective.ctx_size // server.context_length) }}"}
    remedy: >-
      Raise the context, up to the model's own {{ model.max_positions | default('limit') }}.{{
      ' llama-server divides --ctx-size among its slots.' if engine == 'llamacpp' else '' }}

  # All are reverted at once first, so that one restart clears innocent patches.
  - id: bad-patch
    claim: One of the patches to the engine's source loses what lies far back.
    engines: [sglang, vllm]
    tier: 1
    when: patches is defined
    suspect_if: patches.count > 0
    ruled_out_if: patches.count == 0
    because: "{{ patches.count }} patches can be reverted."
    experiment:
      bisect:
        over: "{{ patches.items }}"
        changes:
          - {tool: git_revert, path: "{{ history.root }}", ids: "{{ removed | map(attribute='id') | list }}"}
        fix:
          - {tool: git_revert, path: "{{ history.root }}", ids: ["{{ item.id }}"]}
    remedy: Leave that patch out, or mend it.

  - id: rope-override
    claim: The launch overrides the RoPE settings that the model was trained with.
    suspect_if: rope_flags or rope_keys
    ruled_out_if: not rope_flags and not rope_keys
    because: >-
      The launch sets {{ (rope_flags + rope_keys) | join(', ') }}, and the model's own base is
      {{ model.rope_theta | default('unknown') }}.
    experiment:
      sweep:
        over: "{{ ([rope_flags] if rope_flags else []) + rope_keys }}"
        label: without {{ item if item is string else item | join(' ') }}
        first_healthy: true
        changes:
          - {tool: server_restart, unset: "{{ [override_flag ~ '.' ~ item] if item is string else item }}"}
    remedy: Remove the override.

  - id: sparse-topk
    claim: The launch narrows sparse or windowed attention, so distant tokens are never read.
    engines: [sglang, vllm]
    suspect_if: window_keys
    ruled_out_if: not window_keys
    because: >-
      The launch sets {{ window_keys[0] }} to {{ overrides[window_keys[0]] }}, where the model has
      {{ model.config[window_keys[0]] | default('none') }}.
    experiment:
      sweep:
        over: "{{ window_keys }}"
        label: without {{ item }}
        first_healthy: true
        changes:
          - {tool: server_restart, unset: ["{{ override_flag }}.{{ item }}"]}
    remedy: Remove that key from {{ override_flag }}.

  - id: quantized-kv-cache
    claim: The KV cache is too coarse to tell distant tokens apart.
    tier: 3
    suspect_if: quantized_cache
    ruled_out_if: not quantized_cache
    because: The cache type is {{ server.kv_cache_type }}.
    experiment:
      - {tool: server_restart, when: cache_flags, unset: "{{ cache_flags }}"}
    remedy: Keep the KV cache in 16 bits.

  - id: narrow-window-in-config
    claim: The model's own config limits attention to fewer tokens than the prompt has.
    engines: [sglang, vllm]
    tier: 3
    when: own_window is defined and own_window_key not in overrides
    suspect_if: own_window < breaks_at
    ruled_out_if: own_window >= longest
    because: config.json has {{ own_window_key }} {{ own_window }}, and recall breaks at {{ breaks_at }} tokens.
    experiment:
      - {tool: server_restart, set: {"{{ override_flag }}.{{ own_window_key }}": "{{ server.context_length }}"}}
    remedy: Compare config.json with the published one, and restore {{ own_window_key | default('the window') }}.

  - id: rope-config-disagrees
    claim: The model's config.json gives two RoPE bases, and the engine reads the wrong one.
    engines: [sglang, vllm]
    when: model.config.rope_theta is defined and model.config.rope_parameters.rope_theta is defined
    suspect_if: model.config.rope_theta != model.rope_theta
    ruled_out_if: model.config.rope_theta == model.rope_theta
    because: rope_theta is {{ model.config.rope_theta }}, and under rope_parameters it is {{ model.rope_theta }}.
    experiment:
      sweep:
        over: "{{ [model.config.rope_theta, model.rope_theta] | sort(reverse=true) }}"
        label: base {{ item }}
        first_healthy: true
        changes:
          - tool: server_restart
            set: {"{{ override_flag }}.rope_theta": "{{ item }}", "{{ override_flag }}.rope_parameters.rope_theta": "{{ item }}"}
    remedy: Write the trained base into both places.

  - id: code-path
    claim: A variable or flag selects a kernel, precision or template that mishandles long prompts.
    tier: 3
    suspect_if: path_flags or path_variables
    ruled_out_if: not path_flags and not path_variables
    because: The launch sets {{ (path_variables + path_flags) | join(', ') }}.
    experiment:
      sweep:
        over: "{{ (path_variables + path_flags)[:6] }}"
        label: without {{ item }}
        first_healthy: true
        changes:
          - {tool: server_restart, when: item in path_flags, unset: ["{{ item }}"]}
          - {tool: server_restart, when: item in path_variables, env: {"{{ item }}": null}}
    remedy: Launch without it, and report the fault to the engine's authors.

  - id: stale-state
    claim: The running process has gone bad, and the same launch is fine when fresh.
    tier: 3
    experiment:
      - {tool: server_restart}
    remedy: Restart. If it returns, suspect the prefix cache or preemption under load.

  - id: chat-history-lost
    claim: Earlier turns of a chat are lost, while raw text of the same length is recalled.
    last_resort: true
    suspect_if: only_in_chat
    ruled_out_if: not only_in_chat
    because: Every miss was in a chat of several turns.
    remedy: Check that the chat template renders every turn. A very small model can also fail in this way.

  - id: beyond-training
    claim: The prompts are longer than the model was trained for.
    last_resort: true
    suspect_if: breaks_at > model.max_positions
    ruled_out_if: breaks_at <= model.max_positions
    because: Recall breaks at {{ breaks_at }} tokens, and the model has {{ model.max_positions }} positions.
    remedy: Use the RoPE scaling that the model's card names, or a model with a longer context.

notes:
  - |-
    Codes recalled, as found:
    {{ drawing }}
  - when: now.drawing != drawing
    say: |-
      Codes recalled, as left:
      {{ now.drawing }}
  - when: outcome != 'healthy'
    say: recall breaks at about {{ breaks_at }} tokens
  - when: length is undefined and outcome == 'healthy'
    say: Prompts of up to {{ longest }} tokens were tried. For longer ones, give --var length=TOKENS.
  - when: patches.required and outcome == 'fixed'
    say: "Required, so never reverted, and cleared by the fix working with it in place: {{ patches.required | join('; ') }}"
  - when: patches.required and outcome not in ['fixed', 'healthy']
    say: "Required, so neither reverted nor cleared: {{ patches.required | join('; ') }}"
  - when: outcome == 'unexplained' and not unsettled
    say: No suspect remains. This may be the model's own limit, so try the same weights on another engine.
