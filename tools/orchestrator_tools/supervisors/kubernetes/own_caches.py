"""Gives a trial pod its own copy of the folders in which an engine must write, with the launch unchanged.

vLLM 0.35 and SGLang 1.0 take a lock in `--download-dir` even for a model that is there, and write to their
compile caches at each start. On a read-only volume, either ends the start.
"""

import re
from pathlib import PurePosixPath

from orchestrator_tools.supervisors.kubernetes import pods
from orchestrator_tools.supervisors.kubernetes.kubectl import Resource
from orchestrator_tools.values.launch import engine_of

NAME = "orchestrator-caches"
SIZE_LIMIT = "20Gi"
_VARIABLES = (
    "VLLM_CACHE_ROOT",
    "VLLM_CONFIG_ROOT",
    "SGLANG_CACHE_DIR",
    "TRITON_CACHE_DIR",
    "TORCHINDUCTOR_CACHE_DIR",
    "HF_MODULES_CACHE",
)
_UNDER_VARIABLES = {
    "XDG_CACHE_HOME": "vllm",
    "HF_HOME": "modules",
    "FLASHINFER_WORKSPACE_BASE": ".cache/flashinfer",
}
_IN_A_HOME = (".cache/vllm", ".cache/sglang", ".cache/flashinfer", ".cache/huggingface/modules", ".triton")
_HOME = re.compile(r"/root(?=/|$)|/home/[^/]+|.*(?=/\.cache(?:/|$))")
_DOWNLOAD_DIR = re.compile(r"--download[-_]dir[= ](/\S+)")
_NEVER_WRITABLE = {"configMap", "secret", "projected", "downwardAPI", "image"}

# Given the volume, an empty folder, and paths in the volume. On the way to each path, all else is linked.
# Within it, small files are copied and large ones, such as weights, are linked.
_COPY = r"""
volume=$1 copy=$2
shift 2
for program in cp find ln mkdir rm; do
    command -v $program > /dev/null || { echo "The image has no $program to copy its caches with."; exit 1; }
done
open_up() {
    [ -L "$copy/$1" ] && rm "$copy/$1"
    mkdir -p "$copy/$1"
}
link_entries() {
    for entry in "$volume/$1"/* "$volume/$1"/.[!.]*; do
        [ -e "$entry" ] && [ ! -e "$copy/$1/${entry##*/}" ] && ln -s "$entry" "$copy/$1/"
    done
}
for path; do
    above=. rest=$path
    while [ "$rest" != . ]; do
        link_entries "$above"
        above=$above/${rest%%/*}
        open_up "$above"
        case $rest in */*) rest=${rest#*/} ;; *) rest=. ;; esac
    done
    [ -d "$volume/$path" ] || continue
    cp -rs --no-preserve=mode "$volume/$path/." "$copy/$path/"
    cd "$volume/$path" &&
        find . -type f -size -16384k \
            -exec cp --remove-destination --parents --no-preserve=mode -t "$copy/$path" {} +
done
exit 0
"""


def give_own_caches(spec: Resource, shared: set[str]) -> None:
    """Each writable mount of a `shared` volume that holds such a folder is moved aside for a copy."""
    server = spec["containers"][pods.server_index(spec)]
    of_files = {volume["name"] for volume in spec.get("volumes", []) if _NEVER_WRITABLE & volume.keys()}
    folders = _written_folders(server)
    for number, mount in enumerate(list(server.get("volumeMounts", []))):
        if mount["name"] not in shared - of_files or mount.get("readOnly"):
            continue
        place = PurePosixPath(mount["mountPath"])
        inside = [str(folder.relative_to(place)) for folder in folders if folder.is_relative_to(place)]
        paths = ["."] if any(map(place.is_relative_to, folders)) else inside
        if not paths:
            continue
        name = f"{NAME}-{number}"
        copy = {"name": name, "mountPath": str(place)}
        mount["mountPath"] = f"/{NAME}/{number}"
        server["volumeMounts"].append(copy)
        spec["volumes"].append({"name": name, "emptyDir": {"sizeLimit": SIZE_LIMIT}})
        spec.setdefault("initContainers", []).append(_copier(server, mount, copy, paths))


def _written_folders(server: Resource) -> list[PurePosixPath]:
    """None of them lies in another."""
    route = pods.route_of(server, lambda path: None)
    env = route.env
    named = [env[name] for name in _VARIABLES if name in env]
    named += _DOWNLOAD_DIR.findall(" ".join(route.argv or pods.words_of(server)))
    if engine_of(route.argv or []) != "llamacpp":
        # A manifest does not show the image's user, so a mount in any home counts.
        places = [mount["mountPath"] for mount in server.get("volumeMounts", [])]
        homes = {home[0] for home in map(_HOME.match, places) if home} | {env.get("HOME", "/root")}
        named += [f"{home}/{folder}" for home in homes for folder in _IN_A_HOME]
        named += [f"{env[name]}/{folder}" for name, folder in _UNDER_VARIABLES.items() if name in env]
    folders = {PurePosixPath(each) for each in named if each.startswith("/") and ".." not in each}
    return sorted(folder for folder in folders if not folders.intersection(folder.parents))


def _copier(server: Resource, volume: Resource, copy: Resource, paths: list[str]) -> Resource:
    as_the_server = ("image", "imagePullPolicy", "securityContext", "resources")
    script = _COPY.replace("$", "$$")  # or Kubernetes would read its own variables in it
    return {key: server[key] for key in as_the_server if key in server} | {
        "name": copy["name"],
        "command": ["sh", "-c", script, "sh", volume["mountPath"], copy["mountPath"], *paths],
        "volumeMounts": [dict(volume), dict(copy)],
    }
