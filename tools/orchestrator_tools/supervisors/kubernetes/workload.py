"""Changes a Deployment by a patch that has an inverse. With several replicas, trials run on one extra pod."""

import json
import shlex
import time
from collections.abc import Callable
from copy import deepcopy
from functools import partial

from orchestrator_tools.context import together
from orchestrator_tools.errors import InterruptedStepError, ToolError
from orchestrator_tools.host.values import Retreat
from orchestrator_tools.server import traffic
from orchestrator_tools.server.api import Api
from orchestrator_tools.supervisors.base import Lasting, Request, RestartRecord
from orchestrator_tools.supervisors.definition.change import Change
from orchestrator_tools.supervisors.definition.route import CannotChangeError
from orchestrator_tools.supervisors.definition.words import file_diff
from orchestrator_tools.supervisors.kubernetes import manifest, pods, trial_pod
from orchestrator_tools.supervisors.kubernetes.kubectl import Resource, name_of, selector_of
from orchestrator_tools.supervisors.kubernetes.manifest import Fields, fields_of, needs_the_old_pods_place
from orchestrator_tools.supervisors.kubernetes.reading import InKubernetes
from orchestrator_tools.supervisors.kubernetes.snapshot import Snapshot
from orchestrator_tools.supervisors.managed import Overlay
from orchestrator_tools.supervisors.supervised_start import POLL_S
from orchestrator_tools.values.launch import Launch

OLD_POD_FIRST = {"type": "RollingUpdate", "rollingUpdate": {"maxSurge": 0, "maxUnavailable": 1}}
_PATCH_FROM_STDIN = ("--type=json", "--patch-file=/dev/stdin")  # not an argument, which others could see


class Patch(Overlay):
    fields: Fields  # the workload's
    trial: Fields | None = None  # the trial pod's, if there is one
    strategy: Resource | None = None
    replica_sets: list[str] = []  # those that the run found, which are the user's history


