"""A workload with its pods at one moment."""

from dataclasses import dataclass

from orchestrator_tools.supervisors.kubernetes.kubectl import (
    Kubectl,
    Resource,
    is_leaving,
    name_of,
    selector_of,
)

REVISION = "deployment.kubernetes.io/revision"


@dataclass(frozen=True)
class Snapshot:
    workload: Resource
    replica_sets: list[Resource]
    pods: list[Resource]  # the workload's, of any revision, with those on their way out
    trial: Resource | None

    @classmethod
    def take(cls, kubectl: Kubectl, resource: str, trial_selector: str | None) -> "Snapshot":
        workload = kubectl.get(resource, "--show-managed-fields")
        if workload["kind"] == "Pod":
            return cls(workload, [], [workload], None)
        kinds = "pods,replicasets" if workload["kind"] == "Deployment" else "pods"
        found = kubectl.items(kinds, f"--selector={selector_of(workload)}")
        replica_sets = [each for each in found if each["kind"] == "ReplicaSet" and _owned(each, workload)]
        owners = [workload, *replica_sets]
        pods = [each for each in found if each["kind"] == "Pod" and any(_owned(each, o) for o in owners)]
        trials = kubectl.items("pods", trial_selector) if trial_selector else []
        return cls(workload, replica_sets, pods, next((pod for pod in trials if not is_leaving(pod)), None))

    @property
    def template(self) -> Resource:
        return self.workload["spec"].get("template") or self.workload

    @property
    def replicas(self) -> int:
        return int(self.workload["spec"].get("replicas", 1))

    @property
    def is_observed(self) -> bool:
        """Whether a Deployment's controller has seen the latest patch."""
        seen = self.workload.get("status", {}).get("observedGeneration", 0)
        return bool(seen >= self.workload["metadata"].get("generation", 0))

    @property
    def is_rolled_out(self) -> bool:
        status = self.workload.get("status", {})
        counts = {status.get(key, 0) for key in ("replicas", "updatedReplicas", "availableReplicas")}
        return self.is_observed and counts == {self.replicas}

    @property
    def current_pods(self) -> list[Resource]:
        staying = [pod for pod in self.pods if not is_leaving(pod)]
        if self.workload["kind"] != "Deployment":
            return staying
        newest = max(self.replica_sets, key=_revision, default=None)
        return [pod for pod in staying if newest and self.is_observed and _owned(pod, newest)]

    @property
    def pod(self) -> Resource | None:
        """The trial pod, or else the same replica each time, and one that serves before one that does not."""
        ranked = sorted(self.current_pods, key=lambda pod: (not _is_ready(pod), name_of(pod)))
        return self.trial or next(iter(ranked), None)

    def ready_pods_outside(self, replica_sets: list[Resource]) -> list[Resource]:
        """Of any revision, since the old pods of a rollout that is stuck go on serving."""
        ready = [pod for pod in self.pods if _is_ready(pod) and not is_leaving(pod)]
        return [pod for pod in ready if not any(_owned(pod, each) for each in replica_sets)]


def _owned(resource: Resource, owner: Resource) -> bool:
    references = resource["metadata"].get("ownerReferences", [])
    return any(each["uid"] == owner["metadata"]["uid"] for each in references)


def _revision(replica_set: Resource) -> int:
    return int(replica_set["metadata"].get("annotations", {}).get(REVISION, 0))


def _is_ready(pod: Resource) -> bool:
    conditions = pod["status"].get("conditions", [])
    return any(each["type"] == "Ready" and each["status"] == "True" for each in conditions)
