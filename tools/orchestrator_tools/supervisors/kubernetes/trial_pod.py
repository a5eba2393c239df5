"""One extra pod to try a change on, so that a fleet is never the test bench."""

from copy import deepcopy

from orchestrator_tools.supervisors.definition.route import CannotChangeError
from orchestrator_tools.supervisors.kubernetes.kubectl import Kubectl, Resource, name_of
from orchestrator_tools.supervisors.kubernetes.own_caches import give_own_caches

LABEL = "orchestrator-trial"
DEADLINE_S = 2 * 60 * 60
_POD_LOCAL_VOLUMES = {"emptyDir", "ephemeral"}
_LEFT_OUT = (
    "hostNetwork",
    "hostname",
    "subdomain",
    "priority",
    "priorityClassName",
    "preemptionPolicy",
    "readinessGates",
)


def trial_pod(template: Resource, name: str, run: str, priority_class: str | None) -> Resource:
    """With none of the template's labels, so that no Service sends it traffic and no controller adopts it."""
    spec = {key: deepcopy(value) for key, value in template["spec"].items() if key not in _LEFT_OUT}
    spec |= {"restartPolicy": "Never", "activeDeadlineSeconds": DEADLINE_S}
    if priority_class:
        spec["priorityClassName"] = priority_class
    shared = {volume["name"] for volume in spec.get("volumes", []) if not _POD_LOCAL_VOLUMES & volume.keys()}
    give_own_caches(spec, shared)
    for volume in spec.get("volumes", []):
        if claim := volume.get("persistentVolumeClaim"):
            claim["readOnly"] = True  # or the kubelet would give its files to the pod's fsGroup
    for container in [*spec.get("initContainers", []), *spec["containers"]]:
        if container.get("volumeDevices"):
            raise CannotChangeError("The workload uses a raw block volume, which a trial pod could write to.")
        for mount in container.get("volumeMounts", []):
            if mount["name"] in shared:
                mount["readOnly"] = True
        for port in container.get("ports", []):
            port.pop("hostPort", None)
            port.pop("hostIP", None)
    annotations = template.get("metadata", {}).get("annotations", {})
    metadata = {"name": name, "labels": {LABEL: run}, "annotations": annotations}
    return {"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec}


def harmless_priority_class(kubectl: Kubectl) -> str | None:
    """A class under which a pod evicts no other. A pod cannot ask for that without a class."""
    classes = sorted(kubectl.items_if_allowed("priorityclasses") or [], key=lambda each: each["value"])
    never = [each for each in classes if each.get("preemptionPolicy") == "Never"]
    below_all = [each for each in classes[:1] if each["value"] <= 0]
    return next(map(name_of, never + below_all), None)


def require_harmless(admitted: Resource) -> None:
    """`admitted` is the pod as the API server would store it, with the cluster's default class."""
    spec = admitted["spec"]
    if spec.get("priority", 0) > 0 and spec.get("preemptionPolicy") != "Never":
        raise CannotChangeError(
            "A trial pod would get this cluster's default priority, and could evict another pod. "
            "Add a PriorityClass with `preemptionPolicy: Never`."
        )