class Workload(InKubernetes[Patch]):
    overlay_type = Patch

    def overlay(self) -> Patch:
        snapshot, earlier = self.snapshot(), self.overlays_of_this_run()
        return Patch(
            up=False,  # it counts as up only if it serves: a pod that loops never finishes a rollout
            fields=fields_of(snapshot.template),
            # As we asked for them: a webhook may have added to the pod itself.
            trial=json.loads(self.machine.read(self.trial_note)) if snapshot.trial else None,
            strategy=snapshot.workload["spec"].get("strategy"),
            replica_sets=earlier[0].replica_sets if earlier else [*map(name_of, snapshot.replica_sets)],
        )

    def overlay_with(self, start: Patch, change: Change, request: Request) -> Patch:
        snapshot, sight = self.snapshot(), self.look()
        manifest.require_ours_to_patch(snapshot.workload)
        self.require_starter(sight, pods.words_of(fields_of(snapshot.template)))
        for copy in self.model_copies_in(change):
            raise CannotChangeError(
                f"{copy['to']} is on the machine that runs kubectl, where no pod sees it."
            )
        if request.roll_out and start.trial is None:
            raise CannotChangeError("This run has no trial pod whose launch could be rolled out.")
        if not self.kubectl.may("delete", "pods"):
            raise CannotChangeError(f"kubectl's user may not delete pods in {self.kubectl.namespace}.")
        fields = manifest.changed(start.trial or start.fields, change, sight.route)
        if snapshot.replicas > 1 and not request.roll_out:
            admitted = self._try("create", "--filename=-", "--output=json", given=self._pod(snapshot, fields))
            trial_pod.require_harmless(json.loads(admitted))
            return start.model_copy(update={"trial": fields})
        self._require_idle_fleet(snapshot, fields)
        patch = manifest.patch_to(snapshot.template, fields)
        self._try("patch", self.resource, *_PATCH_FROM_STDIN, given=patch)
        return start.model_copy(update={"fields": fields, "trial": None})

    def _require_idle_fleet(self, snapshot: Snapshot, fields: Fields) -> None:
        """Each pod that a patch would replace, beside the one that every restart looks at."""

        def require_idle(pod: Resource) -> None:
            alone = Workload(self.context, f"{self.name.rsplit('/', 2)[0]}/pod/{name_of(pod)}")
            traffic.require_idle_or_down(Api(self.context, alone.find()))

        if fields != fields_of(snapshot.template):
            staying = [
                each for each in snapshot.replica_sets if fields_of(each["spec"]["template"]) == fields
            ]
            others = [pod for pod in snapshot.ready_pods_outside(staying) if pod is not snapshot.pod]
            together(*(partial(require_idle, pod) for pod in others))

    def only_removes_a_copy(self, record: RestartRecord) -> bool:
        snapshot, before = self.snapshot(), self._planned(record, "before")
        return (
            snapshot.replicas > 1 and before.trial is None and before.fields == fields_of(snapshot.template)
        )

    def working_launch(self, record: RestartRecord) -> Launch | None:
        """A trial pod serves nobody."""
        return None if self.snapshot().trial else super().working_launch(record)

    def _try(self, *words: str, given: object) -> str:
        try:
            return self.kubectl.run(*words, "--dry-run=server", given=given)
        except InterruptedStepError:
            raise
        except ToolError as error:
            raise CannotChangeError(f"The cluster would not take the change. {error}") from None

    def _pod(self, snapshot: Snapshot, fields: Fields) -> Resource:
        name = f"{name_of(snapshot.workload)[:40]}-trial-{time.time_ns() % 16**8:08x}"
        priority_class = trial_pod.harmless_priority_class(self.kubectl)
        template = deepcopy(snapshot.template)
        server = pods.server_index(template["spec"])
        template["spec"]["containers"][server] = manifest.container_with(template, fields)
        return trial_pod.trial_pod(template, name, self.trial_label, priority_class)

    def holds(self, wanted: Patch) -> bool:
        now = self.overlay()
        return (now.fields, now.trial, now.strategy) == (wanted.fields, wanted.trial, wanted.strategy)

    def put_in_force(self, wanted: Patch) -> None:
        snapshot = self.snapshot()
        fields = fields_of(snapshot.template)
        if fields not in [known.fields for known in self.overlays_of_this_run()]:
            raise ToolError(
                f"The launch of {self.title} was changed since, by a person or a later run, so it was left "
                "alone. Undo the later run first."
            )
        self._require_idle_fleet(snapshot, wanted.fields)
        if selector := self.trial_selector:
            self.kubectl.run("delete", "pods", selector, timeout_s=self.context.site.drain_timeout_s + 120)
        if fields != wanted.fields:
            self._patch(snapshot, wanted.fields)
        elif snapshot.replicas == 1 and snapshot.pod and not snapshot.trial:
            self.kubectl.run("delete", "pod", name_of(snapshot.pod), "--wait=false")
        if self.snapshot().workload["spec"].get("strategy") != wanted.strategy:
            self.kubectl.run("patch", self.resource, *_PATCH_FROM_STDIN, given=[_strategy(wanted.strategy)])
        if wanted.trial is not None:
            self.machine.save(self.trial_note, json.dumps(wanted.trial).encode())
            self.kubectl.run("create", "--filename=-", given=self._pod(self.snapshot(), wanted.trial))
        self.tidy(wanted)

    def retreat(self, as_found: Patch, tried: Patch) -> Retreat | None:
        if tried.trial is not None:
            return None
        snapshot, kubectl = self.snapshot(), shlex.join(self.kubectl.command)
        _, replacement = manifest.patch_to(snapshot.template, as_found.fields)
        patch = self.context.saved("as-found.patch")
        self.machine.save(patch, json.dumps([replacement, _strategy(as_found.strategy)]).encode())
        own_pods = shlex.quote(f"--selector={selector_of(snapshot.workload)}")
        return Retreat(
            has_failed=f"{kubectl} get pods {own_pods} --no-headers | grep -qE 'BackOff|Err'",
            commands=f"{kubectl} patch {self.resource} --type=json --patch-file={shlex.quote(patch)}",
            is_up=f"{kubectl} rollout status {self.resource} --timeout=2s",
        )

    def _patch(self, snapshot: Snapshot, fields: Fields) -> None:
        is_rolling = snapshot.workload["spec"]["strategy"]["type"] == "RollingUpdate"
        old_pod_first = is_rolling and snapshot.replicas == 1 and needs_the_old_pods_place(snapshot.template)
        patch = manifest.patch_to(snapshot.template, fields)
        if old_pod_first:
            patch.append(_strategy(OLD_POD_FIRST))
        self.kubectl.run("patch", self.resource, *_PATCH_FROM_STDIN, given=patch)
        self._wait(lambda now: bool(now.current_pods) if old_pod_first else now.is_observed, 60)

    def tidy(self, wanted: Patch) -> None:
        """Else our trials would push the user's own revisions out of `kubectl rollout history`."""
        as_found = self.overlays_of_this_run()[0]
        is_going_back = wanted.fields == as_found.fields
        if is_going_back and as_found.up and self._our_revisions(wanted):
            patience_s = self.context.site.start_timeout_s
            self._wait(lambda now: now.is_rolled_out or self._status(now).phase == "down", patience_s)
        for each in self._our_revisions(wanted):
            # A rollout to a launch that never gets ready would keep our last pod for ever.
            if each["spec"]["replicas"] == 0 or (is_going_back and not as_found.up):
                self.kubectl.run("delete", "replicaset", name_of(each), "--ignore-not-found")

    def _our_revisions(self, wanted: Patch) -> list[Resource]:
        ours = [known.fields for known in self.overlays_of_this_run() if known.fields != wanted.fields]
        made = [each for each in self.snapshot().replica_sets if name_of(each) not in wanted.replica_sets]
        return [each for each in made if fields_of(each["spec"]["template"]) in ours]

    def _wait(self, is_done: Callable[[Snapshot], bool], patience_s: float) -> None:
        deadline = time.monotonic() + patience_s
        while not is_done(self.snapshot()) and time.monotonic() < deadline:
            time.sleep(POLL_S)

    def is_settled(self) -> bool:
        snapshot, as_found = self.snapshot(), self.overlays_of_this_run()[0]
        was_never_patched = all(each.fields == as_found.fields for each in self.overlays_of_this_run())
        is_untouched_fleet = snapshot.replicas > 1 and was_never_patched
        return snapshot.trial is not None or is_untouched_fleet or snapshot.is_rolled_out

    # Telling

    def describe(self, before: Patch, after: Patch) -> list[str]:
        snapshot = self.snapshot()
        if after.trial is not None:
            return [
                f"The {snapshot.replicas} replicas are not touched. The launch runs in one extra pod, which "
                "no Service or controller selects, nor a NetworkPolicy that goes by the workload's labels. "
                "It mounts the workload's volumes read-only, with its own copy of caches, and ends within "
                f"{trial_pod.DEADLINE_S // 3600} hours.",
            ]
        if before.fields == after.fields:
            words = [f"The pod of {self.title} is deleted, and Kubernetes makes a new one."]
        else:
            words = [f"{self.title} is patched, and Kubernetes replaces its {snapshot.replicas} pod(s)."]
            if snapshot.replicas == 1 and needs_the_old_pods_place(snapshot.template):
                words.append("The old pod stops first, since the new one needs its device, port or volume.")
        scratch = [
            each["name"] for each in snapshot.template["spec"].get("volumes", []) if "emptyDir" in each
        ]
        volumes = f" and its emptyDir volumes ({', '.join(scratch)})" if scratch else ""
        return [
            *words,
            f"As at any rollout, what a pod has written to its own files{volumes} goes with it.",
        ]

    def lasting_under(self, after: Patch, change: Change) -> Lasting:
        first = next(iter(self.overlays_of_this_run()), None) or self.overlay()
        diff = self._diff(first.fields, after.fields if after.trial is None else after.trial)
        if after.trial is not None:
            words = (
                f"So far only a trial pod has this launch, and it ends by itself. {self.title} is as it was "
                "until a roll-out is approved."
            )
            return Lasting(words, diff, needs_roll_out=bool(diff))
        if not diff:
            return Lasting("The Deployment is as you wrote it, so each new pod runs the same launch.", "")
        words = (
            "The change is in the Deployment, so it outlives a restart of its pods and a reboot of their "
            "node. The next `kubectl apply` or `helm upgrade` can take it out, so make it in your "
            "manifest too."
        )
        return Lasting(words, diff)

    def own_diff(self, change: Change) -> str:
        fields = fields_of(self.snapshot().template)
        try:
            return self._diff(fields, manifest.changed(fields, change, self.look().route))
        except CannotChangeError:
            return change.as_diff()

    def _diff(self, before: Fields, after: Fields) -> str:
        name = pods.server_container(self.snapshot().template)["name"]
        where = f"the manifest of {self.resource}, container {name}"
        return file_diff(where, manifest.as_yaml(before), manifest.as_yaml(after))


def _strategy(value: Resource | None) -> Resource:
    return {"op": "add", "path": "/spec/strategy", "value": value}
