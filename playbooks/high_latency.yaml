name: high_latency
description: The first token is slow to come.
include: [running-server, stale-state]
examples: examples/high_latency.yaml

vars:
  target: {type: number, help: "The seconds within which 95% of first tokens should come."}
  prompts: {type: prompts_file, help: "Your own prompts, to see whether they can reuse the cache."}
  rate: {type: number, help: "Requests that arrive each second, whether or not earlier ones are answered."}
  concurrency: {type: number, help: "Clients that each send a request as soon as their last is answered."}

symptom:
  measure:
    tool: latency
    prompts: "{{ prompts }}"
    rate: "{{ rate }}"
    concurrency: "{{ concurrency }}"
    target_s: "{{ target }}"
    sound_prefill_tok_s: "{{ ceiling.sound_prefill_tok_s if target is undefined and against is undefined else none }}"
  metric: mean_ttft_s
  healthy_if: not wrong_at_any_speed and (within is undefined or ttft_p95_s | default(mean_ttft_s) <= within)
  cannot_tell_if: cannot_tell or server.sleeps_after_s is defined  # our requests come with no pause

facts:
  ceiling: {tool: speed_ceiling}
  # A check-up times its long prompt there, and a run in its measure.
  curve:
    tool: speed_curve
    when: ceiling.sound_prefill_tok_s is defined and not from_log and long_prompt_is_late is undefined and within is undefined

let:
  within: target or 1.5 * against.ttft_p95_s + 0.05
  settings: server.settings
  converses: not only_scores | default(false)
  cache_is_off: converses and not settings.prefix_cache | default(true)
  cache_misses: converses and not prefix_reused | default(true)
  is_late: long_prompt_is_late | default(curve.prompt_cliff is defined)
  long_prompt_tok_s: curve.prefill_tok_s or (prefill_tok_s if long_prompt_is_late is defined)
  cannot_tell: within is undefined and not (long_prompt_is_late is defined and ceiling.is_tight | default(false))
  tiny_batch: >-
    (settings.prefill_batch <= 8 or (settings.prefill_batch <= 64 and slow_prefill)
    or (settings.prefill_batch <= 256 and is_late)) | default(false)
  waits_for_cache: (waited and ceiling.roomier_cache is defined and live.kv_share >= 0.5) | default(false)
  kv_is_full: waits_for_cache or (live.preemptions > 0 or live.kv_share >= 0.95) | default(false)
  waits_unexplained: waited | default(false) and not kv_is_full
  saw_overlap: queued is defined and (queued or clients | default(0) > 1)
  wrong_at_any_speed: >-
    cache_is_off or cache_misses or changing_prefix is defined or tiny_batch or slow_prefill | default(false)
    or prompt_refused is defined or queued | default(false) or waits_unexplained or passed_over | default(0) > 0
    or kv_is_full or is_late
  # Sentences of evidence. One that names an unknown is left out.
  counts: "'A later turn of a conversation reused ' ~ cached_tokens ~ ' of its ' ~ prompt_tokens ~ ' tokens.'"
  reuse: counts | default('')
  timed: >-
    'Prefill runs at ' ~ prefill_tok_s | round | int ~ ' tok/s, ' ~ (prefill_tok_s / decode_tok_s) | round(1)
    ~ ' times as fast as decoding.'
  against_the_ceiling: >-
    curve.prompt_cliff or 'A long prompt is read at ' ~ long_prompt_tok_s | round | int ~ ' tok/s. The ' ~ ceiling.card
    ~ ' allows ' ~ (ceiling.prompt_tokens / ceiling.least_prefill_s) | round | int ~ ', and a sound server does at least '
    ~ ceiling.sound_prefill_tok_s | round | int ~ '.'
  speeds: (against_the_ceiling if is_late else timed) | default('')
  open_now: >-
    clients ~ (' connections' if live.waiting_by_connections | default(false) else ' requests') ~ ' are open at once'
  why_no_queue_shows: >-
    'The KV cache is full, which makes requests wait anyway.' if kv_is_full
    else 'Requests wait, and what for cannot be seen.' if waits_unexplained
    else 'The server does not show its queue.' if live is defined and queued is undefined
    else 'No two requests were open at once. Give your load with --var concurrency=N.' if not saw_overlap
    else 'It shows only under a load of ours, on a server that is known to admit several requests.'

