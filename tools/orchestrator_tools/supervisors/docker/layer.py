"""What a container has written over its image, which a new container would lack."""

import json
import posixpath
import re
import shlex
from base64 import b64decode
from dataclasses import dataclass
from pathlib import PurePosixPath
from urllib.parse import quote

from orchestrator_tools.supervisors.definition.route import CannotChangeError
from orchestrator_tools.supervisors.docker.daemon import Daemon, Inspected, name_of

MOST_FOLDER_CHECKS = 100
MOST_CARRIED_BYTES, MOST_CARRIED_PATHS = 256 << 20, 50
FOLDER, SOCKET_OR_PIPE = 1 << 31, 3 << 24  # bits of Go's file mode
# Made again by the next start: compiled code, an engine's own scratch files, and what a runtime puts in.
_MADE_AGAIN = re.compile(
    r".*/(__pycache__|\.triton|\.nv|\.tilelang|\.deep_gemm|\.config/vllm)(/|$)"
    r"|.*/\.cache/(flashinfer|vllm|sglang|torch_extensions|torch/kernels|deep_gemm|outlines|tvm-ffi)(/|$)"
    r"|/tmp/(torchinductor_\w+|pymp-\w+|tmp\w{8})(/|$)"
    r"|(/usr)?/sbin/docker-init$|/etc/ld\.so\.(cache|conf\.d/(.*nv.*|00-compat-.*\.conf))$|/var/cache/ldconfig/"
    r"|(/var)?/run/nvidia|/etc/(nvidia|vulkan)/|/usr/share/(nvidia|glvnd|egl|vulkan)/"
    r"|(/usr)?/lib/firmware/nvidia/|/usr/bin/nvidia-[\w-]+$"
    # NVIDIA's toolkit mounts the driver's files where the host has them, and links them.
    r"|(/usr)?/lib(32|64)?/([\w-]+/){0,4}"
    r"(lib(cuda|nv)[\w-]*|lib\w+_nvidia|libGLX_indirect|nvidia[\w-]*_(drv|gbm))\.so[\d.]*$"
    r"|/usr/share/X11/xorg\.conf\.d/[\w-]*nvidia[\w-]*\.conf$|/etc/OpenCL/vendors/nvidia\.icd$"
)


@dataclass(frozen=True)
class Layer:
    files: list[str]  # added or changed
    deleted: list[str]
    roots: list[str]  # the fewest paths that hold all of `files`, and every new empty folder

    @classmethod
    def of(cls, daemon: Daemon, container: Inspected) -> "Layer":
        printed = daemon.ask("diff", container["Id"])
        if printed is None:
            raise CannotChangeError(f"Docker cannot say what {name_of(container)} has written.")
        kinds = {line[2:]: line[0] for line in printed.splitlines()}
        mounts = [mount["Destination"] for mount in container["Mounts"]]
        mounts += container["HostConfig"].get("Tmpfs") or {}
        mounted = {str(path) for mount in map(PurePosixPath, mounts) for path in (mount, *mount.parents)}
        folders = {posixpath.dirname(path) for path in kinds}
        leaves = [path for path in sorted(kinds.keys() - folders - mounted) if not _MADE_AGAIN.match(path)]
        written = [path for path in leaves if kinds[path] != "D"]
        modes = {path: _mode(daemon, container, path) for path in written[:MOST_FOLDER_CHECKS]}
        files = [path for path in written if not modes.get(path, 0) & (FOLDER | SOCKET_OR_PIPE)]
        new_folders = [path for path in modes if modes[path] & FOLDER and kinds[path] == "A"]

        def root(path: str) -> str:
            parent = posixpath.dirname(path)
            return root(parent) if kinds.get(parent) == "A" and parent not in mounted else path

        deleted = [path for path in leaves if kinds[path] == "D"]
        return cls(files, deleted, sorted({root(path) for path in files + new_folders}))

    @property
    def is_empty(self) -> bool:
        return not (self.files or self.deleted)

    @property
    def listed(self) -> str:
        names = self.files + [f"the removal of {path}" for path in self.deleted]
        return ", ".join(names[:8]) + (f" and {len(names) - 8} more" if len(names) > 8 else "")

    def can_be_carried(self, daemon: Daemon, container: Inspected) -> bool:
        if self.is_empty:
            return True
        sized = json.loads(daemon.ask("container", "inspect", "--size", container["Id"]) or "[{}]")[0]
        is_small = sized.get("SizeRw", MOST_CARRIED_BYTES) < MOST_CARRIED_BYTES
        return is_small and not self.deleted and len(self.roots) <= MOST_CARRIED_PATHS

    def carrying(self, daemon: Daemon, container: Inspected, to: str) -> list[str]:
        """The shell commands that put it into another container."""
        copy = [*daemon.command, "cp"]
        packed = {path: shlex.join([*copy, f"{container['Id']}:{path}", "-"]) for path in self.roots}
        return [
            f"{packed[path]} | {shlex.join([*copy, '-', f'{to}:{posixpath.dirname(path)}'])}"
            for path in packed
        ]

    def checksum(self, daemon: Daemon, container: Inspected) -> str:
        copies = [[*daemon.command, "cp", f"{container['Id']}:{path}", "-"] for path in self.roots]
        contents = "; ".join(f"{shlex.join(copy)} | tar -xO" for copy in copies) or ":"
        return daemon.context.outer_host.run(f"({contents}) | cksum", timeout_s=600).stdout


def _mode(daemon: Daemon, container: Inspected, path: str) -> int:
    reply = daemon.request("HEAD", f"/containers/{container['Id']}/archive?path={quote(path)}")
    stat = reply.headers.get("x-docker-container-path-stat")
    return int(json.loads(b64decode(stat))["mode"]) if stat else 0
