facts:
  server: {tool: server_inspect}
requires:
  - that: server.running
    otherwise: No server listens on port {{ server.port }}. Start it first. If it will not start, run the startup_failure playbook.
