"""What cannot be staged on the test host, which has no GPU and enforces no limits, from written statuses."""

from copy import deepcopy
from types import SimpleNamespace

import pytest

from orchestrator_tools.supervisors.commands import Commands
from orchestrator_tools.supervisors.custody import spans_nodes
from orchestrator_tools.supervisors.definition.route import CannotChangeError
from orchestrator_tools.supervisors.docker import reading
from orchestrator_tools.supervisors.kubernetes import manifest, next_pod, pods, trial_pod
from orchestrator_tools.supervisors.systemd import systemctl
from orchestrator_tools.values.launch import Launch

SERVER = {
    "name": "server",
    "image": "vllm/vllm-openai:latest",
    "args": ["--model", "m"],
    "resources": {"limits": {"memory": "8Gi"}},
    "ports": [{"containerPort": 8000, "hostPort": 8000}],
    "volumeMounts": [{"name": "weights", "mountPath": "/w"}, {"name": "shm", "mountPath": "/dev/shm"}],
}
TEMPLATE = {
    "metadata": {"labels": {"app": "llm"}},
    "spec": {
        "containers": [{"name": "proxy", "image": "envoy"}, SERVER],
        "volumes": [{"name": "weights", "persistentVolumeClaim": {}}, {"name": "shm", "emptyDir": {}}],
        "hostNetwork": True,
        "priorityClassName": "critical",
    },
}


def test_an_oom_kill_is_named_with_its_limit_by_each_supervisor():
    ended = {"terminated": {"reason": "OOMKilled", "exitCode": 137}}
    own = {"name": "server", "restartCount": 3, "state": {"waiting": {"reason": "CrashLoopBackOff"}}}
    status = {"phase": "Running", "containerStatuses": [own | {"lastState": ended}]}
    pod = {"metadata": {"name": "llm-1", "uid": "1"}, "spec": TEMPLATE["spec"], "status": status}
    state = {"Status": "exited", "Running": False, "Restarting": False, "OOMKilled": True, "ExitCode": 137}
    container = {"Id": "1", "RestartCount": 0, "HostConfig": {"Memory": 8 << 30}}
    unit = {"ActiveState": "failed", "SubState": "failed", "Result": "oom-kill", "MemoryMax": "8589934592"}
    for found, limit in [
        (pods.status_of(pod, []), "8Gi"),
        (reading.status_of(container | {"State": state | {"StartedAt": ""}}), "8192 MiB"),
        (systemctl.status_of(unit), "8589934592"),
    ]:
        assert found.phase == "down" and limit in found.troubles["oom-killed"]


def test_a_trial_pod_is_selected_by_nothing_and_shares_nothing():
    as_given = deepcopy(TEMPLATE)
    pod = trial_pod.trial_pod(TEMPLATE, "llm-trial", "run-1", None)
    spec, server = pod["spec"], pods.server_container(pod)
    assert pod["metadata"]["labels"] == {trial_pod.LABEL: "run-1"}
    assert spec["activeDeadlineSeconds"] and not {"hostNetwork", "priorityClassName"} & spec.keys()
    assert server["ports"] == [{"containerPort": 8000}]
    assert [mount.get("readOnly") for mount in server["volumeMounts"]] == [True, None]
    assert as_given == TEMPLATE


@pytest.mark.parametrize(
    ("place", "more", "copied"),
    [
        ("/w", {"args": ["--model", "m", "--download-dir=/w/hub"]}, ["hub"]),
        ("/w", {"env": [{"name": "VLLM_CACHE_ROOT", "value": "/w"}]}, ["."]),
        ("/home/vllm/.cache", {}, ["flashinfer", "huggingface/modules", "sglang", "vllm"]),
        ("/root/.cache/vllm/torch_compile_cache", {}, ["."]),
        ("/root/.cache", {"image": "llama.cpp", "args": ["-m", "m.gguf"]}, None),
        ("/w", {}, None),
    ],
)
def test_a_trial_pod_gets_a_copy_of_the_folders_that_its_engine_writes_in(place, more, copied):
    server = SERVER | more | {"volumeMounts": [{"name": "weights", "mountPath": place}]}
    spec = trial_pod.trial_pod({"spec": TEMPLATE["spec"] | {"containers": [server]}}, "t", "run-1", None)[
        "spec"
    ]
    copiers = spec.get("initContainers", [])
    assert [each["command"][6:] for each in copiers] == ([copied] if copied else [])
    mounts = [mount for each in [*copiers, *spec["containers"]] for mount in each["volumeMounts"]]
    assert all(mount.get("readOnly") for mount in mounts if mount["name"] == "weights")
    assert manifest.fields_of({"spec": spec}) == manifest.fields_of({"spec": {"containers": [server]}})


def test_a_trial_pod_that_could_evict_another_is_refused():
    trial_pod.require_harmless({"spec": {"priority": 100, "preemptionPolicy": "Never"}})
    with pytest.raises(CannotChangeError, match="evict"):
        trial_pod.require_harmless({"spec": {"priority": 100, "preemptionPolicy": "PreemptLowerPriority"}})


@pytest.mark.parametrize(
    ("metadata", "owner"),
    [
        ({"ownerReferences": [{"kind": "InferenceService", "name": "llm"}]}, "InferenceService llm"),
        ({"annotations": {"argocd.argoproj.io/tracking-id": "a"}}, "Argo CD"),
        ({"managedFields": [{"manager": "argocd-controller"}]}, "Argo CD"),
        ({"labels": {"kustomize.toolkit.fluxcd.io/name": "apps"}}, "Flux"),
    ],
)
def test_a_deployment_that_something_else_owns_is_not_patched(metadata, owner):
    with pytest.raises(CannotChangeError, match=owner):
        manifest.require_ours_to_patch({"kind": "Deployment", "metadata": metadata, "spec": {}})


def test_a_server_on_several_nodes_is_never_restarted():
    def launch(nodes):
        argv = ["python", "-m", "sglang.launch_server", "--nnodes", nodes]
        return Launch(engine="sglang", argv=argv, env={}, cwd="/")

    assert "several nodes" in spans_nodes(launch("2")) and spans_nodes(launch("1")) is None
    by_commands = Commands(SimpleNamespace(saved=str, step=0))
    assert "several nodes" in by_commands.obstacle(SimpleNamespace(launch=launch("2")))


@pytest.mark.parametrize(
    ("image", "policy", "differs"),
    [
        ("llm:latest", "Always", True),
        ("llm@sha256:0", "Always", False),
        ("llm:latest", "IfNotPresent", False),
    ],
)
def test_an_image_that_a_new_pod_would_pull_anew_is_a_difference(image, policy, differs):
    template = {"spec": {"containers": [{"image": image, "imagePullPolicy": policy}]}}
    assert bool(next_pod.pulled_anew(template["spec"])) == differs
