name: failing_check
description: A check of your own fails. This is `git bisect run` for a server.
include: [running-server, malformed-request]

vars:
  check: {type: text, help: "A command to run on the host, which gets $ORCHESTRATOR_URL. Exit status 0 passes."}
  at_least: {type: number, help: "The command's last line is a figure, and passes from this value up."}
  at_most: {type: number, help: "The command's last line is a figure, and passes up to this value."}
  request: {type: request_file, help: "Or a file with one request: its JSON body, or a curl command."}
  expect: {type: pattern, help: "A regular expression that the reply must match. Without it, the request's own schema and tools decide."}
  timeout: {default: 120, help: The seconds that one run of the check may take.}
  earlier: {help: "Filled in for you: what our last run on this server saw."}

symptom:
  measure:
    tool: command_check
    when: check is defined
    command: "{{ check }}"
    at_least: "{{ at_least }}"
    at_most: "{{ at_most }}"
    timeout_s: "{{ timeout }}"
  otherwise:
    tool: server_request
    path: "{{ request.path }}"
    body: "{{ request.body }}"
    expect: "{{ expect }}"
    timeout_s: "{{ timeout }}"
  healthy_if: passed

requires:
  - that: (check is defined) != (request is defined)
    otherwise: >-
      Say what fails, in one of two ways: --var check=COMMAND, or --var request=FILE with --var expect=REGEX
      if the reply's text matters.
  - that: check is undefined or expect is undefined
    otherwise: --var expect is for a request. A command says by its exit status whether it passes.
  - that: check is defined or (at_least is undefined and at_most is undefined)
    otherwise: --var at_least and --var at_most are for a command that prints a figure, and not for a request.

let:
  proxy_is_to_blame: failure | default('') is matching('^via the proxy')
  can_vary: request is defined and not passed and not server_down and failure != 'hang' and not proxy_is_to_blame
  wanted_reply: expect | default('')
  is_shrunk: false

hypotheses:
  - id: proxy-fails-it
    claim: The proxy is why your request fails.
    tier: 1
    when: proxy_is_to_blame
    skipped_because: No request was seen to fail only through a proxy (--via URL).
    proves_if: proxy_is_to_blame
    because: Five times in turn, it passed directly and failed through the proxy.
    cleared_because: It fails directly too.
    remedy: No restart of the server mends that. `orchestrator run bad_proxy` looks for the proxy's setting.
    examples:
      - {given: {failure: via the proxy http 413}, status: proved, tries: []}
      - {given: {failure: http 500}, status: skipped}

search:
  when: not proxy_is_to_blame
  earlier: "{{ earlier }}"

notes:
  - when: outcome != 'healthy' and not varied.malformed | default(false)
    say: "As found: {{ why }}"
  - when: outcome == 'unexplained' and status.search == 'ruled_out'
    say: >-
      Nothing that the search may take away is to blame. What is left is the model's files, the engine's version,
      the check itself, and the settings that a search never touches.
      {{ '' if builds is defined else 'To try older builds, add --var builds=A,B.' }}
