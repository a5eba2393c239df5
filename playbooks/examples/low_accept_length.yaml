# Run by `orchestrator check low_accept_length`. Unless an example says otherwise, the server is this one:
# SGLang with a whole EAGLE3 draft of depth 3, of which little is accepted.
given:
  server: {engine: sglang, port: 30000, pid: 7, state_dir: /state, fakes: [], env: {}, effective: {}, context_length: 8192}
  server.settings: {speculation: eagle3, draft_path: /draft}
  server.speculation: {active: true, depth: 3}
  target: {architecture: LlamaForCausalLM, hidden_size: 4096, rope_theta: 500000}
  draft: {path: /draft, architecture: LlamaForCausalLMEagle3, is_eagle3: true, damage: [], rope_theta: 500000, max_positions: 2048}
  fit: {config_file: /draft/config.json, broken_weights: [], loader_warnings: [], differences: [], expects_width: 4096,
    refused: false, lacks_token_map: false, has_other_tokens: false, right_method: eagle3, forced_quantization: '', same_others: {}}
  fit.hooks: {class_name: LlamaForCausalLM}
  hooks: {path: /sglang/srt/models/llama.py, lacking: []}
  accept_length: 1.1
  by_position: [0.1, 0, 0]
  accept_rate: 0.03
  drafted_per_step: 3
  prompt_tokens: 40

speculation-off:
  - given: {server.speculation.active: false, server.settings.speculation: "off", accept_length: 1}
    status: proved
    sets: {speculation: eagle3}
  - {given: {server.speculation.active: false, fit.refused: true}, status: skipped}
  - given: &nothing_drafted {accept_length: 1, drafted_per_step: 0, accept_rate: null, by_position: null}
    status: suspected
    says: not one token was drafted
    tries: []
  - {given: {accept_length: 1, drafted_per_step: null}, status: open}  # a log does not count what was refused
  - {given: {}, status: ruled_out}

missing-eagle3-methods:
  - given: {server.settings.speculation: eagle, hooks.lacking: [set_eagle3_layers_to_capture]}
    status: proved
    sets: {speculation: eagle3}
  - given: {server.settings.speculation: eagle, hooks.lacking: [get_embed_and_head], hooks.cannot_add: It captures nothing.}
    status: proved
    says: It captures nothing.
    tries: []
  - {given: {hooks.lacking: [get_embed_and_head]}, status: ruled_out}  # it runs as EAGLE3, so they are there

eagle3-run-as-eagle:
  - given: {server.settings.speculation: eagle, fit.right_method_flags: --speculative-algorithm EAGLE3}
    status: proved
    says: Launch with --speculative-algorithm EAGLE3.
    sets: {speculation: eagle3}
  - {given: {}, status: ruled_out, says: The mode in force is EAGLE3}

eagle-run-as-eagle3:
  - {given: {draft.is_eagle3: false}, status: proved, sets: {speculation: eagle}}
  - {given: {draft.is_eagle3: false, by_position: [0.8, 0.6, 0.4]}, status: ruled_out}

faked-acceptance:
  - {given: {server.fakes: [SGLANG_SIMULATE_ACC_LEN], accept_length: 3}, status: proved, says: SGLANG_SIMULATE_ACC_LEN}
  - {given: {server.env: null}, status: skipped}
  - {given: {}, status: ruled_out}

drafting-suppressed:
  - given: {engine: llamacpp, server.speculation.min_probability: 0.999, drafted_per_step: 0.1, accept_rate: 1}
    status: proved
    sets: {--spec-draft-p-min: 0}
  - given: {engine: llamacpp, server.speculation.min_probability: 0.75, drafted_per_step: 0.8, accept_rate: 0.3}
    status: ruled_out

draft-capped:
  - given: {server.speculation.depth: 1, accept_length: 1.8, by_position: [0.8]}
    status: proved
    sets: {draft_depth: 3}
  - given: {server.settings.speculation: mtp, server.speculation.depth: 1, accept_length: 1.88, by_position: [0.88]}
    status: ruled_out
  - given: {server.settings.speculation: eagle, draft.is_eagle3: false, fit.right_method: mtp, server.speculation.depth: 1, accept_length: 1.88, by_position: [0.88]}
    status: ruled_out  # the same head, in a folder of its own
  - {given: {}, status: ruled_out, says: accepted 0% of the time}
  - {given: *nothing_drafted, status: open}
  - {given: {server.speculation.depth: 0, accept_length: 1.8, by_position: [0.8]}, status: proved, sets: {draft_depth: 3}}

draft-weights-broken:
  - {given: {fit.broken_weights: [fc.weight is not in its files.]}, status: proved, says: fc.weight}
  - {given: {fit.broken_weights: [fc.weight is not in its files.], by_position: [0.7, 0.4, 0.2]}, status: ruled_out}
  - {given: {fit.broken_weights: null}, status: open}
  - {given: {fit.loader_warnings: null}, status: open}
  - {given: {}, status: ruled_out}

