# What systemd, Docker or Kubernetes knows, and the server's own log does not. No flag mends any of these.
facts:
  kept: {tool: supervisor_inspect}

hypotheses:
  - id: oom-killed
    claim: The supervisor's memory limit, or the machine's, kills the server.
    tier: 1
    when: kept.supervisor != 'none'
    skipped_because: We know of no systemd unit, container or pod to ask about this server.
    proves_if: "'oom-killed' in kept.troubles"
    because: "{{ kept.evidence['oom-killed'] }}"
    cleared_because: The supervisor reports no OOM kill.
    remedy: Raise the memory limit, or use smaller weights or a shorter context.
    examples:
      - {given: {kept: {supervisor: docker, troubles: [oom-killed], evidence: {oom-killed: OOMKilled.}}}, status: proved, says: OOMKilled}
      - {given: {kept: {supervisor: docker, troubles: []}}, status: ruled_out}

  - id: slow-start-killed
    claim: The supervisor kills the server before it has finished starting.
    tier: 1
    when: kept.supervisor != 'none'
    skipped_because: We know of no systemd unit, container or pod to ask about this server.
    proves_if: "'slow-start-killed' in kept.troubles"
    because: "{{ kept.evidence['slow-start-killed'] }}"
    cleared_because: No probe or start timeout has killed it.
    remedy: Allow the start more time, with a startupProbe or a longer TimeoutStartSec, and check the probe's port and path.
    examples:
      - {given: {kept: {supervisor: kubernetes, troubles: [slow-start-killed], evidence: {slow-start-killed: Its probe.}}}, status: proved}
      - {given: {kept: {supervisor: kubernetes, troubles: [oom-killed]}}, status: ruled_out}

  - id: image-pull
    claim: The container's image cannot be pulled.
    tier: 1
    when: kept.supervisor == 'kubernetes'
    skipped_because: We know of no pod to ask about this server.
    proves_if: "'image-pull' in kept.troubles"
    because: "{{ kept.evidence['image-pull'] }}"
    cleared_because: The kubelet reports no failed pull.
    remedy: Check the image's name and tag, and the pod's imagePullSecrets.
    examples:
      - {given: {kept: {supervisor: kubernetes, troubles: [image-pull], evidence: {image-pull: ErrImagePull.}}}, status: proved}
      - {given: {kept: {supervisor: systemd, troubles: []}}, status: skipped}

  - id: no-gpu-to-run-on
    claim: There is no GPU to give the container.
    tier: 1
    when: kept.supervisor in ['kubernetes', 'docker', 'compose']
    skipped_because: We know of no container or pod to ask about this server.
    proves_if: "'no-gpu' in kept.troubles"
    because: "{{ kept.evidence['no-gpu'] }}"
    cleared_because: The container is not waiting for a GPU.
    remedy: Free a GPU or ask for fewer, and check that the node has its device plugin or container toolkit.
    examples:
      - {given: {kept: {supervisor: kubernetes, troubles: [no-gpu], evidence: {no-gpu: Insufficient.}}}, status: proved}
      - {given: {kept: {supervisor: kubernetes, troubles: [unschedulable]}}, status: ruled_out}

  - id: never-started
    claim: The supervisor cannot start the server as it is defined.
    tier: 1
    when: kept.supervisor != 'none'
    skipped_because: We know of no systemd unit, container or pod to ask about this server.
    proves_if: "'unschedulable' in kept.troubles or 'cannot-execute' in kept.troubles or 'bad-definition' in kept.troubles"
    because: "{{ kept.evidence['unschedulable'] or kept.evidence['cannot-execute'] or kept.evidence['bad-definition'] }}"
    cleared_because: The supervisor reports nothing wrong with the definition.
    remedy: Correct what the supervisor names, in the unit, the container or the manifest.
    examples:
      - {given: {kept: {supervisor: systemd, troubles: [cannot-execute], evidence: {cannot-execute: Status 203.}}}, status: proved, says: "203"}
      - {given: {kept: {supervisor: systemd, troubles: []}}, status: ruled_out}