hypotheses:
  - id: prefix-cache-off
    claim: The prefix cache is off, so every turn of a conversation computes all earlier turns again.
    tier: 1
    when: converses and (settings.prefix_cache is defined or prefix_reused | default(false))
    skipped_because: "{{ 'The server does not show this setting.' if converses else 'The server only scores texts, and holds no conversations.' }}"
    proves_if: cache_is_off
    because: It is off in the server's settings. {{ reuse }}
    cleared_because: It is not turned off. {{ reuse }}
    experiment:
      - {tool: server_restart, settings: {prefix_cache: true}}
    remedy: Launch with the prefix cache on.
    doctor:
      fine: prefix cache
      # Times do not show a hit, since a later turn also comes sooner where the first was only cold.
      fine_if: prefix_reused and cached_tokens

  - id: prefix-not-reused
    claim: A repeated prefix is computed again.
    when: converses and not cache_is_off and prefix_reused is defined
    skipped_because: >-
      {{ 'The prefix cache is off.' if cache_is_off else 'The server only scores texts, and holds no conversations.'
      if not converses else 'No conversation was sent.' if from_log else 'No count or time shows a hit or a miss.' }}
    proves_if: not prefix_reused
    because: "{{ reuse }}"
    cleared_because: "{{ reuse or 'A later turn of a conversation began much sooner than the first.' }}"
    remedy: >-
      Check that the cache is on and has room, that the template begins alike each time, and that the engine
      can cache this kind of model.

  - id: changing-prefix
    claim: Your prompts begin differently each time, so the cache cannot help them.
    tier: 1
    when: prompts | default([]) | length > 1
    skipped_because: It shows only on two or more of your own prompts. Give them with --var prompts=FILE.
    proves_if: changing_prefix is defined
    because: "{{ changing_prefix }}"
    cleared_because: Your prompts share no long text after the place where they part.
    remedy: In the client, move what changes, such as a time or an id, to the end of the prompt.
    doctor: {fine: prefix cache}

  - id: prompts-do-not-fit
    claim: Some of your prompts are longer than the context of a request.
    tier: 1
    when: prompts_fit is defined and not (prompts_fit and prompts | length >= 8)  # eight may be a sample
    skipped_because: >-
      {{ 'It shows only on your own prompts. Give them with --var prompts=FILE.' if prompts is undefined
      else 'None of your prompts was sent.' if prompts_fit is undefined
      else 'The ' ~ prompts | length ~ ' that were drawn from your file fit. Any others were not sent.' }}
    proves_if: not prompts_fit and settings.context_length is defined
    suspect_if: not prompts_fit
    ruled_out_if: prompts_fit
    because: "A request has {{ settings.context_length | default('too few') }} tokens, and the server says: {{ prompt_refused }}"
    cleared_because: The server took the longest of them.
    remedy: Launch with a context of the slots times the length that a request needs.

  - id: small-prefill-batch
    claim: Prompts are computed a few tokens at a time.
    tier: 1
    when: tiny_batch or settings.prefill_batch | default(0) > 64 or not slow_prefill | default(true)
    skipped_because: "{{ 'Prefill could not be timed.' if settings.prefill_batch is defined else 'The server does not show its prefill batch.' }}"
    proves_if: tiny_batch
    because: A step takes {{ settings.prefill_batch }} of a prompt's tokens. {{ speeds }}
    cleared_because: A step takes {{ settings.prefill_batch | default('enough') }} of a prompt's tokens. {{ speeds }}
    experiment:
      - {tool: server_restart, settings: {prefill_batch: "{{ 512 if engine == 'llamacpp' else 2048 }}"}}
    remedy: Raise the prefill batch.
    doctor:
      # A small batch may be meant, to save memory. It is a fault once it gains nothing over decoding.
      proved: "{{ 'warning' if settings.prefill_batch >= 8 and not is_late and (prefill_tok_s >= decode_tok_s) | default(false) else 'fault' }}"
      fine: prefill against decoding

  - id: slow-prefill
    claim: Reading a prompt is barely faster than writing a reply.
    when: not tiny_batch and slow_prefill is defined
    skipped_because: "{{ 'The prefill batch is only ' ~ settings.prefill_batch ~ ', which would hide any other cause.' if tiny_batch else 'Prefill could not be timed against decoding.' }}"
    proves_if: slow_prefill
    because: "{{ speeds }}"
    cleared_because: "{{ speeds }}"
    remedy: Check the prefill batch and its threads, and that the model is on the device that you meant.
    doctor:
      proved: "{{ 'fault' if prefill_tok_s < decode_tok_s and not server.speculation.active | default(false) else 'warning' }}"
      fine: prefill against decoding
      fine_if: not slow_prefill

  # A lead, and never a cause, so that the search goes on.
  - id: prefill-far-from-ceiling
    claim: Long prompts are read far more slowly than the GPU allows.
    when: not tiny_batch and long_prompt_tok_s is defined and ceiling.sound_prefill_tok_s is defined
    skipped_because: "{{ 'The small prefill batch would hide any other cause.' if tiny_batch else 'No long prompt was held against a ceiling.' }}"
    suspect_if: is_late
    ruled_out_if: not is_late
    because: "{{ against_the_ceiling }}"
    cleared_because: "{{ against_the_ceiling }}"
    remedy: Check the dtype, the attention backend and the prefill batch.
    doctor:
      suspected: "{{ 'fault' if long_prompt_tok_s < ceiling.sound_prefill_tok_s / 2 else 'warning' }}"
      fine: prefill against the GPU's ceiling
      fine_if: ceiling.is_tight and long_prompt_tok_s >= ceiling.sound_prefill_tok_s and not curve.disturbed

  - id: kv-cache-full
    claim: The KV cache is full, so requests wait or are preempted.
    tier: 1
    when: kv_is_full or live.kv_share is defined
    skipped_because: It shows only under live traffic, on a server that reports its cache's use.
    proves_if: kv_is_full
    because: >-
      In {{ live.seconds }} s, {{ live.preemptions | default('no') }} requests were preempted, and the cache was
      {{ live.kv_share | default(1) | percent }} full.{{ ' It holds only ' ~ ceiling.cache_tokens ~ ' tokens, and '
      ~ live.waiting ~ ' requests waited.' if waits_for_cache else '' }}
    cleared_because: The cache was {{ live.kv_share | percent }} full, and no request was seen to be preempted.
    remedy: Give the cache more memory, or admit fewer requests at once.
    doctor:
      playbook: "{{ 'throughput_regression' if waits_for_cache else '' }}"  # which can give it more
      fine: KV cache ({{ live.kv_share | percent }} used)
      fine_if: live.kv_share is defined

  - id: requests-queue
    claim: Requests wait in a queue, because the server runs too few at once.
    tier: 1
    when: not kv_is_full and not waits_unexplained and saw_overlap
    skipped_because: "{{ why_no_queue_shows }}"
    proves_if: queued
    because: "{{ open_now }}, and it runs {{ at_once }}."
    cleared_because: Up to {{ clients }} requests were open at once, and few or none waited for a slot.
    experiment:
      - {tool: server_restart, when: clients > settings.max_running | default(0), settings: {max_running: "{{ clients }}"}}
    remedy: Raise the number of requests that run at once, or add a server.
    doctor:
      fine: no queue
      fine_if: live.waiting == 0 if live is defined else clients

  - id: queue-beside-free-slots
    claim: Requests wait for others to finish, although the server has room for them.
    tier: 1
    when: not kv_is_full and not waits_unexplained and passed_over is defined
    skipped_because: "{{ why_no_queue_shows }}"
    proves_if: passed_over > 0
    because: >-
      {{ passed_over }} requests got no token while another got dozens, with no more than
      {{ settings.max_running }} open, which is what it admits.
    cleared_because: Few or no requests waited while there was room.
    remedy: Turn continuous batching on, and check the HTTP threads and the room in the KV cache.
    doctor: {fine: no queue}

  # A lead, and never a cause.
  - id: requests-wait
    claim: Requests seem to wait, and it cannot be told what for.
    when: waits_unexplained
    skipped_because: "{{ 'The full KV cache explains the waiting.' if kv_is_full else 'No request was seen to wait without a known reason.' }}"
    suspect_if: waited
    because: >-
      {{ open_now }}, and it runs {{ at_once | default('fewer') }}.
      {{ 'It admits ' ~ settings.max_running ~ '.' if settings.max_running is defined else 'Its limit is not known.' }}
      {{ 'One connection too many may be an idle one, such as a monitor keeps.' if live.waiting_by_connections | default(false) else '' }}
    remedy: Check the limit on running requests, a step's token budget, the KV cache's room and any limit on adapters.
    doctor: {suspected: warning, fine: no queue}

  # No restart mends a client.
  - id: stale-state
    when: not restarted and changing_prefix is undefined
    skipped_because: "{{ 'The server has been restarted since.' if restarted else 'Your prompts explain it, and no restart changes those.' }}"

