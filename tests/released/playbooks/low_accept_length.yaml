name: low_accept_length
description: A server uses speculative decoding, but few drafted tokens are accepted.

vars:
  min_accept_length: {default: 2.0, help: "The least accept length that counts as healthy; 1 is none accepted."}
  max_slowdown: {default: 0.1, help: A fix that costs more than this share of tok/s is put back.}
  prompts: {type: prompts_file, help: "Your own prompts: one a line, or JSON Lines."}
  temperature: {default: 0.0, help: The temperature to measure at.}
  concurrency: {default: 1, help: Requests at once while measuring.}
  trained_layers: {type: numbers, help: "The target layers, from 0, whose inputs the draft was trained on: 2,16,29."}
  compare_off: {default: false, help: "Also measure tok/s with speculation off, for two more restarts."}

symptom:
  measure:
    tool: benchmark
    prompts: "{{ prompts }}"
    temperature: "{{ temperature }}"
    concurrency: "{{ concurrency }}"
  metric: accept_length
  healthy_if: accept_length >= min_accept_length
  doubt_if: server.logged_accept_length < 0.9 * min_accept_length and server.logged_accept_length < 0.8 * accept_length
  keep_if: tok_s >= before.tok_s * (1 - max_slowdown)

facts:
  server: {tool: server_inspect}
  target: {tool: model_inspect, path: "{{ server.model_path }}"}
  draft: {tool: model_inspect, path: "{{ draft_path }}"}
  methods:
    tool: python_check
    engines: [sglang]
    when: draft.is_eagle3
    path: "{{ server.source_root }}/srt/models"
    class_name: "{{ server.model_class or target.architecture }}"
    methods: [set_eagle3_layers_to_capture, get_embed_and_head]
  edits: {tool: diff_read, path: "{{ server.source_root }}"}

let:
  spec: server.speculation
  draft_path: >-
    spec.draft_path or server.requested['--speculative-draft-model-path']
    or server.requested['--spec-draft-model']
  eagle3: spec.active and spec.method == 'eagle3'
  wrong_mode: draft.is_eagle3 and spec.active and spec.method in ['eagle', 'draft']
  has_draft: spec.active and spec.method not in ['ngram', 'suffix']
  # Under a threshold many steps draft nothing, and then the share of proposals accepted says more.
  first_accepted: "[by_position[0] | default(0), accept_rate] | max"
  last_accepted: by_position[spec.depth - 1] if by_position is defined else accept_rate
  deeper: 2 * spec.depth + 1
  # A layer is named here by whose input it is. SGLang's ids are one lower than that; vLLM's are the same.
  ids_key: >-
    'eagle_config.eagle_aux_hidden_state_layer_ids' if engine == 'sglang' else 'eagle_aux_hidden_state_layer_ids'
  sglang_ids: draft.config.eagle_config.eagle_aux_hidden_state_layer_ids
  # From 1.0, SGLang's DeepSeek and gpt-oss classes guess the numbering from the ids themselves.
  guessing: "'' if server.version.startswith('0.') else server.model_class or target.architecture"
  ids_as_given: >-
    (guessing.startswith('Deepseek') and sglang_ids[0] != 1)
    or (guessing.startswith('GptOss') and sglang_ids | max == target.layers)
  ids_shift: -1 if engine == 'sglang' and not guessing.startswith('Deepseek') else 0
  default_layers: "[2, target.layers // 2, target.layers - 3]"
  sglang_layers: sglang_ids | plus(0 if engine == 'sglang' and ids_as_given else 1)
  vllm_layers: draft.config.eagle_aux_hidden_state_layer_ids or draft.config.eagle_config.layer_ids
  layers_read: sglang_layers if engine == 'sglang' else vllm_layers
  layers_ignored: vllm_layers if engine == 'sglang' else sglang_layers
  layers_in_use: spec.aux_layers or layers_read or default_layers
  layers_wanted: trained_layers or (layers_ignored if layers_read is undefined)
  copies: server.state_dir ~ '/drafts/' ~ server.port ~ '-' ~ server.pid
  draft_flag: "'--speculative-draft-model-path' if engine == 'sglang' else '--speculative-config.model'"
  graphs_off: >-
    {'--enforce-eager': true} if engine == 'vllm'
    else {'--disable-cuda-graph': true} if server.version.startswith('0.')
    else {'--disable-decode-cuda-graph': true, '--disable-prefill-cuda-graph': true}
  cache_off: >-
    { {'sglang': '--disable-radix-cache', 'vllm': '--no-enable-prefix-caching', 'llamacpp': '--no-cache-prompt'}[engine]: true}
  draft_missing: >-
    (['fc.weight'] if draft.is_eagle3 and not (draft.tensor_names | matching('(^|\\.)fc\\.weight$')) else [])
    + (['lm_head.weight'] if draft.is_eagle3 and (draft.config.draft_vocab_size | default(0)) > 0
       and not (draft.tensor_names | matching('lm_head')) else [])
  loader_warnings: >-
    server.start_warnings | matching('(?i)(weights?|param\\w*) .*(not (found|initiali[sz]ed|loaded)|random)')
  # llama-server bears small differences between vocabularies. Past those it serves on without its draft.
  draft_refused: >-
    engine == 'llamacpp' and spec.active == false
    and (server.start_warnings | matching('failed to initialize speculative') if server.start_warnings is defined
    else draft.vocabulary != target.vocabulary)
  small_vocabulary: (draft.config.draft_vocab_size | default(target.vocab_size)) < target.vocab_size

