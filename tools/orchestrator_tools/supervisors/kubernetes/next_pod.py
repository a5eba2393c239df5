"""How a workload's next pod would differ from the one that runs, although its template is the same."""

from collections.abc import Iterator
from datetime import datetime
from typing import Any

from orchestrator_tools.errors import InterruptedStepError, ToolError
from orchestrator_tools.server.inputs import moment
from orchestrator_tools.supervisors.kubernetes import pods
from orchestrator_tools.supervisors.kubernetes.kubectl import Kubectl, Resource
from orchestrator_tools.supervisors.kubernetes.snapshot import Snapshot

_REFERENCES = {
    "secretKeyRef": "Secret",
    "secretRef": "Secret",
    "secret": "Secret",
    "configMapKeyRef": "ConfigMap",
    "configMapRef": "ConfigMap",
    "configMap": "ConfigMap",
}


def differences(kubectl: Kubectl, snapshot: Snapshot) -> list[str]:
    spec = snapshot.template["spec"]
    found = pulled_anew(spec)
    starts = [pods.started_at(pod) for pod in snapshot.ready_pods_outside([])]
    if starts:  # a roll-out replaces the oldest pod too
        for kind, name in sorted({(kind, name) for kind, name, _ in _referred_to(spec)}):
            found += _changed(kubectl, kind, name, min(starts))
    return found


def pulled_anew(spec: Resource) -> list[str]:
    return [
        f"{each['image']} is pulled anew for each pod, and its tag may have moved (name it by its digest)"
        for each in [*spec.get("initContainers", []), *spec["containers"]]
        if each.get("imagePullPolicy") == "Always" and "@" not in each["image"]
    ]


def missing(kubectl: Kubectl, snapshot: Snapshot) -> list[str]:
    """A pod outlives the Secrets and ConfigMaps that it needs to start."""
    needed = {
        (kind, name) for kind, name, optional in _referred_to(snapshot.template["spec"]) if not optional
    }
    return [
        f"its {kind} {name} is gone"
        for kind, name in sorted(needed)
        if kubectl.may("get", f"{kind.lower()}s") and kubectl.metadata(f"{kind.lower()}/{name}") is None
    ]


def _referred_to(part: Any) -> Iterator[tuple[str, str, bool]]:
    """Each one's kind and name, and whether it is optional."""
    if isinstance(part, list):
        for each in part:
            yield from _referred_to(each)
    elif isinstance(part, dict):
        for key, value in part.items():
            if key in _REFERENCES and isinstance(value, dict):
                yield _REFERENCES[key], value.get("name") or value["secretName"], value.get("optional", False)
            else:
                yield from _referred_to(value)


def _changed(kubectl: Kubectl, kind: str, name: str, since: float) -> list[str]:
    try:
        metadata = kubectl.metadata(f"{kind.lower()}/{name}")
    except InterruptedStepError:
        raise
    except ToolError:
        return [f"the {kind} {name} cannot be looked at, so it may have changed"]
    if metadata is None:
        return []  # an optional one
    written = max(map(_seconds, [metadata["creationTimestamp"], *_times_of_data(metadata)]))
    return [f"the {kind} {name} was changed at {moment(written)}"] if written > since else []


def _times_of_data(metadata: Resource) -> list[str]:
    writes = metadata.get("managedFields", [])
    return [each["time"] for each in writes if {"f:data", "f:binaryData"} & each["fieldsV1"].keys()]


def _seconds(stamp: str) -> float:
    return datetime.fromisoformat(stamp).timestamp()
