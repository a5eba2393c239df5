"""Reads a workload's launch, log and state, from its spec and from one of its pods."""

import re
import time
from dataclasses import replace
from functools import partial

from orchestrator_tools.context import Context
from orchestrator_tools.errors import InterruptedStepError, ToolError, UserError
from orchestrator_tools.server import inputs
from orchestrator_tools.supervisors import pending
from orchestrator_tools.supervisors.definition.reads import read_by
from orchestrator_tools.supervisors.kubernetes import next_pod, pods, trial_pod
from orchestrator_tools.supervisors.kubernetes.kubectl import Kubectl, Resource, is_leaving, name_of
from orchestrator_tools.supervisors.kubernetes.snapshot import Snapshot
from orchestrator_tools.supervisors.log_history import Log
from orchestrator_tools.supervisors.managed import Managed, S
from orchestrator_tools.supervisors.sight import Sight, Status, server_at, unseen_process
from orchestrator_tools.values.launch import Launch
from orchestrator_tools.values.place import Place
from orchestrator_tools.values.server import Census, Server

SCHEDULING_S = 20  # a pod of ours may wait this long for a place before that counts as a failure
_LIST_PROCESSES = 'for p in /proc/[0-9]*; do printf "\\n== %s\\n" "$p"; cat "$p/cmdline"; done; :'
_THREADS = 'cat /proc/stat "/proc/$0/task/"*/stat; :'
_FOLDER_AND_VARIABLES = 'cd -P "/proc/$0/cwd" && pwd && cat "/proc/$0/environ"'


