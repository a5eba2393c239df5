"""The part of a workload's manifest that holds the launch, and what the rest says about changing it."""

import io
from typing import Any

from ruamel.yaml import YAML

from orchestrator_tools.supervisors.definition.change import Change
from orchestrator_tools.supervisors.definition.route import CannotChangeError, Route
from orchestrator_tools.supervisors.kubernetes import pods
from orchestrator_tools.supervisors.kubernetes.kubectl import Resource

Fields = dict[str, Any]
"""The command, args and env of the server's container."""

_LAUNCH_KEYS = ("command", "args", "env")
# Signs in labels, annotations and field managers of a tool that would revert a patch.
_OWNERS = {
    "argocd": "Argo CD",
    "fluxcd.io": "Flux",
    "kustomize-controller": "Flux",
    "helm-controller": "Flux",
    "objectset.rio.cattle.io": "Fleet",
    "configmanagement.gke.io": "Config Sync",
    "configsync.gke.io": "Config Sync",
    "kapp.k14s.io": "kapp",
}


def fields_of(template: Resource) -> Fields:
    container = pods.server_container(template)
    return {key: container[key] for key in _LAUNCH_KEYS if container.get(key)}


def container_with(template: Resource, fields: Fields) -> Resource:
    return {
        key: value for key, value in pods.server_container(template).items() if key not in _LAUNCH_KEYS
    } | fields


def changed(old: Fields, change: Change, route: Route) -> Fields:
    command = old.get("command", [])
    words = route.changed(pods.words_of(old), change, _escaped)
    keeps_its_command = words[: len(command)] == command and ("args" in old or not command)
    split = len(command) if keeps_its_command else len(words)
    env = {each["name"]: each for each in old.get("env", [])}
    for name, value in change.env.items():
        if value is not None:
            env[name] = {"name": name, "value": _escaped(value)} if value else {"name": name}
        elif env.pop(name, None) is None and name not in change.flag_variables:
            raise CannotChangeError(
                f"{name} comes from the image or `envFrom`, and can only be removed there."
            )
    fields = {"command": words[:split], "args": words[split:], "env": list(env.values())}
    return {key: value for key, value in fields.items() if value}


def _escaped(word: str) -> str:
    return word.replace("$", "$$")


def patch_to(template: Resource, fields: Fields) -> list[Resource]:
    """A JSON patch, which fails if the container is no longer the one that was read."""
    path = f"/spec/template/spec/containers/{pods.server_index(template['spec'])}"
    return [
        {"op": "test", "path": path, "value": pods.server_container(template)},
        {"op": "replace", "path": path, "value": container_with(template, fields)},
    ]


def require_ours_to_patch(workload: Resource) -> None:
    metadata, spec = workload["metadata"], workload["spec"]
    if workload["kind"] != "Deployment":
        raise CannotChangeError(f"Only a Deployment is changed, and this is a {workload['kind']}.")
    for owner in metadata.get("ownerReferences", []):
        raise CannotChangeError(
            f"The Deployment belongs to {owner['kind']} {owner['name']}, whose operator would revert a patch."
        )
    labels = metadata.get("labels", {})
    managers = [each["manager"] for each in metadata.get("managedFields", [])]
    managers.append(labels.get("app.kubernetes.io/managed-by", "").lower())
    signs = " ".join([*labels, *metadata.get("annotations", {}), *managers])
    if tool := next((tool for sign, tool in _OWNERS.items() if sign in signs), None):
        raise CannotChangeError(f"The Deployment is managed by {tool}, which would revert a patch.")
    if spec.get("paused") or spec.get("replicas") == 0:
        raise CannotChangeError("The Deployment is paused or scaled to 0, so a patch would start no pod.")


def needs_the_old_pods_place(template: Resource) -> bool:
    """Whether a second pod could wait for ever for the first one's GPU, host port or volume."""
    spec = template["spec"]
    limits = [name for each in spec["containers"] for name in each.get("resources", {}).get("limits", {})]
    devices = [name for name in limits if "/" in name]
    host_ports = [port for each in spec["containers"] for port in each.get("ports", []) if "hostPort" in port]
    claims = [volume for volume in spec.get("volumes", []) if "persistentVolumeClaim" in volume]
    return bool(devices or host_ports or claims or spec.get("hostNetwork") or spec.get("resourceClaims"))


def as_yaml(fields: Fields) -> str:
    yaml, text = YAML(), io.StringIO()
    yaml.version, yaml.width = (1, 1), 4096  # Kubernetes reads YAML 1.1, in which a bare `on` is not text
    yaml.dump(fields, text)
    return text.getvalue().partition("---")[2].lstrip()
