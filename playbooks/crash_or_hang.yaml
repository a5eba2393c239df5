name: crash_or_hang
description: A server that was up has died, hangs, or fails a request.
include: [supervisor, malformed-request]
disable: [slow-start-killed, image-pull, no-gpu-to-run-on, never-started]
examples: examples/crash_or_hang.yaml

vars:
  request: {type: request_file, help: "A file with the request that fails: its JSON body, or a curl command."}
  prompts: {type: prompts_file, help: Or a file of your own prompts to send.}
  load: {default: true, help: "With neither, send a healthy server rising load and length."}
  timeout: {default: 120, help: The seconds after which a request counts as unanswered.}
  earlier: {help: "Filled in for you: what our last run on this server saw."}

symptom:
  measure:
    tool: crash_check
    path: "{{ request.path }}"
    body: "{{ request.body }}"
    prompts: "{{ prompts }}"
    load: "{{ load and not has_reproducer and not read_only and last.running and not last.frozen | default([]) }}"
    timeout_s: "{{ timeout }}"
  healthy_if: survives

facts:
  last: {tool: crash_diagnose}
  server: {tool: server_inspect}
  host: {tool: host_inspect}  # for the versions in a bug report

requires:
  - that: request is undefined or prompts is undefined
    otherwise: Give either a request or prompts, and not both.
  - that: last.running or last.was_up | default(true)
    otherwise: >-
      The server's latest start never got as far as serving. Run the startup_failure playbook.
      {{ 'Its error: ' ~ last.error.line if last.error is defined else '' }}

let:
  has_reproducer: request is defined or prompts is defined
  after_the_fact: not last.running and not has_reproducer
  as_found: trigger is undefined
  can_vary: request is defined and state == 'failing' and not as_found
  wanted_reply: "''"
  is_shrunk: true
  can_tell: state | default('') != 'silent'
  has_log: death.error is defined or death.shut_down is defined
  # Nobody saw it die, and its log does not show it ending with its last error.
  may_have_outlived: as_found and not last.running and death.error is defined and not death.died_with_error
  end_is_unclear: may_have_outlived or death.error.only_consequence | default(false)
  # A Python error that says only how it failed is a lead. A native one is at least why the process is gone.
  only_a_lead: >-
    may_have_outlived or death.error.cause == 'unknown' or (death.error.only_how | default(false)
    and death.error.cause not in ['segfault', 'assertion', 'illegal-memory-access'])
  cause: ('unknown' if only_a_lead else death.error.cause) if death.error.fatal else none
  said: "'Its log says: ' ~ death.error.line"
  at_the_end: >-
    'By its log, the requests in flight were ' ~ death.in_flight ~ '.' if death.in_flight is defined else ''
  plainly: "'The server is ' ~ state ~ '.'"
  earlier_error: last.earlier_error | default(kept.previous_error if last.running else none)
  died_before: earlier_error.line is defined or (last.running and kept.restarts | default(0) > 0)
  silent_death: state == 'dead' and cause is undefined

