given:
  engine: sglang
  server: {requested: {}, settings: {context_length: 8192}}
  model: {max_positions: 32768, config: {}, text_config: {}}
  recall: 0.2
  breaks_at: 4096
  longest: 7400

short-control-fails:
  - {given: {spoiled: the short control failed, misses: []}, status: proved}
  - {given: {grid: [{tokens: 128, turns: 1, recalled: true}, {tokens: 512, turns: 1}]}, status: ruled_out, says: 1 of 1 code came}
context-too-small:
  - {given: {length: 16384, refused: Too long.}, status: proved, sets: {context_length: 16384}}
  - {given: {length: 65536, refused: Too long.}, status: proved, tries: [], says: own 32768}
  - given: {length: 65536, refused: Too long., model.rope_scaling: {factor: 4, original_max_position_embeddings: 32768}}
    status: proved
    sets: {context_length: 65536}
  - {status: ruled_out, says: 8192 tokens}
rope-override:
  - {given: {engine: llamacpp, server.requested: {--rope-freq-base: 2000}}, status: suspected, unsets: [--rope-freq-base]}
  - given:
      engine: vllm
      server.requested: {--hf-overrides: {text_config: {rope_parameters: {rope_type: yarn, factor: 4}}}}
      server.settings.context_length: 131072
    status: suspected
    unsets: [--hf-overrides.text_config.rope_parameters]
    sets: {context_length: 32768}
  - {given: {engine: llamacpp}, status: ruled_out}
sparse-topk:
  - given: {server.requested: {--json-model-override-args: {index_topk: 512}}, model.text_config.index_topk: 2048}
    status: suspected
    says: model has 2048
    unsets: [--json-model-override-args.index_topk]
  - {status: ruled_out}
quantized-kv-cache:
  # The launch says `auto`, and the checkpoint makes that FP8.
  - {given: {server.settings.cache_type: fp8_e4m3}, status: suspected, sets: {cache_type: f16}}
  - given: {engine: vllm, server.settings.cache_type: auto, model.text_config.quantization_config.kv_cache_scheme: {num_bits: 8}}
    status: suspected
    sets: {cache_type: f16}
  - {given: {engine: vllm, server.settings.cache_type: auto}, status: ruled_out}
  - {given: {server.settings.cache_type: bfloat16}, status: ruled_out, says: bfloat16}
narrow-window-in-config:
  - {given: {model.text_config.sliding_window: 1024}, status: suspected, sets: {--json-model-override-args.sliding_window: 8192}}
  - {given: {model.text_config.index_topk: 512}, status: suspected, sets: {--json-model-override-args.index_topk: 2048}}
  - {given: {model.text_config.index_topk: 2048}, status: skipped}
  # gpt-oss
  - {given: {model.text_config: {sliding_window: 128, layer_types: [sliding_attention, full_attention]}}, status: skipped}
  - {given: {model.text_config.sliding_window: 8192}, status: ruled_out, says: of 8192}
rope-config-disagrees:
  - given: {model.rope_theta: 10000, model.config.text_config: {rope_theta: 500000, rope_parameters: {rope_theta: 10000}}}
    status: suspected
    tries: [base 500000, base 10000]
    sets: {--json-model-override-args.text_config.rope_theta: 500000}
  - {given: {model.rope_theta: 10000, model.config: {rope_theta: 10000, rope_parameters: {rope_theta: 10000}}}, status: ruled_out}
chat-history-lost:
  - {given: {only_in_chat: true}, status: suspected}
  - given: {recall: 1, only_in_chat: false, grid: [&lost {turns: 3, recalled: false}, *lost, *lost]}
    status: suspected
    says: 0 of 3
  - {given: {only_in_chat: false, grid: [{turns: 3, recalled: true}]}, status: ruled_out, says: forgotten too}
  - {given: {only_in_chat: false, grid: [{turns: 1, recalled: true}]}, status: skipped}
beyond-training:
  - {given: {breaks_at: 65536}, status: suspected}
  - given: {breaks_at: 65536, model.rope_scaling: {factor: 4, original_max_position_embeddings: 32768}}
    status: ruled_out
    says: 131072 positions
