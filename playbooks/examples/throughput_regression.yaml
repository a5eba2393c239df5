given: {engine: sglang, baseline: 100, tok_s: 50}

graphs-off:
  - given: {server.settings.cuda_graphs: false, server.requested: {--disable-cuda-graph: true}}
    status: proved
    sets: {cuda_graphs: true}
  # The device has none, so there is nothing to turn on.
  - {given: {server.settings.cuda_graphs: false, server.requested: {}}, status: suspected, tries: []}
  - {given: {server.settings.cuda_graphs: true}, status: ruled_out, says: with CUDA graphs}
  # Graphs for prefill are another matter.
  - {given: {server.settings.cuda_graphs: false, server.requested: {--disable-prefill-cuda-graph: true}}, status: suspected, tries: []}
  - {given: {server.settings.cuda_graphs: false, server.graphs_off_because: of its backend}, status: skipped, says: itself}
graphs-overruled:
  - given: {server.graphs_off_because: of using torch native attention backend}
    status: proved
    says: torch native
    sets: {attention_backend: triton}
  - {given: {server.graphs_off_because: deepep_mode=normal}, status: proved, tries: []}
  - {given: {server.settings.cuda_graphs: false}, status: skipped}
# Wherever there is a `ceiling`, it and the speeds are those of SGLang with an 8B on an H200.
far-from-ceiling:
  - given: &h200
      baseline: null
      tok_s: 114
      server: {speculation: {active: false}, effective: {dtype: auto}}
      ceiling: &ceiling {card: H200, least_step_s: 0.00313, sound_tok_s: 156.5, is_tight: true, cache_tokens: 12288}
    status: suspected
    says: 114 tok/s, which is 36% of the ceiling
  - {given: {<<: *h200, tok_s: 144}, status: suspected, says: 45%}
  - {given: {<<: *h200, tok_s: 198}, status: ruled_out, says: 62%}
  - {given: {<<: *h200, gpu.busy_others: [train.py]}, status: skipped, says: Another finding}
  - {given: {<<: *h200, changes.baseline.accepted: true}, status: skipped}
  - {given: {ceiling.why_unknown: nvidia-smi shows no GPU}, status: skipped}
float32:
  - given: {<<: *h200, tok_s: 116, server: {speculation: {active: false}, effective: {dtype: float32}}}
    status: proved
    says: 36% of the ceiling
    sets: {--dtype: auto}
  - {given: *h200, status: ruled_out}
  - {given: {server.effective.dtype: float32, ceiling.why_unknown: nvidia-smi shows no GPU}, status: skipped, says: no GPU}
small-cache:
  - given: &small_pool
      ceiling: {<<: *ceiling, cache_tokens: 2100, spare_cache_tokens: 250000, free_gb: 32.8, roomier_cache: 16384}
      server: {settings: {max_running: 32, context_length: 8192}, effective: {max_total_tokens: 2100}}
    status: suspected
    says: 2100 tokens, for 32 requests of up to 8192, while 32.8 GB are free
    tries: []
  - {given: {<<: *small_pool, concurrency: 24}, status: proved, sets: {--max-total-tokens: 16384}}
  - {given: *h200, status: ruled_out}
batch-cliff:
  - given: {curve: {batches: [], cliff: &cliff {kind: steps, batch: 8, last_good: 4, evidence: It falls.}}}
    status: suspected
    says: It falls.
  - {given: {curve: {batches: [], cliff: *cliff}, server.settings.graph_max_batch: 4}, status: skipped}
  - {given: {curve.batches: []}, status: ruled_out}
cores-shared:
  - {given: {host: {cores: 1, spare_cores: 0, core_rivals: [process 7 uses 1.0 cores]}}, status: proved, says: process 7}
  - {given: {host: {cores: 8, spare_cores: 7, core_rivals: [process 7 uses 1.0 cores]}}, status: ruled_out}
graphs-miss-batch:
  - given: {curve.cliff: *cliff, server.settings: {cuda_graphs: true, graph_max_batch: 4, max_running: 32}}
    status: suspected
    says: cover 4 requests at once. It falls.
    tries: []
  - given: {concurrency: 20, server.settings: {cuda_graphs: true, graph_max_batch: 8, max_running: 48}}
    status: proved
    sets: {graph_max_batch: 20}
  - given: {concurrency: 20, server.settings: {cuda_graphs: true, graph_max_batch: 8, max_running: 8}}
    status: ruled_out
    says: cover 8
admission-limit:
  - {given: {concurrency: 32, server.settings.max_running: 6}, status: proved, sets: {max_running: 32}}
  # Eight workers of 6 each.
  - {given: {concurrency: 32, server.settings.max_running: 48, server.max_running: 6}, status: ruled_out, says: admits 48}
  - {given: {concurrency: 32, server.settings.max_running: 6, tok_s: 100}, status: open}
too-many-threads:
  - {given: {server.settings.threads: 16, host: {cores: 2, spare_cores: 1.9}}, status: proved, sets: {threads: 2}}
  - {given: {server.settings.threads: 2, host.cores: 2}, status: ruled_out, says: 2 threads}
gpu-shared:
  - {given: {gpu: {gpus: [], others: [train.py], busy_others: [train.py]}}, status: proved, says: train.py}
  - {given: {gpu: {gpus: [], others: [jupyter], busy_others: []}}, status: ruled_out, says: idle}