search: {when: changing_prefix is undefined and not from_log}

notes:
  - "the reference: median {{ against.ttft_s | round(2) }} s, 95% within {{ against.ttft_p95_s | round(2) }} s"
  - "first token: median {{ ttft_s | round(2) }} s, 95% within {{ ttft_p95_s | round(2) }} s"
  - when: now.table != table
    say: "now: median {{ now.ttft_s | round(2) }} s, 95% within {{ now.ttft_p95_s | round(2) }} s"
  - when: outcome in ['fixed', 'improved'] and now.gap_s > 1.25 * (trials_as_found | map(attribute='gap_s') | select | max) + 0.001
    say: "The gain has a price: tokens came {{ (1000 * gap_s) | round(1) }} ms apart, and now come {{ (1000 * now.gap_s) | round(1) }} ms apart."
  - when: outcome in ['fixed', 'improved'] and now.gap_p95_s > 1.5 * (trials_as_found | map(attribute='gap_p95_s') | select | max) + 0.005
    say: >-
      The gain has a price: the longest pauses between tokens (p95) were {{ (1000 * gap_p95_s) | round | int }} ms, and are
      now {{ (1000 * now.gap_p95_s) | round | int }} ms.
  - "ceiling, as found: {{ against_the_ceiling }}"
  - when: cannot_tell and outcome == 'unexplained' and not wrong_at_any_speed
    say: >-
      {{ 'There is no ceiling, since ' ~ ceiling.why_unknown if ceiling.why_unknown is defined
      else 'The ceiling does not say how soon these first tokens should come' }}. Give the seconds that you need
      (--var target=SECONDS), or a server that is fast (--against PORT).
  - >-
    It sleeps after {{ server.sleeps_after_s | int }} idle seconds, and we timed it awake. For the first token after a
    pause: orchestrator run inconsistency --var pause={{ server.sleeps_after_s | int + 2 }}
  - when: table
    say: |-
      As found:
      {{ table }}
  - when: now.table != table
    say: |-
      Now:
      {{ now.table }}
  - when: settings.max_running == 1 and clients is undefined
    say: It runs one request at a time. If you have several clients, give their number with --var concurrency=N.
