given:
  state: stopped
  started: false
  server: {engine: sglang, port: 30000, command: serve m, env: {}}
  last: {reproduced: true, program_found: true, orphans: [], holder_is_orphan: false}
  last.error: {line: Oops., remedy: Do so., loading_weights: false}

port-taken:
  - {given: {last.port_holder: process 7 (nginx)}, status: proved, says: not this server}
  - {given: {}, status: ruled_out, says: port 30000}
  - {given: {last: null}, status: open}

program-missing:
  - {given: {last.program_found: false}, status: proved}
  - {given: {}, status: ruled_out}

removed-flag:
  - {given: {last.cause: removed-flag, last.mend: {set: {--new: 2}, unset: [--old], env: {}}}, status: proved, sets: {--new: 2}, unsets: [--old]}
  - {given: {last.cause: proxy}, status: ruled_out, says: another way}
  - {given: {last.cause: unknown}, status: open, tries: []}

unknown-flag:
  - {given: {last.cause: unknown-flag, last.mend: {set: {--new: 2}, unset: [--old], env: {}}}, status: proved, unsets: [--old]}
  - {given: {last.cause: proxy}, status: ruled_out, says: another way}

bad-value:
  - {given: {last.cause: bad-variable, last.mend: {set: {}, unset: [], env: {VLLM_PORT: null}}}, status: proved, sets: {VLLM_PORT: null}}
  - {given: {last.cause: proxy}, status: ruled_out, says: another way}

stated-remedy:
  - {given: {last.cause: over-limit, last.mend: {set: {--new: 2}, unset: [--old], env: {}}}, status: proved, sets: {--new: 2}}
  - {given: {last.cause: unknown, last.mend: {set: {--new: 2}, unset: [--old], env: {}}}, status: proved, sets: {--new: 2}}
  - {given: {last.cause: remote-code}, status: ruled_out}
  - {given: {last.cause: removed-flag, last.mend: {set: {--new: 2}, unset: [--old], env: {}}}, status: ruled_out}

context-too-long:
  - {given: {last.cause: context-too-long, last.error.limit: 24320}, status: proved, sets: {context_length: 24320}, says: 24320 tokens}
  - {given: {last.cause: draft-context, last.error.limit: 2048}, status: ruled_out}

draft-context-short:
  - {given: {last.cause: draft-context}, status: proved, sets: {SGLANG_ALLOW_OVERWRITE_LONGER_CONTEXT_LEN: "1"}}
  - {given: {last.cause: proxy}, status: ruled_out, says: another way}

gpu-occupied:
  - {given: {last.cause: out-of-memory, gpu: {held_share: 0.99, holder: process 7}}, status: proved, says: process 7, tries: []}
  - {given: {last.cause: gpu-occupied, server.engine: vllm, gpu: {held_share: 0.4, free_share: 0.6}}, status: proved, sets: {memory_share: 0.55}}
  - {given: {last.cause: unknown, gpu.held_share: 0.9}, status: suspected}
  - {given: {last.cause: out-of-memory}, status: open}
  - {given: {last.cause: out-of-memory, gpu.held_share: 0.0}, status: ruled_out, says: 0%}

no-kv-room:
  - {given: {last.cause: no-kv-room, server.settings.memory_share: 0.92}, status: proved, tries: [memory share 0.95]}
  - {given: {last.cause: no-kv-room, server.engine: vllm}, status: proved, tries: []}
  - {given: {last.cause: no-kv-room, server.engine: llamacpp, server.settings.context_length: 8192}, status: proved, tries: [context 4096]}
  - {given: {last.cause: no-kv-room, gpu.held_share: 0.9}, status: skipped}
  - {given: {last.cause: proxy}, status: ruled_out, says: another way}

out-of-memory:
  - {given: {last.cause: graph-capture}, status: proved, tries: [memory share 0.8, memory share 0.7]}
  - {given: {last.cause: out-of-memory, server.engine: llamacpp, last.error.loading_weights: true}, status: proved, tries: []}
  - {given: {last.cause: out-of-memory, gpu.held_share: 0.99}, status: skipped}
  - {given: {last.cause: toolchain}, status: ruled_out}

bad-tensor-parallel:
  - {given: {last.cause: indivisible-shape, server.settings.ranks: 4}, status: proved, tries: [2 ranks, 1 ranks]}
  - {given: {last.cause: proxy}, status: ruled_out, says: another way}

incompatible-settings:
  - {given: {last.cause: tree-unsupported}, status: proved, sets: {--speculative-eagle-topk: 1, draft_depth: 3}}
  - {given: {last.cause: proxy}, status: ruled_out, says: another way}

proxy:
  - {given: {last.cause: none, server.env: {http_proxy: p}}, status: suspected, sets: {no_proxy: "127.0.0.1,localhost,0.0.0.0"}}
  - {given: {last.cause: none}, status: ruled_out, says: No proxy}

nccl:
  - {given: {last.cause: none, state: hung, last_line: Init torch distributed begin.}, status: proved, sets: {NCCL_P2P_DISABLE: "1"}}
  - {given: {last.cause: proxy}, status: ruled_out, says: another way}

shared-memory:
  - {given: {last.cause: shared-memory}, status: proved, sets: {NCCL_SHM_DISABLE: "1"}}
  - {given: {last.cause: proxy}, status: ruled_out, says: another way}

hung:
  - {given: {state: hung, cpu_cores: 0, last_line: Waiting}, status: proved, says: Waiting}
  - {given: {state: busy}, status: ruled_out}

silently-busy:
  - {given: {state: busy}, status: proved, tries: []}
  - {given: {state: hung}, status: ruled_out}

no-error-on-record:
  - {given: {last.reproduced: false}, status: suspected, sets: {}}
  - {given: {last.cause: unknown, last.reproduced: false}, status: ruled_out}

inner-port-taken:
  - {given: {last.cause: port-taken}, status: proved}
  - {given: {last.cause: port-taken, last.reproduced: false}, status: ruled_out}

model-missing:
  - {given: {last.cause: missing-shard}, status: proved}
  - {given: {last.cause: proxy}, status: ruled_out, says: another way}

model-damaged:
  - {given: {last.cause: weights-mismatch}, status: proved}
  - {given: {last.cause: proxy}, status: ruled_out, says: another way}

model-unsupported:
  - {given: {last.cause: unknown-architecture}, status: proved}
  - {given: {last.cause: proxy}, status: ruled_out, says: another way}

remote-code:
  - {given: {last.cause: remote-code}, status: proved, tries: []}
  - {given: {last.cause: proxy}, status: ruled_out, says: another way}

broken-installation:
  - {given: {last.cause: toolchain}, status: proved, tries: []}
  - {given: {last.cause: proxy}, status: ruled_out, says: another way}

stale-cache:
  - {given: {last.cause: stale-cache, server.engine: vllm}, status: proved, sets: {VLLM_DISABLE_COMPILE_CACHE: "1"}}
  - {given: {last.cause: proxy}, status: ruled_out}

host-refuses:
  - {given: {last.cause: disk-full}, status: proved}
  - {given: {last.cause: proxy}, status: ruled_out, says: another way}

killed:
  - {given: {last.cause: killed}, status: proved}
  - {given: {last.cause: none}, status: open}
  - {given: {last.cause: proxy}, status: ruled_out, says: another way}

unknown-error:
  - {given: {last.cause: segfault, last.error.only_how: true}, status: suspected}
  - {given: {last.cause: unknown}, status: suspected, says: Oops, tries: []}
  - {given: {last.cause: proxy}, status: ruled_out}
