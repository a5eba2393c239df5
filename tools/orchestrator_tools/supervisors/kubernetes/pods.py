"""What a pod's spec, status and events say of the server in it."""

import posixpath
import re
from collections.abc import Callable
from datetime import datetime

from orchestrator_tools.supervisors.definition.route import Route
from orchestrator_tools.supervisors.kubernetes.kubectl import Resource
from orchestrator_tools.supervisors.sight import Phase, Status, Trouble
from orchestrator_tools.values.launch import engine_of

# A spec with no `command` does not show the image's program. These signs in the rest of it do.
_PROGRAMS = {
    r"sglang|--model-path": ["python3", "-m", "sglang.launch_server"],
    r"vllm": ["vllm", "serve"],
    r"llama[.-]?(cpp|server)|LLAMA_ARG_|\.gguf": ["llama-server"],
}
_WAITING: dict[str, Trouble] = {
    "ErrImagePull": "image-pull",
    "ImagePullBackOff": "image-pull",
    "ErrImageNeverPull": "image-pull",
    "InvalidImageName": "image-pull",
    "CreateContainerConfigError": "bad-definition",
    "CreateContainerError": "bad-definition",
    "RunContainerError": "cannot-execute",
}
_PROBE_KILL = re.compile(r"Container (\S+) failed (liveness|startup) probe")


def words_of(container: Resource) -> list[str]:
    return [*container.get("command", []), *container.get("args", [])]


def route_of(container: Resource, read: Callable[[str], str | None]) -> Route:
    plain = [each for each in container.get("env", []) if "valueFrom" not in each]
    env = {each["name"]: each.get("value", "") for each in plain}

    def filled_in(found: re.Match[str]) -> str:
        return "$" if found[0] == "$$" else env.get(found[1], found[0])

    words = [re.sub(r"\$\$|\$\((\w+)\)", filled_in, word) for word in words_of(container)]
    route = Route.follow(words, env, container.get("workingDir"), read)
    if route.argv or "command" in container:
        return route
    evidence = " ".join([container["image"], *words, *env])
    program = next((argv for sign, argv in _PROGRAMS.items() if re.search(sign, evidence)), None)
    return Route(program and program + words, env, route.cwd)


def server_index(pod_spec: Resource) -> int:
    """Which container holds the server: one whose command starts it, before one that only hints at it."""

    def likelihood(container: Resource) -> tuple[bool, bool]:
        is_shown = Route.follow(words_of(container), {}, None, lambda path: None).argv is not None
        return is_shown, route_of(container, lambda path: None).argv is not None

    containers = pod_spec["containers"]
    return int(containers.index(max(containers, key=likelihood)))


def server_container(pod: Resource) -> Resource:
    """Of a pod, or of a pod template."""
    container: Resource = pod["spec"]["containers"][server_index(pod["spec"])]
    return container


def config_map_key(pod: Resource, path: str) -> tuple[str, str] | None:
    """The ConfigMap, and the key in it, that the server's container has at this path."""
    maps = {each["name"]: each["configMap"] for each in pod["spec"].get("volumes", []) if "configMap" in each}
    for mount in server_container(pod).get("volumeMounts", []):
        within = posixpath.relpath(path, mount["mountPath"])
        if mount["name"] in maps and not within.startswith(".."):
            source, file = maps[mount["name"]], posixpath.normpath(f"{mount.get('subPath', '.')}/{within}")
            keys = {item["path"]: item["key"] for item in source.get("items", [])}
            return source["name"], keys.get(file, file)
    return None


def server_process(listing: str) -> tuple[str, list[str]] | None:
    """The id and command of the first engine, in a listing of each /proc/ID and its cmdline."""
    blocks = [block.partition("\n") for block in listing.split("\n== /proc/")[1:]]
    commands = {pid: line.removesuffix("\0").split("\0") for pid, _, line in blocks if pid.isdigit()}
    servers = [pid for pid, argv in commands.items() if engine_of(argv) and "--help" not in argv]
    first = min(servers, key=int, default=None)
    return (first, commands[first]) if first else None


