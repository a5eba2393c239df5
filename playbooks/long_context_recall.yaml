name: long_context_recall
description: A server forgets things in long prompts, and short ones are fine.
include: [running-server, bad-patch, stale-state]
examples: examples/long_context_recall.yaml

vars:
  length: {type: number, help: "The context, in tokens, that should work; by default the server's own."}
  min_recall: {default: 0.85, help: The least share of planted codes that must come back.}
  suspects: {type: yaml_file, help: "Your own patches, with risk tiers."}
  base: {type: text, help: A commit of the engine's checkout at which recall was good.}

symptom:
  measure: {tool: recall_test, up_to: "{{ wanted }}"}
  metric: recall
  healthy_if: recall >= min_recall
  doubt_if: chat_fails

facts:
  model: {tool: model_inspect, path: "{{ server.model_path }}"}
  patches:
    tool: git_suspects
    when: history is defined
    path: "{{ server.source_root if suspects is defined else history.root }}"
    base: "{{ base | default(none) }}"
    listed: "{{ suspects | default(none) }}"
    leave_out: "{{ mended }}"

let:
  recall_of_reference: against.recall
  context: server.settings.context_length
  config: model.text_config
  written: model.config.text_config or model.config
  scaled_length: model.rope_scaling.factor * model.rope_scaling.original_max_position_embeddings
  trained_length: "[model.max_positions, scaled_length | default(0) | int] | max"
  # Where slots divide the context, or long prompts are cut in silence, people expect more than they get.
  believed: >-
    [server.effective.ctx_size or 2 * context, model.max_positions] | min
    if server.truncates_prompts or server.effective.ctx_size > context
  wanted: length or (believed if believed > context)
  flags: server.requested | list
  override_flag: "{'sglang': '--json-model-override-args', 'vllm': '--hf-overrides'}[engine]"
  overrides: server.requested[override_flag | default('')] | default({})
  override_of_text: override_flag ~ ('.text_config' if model.config.text_config is defined else '')
  rope_keys: overrides | keys_matching('rope|max_position')
  rope_flags: flags | matching('^--(rope-|yarn-|override-kv$)')
  window_keys: overrides | keys_matching('top_?k|window|chunk')
  # A window is by design where some layers see everything, as in gpt-oss and Gemma.
  some_layers_see_all: >-
    'full_attention' in config.layer_types | default([]) or config.sliding_window_pattern is defined
    or config.model_type | default('') is matching('gemma|gpt_oss')
  plain_window: config.sliding_window if config.use_sliding_window | default(true) and not some_layers_see_all
  # The sparse kernels take at most 2048 tokens. A model that compresses its cache needs fewer.
  small_topk: config.index_topk if config.index_topk < 2048 and config.compress_ratios is undefined
  own_window: small_topk or plain_window
  own_window_key: "'index_topk' if small_topk is defined else 'sliding_window'"
  # vLLM still reports `auto` where an llm-compressor checkpoint has made that FP8.
  fp8_by_checkpoint: engine == 'vllm' and server.settings.cache_type == 'auto' and config.quantization_config.kv_cache_scheme is defined
  cache_type: "'fp8' if fp8_by_checkpoint | default(false) else server.settings.cache_type"
  quantized_cache: cache_type is matching('fp[48]|q\\d|int[48]')
  # If short chats already fail, the figure is taken on raw text alone.
  control: grid | selectattr('tokens', 'eq', grid | map(attribute='tokens') | min) | selectattr('turns', 'eq', 1) | list
  chats: grid | selectattr('turns', 'gt', 1) | list
  chats_recalled: chats | selectattr('recalled') | list | length
  chat_fails: chats and 2 * chats_recalled < chats | length

requires:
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
    cleared_because: "{{ control | selectattr('recalled') | list | length }} of {{ control | length | counted('code') }} came back from the shortest prompts."
    remedy: Check the weights, their precision and any RoPE override, or test with a stronger model.

  - id: context-too-small
    claim: A request gets less context than is wanted, so long prompts are refused or cut.
    tier: 1
    when: spoiled is undefined
    skipped_because: The replies are spoiled, so their lengths say nothing.
    proves_if: (refused is defined or truncated_to is defined) and wanted | default(0) > context
    gone_if: context > before.context
    because: >-
      A request gets {{ context }} tokens, and {{ wanted }} are wanted.
      {{ refused or 'A longer prompt was cut to ' ~ truncated_to ~ ' tokens without an error.' }}
    cleared_because: A request gets {{ context }} tokens, and no prompt within that was refused or cut.
    experiment:
      - tool: server_restart
        when: wanted <= trained_length | default(wanted)
        settings: {context_length: "{{ wanted }}"}
    remedy: Raise each request's context, up to the model's own {{ trained_length | default('limit') }}.

  - {id: bad-patch, adapts: bad-patch, tier: 1, claim: "One of the patches to the engine's source loses what lies far back."}

  - id: rope-override
    claim: The launch overrides the RoPE settings that the model was trained with.
    suspect_if: rope_flags or rope_keys
    ruled_out_if: not rope_flags and not rope_keys
    because: >-
      The launch sets {{ (rope_flags + rope_keys) | join(', ') }}, and the model's own base is
      {{ model.rope_theta | default('unknown') }}.
    cleared_because: The launch overrides no RoPE setting.
    experiment:
      sweep:
        over: "{{ ([rope_flags] if rope_flags else []) + rope_keys }}"
        label: without {{ item if item is string else item | join(' ') }}
        first_healthy: true
        changes:
          - {tool: server_restart, unset: "{{ [override_flag ~ '.' ~ item] if item is string else item }}"}
          # Without its scaling, a server may refuse to start with the longer context.
          - {tool: server_restart, when: context > trained_length, settings: {context_length: "{{ trained_length }}"}}
    remedy: Remove the override.

  - id: sparse-topk
    claim: The launch narrows sparse or windowed attention, so distant tokens are never read.
    when: override_flag is defined
    skipped_because: It is tested only on SGLang and vLLM.
    suspect_if: window_keys
    ruled_out_if: not window_keys
    because: >-
      The launch overrides {{ window_keys | join(', ') }}, with {{ overrides }}. The model has
      {{ config[window_keys[0].split('.')[-1]] | default('none') }}.
    cleared_because: The launch overrides no window and no top-k.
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
    because: &cache The cache type is {{ cache_type }}.
    cleared_because: *cache
    experiment:
      - {tool: server_restart, when: quantized_cache, settings: {cache_type: f16}}
    remedy: Keep the KV cache in 16 bits.

  - id: narrow-window-in-config
    claim: The model's own config limits attention to fewer tokens than the prompt has.
    tier: 3
    when: override_flag is defined and own_window is defined and not overrides | keys_matching(own_window_key)
    skipped_because: "{{ 'It is tested only on SGLang and vLLM.' if override_flag is undefined else 'No window was found in the config that narrows every layer.' if own_window is undefined else 'The launch overrides that window.' }}"
    suspect_if: own_window < breaks_at
    ruled_out_if: own_window >= longest
    because: config.json has {{ own_window_key }} {{ own_window }}, and recall breaks at {{ breaks_at }} tokens.
    cleared_because: Its {{ own_window_key }} of {{ own_window }} covers the longest prompt, of {{ longest }} tokens.
    experiment:
      - tool: server_restart
        set: {"{{ override_of_text }}.{{ own_window_key }}": "{{ 2048 if small_topk is defined else context }}"}
    remedy: Compare config.json with the published one, and restore {{ own_window_key | default('the window') }}.

  - id: rope-config-disagrees
    claim: The model's config.json gives two RoPE bases, and the engine reads the wrong one.
    when: override_flag is defined and written.rope_theta is defined and written.rope_parameters.rope_theta is defined
    skipped_because: "{{ 'It is tested only on SGLang and vLLM.' if override_flag is undefined else 'The config does not give the RoPE base in two places.' }}"
    suspect_if: written.rope_theta != model.rope_theta
    ruled_out_if: written.rope_theta == model.rope_theta
    because: rope_theta is {{ written.rope_theta }}, and under rope_parameters it is {{ model.rope_theta }}.
    cleared_because: Both places give the base {{ model.rope_theta }}.
    experiment:
      sweep:
        over: "{{ [written.rope_theta, model.rope_theta] | sort(reverse=true) }}"
        label: base {{ item }}
        first_healthy: true
        changes:
          - tool: server_restart
            set:
              "{{ override_of_text }}.rope_theta": "{{ item }}"
              "{{ override_of_text }}.rope_parameters.rope_theta": "{{ item }}"
    remedy: Write the trained base into both places.

  - id: chat-history-lost
    claim: Earlier turns of a chat are lost, while raw text of the same length is recalled.
    when: chats | length > 0
    skipped_because: No chat was sent.
    last_resort: true
    suspect_if: only_in_chat or (chat_fails and recall >= min_recall)
    ruled_out_if: not only_in_chat and not (chat_fails and recall >= min_recall)
    because: Raw text is recalled, and in chats {{ chats_recalled }} of {{ chats | length }} codes came back.
    cleared_because: "{{ 'Raw text is forgotten too, from ' ~ breaks_at ~ ' tokens' if breaks_at is defined else 'Chats fare no worse than raw text' }}."
    remedy: Check that the chat template renders every turn. A very small model can also fail in this way.

  - id: beyond-training
    claim: The prompts are longer than the model was trained for.
    last_resort: true
    suspect_if: breaks_at > trained_length
    ruled_out_if: breaks_at <= trained_length
    because: &positions Recall breaks at {{ breaks_at }} tokens, and the model has {{ trained_length }} positions.
    cleared_because: *positions
    remedy: Use the RoPE scaling that the model's card names, or a model with a longer context.

search:
  likeliest: [code-path]

notes:
  - "the reference recalls {{ recall_of_reference | percent }} of the same codes"
  - |-
    Codes recalled, as found:
    {{ drawing }}
  - when: now.drawing != drawing
    say: |-
      Codes recalled, as left:
      {{ now.drawing }}
  - when: outcome != 'healthy'
    say: recall breaks at about {{ breaks_at }} tokens
  - when: chat_fails
    say: >-
      In chats only {{ chats_recalled }} of {{ chats | length }} codes came back, so good recall in raw text does not
      make the server healthy. Run wrong_output to test the chat template. A very small model can also fail so.
  - when: length is undefined and outcome == 'healthy'
    say: Prompts of up to {{ longest }} tokens were tried. For longer ones, give --var length=TOKENS.
  - when: patches.required and outcome == 'fixed'
    say: "You marked these as required, so they were never reverted. The fix works with them in place, which clears them: {{ patches.required | join('; ') }}"
  - when: patches.required and outcome not in ['fixed', 'healthy']
    say: "You marked these as required, so they were neither reverted nor cleared: {{ patches.required | join('; ') }}"
  - when: outcome == 'unexplained' and not unsettled and recall < min_recall
    say: No suspect remains. This may be the model's own limit, so try the same weights on another engine.
