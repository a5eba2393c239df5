name: throughput_regression
description: A server is slower than it was, or than its GPU allows.
include: [running-server, bad-patch, stale-state]
examples: examples/throughput_regression.yaml

vars:
  baseline: {type: number, help: "The tok/s that it used to reach in decoding alone, at this concurrency."}
  good: {type: text, help: A commit of the engine's checkout at which it was fast.}
  earlier: {help: "Filled in for you: this server's baselines, from our earlier runs."}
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
  healthy_if: tok_s >= enough
  doubt_if: prefill_is_slow
  cannot_tell_if: cannot_tell

facts:
  host: {tool: host_inspect}
  gpu: {tool: gpu_inspect}
  changes: {tool: server_changes, earlier: "{{ earlier | default(none) }}", concurrency: "{{ concurrency | default(none) }}"}
  commits: {tool: git_suspects, path: "{{ history.root }}", base: "{{ last_good }}", commits_only: true}
  prints: {tool: debug_print_find, path: "{{ server.source_root }}"}
  ceiling:
    tool: speed_ceiling
    concurrency: "{{ concurrency | default(none) }}"
    context: "{{ prompt_tokens | default(none) if prompts is defined and workload else none }}"
  curve:
    tool: speed_curve
    when: has_ceiling
    concurrency: "{{ concurrency if concurrency | default(1) > 32 else none }}"
  # Short prompts can only hint at slow prefill, since a request's overhead weighs so much in them.
  long_prompt:
    tool: benchmark
    when: >-
      not slow and settings.prefill_batch | default(16) >= 16
      and prompt_tokens / ttft_s < 3 * tok_s / accept_length | default(1)
    prompt_tokens: "{{ [256, settings.context_length | default(800) // 2] | min }}"
    requests: 1
    max_tokens: 16

let:
  before: changes.baseline  # of this machine and this model
  # The earlier run is the reference only if the user gave none, and only on its own workload.
  then: >-
    before if baseline is undefined and good is undefined and depths is undefined and against is undefined
    and (prompts is undefined or prompts == before.workload.prompts)
  reference: baseline or against.tok_s or then.tok_s or confirmed['slow-commit']
  load: concurrency or then.workload.concurrency or 1
  last_good: good or (before.commit if changes.commit) or history.previous_head
  settings: server.settings
  speculates: server.speculation.active

  has_ceiling: ceiling.least_step_s is defined
  reached: tok_s / (accept_length if speculates else 1) * ceiling.least_step_s
  share: reached if load == 1 and reached <= 1  # more would show that the arithmetic is wrong
  # Under load, tok/s includes the prompts' time, which is allowed for only with our own short ones.
  sound: >-
    ceiling.sound_tok_s if load == concurrency | default(1) and (load == 1 or prompts is undefined)
    and not before.accepted | default(false)
  is_low: (tok_s < sound and not disturbed | default(false)) | default(false)
  against_the_ceiling: >-
    'It decodes ' ~ tok_s | round | int ~ ' tok/s'
    ~ (', which is ' ~ share | percent ~ ' of the ceiling' if share is defined else ' at a load of ' ~ load)
    ~ '. A sound server does at least ' ~ sound | round | int ~ ' with this model on the ' ~ ceiling.card ~ '.'
  if_low: against_the_ceiling if is_low else ''
  fault_if_low: "'fault' if is_low else 'warning'"

  # What the user gives to compare with takes the ceiling's place.
  is_given: baseline is defined or against is defined or good is defined or depths is defined
  as_before: (1 - tolerance) * reference
  enough: >-
    as_before if is_given or ceiling is undefined else [as_before | default(0), sound | default(0)] | max
  can_vouch: sound is defined and ceiling.is_tight and (load > 1 or share is defined)
  cannot_tell: not is_given and reference is undefined and not can_vouch
  # A limit proves nothing on a server that is known to be fast enough.
  fast_enough: tok_s >= enough
  slow: cannot_tell or not fast_enough | default(false)

  batch: "[load, settings.max_running | default(load)] | min"
  cliff: curve.cliff
  largest_timed: curve.batches[-1].size
  cliff_at_graphs: >-
    (cliff.kind == 'steps' and cliff.last_good <= settings.graph_max_batch
    and settings.graph_max_batch < cliff.batch) | default(false)
  cliff_at_cache: cliff.kind | default('') == 'cache'
  roomier_cache: >-
    ceiling.roomier_cache or [ceiling.cache_tokens + ceiling.spare_cache_tokens // 2, 4 * ceiling.cache_tokens] | min
  is_float32: has_ceiling and server.effective.dtype | default('') in ['float32', 'float']
  blocks_launches: has_ceiling and 'CUDA_LAUNCH_BLOCKING' in host.debugging | default({})
  shares_cores: (host.core_rivals and host.spare_cores < 0.5) | default(false)
  depth: settings.draft_depth
  threads: settings.threads
  spare_cores: "[1, host.spare_cores | round | int] | max"
  graphs_refused: >-
    server.graphs_off_because is undefined and server.requested | string
    is matching('disable-(decode-)?cuda-graph|cuda-graph.*disabled|cudagraph_mode|enforce-eager')
  has_a_cause: >-
    is_float32 or blocks_launches or shares_cores or gpu.busy_others | default([])
    or (not settings.cuda_graphs | default(true) and (graphs_refused or server.graphs_off_because is defined))
  offloading: >-
    server.requested | list | matching('^--((n-)?cpu-moe|cpu-offload-gb)$')
    + (['--gpu-layers'] if server.requested['--gpu-layers'] | default(99) | int(99) < 99 else [])
  wasteful_draft: speculates and depth > 2 * accept_length and drafted_per_step > 2 * accept_length
  heavy_draft: settings.speculation == 'draft' or load >= 16
  prefill_tok_s: long_prompt.prompt_tokens / long_prompt.ttft_s
  steps_a_second: long_prompt.tok_s / long_prompt.accept_length | default(1)
  first_token_is_late: ttft_s > 3 * then.ttft_s and ttft_s > then.ttft_s + 0.1
  prefill_is_slow: settings.prefill_batch < 16 or prefill_tok_s < 2 * steps_a_second or first_token_is_late

requires:
  - that: good is undefined or history is defined
    otherwise: >-
      This server does not run from a git checkout of Python source, so --var good cannot be tried.
      Give the speed that it used to reach, with --var baseline=TOK_S.
  - that: good is undefined or commits is defined
    otherwise: The commits since {{ good }} could not be listed in {{ history.root }}. Check --var good.
  - that: depths is undefined or speculates
    otherwise: This server does not speculate, so it has no draft depth to sweep. Leave out --var depths.

hypotheses:
  - id: graphs-off
    claim: CUDA graphs are off, so every step pays for launching each kernel.
    tier: 1
    when: settings.cuda_graphs is defined and server.graphs_off_because is undefined
    skipped_because: >-
      {{ 'The engine turned them off itself.' if server.graphs_off_because is defined
      else 'The server does not say whether it uses CUDA graphs.' }}
    proves_if: slow and not settings.cuda_graphs and graphs_refused
    gone_if: settings.cuda_graphs
    suspect_if: not settings.cuda_graphs
    ruled_out_if: settings.cuda_graphs
    because: Decoding runs without graphs{{ ', as the launch asks' if graphs_refused else '' }}. {{ if_low }}
    cleared_because: Decoding runs with CUDA graphs.
    experiment:
      - {tool: server_restart, when: graphs_refused, settings: {cuda_graphs: true}}
    remedy: Launch with CUDA graphs on.
    doctor: {proved: "{{ fault_if_low }}"}

  - id: graphs-overruled
    claim: Another setting made the engine turn CUDA graphs off.
    tier: 1
    when: server.graphs_off_because is defined
    skipped_because: The log does not say that the engine turned graphs off.
    proves_if: slow
    gone_if: settings.cuda_graphs
    because: The log says that they are off because {{ server.graphs_off_because }}. {{ if_low }}
    cleared_because: The server is fast enough without them.
    experiment:
      - tool: server_restart
        when: "'attention backend' in server.graphs_off_because | lower"
        settings: {attention_backend: triton}  # which every install has
    remedy: Launch without the setting that the log names.
    doctor: {proved: "{{ fault_if_low }}"}

  - id: graphs-miss-batch
    claim: The batch is larger than any that CUDA graphs were captured for.
    tier: 1
    when: settings.cuda_graphs | default(false)
    skipped_because: The server was not seen to use CUDA graphs.
    proves_if: (slow or cliff_at_graphs) and batch > settings.graph_max_batch
    gone_if: settings.graph_max_batch >= load
    suspect_if: cliff_at_graphs
    ruled_out_if: batch <= settings.graph_max_batch and not cliff_at_graphs
    because: >-
      Graphs cover {{ settings.graph_max_batch | counted('request') }} at once{{
      '. ' ~ cliff.evidence if cliff_at_graphs else ', and the load is ' ~ load ~ '.' }}
    cleared_because: Graphs cover {{ settings.graph_max_batch | counted('request') }} at once, and the batch is {{ batch }}.
    experiment:
      - {tool: server_restart, when: batch > settings.graph_max_batch, settings: {graph_max_batch: "{{ load }}"}}
    remedy: Capture graphs up to the admission limit.
    doctor: {suspected: fault, vars: {concurrency: "{{ largest_timed }}"}, fine: larger batches}

  - id: small-cache
    claim: The KV cache is too small for what the launch admits.
    tier: 1
    when: ceiling.cache_tokens is defined
    skipped_because: The size of the KV cache on a GPU is not known.
    proves_if: (cliff_at_cache and load >= cliff.batch) or (slow and load > 1 and ceiling.roomier_cache is defined)
    suspect_if: cliff_at_cache or ceiling.roomier_cache is defined
    ruled_out_if: not cliff_at_cache and ceiling.roomier_cache is undefined
    because: >-
      It holds {{ ceiling.cache_tokens }} tokens, for {{ settings.max_running | default('all') }} requests of up to
      {{ settings.context_length | default('any length') }}{{ ', while ' ~ ceiling.free_gb ~ ' GB are free'
      if ceiling.free_gb is defined else '' }}. {{ cliff.evidence if cliff_at_cache else '' }}
    cleared_because: It holds {{ ceiling.cache_tokens }} tokens, and no request was seen to wait for room.
    experiment:
      - tool: server_restart
        when: load > 1 and server.effective.max_total_tokens is defined
        set: {--max-total-tokens: "{{ roomier_cache }}"}
    remedy: Give the cache the memory that is free, or admit fewer and shorter requests.
    doctor:
      suspected: "{{ 'fault' if cliff_at_cache and ceiling.spare_cache_tokens > ceiling.cache_tokens else 'warning' }}"
      vars: {concurrency: "{{ largest_timed }}"}
      fine: larger batches

  - id: batch-cliff
    claim: A larger batch writes less than a smaller one.
    tier: 1
    when: curve.batches is defined and not (cliff_at_graphs or cliff_at_cache)
    skipped_because: "{{ 'A limit explains it.' if cliff is defined else 'Batches are timed only on an idle server with a known ceiling.' }}"
    suspect_if: cliff is defined
    ruled_out_if: cliff is undefined
    because: "{{ cliff.evidence }}"
    cleared_because: No batch that was timed wrote much less than a smaller one.
    remedy: Look for a setting whose limit lies between those two sizes.
    doctor:
      suspected: "{{ fault_if_low }}"
      vars: {concurrency: "{{ largest_timed }}"}
      fine: larger batches
      fine_if: largest_timed > 1 and cliff is undefined and not curve.disturbed

  - id: float32
    claim: The model runs in 32 bits, which doubles what a step reads and leaves the fast matrix units idle.
    tier: 1
    when: has_ceiling
    skipped_because: "The server has no known ceiling: {{ ceiling.why_unknown | default('it could not be worked out') }}."
    proves_if: slow and is_float32
    gone_if: not is_float32
    ruled_out_if: not is_float32
    because: Its dtype is {{ server.effective.dtype }}. {{ if_low }}
    cleared_because: Its dtype is not float32.
    experiment:
      - {tool: server_restart, set: {--dtype: auto}}
    remedy: Launch in 16 bits, unless you need the precision.
    doctor: {proved: "{{ fault_if_low }}"}

  - id: admission-limit
    claim: The server admits fewer requests at once than it is sent.
    tier: 1
    proves_if: slow and load > 1 and load > settings.max_running
    gone_if: settings.max_running >= load
    ruled_out_if: load == 1 or load <= settings.max_running
    because: It runs {{ settings.max_running }} at once, and the load is {{ load }}.
    cleared_because: It admits {{ settings.max_running | default('at least 1') }} at once, and the load is {{ load }}.
    experiment:
      - {tool: server_restart, settings: {max_running: "{{ load }}"}}
    remedy: Raise the admission limit, and the graph size or context with it.

  - id: too-many-threads
    claim: The server runs more compute threads than it has cores, and they wait for each other.
    tier: 1
    when: threads is defined
    skipped_because: The launch sets no number of threads.
    proves_if: slow and threads > host.cores
    gone_if: threads <= host.cores
    ruled_out_if: threads <= host.cores
    because: &threads It runs {{ threads | counted('thread') }}, and may use {{ host.cores }} of the host's cores.
    cleared_because: *threads
    experiment:
      - {tool: server_restart, settings: {threads: "{{ spare_cores }}"}}
    remedy: Set the threads to the CPU allowance, less what other work takes.
    doctor: {proved: "{{ fault_if_low if has_ceiling else 'fault' }}"}  # beside a GPU they have little to do

  - id: cores-shared
    claim: The server is pinned to cores that another process keeps busy.
    tier: 1
    when: host.core_rivals is defined
    skipped_because: The host's processes could not be read.
    proves_if: slow and shares_cores
    ruled_out_if: not shares_cores
    because: "It may use {{ host.cores | counted('core') }}, and there {{ host.core_rivals[:3] | join('; ') }}. {{ if_low }}"
    cleared_because: No process that is pinned beside it leaves it short of CPU.
    remedy: Pin that process, or the server, to other cores.
    doctor: {proved: "{{ fault_if_low }}"}

  # A neighbour that only holds memory takes no time.
  - id: gpu-shared
    claim: Another process takes time on the server's GPU.
    tier: 1
    when: gpu.gpus is defined
    skipped_because: &no_gpu nvidia-smi shows no GPU that we can read.
    proves_if: slow and gpu.busy_others
    suspect_if: gpu.busy_others
    ruled_out_if: not gpu.busy_others
    because: "Also computing on it: {{ gpu.busy_others | join(', ') }}. {{ if_low }}"
    cleared_because: "{{ 'The other processes on it are idle.' if gpu.others else 'No other process is on it.' }}"
    remedy: Move that process, or the server, to another GPU.
    doctor: {proved: "{{ fault_if_low }}"}

  # tok/s leaves prefill out, so no trial here could show a gain.
  - id: slow-prefill
    claim: Decoding is as fast as it was, but prompts are read slowly, so first tokens come late.
    tier: 1
    when: not slow
    skipped_because: It is looked at only once decoding is known to reach the reference.
    proves_if: settings.prefill_batch < 16
    suspect_if: prefill_is_slow
    ruled_out_if: not prefill_is_slow | default(false)
    because: >-
      {{ 'Its prefill batch is only ' ~ settings.prefill_batch if settings.prefill_batch | default(16) < 16
      else 'The first token takes ' ~ ttft_s ~ ' s, and took ' ~ then.ttft_s if first_token_is_late | default(false)
      else 'It reads ' ~ prefill_tok_s | int ~ ' prompt tokens a second, and writes ' ~ long_prompt.tok_s | int }}.
    cleared_because: >-
      {{ 'The first token of a ' ~ prompt_tokens ~ '-token prompt comes after ' ~ ttft_s ~ ' s' if ttft_s is defined
      else 'The first token could not be timed, and nothing else points to slow prefill' }}.
    remedy: Run the high_latency playbook, which measures the first token.

  - id: debug-variables
    claim: A variable that was set for debugging slows every step.
    tier: 1
    proves_if: slow and blocks_launches
    suspect_if: host.debugging
    ruled_out_if: not host.debugging
    because: The launch sets {{ host.debugging | list | join(', ') }}. {{ if_low }}
    cleared_because: The launch sets no variable that is known to slow it.
    experiment:
      - {tool: server_restart, env: "{{ host.debugging }}"}
    remedy: Launch without it.
    doctor: {proved: "{{ fault_if_low }}", suspected: warning}

  - id: debug-prints
    claim: Debug prints left in the source stall the device.
    tier: 1
    when: server.source_root is defined
    skipped_because: The engine has no Python source that we can read.
    suspect_if: prints.count > 0
    ruled_out_if: prints.count == 0
    because: "{{ prints.count }} found, the first at {{ prints.prints[0].path }}:{{ prints.prints[0].line }}."
    cleared_because: No debug print was found in the source.
    experiment:
      - {tool: debug_print_cleanup, when: prints.count > 0, path: "{{ server.source_root }}"}
    remedy: Remove the prints.

  - id: too-deep
    claim: Drafting this deep costs more time than the accepted tokens save.
    tier: 1
    when: speculates
    skipped_because: &no_speculation The server does not speculate.
    suspect_if: wasteful_draft or depths is defined
    ruled_out_if: not wasteful_draft and depths is undefined
    because: &drafting >-
      It drafts {{ drafted_per_step | round(1) }} tokens a step, of which {{ (accept_length - 1) | round(1) }}
      are accepted.
    cleared_because: *drafting
    experiment:
      sweep:
        over: "{{ (depths or [0, 2, 4, 8] | select('lt', depth) | list) | reject('eq', depth) | list }}"
        label: "{{ 'depth ' ~ item if item else 'speculation off' }}"
        changes:
          - {tool: server_restart, when: item == 0, settings: {speculation: "off"}}
          - {tool: server_restart, when: item > 0, settings: {draft_depth: "{{ item }}"}}
    remedy: Pin the depth that gives the most tok/s. Accept length rises with depth, so it is no guide.

  # The first trial is the old commit itself. If that is no faster, no commit is blamed.
  - id: slow-commit
    claim: One of the commits since the last good one made the engine slower.
    when: history is defined
    skipped_because: The engine does not run from a git checkout.
    suspect_if: commits.count > 0
    ruled_out_if: commits.count | default(0) == 0
    because: "{{ commits.count | counted('commit') }} came in since {{ last_good[:8] }}."
    cleared_because: "{{ 'No commit has come in since ' ~ last_good[:8] if commits is defined else 'No earlier good commit is known' }}."
    experiment:
      bisect:
        over: "{{ commits.items }}"
        changes:
          - {tool: git_checkout, path: "{{ history.root }}", ref: "{{ item.parent }}"}
        fix:
          - {tool: git_revert, path: "{{ history.root }}", ids: ["{{ item.id }}"]}
    remedy: Revert that commit, and report it to its author.

  # The search never touches what decides the memory that a server needs.
  - id: weights-offloaded
    claim: A part of the weights is kept in the host's memory, and not on the GPU.
    when: gpu.gpus is defined
    skipped_because: *no_gpu
    suspect_if: offloading
    ruled_out_if: not offloading
    because: The launch has {{ offloading | join(', ') }}.
    cleared_because: The launch keeps no weights off the GPU.
    experiment:
      - {tool: server_restart, unset: "{{ offloading }}"}
    remedy: Launch without that flag, if the GPU has room.

  - id: slow-interconnect
    claim: NCCL is told not to use the fast links between the GPUs.
    when: server.ranks | default(1) > 1
    skipped_because: &one_rank The server was not seen to have more than one rank.
    suspect_if: host.slow_links
    ruled_out_if: not host.slow_links
    because: The launch sets {{ host.slow_links | list | join(', ') }}.
    cleared_because: No NCCL variable of the launch turns a fast link off.
    experiment:
      - {tool: server_restart, env: "{{ host.slow_links }}"}
    remedy: Launch without it, unless it works around a hang.

  - id: nccl-variables-lost
    claim: The launch's NCCL variables do not reach the workers.
    when: server.ranks | default(1) > 1
    skipped_because: *one_rank
    suspect_if: host.nccl_missing
    ruled_out_if: not host.nccl_missing
    because: A worker lacks the launch's {{ host.nccl_missing | join(', ') }}.
    cleared_because: Every worker has the launch's NCCL variables.
    remedy: Set them where the workers are started, and check with NCCL_DEBUG=INFO.

  - id: too-few-threads
    claim: The server leaves cores idle.
    engines: [llamacpp]
    when: gpu.gpus is undefined
    skipped_because: The host has a GPU, and more threads are tried only where there is none.
    suspect_if: 2 * threads <= host.spare_cores | round
    ruled_out_if: 2 * threads > host.spare_cores | round
    because: &idle_cores It runs {{ threads | counted('thread') }}, and has {{ host.spare_cores | counted('core') }} to spare.
    cleared_because: *idle_cores
    experiment:
      - {tool: server_restart, settings: {threads: "{{ [spare_cores, 4 * threads] | min }}"}}
    remedy: Raise the threads, up to the physical cores.

  - id: speculation-does-not-pay
    claim: Drafting and verifying cost more than they save, so the server is faster without speculation.
    tier: 3
    when: speculates
    skipped_because: *no_speculation
    suspect_if: accept_length < 1.5 or heavy_draft
    ruled_out_if: accept_length >= 2 and not heavy_draft
    because: &acceptance >-
      Accept length is {{ accept_length | round(2) }}, with the method {{ settings.speculation }} and a load of {{ load }}.
    cleared_because: *acceptance
    experiment:
      - {tool: server_restart, settings: {speculation: "off"}}
    remedy: Leave speculation off or use a lighter draft. If accept length is low, run low_accept_length first.

  # A graph hides its functions, so they are looked for in a prefill.
  - id: slow-function
    claim: A function that a local edit touched takes much of a step's time.
    when: has_ceiling and engine in ['sglang', 'vllm'] and not has_a_cause
    skipped_because: "{{ 'Another finding explains it.' if has_a_cause else 'A profile takes SGLang or vLLM on a known GPU.' }}"
    observe:
      changes:
        - {tool: server_restart, settings: {profiler: true}}
      facts:
        decoding: {tool: speed_profile}
        reading: {tool: speed_profile, stage: prefill, when: patches.count | default(0) > 0}
    suspect_if: reading.edited | default([]) if decoding is defined else patches.count > 0
    ruled_out_if: decoding.profile is defined and not reading.edited | default([])
    because: >-
      {{ 'The source has local edits, which a profile can weigh.' if decoding is undefined else
      reading.edited[0].function ~ ' in ' ~ reading.edited[0].path ~ ' begins ' ~ reading.edited[0].gpu_share | percent
      ~ " of a prefill's work on the GPU" ~ (', and waits for the GPU. ' if reading.edited[0].syncs else '. ') ~ decoding.summary }}
    cleared_because: "{{ decoding.summary }} No function that a local edit touched stands out in a prefill."
    experiment:
      - {tool: git_revert, path: "{{ history.root }}", ids: ["{{ reading.edited[0].suspect }}"]}
    remedy: |-
      Take this out, or make it cheaper:
      {{ reading.edited[0].diff }}

  - id: slow-local-change
    adapts: bad-patch
    claim: An uncommitted change to the engine's source made it slower.
    tier: 3
    remedy: Take that change out, or make it cheaper.

  # A lead, and never a cause, so that the search goes on.
  - id: far-from-ceiling
    claim: Decoding is far slower than the GPU allows.
    tier: 3
    when: sound is defined and not (is_low and has_a_cause)
    skipped_because: "{{ 'Another finding explains it.' if sound is defined else 'It is not known what a sound server would do here.' }}"
    suspect_if: is_low
    ruled_out_if: tok_s >= sound
    because: "{{ against_the_ceiling }}"
    cleared_because: "{{ against_the_ceiling }}"
    remedy: Search the launch and the source for the cause. If there is none, give a profiler's trace to `orchestrator explain`.
    doctor:
      suspected: "{{ 'fault' if tok_s < sound / 2 else 'warning' }}"
      fine: decoding against the GPU's ceiling
      fine_if: can_vouch and tok_s >= sound

  # No restart of ours can test the rest.
  - id: gpu-slowed
    claim: A GPU runs below its speed.
    last_resort: true
    when: gpu.gpus is defined
    skipped_because: *no_gpu
    suspect_if: gpu.faults or changes.gpus
    ruled_out_if: not gpu.faults and not changes.gpus | default([])
    because: "{{ (gpu.faults | default([]) + changes.gpus | default([])) | join('; ') }}."
    cleared_because: No card was seen throttled, or changed since an earlier run.
    remedy: Have the host's operator check cooling, power and clock limits, the slot and the driver.

  - id: cpu-contention
    claim: Other processes take the cores that the server computes on.
    engines: [llamacpp]
    last_resort: true
    suspect_if: host.other_load and host.spare_cores < 0.8 * [threads, host.cores] | min
    ruled_out_if: not host.other_load or host.spare_cores >= 0.8 * [threads, host.cores] | min
    because: "The host has only {{ host.spare_cores | counted('core') }} to spare: {{ host.other_load | join('; ') }}."
    cleared_because: &spare The host has {{ host.spare_cores | counted('core') }} to spare.
    remedy: Move the other work, or lower the threads to the spare cores.

  - id: host-busy
    claim: Other processes leave the server's schedulers too little CPU.
    engines: [sglang, vllm]
    suspect_if: host.other_load and host.spare_cores < 1
    ruled_out_if: not host.other_load or host.spare_cores >= 1
    because: "The host has only {{ host.spare_cores | counted('core') }} to spare: {{ host.other_load | join('; ') }}."
    cleared_because: *spare
    remedy: Move the other work, and measure again.

  - id: other-traffic
    claim: The server is as fast as ever, and shares its time with other requests.
    last_resort: true
    suspect_if: disturbed
    ruled_out_if: not disturbed
    because: Other people's requests ran during the measurement.
    cleared_because: No other request was seen during the measurement.
    remedy: Measure again when it is quiet.

  - id: software-changed
    claim: The engine or one of its libraries was replaced by a slower version.
    last_resort: true
    when: before is defined
    skipped_because: No earlier run of ours saw this server.
    suspect_if: changes.software
    ruled_out_if: not changes.software
    because: "Since {{ before.date }}: {{ changes.software | join('; ') }}."
    cleared_because: The engine and its libraries have the versions of {{ before.date }}.
    remedy: Install the earlier versions in an environment of their own, and measure there.

  - id: acceptance-fell
    claim: Fewer drafted tokens are accepted than before.
    last_resort: true
    when: then.accept_length | default(1) > 1
    skipped_because: The reference is not an earlier run of ours that measured an accept length.
    suspect_if: accept_length < 0.85 * then.accept_length
    ruled_out_if: accept_length >= 0.85 * then.accept_length
    because: &then_and_now Accept length was {{ then.accept_length }}, and is {{ accept_length }}.
    cleared_because: *then_and_now
    remedy: Run the low_accept_length playbook.

  - id: prefix-cache-off
    claim: The prefix cache is off, so shared prompts are computed again for every request.
    suspect_if: settings.prefix_cache == false
    ruled_out_if: settings.prefix_cache
    because: It is off. Our prompts avoid the cache, so this slows your traffic and not our figure.
    cleared_because: The prefix cache is on.
    remedy: Turn the prefix cache on.

search:
  likeliest: [slow-setting]
  earlier: "{{ earlier }}"

comparisons:
  speculation_off:
    when: compare_off and speculates
    changes:
      - {tool: server_restart, settings: {speculation: "off"}}

notes:
  - when: before is defined
    say: |-
      Since run {{ before.run }} of {{ before.date }}, which measured {{ before.tok_s }} tok/s:
      {{ changes.text }}
  - "reference: {{ reference }} tok/s, {{ 'as given' if baseline is defined else 'measured on the reference' if against.tok_s is defined else 'from the earlier run' if then is defined else 'measured without the slow commit' }}"
  - when: share is defined
    say: >-
      ceiling: a step reads {{ ceiling.step_gb | round(2) }} GB, which takes the {{ ceiling.card }} at least
      {{ (1000 * ceiling.least_step_s) | round(2) }} ms. As found it took
      {{ (1000 * ceiling.least_step_s / share) | round(2) }} ms, which is {{ share | percent }} of the ceiling{{
      '. Now it reaches ' ~ now.share | percent if outcome in ['fixed', 'improved'] and now.share is defined else '' }}.
  - when: now.is_low and outcome in ['unexplained', 'improved']
    say: >-
      {{ now.against_the_ceiling }} The rest of the time goes to something that no trial took away. To see
      what, take a trace with the engine's profiler, and give it to `orchestrator explain`.
  - when: cannot_tell and not is_low and outcome != 'fixed'
    say: >-
      {{ 'There is no ceiling, since ' ~ ceiling.why_unknown if ceiling.why_unknown is defined
      else 'The ceiling does not say how fast a sound server of this kind is' }}, and no earlier run of ours measured it.
      Give the speed that it used to reach (--var baseline=TOK_S), a commit at which it was fast
      (--var good=COMMIT), or a server that is fast (--against PORT).
  - when: cliff is defined and load < cliff.batch
    say: "{{ cliff.evidence }} To test that, give --var concurrency={{ largest_timed }}."
  - when: outcome in ['fixed', 'improved'] and now.ttft_s > 1.25 * (trials_as_found | map(attribute='ttft_s') | select | max) + 0.01
    say: "The gain has a price: the first token took {{ ttft_s | round(3) }} s, and now takes {{ now.ttft_s | round(3) }} s."
  - when: load == 1
    say: These figures, like any reference, are decoding alone. For the wait before the first token, run high_latency.
  - when: load > 1
    say: >-
      These figures, like any reference, are tokens written by all requests together. For the wait before the
      first token, run high_latency.
  - when: prefill_is_slow
    say: Prefill looks slow, so the server does not count as healthy by its tok/s alone.
  - "with speculation off: {{ compared.speculation_off.tok_s | round(1) }} tok/s"
  - when: host.other_load and host.spare_cores < 1
    say: >-
      Other processes left the server {{ host.spare_cores | counted('core') }}, so these figures move with their load, and
      what they rule out is less sure.
  - when: status['slow-commit'] == 'ruled_out' and commits.count > 0
    say: >-
      The old commit is no faster, which clears those commits and nothing more. A checkout does not restore
      compiled packages, installed dependencies or the environment{{ ' (now ' ~ host.packages | list | join(', ') ~ ')'
      if host.packages | default({}) else '' }}.
  - when: outcome == 'unexplained' and not too_close_to_tell and not unsettled and (is_given or reference is defined)
    say: >-
      No suspect remains, and the remembered baseline does not reproduce. It may have been taken with other
      prompts, concurrency or hardware.
  - when: outcome == 'unexplained' and not too_close_to_tell and unsettled and (is_given or reference is defined)
    say: "The baseline was not reached, and these are still suspect: {{ unsettled | join(', ') }}."
  - when: outcome == 'healthy' and depths is defined
    say: The server reaches the baseline, so no depth was swept. Leave out --var baseline to sweep anyway.
  - when: outcome == 'healthy' and settings.prefix_cache == false
    say: The prefix cache is off. Our prompts avoid it, but traffic with shared prefixes is slower for it.
  - when: settings.graph_max_batch < settings.max_running and load <= settings.graph_max_batch
    say: >-
      Graphs cover {{ settings.graph_max_batch | counted('request') }} at once, of {{ settings.max_running }} admitted.
      If your load is higher, give it with --var concurrency=N.
  - when: server.ranks > 1 and server.env is defined and host is defined and host.nccl_missing is undefined
    say: >-
      Whether the NCCL variables reached the workers is unknown, since a retitled worker's environment cannot
      be read. Launch with SPT_NOENV=1 to see it.
