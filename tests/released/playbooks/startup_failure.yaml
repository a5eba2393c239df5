name: startup_failure
description: A server does not start, or hangs while starting.

symptom:
  measure: {tool: start_check}
  metric: started
  healthy_if: started

facts:
  server: {tool: server_inspect}
  last: {tool: start_diagnose}
  gpu: {tool: gpu_inspect, when: "cause in ['gpu-occupied', 'out-of-memory', 'no-kv-room', 'graph-capture']"}

let:
  cause: last.cause
  said: "'The first error: ' ~ last.error.line"
  asked: server.requested
  context_flag: "{'sglang': '--context-length', 'vllm': '--max-model-len', 'llamacpp': '--ctx-size'}[engine]"
  memory_flag: "{'sglang': '--mem-fraction-static', 'vllm': '--gpu-memory-utilization'}[engine]"
  ranks_flag: "{'sglang': '--tp-size', 'vllm': '--tensor-parallel-size'}[engine]"
  shorter_contexts: "[32768, 4096] | select('lt', asked[context_flag] | default(0) | int or 1000000) | list"
  stuck: state in ['hung', 'busy']
  # A start of ours that hung, or died without an error.
  silent: stuck or (last.reproduced and cause == 'none')
  final_words: last_line or last.last_line or 'none'
  proxies: server.env | list | matching('(?i)^(https?|all)_proxy$')
  no_proxy: server.env.no_proxy or server.env.NO_PROXY or ''

