name: throughput_regression
description: A server is slower than it was.

vars:
  baseline: {type: number, help: "The tok/s that it used to reach, at this concurrency."}
  good: {type: text, help: A commit of the engine's checkout at which it was fast.}
  earlier: {help: "Filled in for you: what our last run on this server saw."}
  tolerance: {default: 0.1, help: This share below the reference still counts as healthy.}
  prompts: {type: prompts_file, help: "Your own prompts: one a line, or JSON Lines."}
  concurrency: {type: number, help: "Requests at once while measuring; 1, or as in the earlier run."}
  depths: {type: numbers, help: "Draft depths to sweep, where 0 is speculation off: 0,2,4,8."}
  compare_off: {default: false, help: "Also measure with speculation off, for two more restarts."}

symptom:
  measure:
    tool: benchmark
    prompts: "{{ prompts or then.workload.prompts }}"
    concurrency: "{{ load }}"
    temperature: "{{ then.workload.temperature }}"
    prompt_tokens: "{{ then.workload.prompt_tokens }}"
    requests: "{{ then.workload.requests }}"
    max_tokens: "{{ then.workload.max_tokens }}"
  metric: tok_s
  healthy_if: tok_s >= (1 - tolerance) * reference

facts:
  server: {tool: server_inspect}
  host: {tool: host_inspect}
  gpu: {tool: gpu_inspect}
  changes: {tool: server_changes, earlier: "{{ earlier }}"}
  history: {tool: git_history, path: "{{ server.source_root }}"}
  commits: {tool: git_suspects, path: "{{ history.root }}", base: "{{ last_good }}", commits_only: true}
  edits: {tool: git_suspects, when: history is defined, path: "{{ server.source_root }}"}
  prints: {tool: debug_print_find, path: "{{ server.source_root }}"}

let:
  # The earlier run is the reference only if the user gave none, and only on its own workload.
  then: >-
    earlier if baseline is undefined and good is undefined and depths is undefined and changes.same_server
    and concurrency | default(earlier.workload.concurrency | default(1)) == earlier.workload.concurrency | default(1)
    and (prompts is undefined or prompts == earlier.workload.prompts)
  reference: baseline or then.tok_s or confirmed['slow-commit']
  load: concurrency or then.workload.concurrency or 1
  last_good: good or (earlier.commit if changes.commit) or history.previous_head
  spec: server.speculation
  flags: server.requested | list
  draft_flags: flags | matching('^--spec')
  eager_flags: flags | matching('^--disable-(decode-|prefill-)?cuda-graph$|^--enforce-eager$')
  slow_flags: >-
    flags | matching('^--(disable-overlap-schedule|enable-nan-detection|enable-deterministic-inference'
    ~ '|no-async-scheduling|no-kv-offload|no-op-offload|no-repack|no-cont-batching|cpu-moe|n-cpu-moe'
    ~ '|cpu-offload-gb|cache-type-[kv]|cpu-mask|cpu-range)$')
    + (['--attention-backend'] if server.requested['--attention-backend'] | default('') == 'torch_native' else [])
    + (['--flash-attn'] if server.requested['--flash-attn'] | default('') == 'off' else [])
    + (['--gpu-layers'] if gpu.gpus is defined and server.requested['--gpu-layers'] | default(99) | int(99) < 99 else [])
  other_thread_flags: flags | matching('^--(threads-batch|spec-draft-threads)$')
  threads: server.threads or server.env.OMP_NUM_THREADS | int
  wasteful_draft: spec.active and spec.depth > 2 * accept_length and drafted_per_step > 2 * accept_length
  heavy_draft: spec.method == 'draft' or load >= 16

requires:
  - that: server.running
    otherwise: >-
      No server listens on port {{ server.port }}. Start it first. If it will not start, run the
      startup_failure playbook.
  - that: reference is defined or good is defined or depths is defined
    otherwise: >-
      There is nothing to compare with: no earlier run of ours measured this server on this workload.
      Give the speed that it used to reach (--var baseline=TOK_S), or a commit at which it was fast
      (--var good=COMMIT).
  - that: good is undefined or history is defined
    otherwise: >-
      This server does not run from a git checkout of Python source, so --var good cannot be tried.
      Give the speed that it used to reach, with --var baseline=TOK_S.
  - that: good is undefined or commits is defined
    otherwise: The commits since {{ good }} could not be listed in {{ history.root }}. Check --var good.
  - that: depths is undefined or spec.active
    otherwise: This server does not speculate, so it has no draft depth to sweep. Leave out --var depths.

hypotheses:
  - id: graphs-off
    claim: CUDA graphs are off, so every step pays for launching each kernel.
    engines: [sglang, vllm]
    tier: 1
    proves_if: server.cuda_graphs == false and eager_flags
    suspect_if: server.cuda_graphs == false
    ruled_out_if: server.cuda_graphs
    because: "Decoding runs without graphs{{ ', by ' ~ eager_flags | join(' and ') if eager_flags else '' }}."
    experiment:
      - {tool: server_restart, when: eager_flags, unset: "{{ eager_flags }}"}
      - tool: server_restart
        when: not eager_flags and '--compilation-config' in flags
        unset: [--compilation-config.cudagraph_mode]
    remedy: Launch with CUDA graphs on.

  - id: graphs-miss-batch
    claim: The batch is larger than any that CUDA graphs were captured for.
    engines: [sglang, vllm]
    tier: 1
    when: server.cuda_graphs
    proves_if: load > server.cuda_graph_max_batch and server.max_running | default(load) > server.cuda_graph_max_batch
    because: Graphs cover {{ server.cuda_graph_max_batch }} requests at once, and the load is {{ load }}.
    experiment:
      - tool: server_restart
        engines: [sglang]
        set:
          "{{ '--cuda-graph-max-bs' if server.version.startswith('0.') else '--cuda-graph-max-bs-decode' }}": "{{ load }}"
      - tool: server_restart
        engines: [vllm]
        set: {--max-cudagraph-capture-size: "{{ load * (1 + spec.depth | default(0)) }}"}
    remedy: Capture graphs up to the admission limit.

  - id: admission-limit
    claim: The server admits fewer requests at once than it is sent.
    tier: 1
    proves_if: load > 1 and load > server.max_running
    because: It runs {{ server.max_running }} at once, and the load is {{ load }}.
    experiment:
      - {tool: server_restart, engines: [sglang], set: {--max-running-requests: "{{ load }}"}}
      - {tool: server_restart, engines: [vllm], set: {--max-num-seqs: "{{ load }}"}}
      - tool: server_restart
        engines: [llamacpp]
        set: {--parallel: "{{ load }}", --ctx-size: "{{ load * server.context_length }}"}
    remedy: Raise the admission limit, and the graph size or context with it.

  - id: too-many-threads
    claim: The server runs more compute threads than it has cores, and they wait for each other.
    tier: 1
    when: engine == 'llamacpp' or threads is defined
    proves_if: threads > host.cores
    because: It runs {{ threads }} threads, and may use {{ host.cores }} of the host's cores.
    experiment:
      - tool: server_restart
        engines: [llamacpp]
        set: {--threads: "{{ [1, host.spare_cores | round | int] | max }}"}
        unset: "{{ other_thread_flags }}"
      - {tool: server_restart, engines: [sglang, vllm], env: {OMP_NUM_THREADS: "{{ host.cores }}"}}
    remedy: Set the threads to the CPU allowance, less what other work takes.

  - id: launch-changed
    claim: The launch has changed since the earlier run, for the worse.
    tier: 1
    when: changes.same_server | default(false)
    suspect_if: changes.launch
    ruled_out_if: not changes.launch
    because: "Since {{ earlier.date }}: {{ changes.launch | join('; ') }}."
    experiment:
      - tool: server_restart
        when: changes.launch
        set: "{{ changes.set }}"
        unset: "{{ changes.unset }}"
        env: "{{ changes.env }}"
    remedy: Go back to the earlier launch.

  - id: debug-variables
    claim: A variable that was set for debugging slows every step.
    tier: 1
    suspect_if: host.debugging
    ruled_out_if: not host.debugging
    because: The launch sets {{ host.debugging | list | join(', ') }}.
    experiment:
      - {tool: server_restart, env: "{{ host.debugging }}"}
    remedy: Launch without it.

  - id: debug-prints
    claim: Debug prints left in the source stall the device.
    engines: [sglang, vllm]
    tier: 1
    suspect_if: prints.count > 0
    ruled_out_if: prints.count == 0
    because: "{{ prints.count }} found, the first at {{ prints.prints[0].path }}:{{ prints.prints[0].line }}."
    experiment:
      - {tool: debug_print_cleanup, when: prints.count > 0, path: "{{ server.source_root }}"}
    remedy: Remove the prints.

  - id: too-deep
    claim: Drafting this deep costs more time than the accepted tokens save.
    tier: 1
    when: spec.active
    suspect_if: wasteful_draft or depths is defined
    ruled_out_if: not wasteful_draft and depths is undefined
    because: >-
      It drafts {{ drafted_per_step | round(1) }} tokens a step, of which {{ (accept_length - 1) | round(1) }}
      are accepted.
    experiment:
      sweep:
        over: "{{ (depths or [0, 2, 4, 8] | select('lt', spec.depth) | list) | reject('eq', spec.depth) | list }}"
        label: "{{ 'depth ' ~ item if item else 'speculation off' }}"
        changes:
          - {tool: server_restart, when: item == 0, unset: "{{ draft_flags }}"}
          - tool: server_restart
            engines: [sglang]
            when: item > 0
            set:
              --speculative-num-steps: "{{ item }}"
              --speculative-eagle-topk: 1
              --speculative-num-draft-tokens: "{{ item + 1 }}"
          - tool: server_restart
            engines: [vllm]
            when: item > 0
            set: {--speculative-config.num_speculative_tokens: "{{ item }}"}
          - {tool: server_restart, engines: [llamacpp], when: item > 0, set: {--spec-draft-n-max: "{{ item }}"}}
    remedy: Pin the depth that gives the most tok/s. Accept length rises with depth, so it is no guide.

  # The first trial is the old commit itself. If that is no faster, no commit is blamed.
  - id: slow-commit
    claim: One of the commits since the last good one made the engine slower.
    engines: [sglang, vllm]
    when: history is defined
    suspect_if: commits.count > 0
    ruled_out_if: commits.count | default(0) == 0
    because: "{{ commits.count }} commits have come in since {{ last_good[:8] }}."
    experiment:
      bisect:
        over: "{{ commits.items }}"
        changes:
          - {tool: git_checkout, path: "{{ history.root }}", ref: "{{ item.parent }}"}
        fix:
          - {tool: git_revert, path: "{{ history.root }}", ids: ["{{ item.id }}"]}
    remedy: Revert that commit, and report it to its author.

  - id: slow-setting
    claim: A flag turns a fast path off, or moves work to a slower kernel or device.
    suspect_if: slow_flags
    ruled_out_if: not slow_flags
    because: The launch has {{ slow_flags | join(', ') }}.
    experiment:
      bisect:
        over: "{{ slow_flags }}"
        label: "{{ item }}"
        changes:
          - {tool: server_restart, unset: "{{ removed }}"}
        fix:
          - {tool: server_restart, unset: ["{{ item }}"]}
    remedy: Launch without that flag, if memory allows.

  - id: slow-interconnect
    claim: NCCL is told not to use the fast links between the GPUs.
    engines: [sglang, vllm]
    when: server.ranks > 1
    suspect_if: host.slow_links
    ruled_out_if: not host.slow_links
    because: The launch sets {{ host.slow_links | list | join(', ') }}.
    experiment:
      - {tool: server_restart, env: "{{ host.slow_links }}"}
    remedy: Launch without it, unless it works around a hang.

  - id: nccl-variables-lost
    claim: The launch's NCCL variables do not reach the workers.
    engines: [sglang, vllm]
    when: server.ranks > 1
    suspect_if: host.nccl_missing
    ruled_out_if: not host.nccl_missing
    because: A worker lacks the launch's {{ host.nccl_missing | join(', ') }}.
    remedy: Set them where the workers are started, and check with NCCL_DEBUG=INFO.

  - id: too-few-threads
    claim: The server leaves cores idle.
    engines: [llamacpp]
    when: gpu.gpus is undefined
    suspect_if: 2 * threads <= host.spare_cores | round
    ruled_out_if: 2 * threads > host.spare_cores | round
    because: It runs {{ threads }} threads, and {{ host.spare_cores }} cores are spare.
    experiment:
      - {tool: server_restart, set: {--threads: "{{ [host.spare_cores | round | int, 4 * threads] | min }}"}}
    remedy: Raise --threads, up to the physical cores.

  - id: speculation-does-not-pay
    claim: Drafting and verifying cost more than they save, so the server is faster without speculation.
    tier: 3
    when: spec.active
    suspect_if: accept_length < 1.5 or heavy_draft
    ruled_out_if: accept_length >= 2 and not heavy_draft
    because: Accept length is {{ accept_length | round(2) }}, with the method {{ spec.method }} and a load of {{ load }}.
    experiment:
      - {tool: server_restart, unset: "{{ draft_flags }}"}
    remedy: Leave speculation off or use a lighter draft. If accept length is low, run low_accept_length first.

  - id: slow-local-change
    claim: An uncommitted change to the engine's source made it slower.
    engines: [sglang, vllm]
    tier: 3
    when: history is defined
    suspect_if: edits.count > 0
    ruled_out_if: edits.count == 0
    because: "Changed and not committed: {{ edits.items[:8] | map(attribute='label') | join(', ') }}."
    experiment:
      bisect:
        over: "{{ edits.items }}"
        changes:
          - {tool: git_revert, path: "{{ history.root }}", ids: "{{ removed | map(attribute='id') | list }}"}
        fix:
          - {tool: git_revert, path: "{{ history.root }}", ids: ["{{ item.id }}"]}
    remedy: Take that change out, or make it cheaper.

  - id: stale-state
    claim: The running process has slowed down, and the same launch is fast when fresh.
    tier: 3
    experiment:
      - {tool: server_restart}
    remedy: Restart. If it returns, watch the server's memory and cache use over time.

  # No restart of ours can test the rest.
  - id: gpu-slowed
    claim: A GPU runs below its speed.
    last_resort: true
    when: gpu.gpus is defined
    suspect_if: gpu.faults or changes.gpus
    ruled_out_if: not gpu.faults and not changes.gpus | default([])
    because: "{{ (gpu.faults | default([]) + changes.gpus | default([])) | join('; ') }}."
    remedy: Have the host's operator check cooling, power and clock limits, the slot and the driver.

  - id: gpu-shared
    claim: Another process takes time on the server's GPU.
    last_resort: true
    when: gpu.gpus is defined
    suspect_if: gpu.others
    ruled_out_if: not gpu.others
    because: "Also on it: {{ gpu.others | join(', ') }}."
    remedy: Move that process, or the server, to another GPU.

  - id: cpu-contention
    claim: Other processes take the cores that the server computes on.
    engines: [llamacpp]
    last_resort: true
    suspect_if: host.other_load and host.spare_cores < 0.8 * [threads, host.cores] | min
    ruled_out_if: not host.other_load or host.spare_cores >= 0.8 * [threads, host.cores] | min
    because: "Only {{ host.spare_cores }} cores are spare: {{ host.other_load | join('; ') }}."
    remedy: Move the other work, or lower --threads to the spare cores.

  - id: host-busy
    claim: Other processes leave the server's schedulers too little CPU.
    engines: [sglang, vllm]
    suspect_if: host.other_load and host.spare_cores < 1
    ruled_out_if: not host.other_load or host.spare_cores >= 1
    because: "Only {{ host.spare_cores }} cores are spare: {{ host.other_load | join('; ') }}."
    remedy: Move the other work, and measure again.

  - id: other-traffic
    claim: The server is as fast as ever, and shares its time with other requests.
    last_resort: true
    suspect_if: disturbed
    ruled_out_if: not disturbed
    because: Other people's requests ran during the measurement.
    remedy: Measure again when it is quiet.

  - id: software-changed
    claim: The engine or one of its libraries was replaced by a slower version.
    last_resort: true
    when: changes.same_server | default(false)
    suspect_if: changes.software
    ruled_out_if: not changes.software
    because: "Since {{ earlier.date }}: {{ changes.software | join('; ') }}."
    remedy: Install the earlier versions in an environment of their own, and measure there.

  - id: acceptance-fell
    claim: Fewer drafted tokens are accepted than before.
    last_resort: true
    when: then.accept_length | default(1) > 1
    suspect_if: accept_length < 0.85 * then.accept_length
    ruled_out_if: accept_length >= 0.85 * then.accept_length
    because: Accept length was {{ then.accept_length }}, and is {{ accept_length }}.
    remedy: Run the low_accept_length playbook.

  - id: prefix-cache-off
    claim: The prefix cache is off, so shared prompts are computed again for every request.
    suspect_if: server.prefix_cache == false
    ruled_out_if: server.prefix_cache
    because: It is off. Our prompts avoid the cache, so this slows your traffic and not our figure.
    remedy: Turn the prefix cache on.

comparisons:
  speculation_off:
    when: compare_off and spec.active
    changes:
      - {tool: server_restart, unset: "{{ draft_flags }}"}

notes:
  - when: changes.same_server
    say: |-
      Since run {{ earlier.run }} of {{ earlier.date }}, which measured {{ earlier.tok_s }} tok/s:
      {{ changes.text }}
  - "reference: {{ reference }} tok/s, {{ 'as given' if baseline is defined else 'from the earlier run' if then is defined else 'measured without the slow commit' }}"
  - "with speculation off: {{ compared.speculation_off.tok_s | round(1) }} tok/s"
  - when: host.other_load and host.spare_cores < 1
    say: >-
      Other processes left the server {{ host.spare_cores }} cores, so these figures move with their load, and
      what they rule out is less sure.
  - when: status['slow-commit'] == 'ruled_out' and commits.count > 0
    say: >-
      The old commit is no faster, which clears those commits and nothing more. A checkout does not restore
      compiled packages, installed dependencies or the environment{{ ' (now ' ~ host.packages | list | join(', ') ~ ')'
      if host.packages | default({}) else '' }}.
  - when: outcome == 'unexplained' and not unsettled
    say: >-
      No suspect remains, and the remembered baseline does not reproduce. It may have been taken with other
      prompts, concurrency or hardware.
  - when: outcome == 'unexplained' and unsettled
    say: "The baseline was not reached, and these are still suspect: {{ unsettled | join(', ') }}."
  - when: outcome == 'healthy' and depths is defined
    say: The server reaches the baseline, so no depth was swept. Leave out --var baseline to sweep anyway.
  - when: outcome == 'healthy' and server.prefix_cache == false
    say: The prefix cache is off. Our prompts avoid it, but traffic with shared prefixes is slower for it.
  - when: server.cuda_graph_max_batch < server.max_running and load <= server.cuda_graph_max_batch
    say: >-
      Graphs cover {{ server.cuda_graph_max_batch }} requests at once, of {{ server.max_running }} admitted.
      If your load is higher, give it with --var concurrency=N.
  - when: server.ranks > 1 and server.env is defined and host is defined and host.nccl_missing is undefined
    say: >-
      Whether the NCCL variables reached the workers is unknown, since a retitled worker's environment cannot
      be read. Launch with SPT_NOENV=1 to see it.