draft-quantization:
  - given: {fit.forced_quantization: fp8}
    status: suspected
    sets: {--speculative-draft-model-quantization: unquant}
  - {given: {}, status: ruled_out}

vocabulary-mismatch:
  - {given: {fit.lacks_token_map: true}, status: proved, says: no d2t tensor}
  - {given: {fit.has_other_tokens: true, by_position: [0.7, 0.4, 0.2]}, status: ruled_out}

draft-for-another-target:
  - {given: {fit.expects_width: 2048}, status: proved, says: hidden size of 2048}
  - {given: {by_position: [0.72, 0.2, 0]}, status: ruled_out, says: accepted 72% of the time}

wrong-aux-layers:
  - given:  # a proof holds over the threshold too
      accept_length: 2.31
      by_position: [0.7, 0.4, 0.21]
      fit.layers: &off_by_one
        {in_use: [3, 7, 10], one_off: true, are_usual: false, remedy: 'Set the ids to [1, 5, 8].',
         to_try: [{name: layers-2-6-9, layers: [2, 6, 9], ids: [1, 5, 8], config: {eagle_config.eagle_aux_hidden_state_layer_ids: [1, 5, 8]}}]}
      fit.layers.trained: [2, 6, 9]
    status: proved
    says: Set the ids to [1, 5, 8].
    sets: {eagle_config.eagle_aux_hidden_state_layer_ids: [1, 5, 8], draft_path: /state/drafts/30000-7-layers-2-6-9}
  - given: {accept_length: 2.31, by_position: [0.7, 0.4, 0.21], fit.layers: *off_by_one}
    status: suspected
    says: Set the ids to [1, 5, 8].
  - given: {by_position: [0.8, 0.1, 0], fit.layers: {in_use: [2, 6, 9], one_off: false, are_usual: true}}
    status: ruled_out

wrong-hidden-states:
  - {given: {fit.hidden_states.width: 12288, seen.values: [12288, [0, 1.5, 1.5]]}, status: proved, says: same layer}
  - {given: {fit.hidden_states.width: 16384, seen.values: [16384, [1, 2, 3, 4, 5, 6]]}, status: ruled_out}

draft-context-short:
  - given: {prompt_tokens: 5000, fit.same_context: {max_position_embeddings: 131072}}
    status: suspected
    sets: {max_position_embeddings: 131072}
  - {given: {accept_length: 2.9, long: {accept_length: 1.17, prompt_tokens: 4096}}, status: proved}
  - {given: {accept_length: 2.9, long: {accept_length: 1.17, prompt_tokens: 773}}, status: suspected}
  - {given: {}, status: ruled_out}
  - {given: *nothing_drafted, status: skipped}

traffic-unlike-training:
  - {given: *nothing_drafted, status: skipped}
  - given: {accept_length: 2.9, server.logged_accept_length: 1.82}
    status: suspected
    says: The log of real traffic shows 1.82
  - {given: {temperature: 1.3, plain.accept_length: 2.9}, status: proved, says: gives an accept length of 2.9}
  - {given: {}, status: ruled_out}

depends-on-batch:
  - {given: *nothing_drafted, status: skipped}
  - {given: {concurrency: 8, alone.accept_length: 2.9}, status: proved, says: and a batch 1.1}
  - {given: {concurrency: 8, alone.accept_length: 1.2}, status: ruled_out}

stale-state:
  - {given: {}, status: open, sets: {}}
  - {given: {restarted: true}, status: ruled_out}

speculation-does-not-pay:
  - {given: {server.settings.speculation: draft, accept_length: 4, timed.cost.best_speedup: 0.5}, status: suspected, says: throughput_regression}
  - {given: {server.settings.speculation: draft, accept_length: 3, timed.cost: {best_speedup: 2.3, evidence: It pays.}}, status: ruled_out}

draft-rope:
  - {given: {draft.rope_theta: 10000, fit.same_rope: {rope_theta: 500000}}, status: suspected, sets: {rope_theta: 500000}}
  - {given: {}, status: ruled_out}

draft-config-differs:
  - {given: {fit.same_others: {rms_norm_eps: 0.00001}}, status: suspected, says: in /draft/config.json, sets: {rms_norm_eps: 0.00001}}
  - {given: {fit.same_others: null}, status: skipped}
  - {given: {}, status: ruled_out}

draft-undertrained:
  - {given: {}, status: suspected, says: accepted 10% of the time}
  - given: {server.settings.speculation: draft, fit.differences: [rms_norm_eps is 0.1 in the draft and 1e-05 in the target]}
    status: open
  - {given: {by_position: [0.8, 0.1, 0]}, status: ruled_out}
