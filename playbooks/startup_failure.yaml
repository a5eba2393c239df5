name: startup_failure
description: A server does not start, or hangs while starting.
include: [supervisor]
examples: examples/startup_failure.yaml

symptom:
  measure: {tool: start_check}
  metric: started
  healthy_if: started

facts:
  server: {tool: server_inspect}
  last: {tool: start_diagnose}
  gpu: {tool: gpu_inspect, when: not server.running}
  host: {tool: host_inspect}  # for the versions in a bug report

let:
  # An error that says how the start died, and not why, proves nothing and rules nothing out.
  unexplained: >-
    last.error.only_how | default(false) or last.cause in ['unknown', 'watchdog', 'kv-cache-full', 'not-a-number',
    'request-too-long', 'chat-template', 'grammar', 'kv-transfer', 'bad-request', 'media-input', 'output-parsing',
    'stopped-from-outside']
  cause: none if unexplained else last.cause
  said: "'The first error: ' ~ last.error.line"
  otherwise: "'The log has no error.' if cause == 'none' else 'The start fails in another way (' ~ cause ~ ').'"
  short_of_memory: cause in ['out-of-memory', 'graph-capture', 'no-kv-room']
  crowded: gpu.held_share | default(0) >= 0.5
  may_be_memory: short_of_memory or cause | default('none') in ['none', 'gpu-occupied', 'nccl', 'gpu-fault', 'no-gpu']
  share: server.settings.memory_share
  # Only llama-server has no share of the memory to set. It sizes its cache by the context.
  sized_by_context: engine == 'llamacpp'
  shorter_contexts: "[32768, 4096] | select('lt', server.settings.context_length | default(1000000)) | list"
  stuck: state in ['hung', 'busy']
  # A start of ours that hung, or died without an error.
  silent: stuck or (last.reproduced and cause == 'none')
  final_words: last_line or last.last_line or 'none'
  proxies: server.env | list | matching('(?i)^(https?|all)_proxy$')
  no_proxy: server.env.no_proxy | default(server.env.NO_PROXY) | default('')

