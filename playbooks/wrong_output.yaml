name: wrong_output
description: Replies are garbage, empty or endless, sampling is ignored, or tool calls break.
include: [running-server, stale-state]
examples: examples/wrong_output.yaml

vars:
  prompts: {type: questions_file, help: "Your own prompts, each with a text that its reply must hold."}

symptom:
  measure: {tool: answers, questions: "{{ prompts }}"}
  healthy_if: not failed

facts:
  model: {tool: model_inspect, path: "{{ server.model_path }}"}
  weights: {tool: model_inspect, path: "{{ server.model_path }}", find_holes: true}

let:
  answers_checked: evidence.right is defined or 'stops' in failed
  mangled: failed | matching('^(clean|stream|json|together|tool_stream)$')
  keeps_template: template_holds_system_prompt | default(false)
  blame: layer | default('none')
  miscomputes: blame == 'weights' or 'long' in failed
  computing_checked: answers_checked or miscomputes  # the long prompt is asked of a model that thinks, too
  # Harder questions than ours can fail under a setting that ours survive.
  may_miscompute: miscomputes or failed | matching('^question') and needs_context is undefined
  stop_token_missing: "'stops' in failed and turn_end is defined and model is defined and turn_end not in model.stop_tokens"
  rope_base_too_low: model is defined and model.rope_theta | default(10000) < 10000
  has_holes: weights.holes | default([]) | length > 0
  has_a_known_cause: rope_base_too_low or overrides.rope is defined or has_holes
  # Sentences of evidence. One that names an unknown is left out.
  seen: >-
    evidence.right if 'right' in failed else evidence.stops if 'stops' in failed
    else evidence.template if 'template' in failed else evidence.long
  how: seen ~ ' ' ~ layer_evidence | default('')
  template_flags: "'The launch has ' ~ overrides.template.words ~ '.'"
  sampling_flags: "'The launch has ' ~ overrides.sampling.words ~ '.'"
  sampling_values: "'Its defaults are ' ~ harmful_defaults ~ '.'"
  defaults_from: sampling_flags | default(sampling_values | default(''))
  own_template: "'chat_template in its files begins: ' ~ model.chat_template[:120]"
  own_settings: >-
    'Its files give rope_theta ' ~ model.rope_theta ~ ', rope_scaling ' ~ model.rope_scaling | default('none')
    ~ ' and rms_norm_eps ' ~ (model.text_config | default({})).rms_norm_eps | default('none') ~ '.'