hypotheses:
  - id: frozen
    claim: A signal or a debugger has stopped the server, or a part of it.
    tier: 1
    when: last.frozen is defined
    skipped_because: Its processes cannot be seen.
    proves_if: last.frozen | length > 0
    because: "Stopped, as by SIGSTOP or Ctrl-Z: {{ last.frozen | join(', ') }}. It was left as it is."
    cleared_because: None of its processes is stopped.
    remedy: Let it go on with `kill -CONT` and its process id, or with `fg` in its terminal.

  - id: host-memory
    claim: The machine or the container ran out of memory, and the server was killed for it.
    tier: 1
    when: state == 'dead'
    skipped_because: The server is {{ state }}, not dead.
    proves_if: death.oom_kill is defined or cause | default('') == 'host-memory'
    ruled_out_if: cause not in ['killed', 'unknown']
    because: "{{ 'The kernel says: ' ~ death.oom_kill if death.oom_kill is defined else said }} {{ at_the_end }}"
    cleared_because: "It died in another way ({{ cause }})."
    remedy: Raise the memory limit, or lower what the server keeps in host memory, such as its prompt cache.

  - id: gpu-fault
    claim: A GPU or its driver failed.
    tier: 1
    when: not survives
    skipped_because: The server is alive, and answers.
    proves_if: death.gpu_fault is defined or cause | default('') == 'gpu-fault'
    ruled_out_if: death.kernel | length == 0
    because: "{{ 'The kernel says: ' ~ death.gpu_fault if death.gpu_fault is defined else said }}"
    cleared_because: The kernel has logged no fault of a GPU.
    remedy: Have the card checked, and serve from another meanwhile.

  - id: killed
    claim: The server was ended by a signal that it could not handle, most often SIGKILL.
    when: after_the_fact and death.oom_kill is undefined and 'oom-killed' not in kept.troubles | default([])
    skipped_because: "{{ 'It was killed for want of memory.' if after_the_fact else 'The server was running when we came.' if last.running else 'The request or prompts that you gave are tried in its place.' }}"
    proves_if: cause == 'killed' or (silent_death and not death.shut_down)
    ruled_out_if: (cause is defined or death.shut_down) and not end_is_unclear
    because: >-
      {{ said if cause is defined else 'It was serving, and its log stops with no fatal error and no word of a
      shutdown, at: ' ~ death.last_line }} {{ at_the_end }}
      {{ 'The kernel log could not be read that far back, so the OOM killer is not ruled out.' if death.kernel is undefined
      else 'The kernel has logged an OOM kill, which may be of another process.'
      if death.kernel | matching('ut of memory') else 'The kernel has logged no OOM kill of it.' }}
    cleared_because: "{{ said if cause is defined else 'Its log shows an orderly stop.' }}"
    remedy: >-
      Find who sent it: a person, a supervisor's health check, or a memory limit. The startup_failure
      playbook starts it again.

  - id: asked-to-stop
    claim: The server did not crash. It was told to stop, and did so in order.
    when: after_the_fact
    skipped_because: &not_after_the_fact "{{ 'The server was running when we came.' if last.running else 'The request or prompts that you gave are tried in its place.' }}"
    proves_if: silent_death and death.shut_down
    ruled_out_if: not death.shut_down or (cause is defined and not may_have_outlived)
    because: "Its log has no fatal error, and ends at: {{ death.last_line }}"
    cleared_because: "{{ said if death.shut_down | default(false) else 'Its log does not end in an orderly stop.' }}"
    remedy: Find who sent the signal, such as a deployment, a closed terminal or a failed health check.

  - id: out-of-memory
    claim: The device runs out of memory while serving.
    when: not survives
    skipped_because: The server is alive, and answers.
    proves_if: cause in ['out-of-memory', 'graph-capture']
    ruled_out_if: cause not in ['out-of-memory', 'graph-capture', 'unknown']
    because: "{{ at_the_end }} {{ said }}"
    cleared_because: "It fails in another way ({{ cause }})."
    experiment:
      - tool: server_restart
        when: cause is defined and not after_the_fact
        settings: {memory_share: "{{ (server.settings.memory_share - 0.1) | round(2) }}"}
    remedy: Reserve less memory for the cache, or compute fewer prompt tokens in one step.

  - id: known-error
    claim: The server died of an error of a known kind.
    when: after_the_fact
    skipped_because: *not_after_the_fact
    proves_if: cause not in ['unknown', 'killed', 'host-memory', 'gpu-fault', 'out-of-memory', 'graph-capture']
    ruled_out_if: cause is defined and not end_is_unclear
    because: "The kind is {{ cause }}. {{ at_the_end }} {{ said }}"
    cleared_because: Its log has no other error of a known kind.
    remedy: "{{ death.error.remedy | default('Read the log around the error.') }}"

  # Its stacks are in the transcript before the restart destroys them.
  - id: rank-stuck
    claim: One rank is stuck, and the others wait for it.
    when: as_found and can_tell and (state != 'stuck' or odd_one_out is defined or no_stacks is undefined)
    skipped_because: "{{ 'The server answers until the failing request is sent.' if not as_found else no_stacks if can_tell else 'From outside, a hang cannot be told from one long step.' }}"
    proves_if: state == 'stuck' and odd_one_out is defined
    ruled_out_if: state != 'stuck' or odd_one_out is undefined and stacks is defined
    because: "{{ evidence }} The odd one out is {{ odd_one_out }}."
    cleared_because: "{{ 'No rank stands out.' if state == 'stuck' else plainly }}"
    experiment: &restart
      - {tool: server_restart}
    remedy: Restart it, and report the odd rank's stack to the engine's maintainers.

  - id: stuck
    claim: The server is stuck, and does no work.
    when: as_found and can_tell and odd_one_out is undefined and not restarted
    skipped_because: "{{ 'The server answers until the failing request is sent.' if not as_found else 'It has been restarted since.' if restarted else 'One rank stands apart from the others.' if can_tell else 'From outside, a hang cannot be told from one long step.' }}"
    proves_if: state == 'stuck'
    because: "{{ evidence }}"
    cleared_because: "{{ plainly }}"
    experiment: *restart
    remedy: Restart it, and report its stacks to the engine's maintainers.

  - id: busy
    claim: The server is at work, and too busy to answer in time.
    when: as_found and can_tell
    skipped_because: "{{ 'From outside, a hang cannot be told from one long step.' if as_found else 'The server answers until the failing request is sent.' }}"
    proves_if: state == 'busy'
    because: "{{ evidence }} It was not restarted."
    cleared_because: "{{ plainly }}"
    remedy: Wait, or send it less. The high_latency playbook looks for what makes it slow.

  - id: stale-state
    claim: The running process has gone bad, and the same launch is fine when fresh.
    when: as_found and can_tell and last.running and not restarted and state not in ['stuck', 'frozen']
    skipped_because: "{{ 'The server answers until the failing request is sent.' if not as_found else 'It has been restarted since.' if restarted else 'The server is not running.' if not last.running else plainly if can_tell else 'It may be in one long step, which a restart would throw away.' }}"
    suspect_if: state in ['failing', 'dead']
    ruled_out_if: state not in ['failing', 'dead']
    because: "Even one short generation fails. {{ evidence | default('') }}"
    cleared_because: "{{ plainly }}"
    experiment: *restart
    remedy: Restart it, and look in its log for the first error.

  # The last three are leads, and never causes.
  - id: stuck-or-busy
    claim: The server does not answer, and it cannot be told whether it hangs or is in one long step.
    when: not can_tell
    skipped_because: "It could be told: the server is {{ state }}."
    suspect_if: state == 'silent'
    because: "{{ evidence }}"
    remedy: >-
      Run this again, with py-spy on the host for a Python engine. If it is still silent and its stacks are the
      same, it hangs: restart it.

  - id: unknown-error
    claim: >-
      {{ 'Its log ends with an error, and does not show whether the server died of it.' if may_have_outlived | default(false)
      else 'The server fails with an error whose cause we do not know.' }}
    when: not survives and has_log
    skipped_because: "{{ 'The server is alive, and answers.' if survives else 'It has no log that we can read.' }}"
    suspect_if: only_a_lead
    ruled_out_if: not only_a_lead | default(false)
    because: "{{ said }}{{ ' (' ~ death.error.frame ~ ')' if death.error.frame is defined else '' }}"
    cleared_because: Its log has no error of an unknown kind.
    remedy: >-
      {{ 'Try another version of the engine, and report it.' if trigger is defined
      else 'Give the request that brings it about with --var request=FILE, to have it shrunk and the launch searched.' }}

  - id: earlier-crash
    claim: An earlier process of this server died, and it has been started again since.
    tier: 1
    when: not restarted and (died_before or kept.restarts | default(1) == 0)
    skipped_because: "{{ 'We have restarted it since, so the earlier process was ours.' if restarted else 'No log shows an earlier death, but a kill leaves no word, and a log may begin anew at each start.' }}"
    suspect_if: died_before
    ruled_out_if: not died_before
    because: >-
      {{ 'Its log says: ' ~ earlier_error.line if earlier_error.line is defined
      else 'Its supervisor has restarted it ' ~ kept.restarts ~ ' times, and its log has no error.' }}
    cleared_because: Its supervisor has not had to restart it.
    remedy: "{{ earlier_error.remedy | default('Look for a failed health check or a memory limit.') }}"

# Only a failure that we can bring about again can be searched for.
search:
  when: (has_reproducer and state == 'dead') or not as_found or (restarted and not survives)
  earlier: "{{ earlier }}"

notes:
  - when: not survives and trigger is defined
    say: "The server {{ 'answers with an error' if state == 'failing' else 'is ' ~ state }} after {{ trigger }}. {{ evidence | default('Its log has no error.') }}"
  # Parts of a request that kills the server are tried alone and in pairs, and no further.
  - when: matters | length > 2 and state != 'failing'
    say: "No one or two fields of the request were found to be enough. The smallest that was seen to fail: {{ shown_request }}"
  - when: matters | length > 0 and (matters | length <= 2 or state == 'failing')
    say: "What matters in the request: {{ matters | join(', ') }}. The smallest that fails: {{ shown_request }}"
  - when: matters | length == 0
    say: "Nothing in the request matters, since even this fails: {{ shown_request }}"
  - when: state == 'dead' and as_found and death.died_with_error
    say: "{{ at_the_end }} It died{{ ' in ' ~ death.error.frame if death.error.frame is defined else '' }} with: {{ death.error.line }}"
  - when: state == 'dead' and as_found
    say: "{{ kept.state }}"
  - when: state == 'stuck' and as_found
    say: "As found, it was stuck. {{ evidence }}"
  - |-
    Its stacks, as found:
    {{ stacks }}
  - when: death.kernel | default(last.kernel) | length > 0
    say: "The kernel has logged: {{ death.kernel | default(last.kernel) | join('; ') }}"
  - when: (survives or after_the_fact) and last.survived | length > 0
    say: "Its log has errors that did not end it, such as: {{ last.survived[-1].line }}"
  - when: outcome == 'fixed' and state in ['dead', 'stuck'] and status['out-of-memory'] != 'confirmed'
    say: >-
      This is a workaround. No setting should let a request crash or hang the server, so the bug is the
      engine's, and it is still there.
  - when: outcome == 'healthy' and not has_reproducer
    say: Nothing failed. If a certain request brings it down, give that as the variable `request`.
  - when: not survives and not varied.malformed | default(false)
    say: "For the engine's maintainers: orchestrator replay last --bug-report bug.md"