slow-prefill:
  - {given: {tok_s: 100, server.settings.prefill_batch: 1}, status: proved, says: only 1}
  - given: {tok_s: 100, long_prompt: {prompt_tokens: 420, ttft_s: 3, tok_s: 100}}
    status: suspected
    says: reads 140
  - {given: {tok_s: 100, ttft_s: 2, then: {ttft_s: 0.2}}, status: suspected, says: took 0.2}
  # Speculation speeds up decoding, which says nothing against prefill.
  - given: {tok_s: 100, long_prompt: {prompt_tokens: 420, ttft_s: 3, tok_s: 100, accept_length: 3}}
    status: ruled_out
  - {given: {tok_s: 100, prompt_tokens: 45, ttft_s: 0.05}, status: ruled_out, says: 0.05 s}
debug-variables:
  - {given: {host.debugging: {CUDA_LAUNCH_BLOCKING: null}}, status: suspected, sets: {CUDA_LAUNCH_BLOCKING: null}}
  - {given: {<<: *h200, tok_s: 124, host.debugging: {CUDA_LAUNCH_BLOCKING: null}}, status: proved, says: 39%}
  - {given: {host.debugging: {}}, status: ruled_out}
weights-offloaded:
  - {given: {gpu.gpus: [{}], server.requested: {--gpu-layers: 20}}, status: suspected, unsets: [--gpu-layers]}
  - {given: {gpu.gpus: [{}], server.requested: {--gpu-layers: 99}}, status: ruled_out}
debug-prints:
  - {given: {server.source_root: /src, prints: {count: 1, prints: [{path: a.py, line: 7}]}}, status: suspected, says: "a.py:7"}
  - {given: {server.source_root: /src, prints.count: 0}, status: ruled_out}
too-deep:
  - given: {speculates: true, server.settings.draft_depth: 8, accept_length: 2.5, drafted_per_step: 8}
    status: suspected
    tries: [speculation off, depth 2, depth 4]
    sets: {speculation: "off"}
  - given: {speculates: true, server.settings.draft_depth: 3, accept_length: 2.5, drafted_per_step: 3}
    status: ruled_out
    says: 1.5 are accepted
slow-commit:
  - given: {good: v1, history.root: /src, commits: {count: 1, items: [{id: b, parent: a, label: New kernel}]}}
    status: suspected
    tries: [New kernel]
  - {given: {good: v1, history.root: /src, commits.count: 0}, status: ruled_out, says: since v1}
slow-interconnect:
  - {given: {server.ranks: 2, host.slow_links: {NCCL_P2P_DISABLE: null}}, status: suspected, sets: {NCCL_P2P_DISABLE: null}}
  - {given: {server.ranks: 1, host.slow_links: {NCCL_P2P_DISABLE: null}}, status: skipped}
nccl-variables-lost:
  - {given: {server.ranks: 2, host.nccl_missing: [NCCL_IB_HCA]}, status: suspected, says: NCCL_IB_HCA}
  - {given: {server.ranks: 2, host.nccl_missing: []}, status: ruled_out}
too-few-threads:
  - {given: {engine: llamacpp, server.settings.threads: 1, host.spare_cores: 16}, status: suspected, sets: {threads: 4}}
  - {given: {engine: llamacpp, server.settings.threads: 12, host.spare_cores: 16}, status: ruled_out}
speculation-does-not-pay:
  - {given: {speculates: true, server.settings.speculation: draft, accept_length: 3}, status: suspected, sets: {speculation: "off"}}
  - {given: {speculates: true, server.settings.speculation: eagle3, accept_length: 3}, status: ruled_out, says: eagle3}
gpu-slowed:
  - {given: {gpu: {gpus: [], faults: [GPU 0 is too hot]}}, status: suspected, says: too hot}
  - {given: {gpu: {gpus: [], faults: []}}, status: ruled_out}
cpu-contention:
  - {given: {engine: llamacpp, threads: 4, host: {cores: 4, spare_cores: 2, other_load: [make]}}, status: suspected, says: make}
  - {given: {engine: llamacpp, threads: 2, host: {cores: 4, spare_cores: 2, other_load: [make]}}, status: ruled_out}
host-busy:
  - {given: {host: {spare_cores: 0.4, other_load: [make]}}, status: suspected, says: make}
  - {given: {host: {spare_cores: 3, other_load: [make]}}, status: ruled_out, says: 3 cores}
other-traffic:
  - {given: {disturbed: true}, status: suspected}
  - {given: {disturbed: false}, status: ruled_out}
software-changed:
  - {given: {changes: {baseline: {date: May 1}, software: [torch 2.8 to 2.9]}}, status: suspected, says: torch}
  - {given: {changes: {baseline: {date: May 1}, software: []}}, status: ruled_out, says: May 1}
acceptance-fell:
  - {given: {then: {accept_length: 3}, accept_length: 2}, status: suspected}
  - {given: {then: {accept_length: 3}, accept_length: 2.9}, status: ruled_out, says: was 3}
prefix-cache-off:
  - {given: {server.settings.prefix_cache: false}, status: suspected}
  - {given: {server.settings.prefix_cache: true}, status: ruled_out}
slow-function:
  - given:
      <<: *h200
      history.root: /src
      decoding: {summary: The GPU is busy., profile: {}}
      reading.edited: [{function: forward, path: llama.py, gpu_share: 0.6, syncs: 32, suspect: a1, diff: +x.item()}]
    status: suspected
    says: forward in llama.py
  - {given: {<<: *h200, patches.count: 1}, status: suspected, says: a profile can weigh}
  - {given: {<<: *h200, decoding: {summary: The GPU is busy., profile: {}}, reading.edited: []}, status: ruled_out}