hypotheses:
  # Nothing is started while the port is held, and no other port is tried: the clients expect this one.
  - id: port-taken
    claim: Another process holds the server's port.
    tier: 1
    proves_if: last.port_holder is defined
    ruled_out_if: last is defined and last.port_holder is undefined
    because: >-
      Port {{ server.port }} belongs to {{ last.port_holder }}, which is {{ 'a worker that an earlier start of
      this server left behind' if last.holder_is_orphan else 'not this server' }}. It was left alone.
    cleared_because: No other process listens on port {{ server.port }}.
    remedy: >-
      {{ 'End ' ~ last.orphans | join(' and ') if last.holder_is_orphan
      else 'Have its owner stop it or move it' }}, and start the server again.

  - id: program-missing
    claim: The launch names a program or folder that is not there.
    tier: 1
    proves_if: not last.program_found
    because: "The shell cannot run: {{ server.command }}"
    cleared_because: The shell finds the launch's program.
    remedy: Give the program's full path, or the PATH of the environment that holds it.

  - id: removed-flag
    claim: The launch uses a flag, value or variable that this version has removed.
    proves_if: cause == 'removed-flag'
    because: "{{ said }}"
    cleared_because: "{{ otherwise }}"
    experiment: &mend
      - {tool: server_restart, set: "{{ last.mend.set }}", unset: "{{ last.mend.unset }}", env: "{{ last.mend.env }}"}
    remedy: Use what the message names in its place.

  - id: unknown-flag
    claim: The launch uses a flag that this version does not know.
    proves_if: cause == 'unknown-flag'
    because: "{{ said }}"
    cleared_because: "{{ otherwise }}"
    experiment: *mend
    remedy: Write the flag as this version's help does, or leave it out.

  - id: bad-value
    claim: A flag or variable has a value that this version does not accept.
    proves_if: cause in ['bad-value', 'bad-variable']
    because: "{{ said }}"
    cleared_because: "{{ otherwise }}"
    experiment: *mend
    remedy: "{{ last.error.remedy | default('Give it a value that the help lists.') }}"

  # The reader passes on no advice that would lower security.
  - id: stated-remedy
    claim: The engine refuses this launch, and its message says what to change.
    proves_if: >-
      last.cause == 'over-limit' or (last.mend is defined
      and (unexplained or last.cause in ['unsupported-gpu', 'indivisible-shape', 'import-error']))
    because: "{{ said }}"
    cleared_because: The log states no other remedy that can safely be tried.
    experiment: *mend
    remedy: Change the launch as the message says.

  - id: context-too-long
    claim: The context asked for is longer than the model or the KV cache can hold.
    proves_if: cause == 'context-too-long'
    because: "{{ said }}"
    cleared_because: "{{ otherwise }}"
    experiment:
      - tool: server_restart
        when: cause is defined
        settings: {context_length: "{{ last.error.limit or shorter_contexts[-1] }}"}
    remedy: Lower the context{{ ' to ' ~ last.error.limit ~ ' tokens or fewer' if last.error.limit is defined else '' }}.

  - id: draft-context-short
    claim: The draft declares a shorter context than the target's.
    proves_if: cause == 'draft-context'
    because: "{{ said }}"
    cleared_because: "{{ otherwise }}"
    experiment:
      - {tool: server_restart, when: cause is defined, env: {SGLANG_ALLOW_OVERWRITE_LONGER_CONTEXT_LEN: "1"}}
    remedy: "{{ last.error.remedy | default('Let the draft run past its own context.') }}"

  - id: gpu-occupied
    claim: Another process holds GPU memory that the server counts on.
    tier: 1
    proves_if: cause == 'gpu-occupied' or (short_of_memory and crowded)
    suspect_if: not started and gpu.held_share >= 0.1 and may_be_memory
    ruled_out_if: gpu.held_share < 0.1 or not may_be_memory
    because: >-
      {{ said | default('') }}
      {{ 'Other processes hold ' ~ gpu.held_share | percent ~ ' of the card.' if gpu.held_share is defined else '' }}
      The largest is {{ gpu.holder | default('one that we cannot see') }}. It was left alone.
    cleared_because: "{{ '' if may_be_memory else otherwise }} {{ 'Other processes hold ' ~ gpu.held_share | percent ~ ' of the card.' if gpu.held_share is defined else '' }}"
    experiment:
      - tool: server_restart
        engines: [vllm]
        when: cause == 'gpu-occupied' and gpu.free_share > 0.3 and not last.orphans
        settings: {memory_share: "{{ (gpu.free_share - 0.05) | round(2) }}"}
    remedy: Have its owner free the GPU, use another card, or fit the server into what is left.

  # A share that is not known is not raised: vLLM's own may be the whole card.
  - id: no-kv-room
    claim: The weights leave too little memory for the KV cache.
    when: not (short_of_memory and crowded)
    skipped_because: &crowded Other processes hold {{ gpu.held_share | percent }} of the card, which comes first.
    proves_if: cause == 'no-kv-room'
    because: "{{ said }}"
    cleared_because: "{{ otherwise }}"
    experiment:
      sweep:
        over: "{{ shorter_contexts if sized_by_context else [0.85, 0.95] | select('gt', share) | list }}"
        label: &memory_label "{{ 'context' if sized_by_context else 'memory share' }} {{ item }}"
        first_healthy: true
        changes: &resize
          - {tool: server_restart, when: sized_by_context, settings: {context_length: "{{ item }}"}}
          - {tool: server_restart, when: not sized_by_context, settings: {memory_share: "{{ item }}"}}
    remedy: Give the server more of the GPU, a shorter context, or more GPUs.

  - id: out-of-memory
    claim: The device runs out of memory while loading or capturing graphs.
    when: not (short_of_memory and crowded)
    skipped_because: *crowded
    proves_if: cause in ['out-of-memory', 'graph-capture']
    because: "{{ said }}{{ ' Also on the GPU: ' ~ gpu.holder if gpu.holder is defined else '' }}"
    cleared_because: "{{ otherwise }}"
    experiment:
      sweep:
        over: >-
          {{ [] if last.error.loading_weights else shorter_contexts if sized_by_context
          else [0.8, 0.7] | select('lt', share | default(0.9)) | list }}
        label: *memory_label
        first_healthy: true
        changes: *resize
    remedy: "{{ last.error.remedy | default('Reserve less memory for the cache.') }}"

  - id: bad-tensor-parallel
    claim: The number of ranks does not fit the model's shapes or the visible GPUs.
    proves_if: cause in ['bad-tensor-parallel', 'indivisible-shape']
    because: "{{ said }}"
    cleared_because: "{{ otherwise }}"
    experiment:
      sweep:
        over: "{{ [8, 4, 2, 1] | select('lt', server.settings.ranks) | select('le', last.error.limit | default(8)) | list }}"
        label: "{{ item }} ranks"
        first_healthy: true
        changes:
          - {tool: server_restart, when: cause is defined, settings: {ranks: "{{ item }}"}}
    remedy: "{{ last.error.remedy | default('Choose a number of ranks that fits.') }}"

  - id: incompatible-settings
    claim: A setting does not go with the model, the device or another setting.
    proves_if: >-
      cause in ['needs-flash-attention', 'quantization-mismatch', 'tree-unsupported', 'unsupported-dtype',
      'wrong-speculative-method']
    because: "{{ said }}"
    cleared_because: "{{ otherwise }}"
    experiment:
      - {tool: server_restart, when: cause == 'needs-flash-attention', set: {--flash-attn: "on"}}
      - {tool: server_restart, when: cause == 'quantization-mismatch', unset: [--quantization]}
      - {tool: server_restart, when: cause == 'unsupported-dtype', set: {--dtype: half}}
      - {tool: server_restart, when: cause == 'wrong-speculative-method', settings: {speculation: eagle3}}
      - tool: server_restart
        when: cause == 'tree-unsupported'
        set: {--speculative-eagle-topk: 1}
        settings: {draft_depth: "{{ server.settings.draft_depth | default(3) }}"}
    remedy: "{{ last.error.remedy | default('Change the setting that the error names.') }}"

  - id: proxy
    claim: The server's warm-up request to itself goes to a proxy.
    proves_if: cause == 'proxy'
    suspect_if: silent and proxies and '127.0.0.1' not in no_proxy
    ruled_out_if: (cause is defined and not silent) or not proxies or '127.0.0.1' in no_proxy
    because: "{{ said or 'The launch sets ' ~ proxies | join(', ') ~ ', with no exception for this host.' }}"
    cleared_because: "{{ otherwise if proxies and '127.0.0.1' not in no_proxy else 'No proxy stands before this host.' }}"
    experiment:
      - tool: server_restart
        when: proxies and (cause == 'proxy' or silent)
        env: {no_proxy: "{{ no_proxy ~ ',' if no_proxy else '' }}127.0.0.1,localhost,0.0.0.0"}
    remedy: Add this host's own addresses to no_proxy.

  - id: nccl
    claim: The ranks cannot reach each other through NCCL.
    when: server.settings.ranks | default(2) > 1 or cause == 'nccl'
    skipped_because: The server has one rank.
    proves_if: >-
      cause in ['nccl', 'collective-timeout'] or (silent and final_words is matching('(?i)nccl|init torch distributed'))
    because: "{{ said or 'The log ends at: ' ~ final_words }}"
    cleared_because: "{{ otherwise }}"
    experiment:
      - {tool: server_restart, when: cause is defined or silent, env: {NCCL_P2P_DISABLE: "1"}}
    remedy: NCCL_P2P_DISABLE=1 works around it, at some speed. The lasting cure is in the IOMMU and ACS settings.

  - id: shared-memory
    claim: /dev/shm is too small for the ranks.
    proves_if: cause == 'shared-memory'
    because: "{{ said }}"
    cleared_because: "{{ otherwise }}"
    experiment:
      - {tool: server_restart, when: cause is defined, env: {NCCL_SHM_DISABLE: "1"}}
    remedy: "{{ last.error.remedy | default('Enlarge /dev/shm.') }} NCCL_SHM_DISABLE=1 works around it."

  - id: hung
    claim: The process is there, but it is stuck and does not generate.
    tier: 3
    proves_if: state in ['hung', 'broken']
    because: "{{ problem or 'It uses ' ~ cpu_cores ~ ' cores, and its last log line is: ' ~ final_words }}"
    cleared_because: The server is {{ state }}.
    experiment:
      - {tool: server_restart}
    remedy: Restart it. If it sticks at the same line, look for a stale compile lock or a download that waits.

  # It may be compiling kernels, and a kill then leaves a stale lock. So it is not restarted.
  - id: silently-busy
    claim: The start is still at work without logging; it may be compiling, or spinning.
    proves_if: state == 'busy'
    because: "It uses {{ cpu_cores }} cores, and its last log line is: {{ final_words }}"
    cleared_because: The server is {{ state }}.
    remedy: Wait, with a longer start timeout. If its stacks never change, stop it and run this again.

  # The one guess that costs a restart.
  - id: no-error-on-record
    claim: No log says why the start failed, and it may have been a passing cause.
    tier: 1
    when: state == 'stopped' and not last.reproduced and last.port_holder is undefined
    skipped_because: "{{ 'The server is ' ~ state ~ '.' if state != 'stopped' else 'We saw a start of our own fail.' if last.reproduced else 'Nothing is started while another process holds the port.' }}"
    suspect_if: last.cause | default('none') in ['none', 'port-taken']
    ruled_out_if: last.cause not in ['none', 'port-taken']
    because: A plain start either works or shows the error.
    cleared_because: "{{ said }}"
    experiment:
      - {tool: server_restart}
    remedy: Start the server.

  # No change to the launch mends the rest, or none that we may make.
  - id: inner-port-taken
    claim: A port that the engine opens for itself is in use.
    proves_if: cause == 'port-taken' and last.reproduced and last.port_holder is undefined
    because: "{{ said }}"
    cleared_because: No start of ours failed on a port of the engine's own.
    remedy: Free the port that the error names, and check that the server's address is one of this machine's.

  - id: model-missing
    claim: A model, or a part of one, is not where the launch says.
    proves_if: cause in ['model-missing', 'missing-shard', 'network']
    because: "{{ said }}"
    cleared_because: "{{ otherwise }}"
    remedy: &stated "{{ last.error.remedy | default('Read the log around the error.') }}"

  - id: model-damaged
    claim: A file of the model or an adapter is cut short or corrupt, or does not match its config.
    proves_if: cause in ['model-damaged', 'weights-mismatch', 'lora-adapter']
    because: "{{ said }}"
    cleared_because: "{{ otherwise }}"
    remedy: *stated

  - id: model-unsupported
    claim: This version of the engine cannot run the model, or cannot pair it with this draft.
    proves_if: cause in ['unknown-architecture', 'model-config', 'missing-eagle3-methods', 'vocabulary-mismatch']
    because: "{{ said }}"
    cleared_because: "{{ otherwise }}"
    remedy: *stated

  - id: remote-code
    claim: The model needs code of its own to be run, which only you can allow.
    proves_if: cause == 'remote-code'
    because: "{{ said }}"
    cleared_because: "{{ otherwise }}"
    remedy: *stated

  - id: broken-installation
    claim: A package, compiler, library or driver that the engine needs is missing, or does not fit this machine.
    proves_if: >-
      cause in ['import-error', 'no-gpu', 'toolchain', 'driver-mismatch', 'unsupported-gpu', 'illegal-instruction',
      'gpu-fault', 'start-method', 'missing-library']
    because: "{{ said }}"
    cleared_because: "{{ otherwise }}"
    remedy: *stated

  - id: stale-cache
    claim: The start loads a stale or damaged entry of a compile cache.
    proves_if: cause == 'stale-cache'
    because: "{{ said }}"
    cleared_because: "{{ otherwise }}"
    experiment:
      - {tool: server_restart, engines: [vllm], when: cause is defined, env: {VLLM_DISABLE_COMPILE_CACHE: "1"}}
    remedy: *stated

  - id: host-refuses
    claim: The machine denies the server memory, disk space, a permission or a connection.
    proves_if: cause in ['host-memory', 'disk-full', 'permission', 'process-limit', 'rank-network', 'ray-cluster', 'rpc-peer']
    because: "{{ said }}"
    cleared_because: "{{ otherwise }}"
    remedy: *stated

  - id: killed
    claim: The system killed the server while it loaded, most often for want of host memory.
    proves_if: cause == 'killed'
    ruled_out_if: cause not in ['killed', 'none']
    because: "{{ said }}"
    cleared_because: "{{ otherwise }}"
    remedy: Look for the OOM killer in dmesg, and raise the memory limit.

  # A lead, and never a cause.
  - id: unknown-error
    claim: The start fails with an error whose cause we do not know.
    suspect_if: unexplained
    ruled_out_if: not unexplained
    because: "{{ said }}"
    cleared_because: "{{ 'The log has no error.' if cause == 'none' else 'The error is a known one (' ~ cause ~ ').' }}"
    remedy: "{{ last.error.remedy | default('Read the log around that line.') }}"

# Not while a start may be compiling, nor where no flag could be the reason.
search:
  when: >-
    state != 'busy' and not (short_of_memory | default(false) and crowded)
    and last.port_holder is undefined and last.program_found and last.cause not in
    ['model-missing', 'missing-shard', 'remote-code', 'no-gpu', 'gpu-occupied', 'port-taken', 'network',
    'missing-eagle3-methods']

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
  - when: unexplained and outcome == 'unexplained'
    say: "The start fails{{ ' in ' ~ last.error.frame if last.error.frame is defined else '' }} with: {{ last.error.line }}"
  - "The GPU could not be read. {{ gpu.error }}"
  - when: last.orphans
    say: "Left behind by an earlier start, and perhaps holding GPU memory: {{ last.orphans | join(', ') }}"