def first_thread_started(printed: str) -> float:
    """Of those beside the main one, from /proc/stat and each thread's own `stat`."""
    boot = re.search(r"(?m)^btime (\d+)", printed)
    ticks = sorted(int(fields.split()[19]) for fields in re.findall(r"(?m)^\d+ \(.*\) (.*)", printed))
    return int(boot[1]) + ticks[1] / 100 if boot and ticks[1:] else 0


def server_status(pod: Resource) -> Resource:
    name, statuses = server_container(pod)["name"], pod["status"].get("containerStatuses", [])
    return next((each for each in statuses if each["name"] == name), {})


def started_at(pod: Resource) -> float:
    """Of the server's container, which must be running. It is known to the second."""
    return datetime.fromisoformat(server_status(pod)["state"]["running"]["startedAt"]).timestamp()


def status_of(pod: Resource, events: list[Resource]) -> Status:
    own, troubles = server_status(pod), _troubles(pod, events)
    state, pod_phase = own.get("state", {}), pod["status"].get("phase", "Pending")
    waiting = state.get("waiting", {}).get("reason")
    has_ended = "terminated" in state or waiting == "CrashLoopBackOff" or pod_phase == "Failed"
    phase: Phase = "up" if "running" in state else "down" if has_ended or troubles else "waiting"
    words = waiting or state.get("terminated", {}).get("reason") or pod_phase
    if phase == "down" and (ended := _last_end(own)):
        words += f", with exit status {ended['exitCode']}"
    restarts = own.get("restartCount", 0)
    instance = f"{pod['metadata']['uid']} {restarts}"
    return Status(phase, f"{words}, in pod {pod['metadata']['name']}", instance, restarts, troubles)


def _last_end(status: Resource) -> Resource:
    return status.get("state", {}).get("terminated") or status.get("lastState", {}).get("terminated") or {}


def _troubles(pod: Resource, events: list[Resource]) -> dict[Trouble, str]:
    container, own = server_container(pod), server_status(pod)
    ended, found = _last_end(own), dict[Trouble, str]()
    if ended.get("reason") == "OOMKilled":
        limit = container.get("resources", {}).get("limits", {}).get("memory", "not set")
        found["oom-killed"] = f"Kubernetes reports OOMKilled. The container's memory limit is {limit}."
    if ended.get("reason") == "StartError":
        found["cannot-execute"] = f"The container could not start: {ended.get('message', '')[-300:]}."
    for each in [*pod["status"].get("initContainerStatuses", []), own]:
        waiting = each.get("state", {}).get("waiting", {})
        said = f"{waiting.get('reason')} for {each.get('image')}: {waiting.get('message', '')[-300:]}."
        if waiting.get("reason") in _WAITING:
            found.setdefault(_WAITING[waiting["reason"]], f"Kubernetes reports {said}")
        elif waiting.get("reason") == "CrashLoopBackOff" and each is not own:
            found["bad-definition"] = f"The init container {each['name']} keeps failing."
    for condition in pod["status"].get("conditions", []):
        if condition.get("reason") == "Unschedulable":
            message = condition.get("message", "")
            lacks_gpu = re.search(r"Insufficient \S*gpu", message)
            found["no-gpu" if lacks_gpu else "unschedulable"] = f"The scheduler says: {message[:300]}"
    for event in events:
        killed = _PROBE_KILL.search(event.get("message", ""))
        if killed and killed[1] == container["name"]:
            found["slow-start-killed"] = _probe_words(killed[2], container.get(f"{killed[2]}Probe", {}))
        elif event.get("reason") == "FailedMount" and "waiting" in own.get("state", {}) and not ended:
            found["bad-definition"] = f"A volume cannot be mounted: {event.get('message', '')[:300]}"
    return found


def _probe_words(kind: str, probe: Resource) -> str:
    tries_s = probe.get("periodSeconds", 10) * probe.get("failureThreshold", 3)
    allowed_s = probe.get("initialDelaySeconds", 0) + tries_s
    return f"The kubelet killed it for failing its {kind} probe, which allows a start about {allowed_s} s."