hypotheses:
  # Nothing is started while the port is held, and no other port is tried: the clients expect this one.
  - id: port-taken
    claim: Another process holds the server's port.
    tier: 1
    proves_if: last.port_holder is defined
    because: >-
      Port {{ server.port }} belongs to {{ last.port_holder }}, which is {{ 'a worker that an earlier start of
      this server left behind' if last.holder_is_orphan else 'not this server' }}. It was left alone.
    remedy: >-
      {{ 'End ' ~ last.orphans | join(' and ') if last.holder_is_orphan
      else 'Have its owner stop it or move it' }}, and start the server again.

  - id: program-missing
    claim: The launch names a program or folder that is not there.
    tier: 1
    proves_if: not last.program_found
    because: "The shell cannot run: {{ server.command }}"
    remedy: Give the program's full path, or the PATH of the environment that holds it.

  - id: removed-flag
    claim: The launch uses a flag or variable that this version has removed.
    proves_if: cause == 'removed-flag'
    because: "{{ said }}"
    experiment: &mend
      - {tool: server_restart, set: "{{ last.mend.set }}", unset: "{{ last.mend.unset }}", env: "{{ last.mend.env }}"}
    remedy: Use what the message names in its place.

  - id: unknown-flag
    claim: The launch uses a flag that this version does not know.
    proves_if: cause == 'unknown-flag'
    because: "{{ said }}"
    experiment: *mend
    remedy: Write the flag as this version's --help does, or leave it out.

  - id: bad-value
    claim: A flag has a value that this version does not accept.
    proves_if: cause == 'bad-value'
    because: "{{ said }}"
    experiment: *mend
    remedy: Give the flag a value that --help lists, or leave it at its default.

  - id: context-too-long
    claim: The context asked for is longer than the model or the KV cache can hold.
    engines: [sglang, vllm]
    proves_if: cause == 'context-too-long'
    because: "{{ said }}"
    experiment:
      - tool: server_restart
        when: cause is defined
        set: {"{{ context_flag }}": "{{ last.error.limit or shorter_contexts[-1] }}"}
    remedy: Lower {{ context_flag }}.

  - id: no-kv-room
    claim: The weights leave too little memory for the KV cache.
    proves_if: cause == 'no-kv-room'
    because: "{{ said }}"
    experiment:
      sweep:
        over: "{{ shorter_contexts if engine == 'llamacpp' else [0.85, 0.93] | select('gt', asked[memory_flag] | default(0.9)) | list }}"
        label: "{{ memory_flag or context_flag }} {{ item }}"
        first_healthy: true
        changes:
          - {tool: server_restart, when: last.error is defined, set: {"{{ memory_flag or context_flag }}": "{{ item }}"}}
    remedy: Give the server more of the GPU, a shorter context, or more GPUs.

  - id: out-of-memory
    claim: The device runs out of memory while loading or capturing graphs.
    proves_if: cause in ['out-of-memory', 'graph-capture']
    because: "{{ said }}{{ ' Also on the GPU: ' ~ gpu.others | join(', ') if gpu.others | default([]) else '' }}"
    experiment:
      sweep:
        over: "{{ shorter_contexts if engine == 'llamacpp' else [0.8, 0.7] | select('lt', asked[memory_flag] | default(0.9)) | list }}"
        label: "{{ memory_flag or context_flag }} {{ item }}"
        first_healthy: true
        changes:
          - {tool: server_restart, when: last.error is defined, set: {"{{ memory_flag or context_flag }}": "{{ item }}"}}
    remedy: Reserve less memory for the cache, free the GPU, or use smaller weights.

  - id: gpu-occupied
    claim: Another process holds GPU memory that the server counts on.
    engines: [sglang, vllm]
    proves_if: cause == 'gpu-occupied'
    because: "{{ said }} On the GPU: {{ (gpu.others or ['nothing that we can see']) | join(', ') }}."
    experiment:
      - tool: server_restart
        engines: [vllm]
        when: gpu.free_share > 0.3 and not last.orphans
        set: {--gpu-memory-utilization: "{{ (gpu.free_share - 0.05) | round(2) }}"}
    remedy: Free the GPU, or fit the server into what is left of it.

  - id: bad-tensor-parallel
    claim: The number of ranks does not fit the model's heads or the visible GPUs.
    engines: [sglang, vllm]
    proves_if: cause == 'bad-tensor-parallel'
    because: "{{ said }}"
    experiment:
      sweep:
        over: "{{ [8, 4, 2, 1] | select('lt', asked[ranks_flag]) | select('le', last.error.limit | default(8)) | list }}"
        label: "{{ ranks_flag }} {{ item }}"
        first_healthy: true
        changes:
          - {tool: server_restart, when: last.error is defined, set: {"{{ ranks_flag }}": "{{ item }}"}}
    remedy: Choose a {{ ranks_flag }} that divides the attention heads, and check CUDA_VISIBLE_DEVICES.

  - id: incompatible-settings
    claim: A setting does not go with the model, the device or another setting.
    proves_if: >-
      cause in ['needs-flash-attention', 'quantization-mismatch', 'tree-unsupported', 'unsupported-dtype',
      'wrong-speculative-method']
    because: "{{ said }}"
    experiment:
      - {tool: server_restart, when: cause == 'needs-flash-attention', set: {--flash-attn: "on"}}
      - {tool: server_restart, when: cause == 'quantization-mismatch', unset: [--quantization]}
      - {tool: server_restart, when: cause == 'unsupported-dtype', set: {--dtype: half}}
      - {tool: server_restart, when: cause == 'wrong-speculative-method', set: {--speculative-config.method: eagle3}}
      - tool: server_restart
        when: cause == 'tree-unsupported'
        set:
          --speculative-eagle-topk: 1
          --speculative-num-steps: "{{ asked['--speculative-num-steps'] | default(3) }}"
          --speculative-num-draft-tokens: "{{ asked['--speculative-num-steps'] | default(3) + 1 }}"
    remedy: "{{ last.error.remedy | default('Change the setting that the error names.') }}"

  - id: proxy
    claim: The server's warm-up request to itself goes to a proxy.
    engines: [sglang, vllm]
    proves_if: cause == 'proxy'
    suspect_if: silent and proxies and '127.0.0.1' not in no_proxy
    ruled_out_if: not silent or not proxies or '127.0.0.1' in no_proxy
    because: "{{ said or 'The launch sets ' ~ proxies | join(', ') ~ ', with no exception for this host.' }}"
    experiment:
      - tool: server_restart
        when: proxies and (cause == 'proxy' or silent)
        env: {no_proxy: "{{ no_proxy ~ ',' if no_proxy else '' }}127.0.0.1,localhost,0.0.0.0"}
    remedy: Add this host's own addresses to no_proxy.

  - id: nccl
    claim: The ranks cannot reach each other through NCCL.
    engines: [sglang, vllm]
    proves_if: cause == 'nccl' or (silent and final_words is matching('(?i)nccl|init torch distributed'))
    because: "{{ said or 'The log ends at: ' ~ final_words }}"
    experiment:
      - {tool: server_restart, when: cause == 'nccl' or silent, env: {NCCL_P2P_DISABLE: "1"}}
    remedy: NCCL_P2P_DISABLE=1 works around it, at some speed. The lasting cure is in the IOMMU and ACS settings.

  - id: shared-memory
    claim: /dev/shm is too small for the ranks.
    engines: [sglang, vllm]
    proves_if: cause == 'shared-memory'
    because: "{{ said }}"
    experiment:
      - {tool: server_restart, when: cause is defined, env: {NCCL_SHM_DISABLE: "1"}}
    remedy: Enlarge /dev/shm (in Docker, --shm-size or --ipc=host). NCCL_SHM_DISABLE=1 works around it.

  - id: hung
    claim: The process is there, but it is stuck and does not generate.
    tier: 3
    proves_if: state in ['hung', 'broken']
    because: "{{ problem or 'It uses ' ~ cpu_cores ~ ' cores, and its last log line is: ' ~ final_words }}"
    experiment:
      - {tool: server_restart}
    remedy: Restart it. If it sticks at the same line, look for a stale compile lock or a download that waits.

  # It may be compiling kernels, and a kill then leaves a stale lock. So it is not restarted.
  - id: silently-busy
    claim: The start is still at work without logging; it may be compiling, or spinning.
    proves_if: state == 'busy'
    because: "It uses {{ cpu_cores }} cores, and its last log line is: {{ final_words }}"
    remedy: Wait, with a longer --start-timeout. If its stacks never change, stop it and run this again.

  - id: no-error-on-record
    claim: No log says why the start failed, and it may have been a passing cause.
    tier: 1
    when: state == 'stopped' and not last.reproduced and last.port_holder is undefined
    suspect_if: cause | default('none') in ['none', 'port-taken']
    ruled_out_if: cause not in ['none', 'port-taken']
    because: A plain start either works or shows the error.
    experiment:
      - {tool: server_restart}
    remedy: Start the server.

  # No change to the launch mends the rest.
  - id: inner-port-taken
    claim: A port that the engine opens for itself is in use.
    proves_if: cause == 'port-taken' and last.reproduced and last.port_holder is undefined
    because: "{{ said }}"
    remedy: Free the port that the error names, and check that --host is an address of this machine.

  - id: model-missing
    claim: A model is not where the launch says.
    proves_if: cause == 'model-missing'
    because: "{{ said }}"
    remedy: Correct the path, finish the download, or log in to the hub that holds the model.

  - id: model-damaged
    claim: A model file is cut short or corrupt.
    proves_if: cause == 'model-damaged'
    because: "{{ said }}"
    remedy: Download it again, and check its hash.

  - id: model-unsupported
    claim: This version of the engine cannot run the model, or cannot pair it with this draft.
    proves_if: cause in ['unknown-architecture', 'missing-eagle3-methods', 'vocabulary-mismatch']
    because: "{{ said }}"
    remedy: "{{ last.error.remedy | default('Upgrade the engine.') }}"

  - id: broken-installation
    claim: A package, library or driver that the engine needs is missing or of the wrong version.
    proves_if: cause in ['import-error', 'no-gpu']
    because: "{{ said }}"
    remedy: "{{ last.error.remedy | default('Install what the engine pins.') }}"

  - id: killed
    claim: The system killed the server while it loaded, most often for want of host memory.
    proves_if: cause == 'killed'
    because: "{{ said }}"
    remedy: Look for the OOM killer in dmesg, and raise the memory limit.

  - id: unknown-error
    claim: The start fails with an error that has no known remedy.
    proves_if: cause == 'unknown'
    because: "{{ said }}"
    remedy: Read the log around that line.

comparisons:
  # A log can be older than the user's own repair, so an error that we did not see happen is checked.
  fresh_start:
    when: state == 'stopped' and not last.reproduced and last.port_holder is undefined and last.program_found
    changes:
      - {tool: server_restart}

notes:
  - when: outcome == 'healthy'
    say: "The server is up and generates, so it was not restarted. It runs as: {{ server.command }}"
  - when: stuck or problem is defined
    say: "as found: {{ cpu_cores }} cores in use, and the last log line was: {{ last_line | default('unreadable') }}"
  - |-
    Its stacks, as found:
    {{ stacks }}
  - when: silent and not stuck and outcome == 'unexplained'
    say: "The start hung or died with no error. Its last log line: {{ final_words }}"
  - when: last.orphans
    say: "Left behind by an earlier start, and perhaps holding GPU memory: {{ last.orphans | join(', ') }}"
