"""Which machine and which model a speed belongs to. An SSH alias, a port and a path can each be reused."""

import hashlib
import re
from functools import partial

from pydantic import BaseModel, Field

from orchestrator_tools.context import Context, together
from orchestrator_tools.engines.http import dig, json_body
from orchestrator_tools.errors import InterruptedStepError, ToolError
from orchestrator_tools.host.client import Host
from orchestrator_tools.host.values import FileInfo
from orchestrator_tools.models.files import files_of
from orchestrator_tools.server.api import Api
from orchestrator_tools.supervisors.inside import with_the_servers_files
from orchestrator_tools.values.server import Server

WEIGHTS = (".gguf", ".safetensors", ".bin", ".pt", ".pth", ".npz")
SAMPLE_BYTES, SAMPLES = 4096, 16
CLOCK_SLACK_S = 2  # a process's start is known to about a second


class Identity(BaseModel):
    """Each is a digest. None is unknown."""

    machine: str | None = None
    weights: str | None = None
    process: str | None = Field(None, description="while it lives, it holds the same model")

    def is_same(self, other: "Identity") -> bool:
        """Only if it is known to be."""
        if self.machine is None or self.machine != other.machine:
            return False
        if self.weights and other.weights:
            return self.weights == other.weights
        return self.process is not None and self.process == other.process


def identify(api: Api) -> Identity:
    if url := api.context.site.url:
        return Identity(machine=_digest(url), weights=_as_the_server_tells(api))
    process = api.server.process
    return Identity(
        machine=_machine(api),
        weights=_weights(api),
        process=_digest(process.pid, round(process.started)) if process else None,
    )


def _machine(api: Api) -> str | None:
    context = api.context
    if context.site.kube:  # all that a pod shows of its node
        boot = _text(api.server.launch.files(context.host), "/proc/sys/kernel/random/boot_id")
        return _digest(boot) if boot else None
    host = context.outer_host
    processor = re.search(r"(?m)^(model name|CPU part).*", _text(host, "/proc/cpuinfo"))
    return _digest(host.identity.hostname, _text(host, "/etc/machine-id"), processor and processor[0])


def _text(host: Host, path: str) -> str:
    try:
        return host.read(path, 0, SAMPLE_BYTES).decode(errors="replace")
    except InterruptedStepError:
        raise
    except ToolError:
        return ""


def _weights(api: Api) -> str | None:
    path = api.server.launch.absolute(api.serving.model_path)
    if not path:
        return None
    context = with_the_servers_files(api.context)
    try:
        place, files = files_of(context, path)
        is_folder = place.kind == "directory"
        weights = [info for name, info in sorted(files.items()) if name.endswith(WEIGHTS) or not is_folder]
        if is_newer_than_its_start(api.server, weights):
            return None
        return _digest(*_samples(context, weights)) if weights else None
    except InterruptedStepError:
        raise
    except ToolError:
        return None


def is_newer_than_its_start(server: Server, files: list[FileInfo]) -> bool:
    """If so, the server may still hold what was there before."""
    process = server.process
    return process is not None and any(info.changed > process.started + CLOCK_SLACK_S for info in files)


def _samples(context: Context, weights: list[FileInfo]) -> list[object]:
    """Each file's size, and pieces from all over it. To read it whole could take minutes."""
    each = max(1, SAMPLES // len(weights))
    places = [(info.path, info.size * (2 * at + 1) // (2 * each)) for info in weights for at in range(each)]
    pieces = together(*(partial(context.host.read, path, offset, SAMPLE_BYTES) for path, offset in places))
    return [*(info.size for info in weights), *pieces]


def _as_the_server_tells(api: Api) -> str | None:
    cards = dig(json_body(api.get("/v1/models")), "data")
    if not isinstance(cards, list) or not cards:
        return None
    return _digest(
        *(dig(cards[0], *key) for key in (["id"], ["root"], ["meta", "n_params"], ["meta", "size"]))
    )


def _digest(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:12]
