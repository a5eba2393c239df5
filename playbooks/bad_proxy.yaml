name: bad_proxy
description: The server works directly, and not through the address that clients use (--via).
include: [running-server]

vars:
  wait: {default: 3, help: Ask for a whole reply that takes about this many seconds.}

symptom:
  measure: {tool: proxy_check, wait_s: "{{ wait }}"}
  healthy_if: not failed

# No restart of the server mends a proxy, so none of these has an experiment.
hypotheses:
  - id: proxy-unreachable
    claim: Requests do not get through the proxy.
    when: evidence.reach is defined
    skipped_because: &stopped An earlier check failed, or this one could not be made.
    proves_if: "'reach' in failed"
    evidence: "{{ evidence.reach }}"
    remedy: Check the proxy's upstream address, its routes and its log. Our requests start from the server's host.
    examples:
      - {given: {failed: [reach], evidence: {reach: It gets HTTP 502.}}, status: proved, says: "502"}
      - {given: {failed: [], evidence: {reach: It is answered.}}, status: ruled_out}

  - id: proxy-loses-the-key
    claim: The proxy does not pass the Authorization header on.
    when: evidence.headers is defined
    skipped_because: No key was refused.
    proves_if: "'headers' in failed"
    evidence: "{{ evidence.headers }}"
    remedy: Have the proxy pass that header on, or set the server's key in it.
    examples:
      - {given: {failed: [headers], evidence: {headers: It gets HTTP 401.}}, status: proved}
      - {given: {failed: [], evidence: {headers: As it is directly.}}, status: ruled_out}

  - id: proxy-mixes-replies
    claim: The proxy hands one client's reply to another.
    when: evidence.own_replies is defined
    skipped_because: *stopped
    proves_if: "'own_replies' in failed"
    evidence: "{{ evidence.own_replies }}"
    remedy: Turn its cache off for these routes (in nginx, `proxy_cache off`), and empty it.
    examples:
      - {given: {failed: [own_replies], evidence: {own_replies: The same.}}, status: proved, says: proxy_cache}
      - {given: {failed: [], evidence: {own_replies: Their own.}}, status: ruled_out}

  - id: proxy-buffers
    claim: The proxy holds streamed replies back, so the first token is late.
    when: evidence.buffering is defined
    skipped_because: *stopped
    proves_if: "'buffering' in failed"
    evidence: "{{ evidence.buffering }}"
    remedy: Turn its buffering and compression off for event streams (in nginx, `proxy_buffering off`).
    examples:
      - {given: {failed: [buffering], evidence: {buffering: One lump.}}, status: proved, says: proxy_buffering}
      - {given: {failed: [], evidence: {buffering: As it is directly.}}, status: ruled_out}

  - id: proxy-times-out
    claim: The proxy gives up on a reply that takes long.
    when: evidence.timeout is defined
    skipped_because: *stopped
    proves_if: "'timeout' in failed"
    evidence: "{{ evidence.timeout }}"
    remedy: Raise its time-out over that of the longest reply (in nginx, `proxy_read_timeout`).
    examples:
      - {given: {failed: [timeout], evidence: {timeout: HTTP 504.}}, status: proved, says: proxy_read_timeout}
      - {given: {failed: [], evidence: {timeout: As it is directly.}}, status: ruled_out}

  - id: proxy-limits-size
    claim: The proxy refuses requests that the server has room for.
    when: evidence.size is defined
    skipped_because: *stopped
    proves_if: "'size' in failed"
    evidence: "{{ evidence.size }}"
    remedy: Raise its limit on a request's body (in nginx, `client_max_body_size`).
    examples:
      - {given: {failed: [size], evidence: {size: HTTP 413.}}, status: proved, says: client_max_body_size}
      - {given: {failed: [], evidence: {size: As it is directly.}}, status: ruled_out}

  - id: proxy-rewrites-errors
    claim: The proxy replaces the server's errors, so clients cannot tell what they did wrong.
    when: evidence.errors is defined
    skipped_because: *stopped
    proves_if: "'errors' in failed"
    evidence: "{{ evidence.errors }}"
    remedy: Have it pass errors on as they are (in nginx, `proxy_intercept_errors off`).
    doctor: {proved: warning}
    examples:
      - {given: {failed: [errors], evidence: {errors: A page of HTML.}}, status: proved}
      - {given: {failed: [], evidence: {errors: As it is directly.}}, status: ruled_out}

notes:
  - "{{ evidence.timeout }} For a slower one, give --var wait=SECONDS."
