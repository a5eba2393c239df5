given:
  engine: llamacpp
  server.settings: {prefix_cache: true, prefill_batch: 512, max_running: 1}
  from_log: false
  prefix_reused: true
  prompt_tokens: 300
  cached_tokens: 290
  slow_prefill: false
  prefill_tok_s: 360
  decode_tok_s: 44

prefix-cache-off:
  - {given: {server.settings.prefix_cache: false, cached_tokens: 0}, status: proved, says: 0 of its 300, sets: {prefix_cache: true}}
  - {given: {prefix_reused: false}, status: ruled_out}
  - {given: {server.settings.prefix_cache: false, only_scores: true}, status: skipped}
  - {given: {server.settings.prefix_cache: null, prefix_reused: false}, status: skipped, says: does not show}
prefix-not-reused:
  - {given: {prefix_reused: false, cached_tokens: 0}, status: proved}
  - {given: {prefix_reused: true}, status: ruled_out, says: 290 of its 300}
  - {given: {prefix_reused: null}, status: skipped, says: No count}
changing-prefix:
  - {given: {prompts: [a, b], changing_prefix: They part at character 9.}, status: proved, says: character 9}
  - {given: {prompts: [a, b]}, status: ruled_out}
  - {given: {prompts: [a]}, status: skipped}
prompts-do-not-fit:
  - {given: {prompts_fit: false, prompt_refused: 900 tokens are too long, server.settings.context_length: 512}, status: proved, says: 900}
  - {given: {prompts_fit: false, prompt_refused: Too long.}, status: suspected, says: Too long.}
  - {given: {prompts: [a], prompts_fit: true}, status: ruled_out}
  - {given: {prompts: [a, b, c, d, e, f, g, h], prompts_fit: true}, status: skipped, says: drawn from your file}
  - {given: {prompts: [a], from_log: true}, status: skipped, says: None of your prompts was sent}
small-prefill-batch:
  - {given: {server.settings.prefill_batch: 1, prefill_tok_s: 62}, status: proved, says: 1.4 times, sets: {prefill_batch: 512}}
  - {given: {server.settings.prefill_batch: 64}, status: ruled_out}
  - {given: {server.settings.prefill_batch: 64, slow_prefill: null}, status: skipped}
  - {given: {server.settings.prefill_batch: null, slow_prefill: true}, status: skipped}
  # Wherever there is a `ceiling`, it and the speeds are those of SGLang with an 8B on an H200.
  - given:
      engine: sglang
      server.settings.prefill_batch: 64
      ceiling: &h200 {card: H200, prompt_tokens: 2000, least_prefill_s: 0.0293, sound_prefill_tok_s: 5567, is_tight: true}
      prefill_tok_s: 1447
      long_prompt_is_late: true
    status: proved
    says: read at 1447 tok/s
    sets: {prefill_batch: 2048}
prefill-far-from-ceiling:
  - {given: {ceiling: *h200, prefill_tok_s: 3135, long_prompt_is_late: true}, status: suspected, says: at least 5567}
  - {given: {ceiling: *h200, curve: {prefill_tok_s: 3135, prompt_cliff: It takes 638 ms.}}, status: suspected, says: 638 ms}
  - {given: {ceiling: *h200, prefill_tok_s: 22000, long_prompt_is_late: false}, status: ruled_out}
  - {given: {ceiling.why_unknown: nvidia-smi shows no GPU}, status: skipped}
slow-prefill:
  - {given: {slow_prefill: true, prefill_tok_s: 62}, status: proved}
  - {given: {slow_prefill: false}, status: ruled_out, says: 8.2 times}
  - {given: {slow_prefill: null}, status: skipped}
kv-cache-full:
  - {given: {live: {seconds: 5, preemptions: 7, kv_share: 0.99}}, status: proved, says: 7 requests}
  - {given: {live: {seconds: 5, preemptions: 0, kv_share: 0.6}}, status: ruled_out}
  - {given: {live: {seconds: 5, preemptions: 0}}, status: skipped}
  - given: {waited: true, ceiling: {cache_tokens: 2100, roomier_cache: 16384}, live: {seconds: 5, waiting: 16, kv_share: 0.75}}
    status: proved
    says: only 2100 tokens, and 16 requests waited
requests-queue:
  - {given: {queued: true, clients: 4, at_once: 1}, status: proved, sets: {max_running: 4}}
  - {given: {queued: true, live: {preemptions: 7}}, status: skipped}
  - {given: {queued: false, clients: 4}, status: ruled_out}
  - {given: {queued: false, clients: 1}, status: skipped, says: No two requests}
  - {given: {clients: 4, live.running: 4}, status: skipped, says: does not show its queue}
  - {given: {waited: true, clients: 4, at_once: 2}, status: skipped}
requests-wait:
  - {given: {waited: true, clients: 9, at_once: 2, server.settings.max_running: 64}, status: suspected, says: admits 64, tries: []}
  - {given: {queued: true}, status: skipped}
queue-beside-free-slots:
  - {given: {passed_over: 5, clients: 4, server.settings.max_running: 4}, status: proved, says: 5 requests}
  - {given: {passed_over: 0, clients: 4}, status: ruled_out}
  - {given: {queued: false, clients: 4}, status: skipped}
stale-state:
  - {status: open, sets: {}}
  - {given: {restarted: true}, status: skipped}
