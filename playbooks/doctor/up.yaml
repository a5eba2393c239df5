name: up
description: What `doctor` says of a server that answers, beside what the other playbooks say.

# The check-up fills these in.
vars:
  by_url: {default: false, help: There is no login.}
  accept_speed: {default: false, help: The user takes today's speed as the baseline.}
  only_scores: {default: false, help: The server embeds or reranks.}
  speed: {type: number, help: The best tok/s that was measured.}
  is_slower: {type: flag, help: That is under the baseline by more than noise.}
  turn_end: {type: text, help: The token that ends a turn in the model's template.}
  harmful_defaults: {type: text, help: Sampling defaults that no model is meant to run at.}
  overrides: {help: "Each setting that the engine overrode, with both values."}
  healthy: {help: "By playbook, whether its symptom is absent."}
  found: {help: "By playbook, the severities of its findings."}

symptom:
  measure: {tool: server_inspect}
  healthy_if: running

facts:
  server: {tool: server_inspect}
  log: {tool: crash_diagnose}
  host: {tool: host_inspect}
  gpu: {tool: gpu_inspect}
  model: {tool: model_inspect, path: "{{ server.model_path }}"}
  changes: {tool: server_changes}
  latency: {tool: latency}
  answers: {tool: answers}
  benchmark: {tool: benchmark}
  itself: {tool: self_check}

let:
  live: latency.live
  window: "'In ' ~ live.seconds ~ ' s'"
  first_tokens_slowed: live.mean_ttft_s > [1, 3 * live.earlier_ttft_s] | max
  then: changes.baseline
  changed: >-
    changes.launch | default([]) + changes.software | default([]) + changes.commit | default([])
    + changes.gpus | default([])
  since: "'Since ' ~ then.date ~ ': ' ~ changed[:6] | join('; ') ~ '.' if changed else ''"
  speeds: "'It decodes ' ~ speed ~ ' tok/s, and did ' ~ then.tok_s ~ ' on ' ~ then.date ~ '.'"
  # Where it may use only some cores, it is not known which ones the other processes take.
  has_cores_to_itself: >-
    host.cores >= host.host_cores and host.spare_cores >= [server.threads | default(1), 0.75 * host.cores] | max
  competing: gpu.busy_others | default([]) + ([] if has_cores_to_itself | default(false) else host.other_load)
  threads_wait: server.threads > host.cores
  # What could make a sound server slower.
  excuse: >-
    'A URL does not show whether it is the same machine, or what else runs there.' if by_url
    else 'What else runs on its machine could not be seen.' if host is undefined
    else 'Meanwhile ' ~ competing | join('; ') ~ '.' if competing else ''
  errors: ([log.error] if log.error is defined else []) + log.survived | default([])
  cache_ran_out: >-
    (errors + log.warnings | default([])) | map(attribute='line') | list
    | matching('(?i)context size has been exceeded|space in the KV cache')
  on_the_cpu: log.warnings | selectattr('cause', 'eq', 'cpu-fallback') | list
  not_in_force: log.warnings | selectattr('cause', 'eq', 'setting-ignored') | list
  other_warnings: log.warnings | rejectattr('cause', 'in', ['cpu-fallback', 'setting-ignored']) | list
  context: server.context_length
  is_divided: context < server.total_context | default(0)
  # llama-server stops at these whatever the file says.
  stops_anyway: >-
    model.path.endswith('.gguf')
    and turn_end is matching('^(<\\|(im_end|eot_id|end|return|endoftext)\\|>|<end_of_(turn|utterance)>)$')
  all_checks_pass: not answers.failed | default([])

hypotheses:
  # A playbook's symptom is there, and none of its hypotheses says why.
  - id: wrong-replies
    claim: Some replies are wrong.
    # An unparsed tool call or thought is a warning of its own, and explains no other failure.
    proves_if: >-
      answers.failed | reject('in', ['tool_parser', 'reasoning']) | list and 'fault' not in found.wrong_output
      or not healthy.wrong_output and not found.wrong_output
    because: "{{ answers.summary }}"
    doctor: {playbook: wrong_output}

  - id: low-accept-length
    claim: Few of the draft's tokens are accepted.
    # Our prompts give nothing to find to a method that looks text up.
    when: server.speculation.method | default('') not in ['ngram', 'suffix']
    proves_if: server.speculation.active and not healthy.low_accept_length and 'fault' not in found.low_accept_length
    because: Accept length is {{ benchmark.accept_length | round(2) }}, where 1 is none accepted.
    doctor:
      proved: "{{ 'fault' if benchmark.accept_length < 1.5 else 'warning' }}"
      playbook: low_accept_length

  # From a short look at other people's requests. Queues and a full cache are high_latency's.
  - id: requests-fail
    claim: The server is failing requests.
    proves_if: live.errors > 0
    because: "{{ window }}, {{ live.errors }} ended with a server error."
    remedy: Save one that fails, and give it to `orchestrator run failing_check --var request=FILE`.
    doctor:
      proved: "{{ 'fault' if live.errors > 1 else 'warning' }}"
    examples:
      - {given: {latency.live: {seconds: 5, errors: 2}}, status: proved, says: "In 5 s, 2 ended"}

  - id: cold-prefix-cache
    claim: The prefix cache hardly helps this traffic.
    when: not only_scores and server.prefix_cache | default(true)
    proves_if: live.requests >= 5 and live.prompt_tokens >= 200 * live.requests and live.cached_share < 0.15
    because: "{{ window }}, it held {{ live.cached_share | percent }} of {{ live.prompt_tokens }} tokens."
    remedy: If the prompts should share a beginning, add --var prompts=FILE to see where they part.
    doctor: {proved: warning, playbook: high_latency}

  - id: slow-first-tokens
    claim: First tokens are slow to come.
    proves_if: live.mean_ttft_s > 5 or first_tokens_slowed
    because: >-
      {{ window }}, they took {{ live.mean_ttft_s | round(1) }} s on average{{
      ', against ' ~ live.earlier_ttft_s | round(3) ~ ' s before' if live.earlier_ttft_s | default(0) else '' }}.
    doctor: {proved: warning, playbook: high_latency}
    examples:
      - {given: {latency.live: {seconds: 5, mean_ttft_s: 2, earlier_ttft_s: 0.1}}, status: proved, says: against 0.1 s}
      - {given: {latency.live: {mean_ttft_s: 0.9, earlier_ttft_s: 0.1}}, status: ruled_out}

  - id: acceptance-falling
    claim: Fewer of the draft's tokens are accepted than before.
    proves_if: live.accept_length and live.accept_length < 0.8 * live.earlier_accept_length
    because: >-
      {{ window }}, accept length was {{ live.accept_length | round(2) }}, against
      {{ live.earlier_accept_length | round(2) }} earlier.
    doctor: {proved: warning, playbook: low_accept_length}
    examples:
      - {given: {latency.live: {seconds: 5, accept_length: 2, earlier_accept_length: 3}}, status: proved, says: against 3}

  # Against the baseline: the best that this model has done on this machine.
  - id: slower-than-before
    claim: The server is slower than it was.
    proves_if: is_slower and not accept_speed
    because: "{{ speeds }} {{ since }} {{ excuse }}"
    remedy: If that is meant, run `orchestrator doctor` with --accept-speed.
    doctor:
      proved: "{{ 'fault' if speed < then.tok_s * 2 / 3 and not excuse else 'warning' }}"
      playbook: throughput_regression
      vars: {baseline: "{{ then.tok_s }}"}
      fine: decoding ({{ speed | round | int }} tok/s, was {{ then.tok_s | round | int }})
      fine_if: speed and then.tok_s and not (is_slower or by_url or threads_wait | default(false))

  - id: speed-accepted
    claim: This slower speed is now the baseline.
    proves_if: is_slower and accept_speed
    because: "{{ speeds }} {{ since }}"
    doctor: {proved: note}

  - id: changed-since-baseline
    claim: The server has changed since its baseline was taken.
    proves_if: then and changed and not is_slower
    because: "{{ since }}"
    doctor: {proved: note}

  # From the log, the settings, the model's files and the host.
  - id: crashed-before
    claim: An error ended the server before its latest start.
    proves_if: log.earlier_error is defined
    because: "{{ log.earlier_error.line.strip()[:200] }}"
    remedy: "{{ log.earlier_error.remedy }}"
    doctor: {proved: warning}

  - id: errors-in-log
    claim: The server has logged errors since it started.
    proves_if: errors
    because: >-
      {{ errors[0].line.strip()[:200] }}
      {{ 'There are ' ~ (errors | length - 1) ~ ' other kinds.' if errors | length > 1 else '' }}
    remedy: "{{ errors[0].remedy }}"
    doctor: {proved: warning}
    examples:
      - {given: {log.survived: [{line: One.}, {line: Two.}, {line: Three.}]}, status: proved, says: One. There are 2 other}
      - {given: {log.survived: []}, status: ruled_out}

  - id: runs-on-cpu
    claim: "{{ 'The launch asks for GPU layers, and' if on_the_cpu[0].setting | default('') else 'No GPU is used, and' }} all runs on the CPU."
    proves_if: on_the_cpu
    because: "Its log says: {{ on_the_cpu[0].line[:200] }}"
    remedy: "{{ on_the_cpu[0].remedy }}"
    doctor: {proved: "{{ on_the_cpu[0].severity }}"}
    examples:
      - {given: {log.warnings: [{cause: cpu-fallback, line: No GPU.}]}, status: proved, says: No GPU.}
      - {given: {log.warnings: []}, status: ruled_out}

  - id: setting-ignored
    claim: The engine ignores something that the launch asks for.
    proves_if: not_in_force
    because: "Its log says: {{ not_in_force[:3] | map(attribute='line') | join(' ') }}"
    remedy: "{{ not_in_force[0].remedy }}"
    examples:
      - {given: {log.warnings: [{cause: setting-ignored, line: It is off.}]}, status: proved, says: It is off.}
      - {given: {log.warnings: [{cause: warning, line: Odd.}]}, status: ruled_out}
    doctor: {proved: fault}

  - id: warnings-in-log
    claim: The engine has logged a warning that is not a routine one.
    proves_if: other_warnings
    because: >-
      {{ other_warnings[0].line[:200] }}
      {{ 'It came ' ~ other_warnings[0].times ~ ' times.' if other_warnings[0].times > 1 else '' }}
      {{ 'Other kinds: ' ~ (other_warnings | length - 1) ~ '.' if other_warnings | length > 1 else '' }}
    remedy: "{{ other_warnings[0].remedy }}"
    doctor: {proved: "{{ other_warnings[0].severity }}"}
    examples:
      - {given: {log.warnings: [{cause: warning, line: Odd., times: 4}]}, status: proved, says: It came 4 times.}
      - {given: {log.warnings: [{cause: cpu-fallback}]}, status: ruled_out}

  - id: settings-overridden
    claim: The engine has overridden a setting of the launch.
    proves_if: overrides
    because: "{{ overrides[:4] | join('; ') }}."
    doctor: {proved: note}

  - id: small-context
    claim: Each request has little context.
    when: not only_scores
    proves_if: context and context < (1024 if is_divided else 512)
    because: >-
      A prompt and its reply must fit in {{ context }} tokens.
      {{ 'That is ' ~ server.total_context ~ ' divided among ' ~ server.max_running | default(1) ~ ' slots.' if is_divided else '' }}
    remedy: Launch with a context of the slots times the length that a request needs.
    doctor:
      proved: "{{ 'note' if context >= 512 else 'fault' if is_divided else 'warning' }}"
      playbook: "{{ 'long_context_recall' if is_divided else '' }}"
    examples:
      - {given: {server: {context_length: 512, total_context: 2048, max_running: 4}}, status: proved, says: among 4 slots}
      - {given: {server.context_length: 512}, status: ruled_out}

  - id: model-files-damaged
    claim: The model's files are damaged, so the server will not start again.
    proves_if: model.damage
    because: "{{ model.damage[:3] | join('; ') }}"
    remedy: Download the model again before the next restart.
    doctor:
      fine: sizes of the model's files
      fine_if: model.tensor_count and not model.damage

  - id: odd-stop-token
    claim: The token that ends a turn is not among the model's stop tokens.
    # Replies say more than the settings that bear on them, and some servers give none.
    when: answers is undefined and not only_scores
    proves_if: model.stop_tokens and turn_end not in model.stop_tokens and not stops_anyway
    because: The template ends a turn with {{ turn_end }}, and the files name {{ model.stop_tokens | join(', ') }}.
    doctor: {proved: warning, playbook: wrong_output}
    examples:
      - {given: {turn_end: <|im_end|>, model: {path: m, stop_tokens: [</s>]}}, status: proved}
      - {given: {turn_end: <|im_end|>, model: {path: m.gguf, stop_tokens: [</s>]}}, status: ruled_out}

  # Easy questions and a short prompt can pass under settings that spoil harder and longer ones.
  - id: odd-sampling-defaults
    claim: The server's sampling defaults are far from any that a model is tuned for.
    when: all_checks_pass
    proves_if: harmful_defaults is defined
    because: They are {{ harmful_defaults }}.
    remedy: Take that out of the launch, or out of the model's generation config.
    doctor:
      proved: warning
      playbook: "{{ 'wrong_output' if answers is undefined else '' }}"
      fine: sampling defaults

  - id: rope-overridden
    claim: The launch overrides RoPE, which may show only in long prompts.
    when: all_checks_pass
    proves_if: answers.overrides.rope is defined and answers.evidence.long is defined
    because: It has {{ answers.overrides.rope.words }}. {{ answers.evidence.long }} Nothing longer was tried.
    doctor: {proved: note, playbook: long_context_recall}

  - id: rope-may-spoil-answers
    claim: The launch overrides RoPE, and easy questions do not get the expected answers.
    when: answers.evidence.template is defined  # it is checked once the questions have been asked
    proves_if: answers.overrides.rope is defined and answers.evidence.right is undefined
    because: It has {{ answers.overrides.rope.words }}.
    remedy: To test it, give `orchestrator run wrong_output` questions of your own (--var prompts=FILE).
    doctor: {proved: warning}
    examples:
      - {given: {answers: {overrides: {rope: {words: --rope-scale 9}}, evidence: {template: It is whole.}}}, status: proved}
      - {given: {answers: {overrides: {rope: {words: --rope-scale 9}}, evidence: {template: It is whole., right: 4 of 4.}}}, status: ruled_out}

  - id: gpu-trouble
    claim: A GPU is not working as it should.
    proves_if: gpu.faults or gpu.error
    because: "{{ (gpu.faults | join('; ') if gpu.faults | default([]) else gpu.error)[:300] }}"
    remedy: Have the host's operator check cooling, power and clock limits, the slot and the driver.
    doctor: {proved: warning}
    examples:
      - {given: {gpu.error: The driver is gone.}, status: proved, says: The driver is gone.}

  - id: streams-in-lumps
    claim: Streamed replies arrive in lumps, so the first token is late.
    proves_if: "'lumps' in itself.failed"
    because: "{{ itself.evidence.lumps }}"
    remedy: >-
      Turn buffering and compression off in any proxy on the way (in nginx, `proxy_buffering off`).
      To be sure of the proxy, examine the server itself, with this URL as --via.
    doctor: {fine: streaming}
    examples:
      - {given: {itself: {failed: [lumps], evidence: {lumps: One lump.}}}, status: proved}

  # What an engine does by default, or as it was told, is a note until something shows harm.
  - id: slots-share-one-cache
    claim: The slots share one cache, and each is promised all of it.
    when: not only_scores
    proves_if: server.total_context < context * server.max_running
    because: >-
      {{ server.max_running }} requests of up to {{ context }} tokens have {{ server.total_context }} between them.
      {{ 'The log says: ' ~ cache_ran_out[0][:200] if cache_ran_out else 'Long ones that come together would fail.' }}
    remedy: Give the number of slots, so that each has a context of its own.
    doctor:
      proved: "{{ 'fault' if cache_ran_out else 'note' }}"
      playbook: "{{ 'inconsistency' if cache_ran_out else '' }}"
      vars: {fill_cache: "true"}
    examples:
      - {given: {server: {context_length: 512, total_context: 512, max_running: 4}}, status: proved, says: would fail}
      - {given: {server: {context_length: 512, total_context: 2048, max_running: 4}}, status: ruled_out}

  - id: memory-grows
    claim: The server's memory grows with each new prompt.
    proves_if: itself.grows_mib is defined and '--cache-ram' not in server.requested
    because: Each of our short prompts added {{ itself.grows_mib }} MiB or more.
    remedy: >-
      {{ 'That is its prompt cache, which stops at --cache-ram, by default 8192 MiB. Lower that if the host or the
      container has less to spare.' if server.engine == 'llamacpp'
      else 'A cache that is first touched when it is used does that, and stops. Watch whether this does.' }}
    doctor: {proved: note}
    examples:
      - {given: {itself.grows_mib: 1.5, server: {engine: llamacpp, requested: {}}}, status: proved, says: 8192 MiB}

  - id: sleeps-when-idle
    claim: The server drops what it holds when it is idle, so the first token after a pause comes late.
    proves_if: itself.sleep_flag is defined and itself.evidence.pause is undefined
    because: The launch has {{ itself.sleep_flag }} {{ itself.sleeps_after_s | int }}. We did not wait for that.
    doctor:
      proved: note
      playbook: inconsistency
      vars: {pause: "{{ itself.sleeps_after_s + 2 }}"}
    examples:
      - {given: {itself: {sleep_flag: --sleep-idle-seconds, sleeps_after_s: 300, evidence: {}}}, status: proved, says: "300"}