requires:
  - that: server.running
    otherwise: >-
      No server listens on port {{ server.port }}. Start it first. If it will not start, run the
      startup_failure playbook.
  - that: spec.active != false or draft_path is defined
    otherwise: >-
      The {{ engine }} server on port {{ server.port }} has no draft, so it has no accept length. Launch it
      with speculative decoding, or run the throughput_regression playbook if speed is the worry.

hypotheses:
  # The mode comes first: deeper drafting raises accept length under any fault.
  - id: speculation-off
    claim: A draft is given, but speculation is not switched on.
    tier: 1
    proves_if: spec.active == false and not draft_refused
    gone_if: spec.active
    because: The server is given the draft {{ draft_path }}, and drafts nothing.
    experiment:
      - tool: server_restart
        engines: [sglang]
        when: not methods.lacking | default([])
        set:
          --speculative-algorithm: >-
            {{ 'EAGLE3' if draft.is_eagle3 else 'EAGLE' if 'fc.weight' in draft.tensor_names else 'STANDALONE' }}
      - {tool: server_restart, engines: [llamacpp], set: {--spec-type: draft-simple}}
    remedy: Name the speculative algorithm in the launch, beside the draft.

  - id: missing-eagle3-methods
    claim: The target's class lacks the methods that feed an EAGLE3 draft, so the server cannot run EAGLE3.
    engines: [sglang]
    tier: 1
    when: draft_path is defined and draft.is_eagle3
    proves_if: methods.lacking | length > 0
    ruled_out_if: eagle3 or not methods.lacking
    because: "{{ methods.lacking | join(' and ') }}: missing from the class in {{ methods.path }}, or dead code there."
    experiment:
      - tool: python_add_method
        when: "'get_embed_and_head' in methods.lacking"
        path: "{{ methods.path }}"
        class_name: "{{ server.model_class or target.architecture }}"
        name: get_embed_and_head
        code: |
          def get_embed_and_head(self):
              return self.model.embed_tokens.weight, self.lm_head.weight
      - tool: python_add_method
        when: "'set_eagle3_layers_to_capture' in methods.lacking"
        path: "{{ methods.path }}"
        class_name: "{{ server.model_class or target.architecture }}"
        name: set_eagle3_layers_to_capture
        code: |
          def set_eagle3_layers_to_capture(self, layer_ids=None):
              count = self.config.num_hidden_layers
              self.capture_aux_hidden_states = True
              self.model.layers_to_capture = (
                  [2, count // 2, count - 3] if layer_ids is None else [i + 1 for i in layer_ids]
              )
      - {tool: server_restart, set: {--speculative-algorithm: EAGLE3}}
    remedy: Put the methods inside the class, and launch with --speculative-algorithm EAGLE3.

  - id: eagle3-run-as-eagle
    claim: The draft was trained for EAGLE3, but the server runs it in another mode.
    engines: [sglang, vllm]
    tier: 1
    proves_if: wrong_mode and not methods.lacking | default([])
    ruled_out_if: not wrong_mode
    because: The draft is {{ draft.architecture }}, an EAGLE3 draft, and the mode in force is {{ spec.method | upper }}.
    experiment:
      - {tool: server_restart, engines: [sglang], set: {--speculative-algorithm: EAGLE3}}
      - {tool: server_restart, engines: [vllm], set: {--speculative-config.method: eagle3}}
    remedy: >-
      Launch with {{ '--speculative-algorithm EAGLE3' if engine == 'sglang' else 'the method eagle3' }}.

  - id: eagle-run-as-eagle3
    claim: The draft was trained for EAGLE, but the server runs it as EAGLE3.
    engines: [sglang, vllm]
    tier: 1
    proves_if: eagle3 and not draft.is_eagle3
    because: The draft is {{ draft.architecture }} and does not fuse three hidden states.
    experiment:
      - {tool: server_restart, engines: [sglang], set: {--speculative-algorithm: EAGLE}}
      - {tool: server_restart, engines: [vllm], set: {--speculative-config.method: eagle}}
    remedy: Launch in EAGLE mode, or use an EAGLE3 draft.

  - id: faked-acceptance
    claim: A setting fakes acceptance or buys it with worse output, so the figure means nothing.
    tier: 1
    proves_if: server.fakes | length > 0
    because: "In force: {{ server.fakes | join(', ') }}."
    remedy: Remove that setting, restart, and run this playbook again.

  - id: drafting-suppressed
    claim: A confidence threshold stops the draft from proposing tokens that would be accepted.
    engines: [llamacpp]
    tier: 1
    when: spec.active
    # A poor draft is seldom confident either, so only an extreme threshold is proof.
    proves_if: spec.min_probability >= 0.9 and drafted_per_step < [1, spec.depth / 2] | min and (accept_rate | default(1)) >= 0.5
    gone_if: spec.min_probability < before.spec.min_probability
    suspect_if: spec.min_probability > 0 and drafted_per_step < spec.depth / 2 and accept_rate >= 0.7
    ruled_out_if: spec.min_probability == 0 or drafted_per_step >= spec.depth / 2 or accept_rate < 0.5
    because: >-
      With --spec-draft-p-min {{ spec.min_probability }} it drafts {{ drafted_per_step | round(2) }} tokens
      a step, of {{ spec.depth }} allowed.
    experiment:
      - tool: server_restart
        set:
          --spec-draft-p-min: "{{ 0 if spec.depth <= 4 else 0.4 if spec.min_probability > 0.5 else 0 }}"
    remedy: Lower --spec-draft-p-min.

  - id: draft-capped
    claim: The draft is good, but its settings stop it too early.
    when: has_draft and not wrong_mode | default(false)
    proves_if: last_accepted >= 0.5 and accept_length < min_accept_length
    gone_if: spec.depth > before.spec.depth
    because: >-
      The draft stops after {{ spec.depth }} {{ 'token' if spec.depth == 1 else 'tokens' }}, and the last is
      accepted {{ last_accepted | percent }} of the time.{{ ' SGLang silently cut the '
      ~ server.requested['--speculative-num-draft-tokens'] ~ ' draft tokens asked for to '
      ~ server.overridden['--speculative-num-draft-tokens'] ~ '.'
      if '--speculative-num-draft-tokens' in server.overridden else '' }}
    experiment:
      - tool: server_restart
        engines: [sglang]
        set:
          --speculative-num-steps: "{{ [deeper, server.effective.speculative_num_steps] | max }}"
          --speculative-eagle-topk: "{{ spec.topk }}"
          --speculative-num-draft-tokens: >-
            {{ [deeper, server.effective.speculative_num_steps] | max + 1 if spec.topk == 1
            else [deeper + 1, server.effective.speculative_num_draft_tokens] | max }}
      - {tool: server_restart, engines: [vllm], set: {--speculative-config.num_speculative_tokens: "{{ deeper }}"}}
      - {tool: server_restart, engines: [llamacpp], set: {--spec-draft-n-max: "{{ deeper }}"}}
    remedy: >-
      Draft deeper, with {{ {'sglang': '--speculative-num-steps', 'vllm': 'num_speculative_tokens',
      'llamacpp': '--spec-draft-n-max'}[engine] }}.

  - id: draft-weights-broken
    claim: Some of the draft's weights are missing, damaged or left at random.
    tier: 1
    when: draft_path is defined
    proves_if: draft.damage or draft_missing or (loader_warnings and first_accepted < 0.3)
    ruled_out_if: first_accepted >= 0.3 or not (draft.damage or draft_missing or loader_warnings | default([]))
    because: >-
      {{ (draft.damage + (['Not in its files: ' ~ draft_missing | join(', ') ~ '.'] if draft_missing else [])
      + loader_warnings[:2] | default([])) | join(' ') }}
    remedy: Export or download the draft again, and check the loader's warnings at start-up.

  - id: draft-quantization
    claim: The draft is loaded with the target's quantization, which is not its own.
    engines: [sglang]
    when: has_draft
    suspect_if: server.effective.speculative_draft_model_quantization and draft.config and draft.quantization is undefined
    ruled_out_if: server.effective.speculative_draft_model_quantization is undefined or draft.quantization is defined
    because: The draft's files are unquantized, and it is loaded as {{ server.effective.speculative_draft_model_quantization }}.
    experiment:
      - {tool: server_restart, set: {--speculative-draft-model-quantization: unquant}}
    remedy: Launch with --speculative-draft-model-quantization unquant.

  - id: vocabulary-mismatch
    claim: The draft's tokens are not the target's.
    tier: 1
    when: draft_path is defined
    proves_if: >-
      draft_refused or (small_vocabulary and not draft.tensor_names | matching('d2t'))
      or (engine != 'llamacpp' and draft.vocabulary != target.vocabulary and first_accepted < 0.3)
    ruled_out_if: >-
      first_accepted >= 0.3 or (engine == 'llamacpp' and spec.active)
      or (draft.vocabulary == target.vocabulary and not small_vocabulary)
      or (draft.tensor_names | matching('d2t') and (draft.vocabulary is undefined or draft.vocabulary == target.vocabulary))
    because: >-
      {{ 'The draft has a smaller vocabulary, and no d2t tensor to map it to the target.'
      if small_vocabulary | default(false) and not draft.tensor_names | matching('d2t')
      else 'The two tokenizers list different tokens.' }}
    remedy: Use a draft with the target's tokenizer, and ship the d2t map that its head was trained with.

  - id: draft-for-another-target
    claim: The draft was made for a different target model.
    engines: [sglang, vllm]
    when: spec.method in ['eagle', 'eagle3']
    proves_if: (draft.config.target_hidden_size | default(draft.hidden_size)) != target.hidden_size
    ruled_out_if: first_accepted >= 0.7  # a fine-tuned target has the same shapes, so they clear nothing
    because: The target's hidden size is {{ target.hidden_size }}, which is not what the draft expects.
    remedy: Use a draft that was trained for this target.

  - id: wrong-aux-layers
    claim: The draft is fed other layers of the target than those it was trained on.
    engines: [sglang, vllm]
    when: eagle3
    proves_if: layers_wanted != layers_in_use
    gone_if: layers_in_use == before.layers_wanted
    # Ids that would be the defaults in the other engine's numbering were most likely copied from it.
    suspect_if: layers_read != default_layers
    ruled_out_if: trained_layers == layers_in_use or first_accepted >= 0.7
    because: >-
      The server captures the inputs of layers {{ layers_in_use }}{{ ', and the draft was trained on '
      ~ layers_wanted if layers_wanted is defined else '. SGLang and vLLM number layers one apart' }}.
    experiment:
      sweep:
        over: >-
          {{ [layers_wanted] if layers_wanted is defined
          else [layers_in_use | plus(-1), layers_in_use | plus(1), default_layers] | reject('eq', layers_in_use) | list }}
        label: layers {{ item }}
        first_healthy: true
        changes:
          - tool: model_copy
            path: "{{ draft.path }}"
            to: "{{ copies }}-layers-{{ item | join('-') }}"
            config: {"{{ ids_key }}": "{{ item | plus(ids_shift) }}"}
          - tool: server_restart
            set: {"{{ draft_flag }}": "{{ copies }}-layers-{{ item | join('-') }}"}
          - &same_method  # unless it is told, vLLM guesses the method from the draft's path
            tool: server_restart
            engines: [vllm]
            set: {--speculative-config.method: "{{ 'draft_model' if spec.method == 'draft' else spec.method }}"}
    remedy: Pin {{ ids_key }} in the draft's config.json, in this engine's numbering.

  - id: wrong-hidden-states
    claim: The target hands the draft hidden states of the wrong width or makeup.
    engines: [sglang]
    when: eagle3
    suspect_if: first_accepted < 0.5 and edits.changed_files | matching('models/|speculative/') | length > 0
    observe:
      changes:
        - tool: debug_print_add
          path: "{{ server.source_root }}/srt/models/llama_eagle3.py"
          function: LlamaModel.forward
          after: forward_batch.spec_info.hidden_states
          tag: "[hidden-states]"
          expressions:
            - hidden_states.shape[-1]
            - "[float(abs(hidden_states[..., :{{ target.hidden_size }}] - hidden_states[..., -{{ target.hidden_size }}:]).max()),
              float(abs(hidden_states[..., :-{{ target.hidden_size }}] - hidden_states[..., {{ target.hidden_size }}:]).max())]"
        - {tool: server_restart, set: "{{ graphs_off }}"}  # a replayed CUDA graph runs no Python
      facts:
        seen: {tool: debug_print_read, tag: "[hidden-states]"}
    proves_if: seen.values[0] != 3 * target.hidden_size or seen.values[1] | min == 0
    ruled_out_if: first_accepted >= 0.7 or (seen.values[0] == 3 * target.hidden_size and seen.values[1] | min > 0)
    because: >-
      {{ 'The model code has local edits, and the first position is seldom accepted.' if seen.values is undefined
      else 'A print shows that the draft gets ' ~ seen.values[0] ~ ' values a token, not ' ~ 3 * target.hidden_size ~ '.'
      if seen.values[0] != 3 * target.hidden_size
      else 'A print shows that the draft gets the same layer more than once, not three different ones.' }}
    remedy: Make the target's forward pass hand over three different layers, joined on the last axis.

  - id: draft-context-short
    claim: Real prompts are longer than the draft's context.
    when: has_draft
    facts:
      long_prompts:
        tool: benchmark
        when: accept_length >= min_accept_length
        prompt_tokens: "{{ [(server.context_length * 0.7) | int, (draft.max_positions | default(4096)) * 2, 8192] | min }}"
        requests: 3
        prompts: "{{ prompts | default(none) }}"
        temperature: "{{ temperature }}"
        max_tokens: "{{ repeat_with.max_tokens }}"
    proves_if: long_prompts.accept_length < [0.75 * accept_length, min_accept_length] | min
    suspect_if: prompt_tokens > draft.max_positions
    ruled_out_if: >-
      long_prompts.accept_length >= 0.75 * accept_length
      or (accept_length < min_accept_length and prompt_tokens < [draft.max_positions | default(512), 512] | min)
    because: >-
      The draft's limit is {{ draft.max_positions | default('unknown') }} positions{{ ', and accept length falls to '
      ~ long_prompts.accept_length ~ ' at ' ~ long_prompts.prompt_tokens ~ ' tokens' if long_prompts is defined else '' }}.
    experiment:
      - tool: model_copy
        engines: [sglang, vllm]
        path: "{{ draft.path }}"
        to: "{{ copies }}-context"
        config: {max_position_embeddings: "{{ target.max_positions }}"}
      - {tool: server_restart, engines: [sglang, vllm], set: {"{{ draft_flag }}": "{{ copies }}-context"}}
      - *same_method
    remedy: Raise the draft's limit if it was trained that long; otherwise use a long-context draft.

  - id: traffic-unlike-training
    claim: The traffic is unlike what the draft was trained on, in its prompts or its temperature.
    when: spec.active
    facts:
      reference:
        tool: benchmark
        when: prompts is defined or temperature > 0
        concurrency: "{{ concurrency }}"
      sampled:
        tool: benchmark
        when: accept_length >= min_accept_length and temperature == 0
        temperature: 1
        prompts: "{{ prompts | default(none) }}"
    proves_if: >-
      (accept_length < min_accept_length and reference.accept_length >= [min_accept_length, 1.3 * accept_length] | max
      and prompt_tokens <= draft.max_positions | default(prompt_tokens))
      or sampled.accept_length < [0.75 * accept_length, min_accept_length] | min
    suspect_if: accept_length >= min_accept_length
    ruled_out_if: >-
      accept_length < min_accept_length
      and ((prompts is undefined and temperature == 0) or reference.accept_length < min_accept_length)
    because: >-
      {{ 'Greedy built-in prompts give ' ~ reference.accept_length ~ ', and your workload ' ~ accept_length
      if accept_length < min_accept_length
      else 'Temperature 1 gives ' ~ sampled.accept_length | default('an unknown figure') ~ ', temperature 0 gives '
      ~ accept_length ~ ', and the log of real traffic ' ~ server.logged_accept_length | default('nothing') }}.
    remedy: >-
      Check the clients' chat template and temperature, or retrain the draft on real traffic.
      Give --var prompts=FILE to measure with yours.

  - id: depends-on-batch
    claim: Acceptance falls when requests are batched, which points to an engine bug.
    when: spec.active
    facts:
      batched:
        tool: benchmark
        when: accept_length >= min_accept_length and concurrency == 1
        concurrency: 4
        prompts: "{{ prompts | default(none) }}"
        temperature: "{{ temperature }}"
      alone: {tool: benchmark, when: concurrency > 1, prompts: "{{ prompts | default(none) }}", temperature: "{{ temperature }}"}
    proves_if: batched.accept_length < 0.75 * accept_length or accept_length < 0.75 * alone.accept_length
    ruled_out_if: >-
      (accept_length < min_accept_length and concurrency == 1)
      or batched.accept_length >= 0.75 * accept_length or accept_length >= 0.75 * alone.accept_length
    because: >-
      Accept length is {{ alone.accept_length | default(accept_length) }} for one request at a time,
      and {{ batched.accept_length | default(accept_length) }} in a batch.
    remedy: Try another attention backend or version of the engine, and report it upstream.

  - id: stale-state
    claim: The running process has gone bad, and the same launch is fine when fresh.
    tier: 1
    when: spec.active
    ruled_out_if: restarted and accept_length < min_accept_length
    experiment:
      - {tool: server_restart}
    remedy: Restart. If it returns, note what the server was asked to do beforehand, such as a weight update.

  - id: feature-bug
    claim: An engine bug tied to one feature, such as CUDA graphs or the prefix cache, ruins acceptance.
    when: spec.active
    ruled_out_if: first_accepted >= 0.7
    experiment:
      sweep:
        over: >-
          {{ ([graphs_off] if server.cuda_graphs | default(false) else [])
          + ([cache_off] if server.prefix_cache | default(false) else []) }}
        label: "{{ item | list | join(' ') }}"
        first_healthy: true
        changes:
          - {tool: server_restart, set: "{{ item }}"}
    remedy: Leave that feature off, or move to a version of the engine in which it is mended.

  - id: draft-rope
    claim: The draft is served with another RoPE base than it was trained with.
    engines: [sglang, vllm]
    tier: 3
    when: has_draft
    # Reported effects are a few percent, and a draft may rightly differ from its target.
    suspect_if: draft.rope_theta != target.rope_theta
    ruled_out_if: draft.rope_theta == target.rope_theta
    because: The draft's base is {{ draft.rope_theta }}, and the target's {{ target.rope_theta }}.
    experiment:
      - tool: model_copy
        path: "{{ draft.path }}"
        to: "{{ copies }}-rope"
        config: >-
          {{ {'rope_theta': target.rope_theta, 'rope_parameters.rope_theta': target.rope_theta}
          if draft.config.rope_parameters is defined else {'rope_theta': target.rope_theta} }}
      - {tool: server_restart, set: {"{{ draft_flag }}": "{{ copies }}-rope"}}
      - *same_method
    remedy: Write the trained base into the draft's config.json, as rope_theta and under rope_parameters.

  - id: draft-undertrained
    claim: >-
      The draft is undertrained{{ '' if trained_layers is defined else ', or fed differently from training' }}.
    tier: 3
    when: has_draft
    last_resort: true
    suspect_if: first_accepted < 0.7
    ruled_out_if: first_accepted >= 0.7
    because: >-
      The first drafted token is accepted only {{ first_accepted | percent }} of the time.
    remedy: >-
      Retrain the draft on this target's own output; some 500,000 samples is usual.{{ '' if trained_layers is defined
      or not eagle3 else ' To settle whether it is fed the right layers, give --var trained_layers=A,B,C.' }}

while_restarting:
  - {tool: debug_print_cleanup, path: "{{ server.source_root }}"}

comparisons:
  speculation_off:
    when: compare_off and spec.active
    changes:
      - tool: server_restart
        engines: [sglang]
        unset: "{{ server.requested | list | matching('^--speculative-') }}"
      - tool: server_restart
        engines: [vllm]
        unset: "{{ server.requested | list | matching('^--spec') }}"
      - {tool: server_restart, engines: [llamacpp], unset: [--spec-draft-model, --spec-type]}

notes:
  - "accept length in the server's own log, before this run: {{ server.logged_accept_length | default('none logged') }}"
  - when: accept_length >= min_accept_length and outcome != 'healthy'
    say: Our workload is healthy and the logged traffic is not, so the server does not count as healthy.
  - when: now.wrong_mode or now.spec.active == false
    say: A cap or wrong layers can show only once the draft runs in the right mode, so run this again then.
  - "with speculation off: {{ compared.speculation_off.tok_s | round(1) }} tok/s"
  - when: compared.speculation_off.tok_s > now.tok_s
    say: Speculation does not pay here. The server is faster without it.
  - when: compared.speculation_off is undefined
    say: "with speculation off: not measured (--var compare_off=true)"