class InKubernetes(Managed[S]):
    """Its `name` is CONTEXT/NAMESPACE/KIND/NAME, so that `undo` goes to the cluster that the run changed."""

    kind = "kubernetes"

    def __init__(self, context: Context, name: str) -> None:
        super().__init__(context, name)
        cluster, namespace, kind, own = name.rsplit("/", 3)
        self.kubectl, self.resource = Kubectl(context, cluster, namespace), f"{kind}/{own}"
        self.trial_label = re.sub(r"[^A-Za-z0-9-]", "-", context.run)[-63:].strip("-")
        self.trial_note = context.saved("trial-pod")  # saved before a trial pod is made

    @staticmethod
    def full_name(context: Context, given: str) -> str:
        *namespace, kind, name = given.split("/")
        kubectl = Kubectl.current(context, "".join(namespace))
        try:
            found = kubectl.get(f"{kind}/{name}")
        except InterruptedStepError:
            raise
        except ToolError as error:
            raise UserError(f"{error} Check --kube, and kubectl's context and namespace.") from None
        if found["kind"] != "Pod" and "spec" not in found.get("spec", {}).get("template", {}):
            raise UserError(f"A {found['kind']} has no pod template. Name its Deployment, or pod/NAME.")
        return f"{kubectl.cluster}/{kubectl.namespace}/{found['kind'].lower()}/{name}"

    @property
    def title(self) -> str:
        return f"Kubernetes' {self.kubectl.namespace}/{self.resource}"

    @property
    def trial_selector(self) -> str | None:
        """None until this run has made a trial pod."""
        return (
            f"--selector={trial_pod.LABEL}={self.trial_label}" if self.machine.stat(self.trial_note) else None
        )

    def snapshot(self) -> Snapshot:
        return Snapshot.take(self.kubectl, self.resource, self.trial_selector)

    def look(self) -> Sight:
        return self.sight_of(self.snapshot())

    def sight_of(self, snapshot: Snapshot) -> Sight:
        pod = snapshot.pod
        container, status = pods.server_container(pod or snapshot.template), self._status(snapshot)
        up = pod if status.phase == "up" else None
        enter = [*self.kubectl.command, "exec", name_of(up), "-c", container["name"], "--"] if up else []
        route = self.context.memory.recall(
            ("route", status.instance, bool(up), repr(container)),
            lambda: pods.route_of(
                container, lambda path: self._script(enter, path) or self._from_config_map(snapshot, path)
            ),
        )
        seen = self._process(enter, status.instance) if up else None
        place = Place(supervisor=self.kind, name=self.name, enter=enter or ["false"], is_up=bool(up))
        place.from_spec = seen is None
        launch = self.launch_from(*(seen or (route.argv, route.env, route.cwd)), place)
        launch.was_seen = seen is not None
        started = pods.started_at(up) if up else time.time()
        process = None if status.phase == "down" else unseen_process(launch.argv, started)
        port = self.kubectl.forward(name_of(up), launch.port) if up else None
        address = ("127.0.0.1", port) if port else None
        return Sight(status, server_at(launch, process, Census({}, []), address), route)

    def lost_by_a_stop(self, server: Server, launch: Launch) -> list[str]:
        return next_pod.missing(self.kubectl, self.snapshot())

    def differences(self, server: Server, launches: list[Launch]) -> list[str]:
        snapshot, place = self.snapshot(), server.launch.place
        assert place is not None and server.process is not None
        here = [launch.model_copy(update={"place": place}) for launch in launches]
        wanted = [each for launch in here for each in inputs.of_launch(self.context, launch)]
        words = pods.words_of(pods.server_container(snapshot.template))
        env, cwd = server.launch.env or {}, server.launch.cwd or "/"
        wanted += read_by(words, env, cwd, partial(self._script, place.enter))
        since = (
            max(server.process.started, self._first_thread_started(place.enter)) + 1
        )  # both lack a fraction
        found = inputs.look_through(self.context, place.enter, wanted, since)
        return pending.in_words(self.context, server, found, since) + next_pod.differences(
            self.kubectl, snapshot
        )

    def _first_thread_started(self, enter: list[str]) -> float:
        """A pod's script may download for minutes before it starts the server. 0 if it cannot be seen."""
        found = pods.server_process(self._inside(enter, "sh", "-c", _LIST_PROCESSES) or "")
        printed = self._inside(enter, "sh", "-c", _THREADS, found[0]) if found else None
        return pods.first_thread_started(printed or "")

    def varies_by_start(self) -> set[str]:
        env = pods.server_container(self.snapshot().template).get("env", [])
        return super().varies_by_start() | {
            each["name"] for each in env if "fieldRef" in each.get("valueFrom", {})
        }

    def wiped_logs(self, server: Server, launch: Launch) -> list[Log]:
        """A pod's log goes with it. That of a pod among several is lost only at a roll-out, as at any."""
        snapshot = self.snapshot()
        if snapshot.replicas > 1 or snapshot.pod is None:
            return []
        own = Log(f"the log of {name_of(snapshot.pod)}", self.log_command(False, None))
        return [*super().wiped_logs(server, launch), own]

    def _status(self, snapshot: Snapshot) -> Status:
        pod = snapshot.pod
        if pod is None:
            return _without_pod(snapshot)
        own = pods.server_status(pod)
        is_untroubled = "running" in own.get("state", {}) and not own.get("restartCount")
        about_it = f"--field-selector=involvedObject.uid={pod['metadata']['uid']}"
        events = None if is_untroubled else self.kubectl.items_if_allowed("events", about_it)
        status = pods.status_of(pod, events or [])
        if status.troubles.keys() & {"no-gpu", "unschedulable"}:
            first_seen = self.context.memory.recall(("unscheduled", status.instance), time.monotonic)
            is_ours_and_new = self.overlays_of_this_run() and time.monotonic() - first_seen < SCHEDULING_S
            if is_ours_and_new or any(map(is_leaving, snapshot.pods)):
                return replace(status, phase="waiting")
        return status

    def _inside(self, enter: list[str], *words: str) -> str | None:
        done = self.machine.run([*enter, *words], timeout_s=30) if enter else None
        return done.stdout if done and done.code == 0 else None

    def _script(self, enter: list[str], path: str) -> str | None:
        return self._inside(enter, "sh", "-c", 'read -r a < "$0"; case $a in "#!"*) cat "$0";; esac', path)

    def _from_config_map(self, snapshot: Snapshot, path: str) -> str | None:
        """A pod that loops cannot be entered, but the script that it mounts can be read."""
        source = pods.config_map_key(snapshot.template, path)
        if source is None:
            return None
        name, key = source
        found = self.kubectl.items_if_allowed("configmaps", f"--field-selector=metadata.name={name}")
        text: str | None = found[0].get("data", {}).get(key) if found else None
        return text

    def _process(self, enter: list[str], instance: str) -> tuple[list[str], dict[str, str], str] | None:
        """The spec lacks the image's program and variables, and the Secrets. This takes `sh` and `cat`."""
        memory, key = self.context.memory.values, ("process", instance)
        listing = None if key in memory else self._inside(enter, "sh", "-c", _LIST_PROCESSES)
        if found := pods.server_process(listing or ""):
            pid, argv = found
            printed = self._inside(enter, "sh", "-c", _FOLDER_AND_VARIABLES, pid) or "/"
            cwd, _, variables = printed.partition("\n")
            env = dict(entry.partition("=")[::2] for entry in variables.split("\0") if "=" in entry)
            memory[key] = (argv, env, cwd)
        return memory.get(key)

    def log_command(self, finished: bool, lines: int | None) -> list[str]:
        pod = self.snapshot().pod
        if pod is None:
            return ["false"]
        own: Resource = pods.server_status(pod)
        has_begun_again = finished and "running" in own.get("state", {}) and own.get("restartCount")
        which = [name_of(pod), "-c", pods.server_container(pod)["name"], f"--tail={lines or -1}"]
        return [*self.kubectl.command, "logs", *which, *(["--previous"] if has_begun_again else [])]


def _without_pod(snapshot: Snapshot) -> Status:
    if snapshot.replicas == 0:
        return Status("down", "scaled to 0", "")
    for condition in snapshot.workload.get("status", {}).get("conditions", []):
        if condition["type"] == "ReplicaFailure" and snapshot.is_observed:
            refusal = f"Kubernetes cannot create its pod: {condition.get('message', '')[:300]}"
            return Status("down", "without a pod", "none", troubles={"bad-definition": refusal})
    return Status("waiting", "without a pod so far", "")