hypotheses:
  - id: wrong-template
    claim: The server writes chats in a template that is not the model's own.
    tier: 1
    when: answers_checked
    skipped_because: &unchecked No answer was checked{{ ', since ' ~ not_checked.right if not_checked.right is defined else '' }}.
    proves_if: blame == 'template'
    suspect_if: blame == 'format' and overrides.template is defined
    ruled_out_if: blame != 'template' and (blame != 'format' or overrides.template is undefined)
    because: "{{ how }} {{ template_flags | default('') }}"
    cleared_because: &layer >-
      {{ layer_evidence | default('Easy questions get right answers that stop.') }}
    experiment:
      - tool: server_restart
        when: not keeps_template
        unset: "{{ overrides.template.unset }}"
        env: "{{ overrides.template.env }}"
    remedy: >-
      {{ "Write your system prompt into a copy of the model's own template, and launch with that." if keeps_template
      else "Launch with the model's own template." }}
    doctor: {suspected: fault, fine: chat template}

  - id: sampling-defaults
    claim: The server's sampling defaults spoil the replies of clients that do not set their own.
    tier: 1
    when: answers_checked
    skipped_because: *unchecked
    proves_if: blame == 'sampler' or 'defaults' in failed or 'repeats' in failed or 'copies' in failed
    because: >-
      {{ evidence.defaults if 'defaults' in failed else '' }} {{ how if blame == 'sampler' else '' }}
      {{ evidence.repeats if 'repeats' in failed else '' }} {{ evidence.copies if 'copies' in failed else '' }}
      {{ defaults_from }}
    cleared_because: "{{ evidence.defaults | default('Neutral sampling in the request changes nothing.') }}"
    experiment: &without_sampling_flags
      - {tool: server_restart, unset: "{{ overrides.sampling.unset }}", env: "{{ overrides.sampling.env }}"}
    remedy: Take that default out of the launch, or out of the model's generation config.
    doctor: {fine: sampling defaults}

  - id: temperature-ignored
    claim: Temperature does nothing, so every client gets the same reply.
    tier: 1
    when: evidence.temperature is defined
    skipped_because: "It was not checked{{ ': ' ~ not_checked.temperature if not_checked.temperature is defined else '' }}."
    proves_if: "'temperature' in failed"
    because: "{{ evidence.temperature }} {{ defaults_from }}"
    cleared_because: "{{ evidence.temperature }}"
    experiment: *without_sampling_flags
    remedy: Take out the default that leaves one token to choose from.

  - id: never-greedy
    claim: The server samples at random, even when a request asks for temperature 0.
    tier: 1
    when: evidence.greedy is defined
    skipped_because: "It was not checked{{ ': ' ~ not_checked.greedy if not_checked.greedy is defined else '' }}."
    proves_if: "'greedy' in failed"
    because: "{{ evidence.greedy }}"
    cleared_because: "{{ evidence.greedy }}"
    remedy: Launch with the usual samplers, among them the one for temperature.
    doctor: {fine: temperature}

  - id: replies-cut-short
    claim: A limit in the server cuts replies short.
    tier: 1
    when: evidence.uncut is defined
    skipped_because: "It was not checked{{ ': ' ~ not_checked.uncut if not_checked.uncut is defined else '' }}."
    proves_if: "'uncut' in failed"
    because: "{{ evidence.uncut }} {{ defaults_from }}"
    cleared_because: "{{ evidence.uncut }}"
    experiment: *without_sampling_flags
    remedy: Raise the server's limit on a reply's length, or take it out.

  - id: stop-token
    claim: The model's files name the wrong stop token, so replies never end.
    tier: 1
    when: answers_checked
    skipped_because: *unchecked
    proves_if: blame == 'format' and stop_token_missing and overrides.template is undefined
    because: >-
      {{ evidence.stops }} The template ends a turn with {{ turn_end }}, but
      {{ 'tokenizer.ggml.' if model.path.endswith('.gguf') else '' }}eos_token_id is
      {{ model.stop_token_ids | join(', ') or 'missing' }} ({{ model.stop_tokens | join(', ') }}).
    cleared_because: "{{ (evidence.stops if 'stops' not in failed else layer_evidence) | default('No reply was seen to run on for want of a stop token.') }}"
    remedy: Set eos_token_id to the token that ends a turn, or download the model again.
    doctor: {fine: chat template}

  - id: rope-override
    claim: The launch overrides RoPE, and the model no longer knows where its tokens are.
    tier: 1
    when: computing_checked or may_miscompute or overrides.rope is undefined
    skipped_because: *unchecked
    suspect_if: may_miscompute and overrides.rope is defined
    ruled_out_if: not may_miscompute or overrides.rope is undefined
    because: "{{ how if miscomputes else summary }} The launch has {{ overrides.rope.words }}."
    cleared_because: "{{ 'The launch leaves RoPE alone.' if overrides.rope is undefined else evidence.long | default(layer_evidence) }}"
    experiment:
      - {tool: server_restart, unset: "{{ overrides.rope.unset }}", env: "{{ overrides.rope.env }}"}
    remedy: Launch without the override.
    doctor:
      suspected: "{{ 'fault' if miscomputes else 'warning' }}"

  - id: rope-in-file
    claim: The model's files give a RoPE base that is too low.
    tier: 1
    when: computing_checked
    skipped_because: *unchecked
    proves_if: miscomputes and rope_base_too_low and overrides.rope is undefined
    because: >-
      {{ how }} {{ model.architecture ~ '.rope.freq_base' if model.path.endswith('.gguf') else 'rope_theta' }}
      is {{ model.rope_theta }}, and models are trained with 10000 or more.
    cleared_because: "{{ 'The base is ' ~ model.rope_theta ~ '.' if miscomputes else 'The model computes rightly.' }}"
    remedy: Put back the value that the model was published with, or download it again.

  - id: hole-in-the-weights
    claim: The model's file is corrupt, although its size is right.
    tier: 1
    when: weights.holes is defined
    skipped_because: The weights could not be read.
    proves_if: weights.holes
    because: "{{ weights.holes[:3] | join('; ') }}."
    cleared_because: Samples from all over the weights met no run of zeros.
    remedy: Download the model again, and compare its checksum with the published one.
    doctor: {fine: sizes of the model's files}

  - id: tools-refused
    claim: The server fails every request that offers tools.
    tier: 1
    when: evidence.tools is defined
    skipped_because: "It was not checked{{ ': ' ~ not_checked.tools if not_checked.tools is defined else '' }}."
    proves_if: "'tools' in failed"
    because: "{{ evidence.tools }}"
    cleared_because: "{{ evidence.tools }}"
    experiment:
      - {tool: server_restart, when: "'jinja' in evidence.tools", set: {--jinja: true}}
    remedy: Launch with what the error asks for.

  - id: tool-calls-unparsed
    claim: The model can call tools, and the server does not hand its calls over as calls.
    when: evidence.tool_parser is defined
    skipped_because: "It was not checked{{ ': ' ~ not_checked.tool_parser if not_checked.tool_parser is defined else '' }}."
    proves_if: "'tool_parser' in failed"
    because: "{{ evidence.tool_parser }}"
    cleared_because: "{{ evidence.tool_parser }}"
    remedy: If clients use tools, launch with the tool-call parser for this model's family.
    doctor: {proved: warning}

  - id: reasoning-unsplit
    claim: The model's reasoning is not kept apart from its answer.
    when: answers_checked or evidence.reasoning is defined
    skipped_because: *unchecked
    proves_if: "'reasoning' in failed"
    because: "{{ evidence.reasoning }}"
    cleared_because: "{{ evidence.reasoning | default('The model does not think aloud.') }}"
    experiment:
      - {tool: server_restart, engines: [llamacpp], when: answer_is_empty, set: {--reasoning: "off"}}
    remedy: >-
      {{ "Turn thinking off, since this model never ends it." if answer_is_empty | default(false)
      else "Launch with the reasoning parser for this model's family." }}
    doctor:
      proved: "{{ 'fault' if answer_is_empty else 'warning' }}"

  - id: context-too-small
    claim: Each request has less context than your prompts need.
    tier: 1
    proves_if: needs_context | default(0) >= server.settings.context_length
    gone_if: needs_context is undefined
    because: A request has {{ server.settings.context_length }} tokens, and one of yours needs {{ needs_context }}.
    cleared_because: No prompt overflows the {{ server.settings.context_length }} tokens of a request.
    experiment:
      - {tool: server_restart, settings: {context_length: "{{ [needs_context + 512, model.max_positions | default(1000000)] | min }}"}}
    remedy: Give each request the context that your prompts need. Slots divide llama-server's.

  - id: float16-overflow
    claim: The model's activations overflow in float16.
    when: computing_checked and (server.effective | default({})).dtype | default('') in ['float16', 'half']
    skipped_because: "{{ 'The model was not seen to run in float16.' if computing_checked else 'No answer was checked.' }}"
    suspect_if: may_miscompute
    ruled_out_if: not may_miscompute
    because: "{{ how if miscomputes else summary }} It runs in float16."
    cleared_because: *layer
    experiment:
      - {tool: server_restart, set: {--dtype: bfloat16}}
    remedy: Run it in bfloat16.

  - id: quantized-cache
    claim: The KV cache is too coarse for this model.
    when: computing_checked and server.settings.cache_type is matching('(?i)q\\d|fp[48]|int[48]')
    skipped_because: "{{ 'The server gives its KV cache as ' ~ server.settings.cache_type ~ ', which names no quantized type.' if computing_checked else 'No answer was checked.' }}"
    suspect_if: may_miscompute
    ruled_out_if: not may_miscompute
    because: "{{ how if miscomputes else summary }} The cache is {{ server.settings.cache_type }}."
    cleared_because: *layer
    experiment:
      - {tool: server_restart, settings: {cache_type: f16}}
    remedy: Keep the KV cache at 16 bits.

  # These say only what is broken. The search finds the setting.
  - id: replies-mangled
    claim: The model answers rightly, and the server spoils the reply.
    when: evidence.stream is defined or mangled
    skipped_because: "It was not checked{{ ': ' ~ not_checked.stream if not_checked.stream is defined else '' }}."
    proves_if: mangled
    because: "{{ summary }}"
    cleared_because: "{{ evidence.stream }}"
    remedy: Launch without the setting that the search names; failing that, try another version of the engine.

  - id: template-in-file
    claim: The chat template or stop tokens in use do not suit the model.
    tier: 1
    when: answers_checked
    skipped_because: *unchecked
    last_resort: true
    suspect_if: blame == 'format' and not stop_token_missing and overrides.template is undefined
    ruled_out_if: blame != 'format' or stop_token_missing or overrides.template is defined
    because: "{{ how }} {{ own_template | default('') }}"
    cleared_because: *layer
    remedy: Compare chat_template and the stop tokens with the published model's.
    doctor: {suspected: fault, fine: chat template}

  - id: model-miscomputes
    claim: The model computes wrongly, whatever the template and the sampling.
    tier: 1
    when: computing_checked
    skipped_because: *unchecked
    last_resort: true
    suspect_if: miscomputes and not has_a_known_cause
    ruled_out_if: not miscomputes or has_a_known_cause
    because: "{{ how }} {{ own_settings | default('') }}"
    cleared_because: *layer
    remedy: Compare its config and the weights' hash with the published model, or try a less quantized one.
    doctor: {suspected: fault}

  - id: prompt-cut
    claim: The server cuts long prompts, and does not tell the client.
    when: evidence.cut is defined or evidence.whole is defined
    skipped_because: No long prompt was sent.
    proves_if: "'cut' in failed"
    suspect_if: evidence.cut is defined
    ruled_out_if: evidence.cut is undefined
    because: "{{ evidence.cut }}"
    cleared_because: "{{ evidence.whole }}"
    remedy: Give the model the context that your prompts need. In Ollama, that is num_ctx or OLLAMA_CONTEXT_LENGTH.
    doctor: {suspected: note}

# The search would take the template away, and the system prompt with it. No flag mends a corrupt file.
search: {when: not keeps_template and not has_holes}

notes:
  - "checks that pass, of those that were made: {{ score | percent }}{{ ' → ' ~ now.score | percent if now.score != score else '' }}"
  - {when: failed, say: "as found: {{ summary }}"}
  - {when: not_checked.right is defined, say: "Our own questions were not judged, since {{ not_checked.right }}."}
