# Bisects the changes to the engine's source. It needs the fact `server`.
# To look further back than uncommitted changes, give the fact `patches` a `base`.
facts:
  history: {tool: git_history, path: "{{ server.source_root }}"}
  patches: {tool: git_suspects, when: history is defined, path: "{{ server.source_root }}", leave_out: "{{ mended }}"}

hypotheses:
  # All are reverted at once first, so that one restart clears innocent patches.
  - id: bad-patch
    claim: One of the patches to the engine's source causes it.
    when: patches is defined
    skipped_because: The engine does not run from a git checkout whose patches could be listed.
    suspect_if: patches.count > 0
    ruled_out_if: patches.count == 0
    because: "{{ patches.count }} can be reverted: {{ patches.items[:8] | map(attribute='label') | join(', ') }}."
    cleared_because: The checkout has no patch to revert{{ ', outside the files that this run has mended' if mended | default([]) else '' }}.
    experiment:
      bisect:
        over: "{{ patches.items }}"
        changes:
          - {tool: git_revert, path: "{{ history.root }}", ids: "{{ removed | map(attribute='id') | list }}"}
        fix:
          - {tool: git_revert, path: "{{ history.root }}", ids: ["{{ item.id }}"]}
    remedy: Leave that patch out, or mend it.
    examples:
      - given: {history.root: /src, patches: {count: 2, items: [{id: a, label: one}, {id: b, label: two}]}}
        status: suspected
        tries: [one, two]
      - {given: {patches.count: 0}, status: ruled_out}
