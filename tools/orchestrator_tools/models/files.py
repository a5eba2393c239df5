"""Finds a model's files on the host, as its server would."""

import json
from typing import Any

from pydantic import Field

from orchestrator_tools.context import Context
from orchestrator_tools.contract import Args
from orchestrator_tools.engines import hub
from orchestrator_tools.engines.shards import all_shards
from orchestrator_tools.errors import CannotContinueError, ToolError, UserError
from orchestrator_tools.host.values import FileInfo

LARGEST_JSON = 64 << 20
DRAFT_FLAGS = {  # a flag that names a draft, and the one that names its revision
    "--speculative-draft-model-path": "--speculative-draft-model-revision",
    "--speculative-config.model": "--speculative-config.revision",
}


class PathArgs(Args):
    path: str = Field(description="a model's folder, a GGUF file, or a hub name in the host's cache")


def locate(context: Context, path: str) -> FileInfo:
    """A path as given; failing that, as the server would find it from its folder or its hub cache."""
    candidates = [path] if path.startswith(("/", "~")) else _as_the_server_would(context, path)
    for candidate in candidates:
        if info := context.host.stat(candidate):
            return info
    if len(candidates) > 2:
        raise ToolError(f"{path} is not on the host. Looked in: {', '.join(candidates)}")
    context.host.read(candidates[0], 0, 1)  # its error lists what is nearby
    raise ToolError(f"{path} is not on the host.")


def _as_the_server_would(context: Context, name: str) -> list[str]:
    try:
        launch = context.server().launch
        cwd, env, flags = launch.cwd or "~", launch.env or {}, launch.requested()
    except CannotContinueError:
        raise
    except UserError:
        cwd, env, flags = "~", {}, {}
    revision_flag = next((own for flag, own in DRAFT_FLAGS.items() if flags.get(flag) == name), "--revision")
    revision = str(flags.get(revision_flag) or "main")
    repositories = hub.model_folders(name, env, flags, cwd)
    snapshots = [_snapshot(context, each, revision) for each in repositories if context.host.stat(each)]
    return [f"{cwd}/{name}", name, *snapshots]


def _snapshot(context: Context, repository: str, revision: str) -> str:
    """A branch or tag is a file under refs. A commit names its snapshot itself."""
    if context.host.stat(f"{repository}/refs/{revision}"):
        revision = context.host.read(f"{repository}/refs/{revision}").decode().strip()
    return f"{repository}/snapshots/{revision}"


def files_of(context: Context, path: str) -> tuple[FileInfo, dict[str, FileInfo]]:
    """The model's place, and its files by name. A split GGUF file brings the shards beside it."""
    place = locate(context, path)
    folder, _, name = place.path.rpartition("/")
    if place.kind != "directory":
        shards = {each: context.host.stat(f"{folder}/{each}") for each in all_shards(name)}
        return place, {each: info for each, info in shards.items() if info}
    files = _listing(context, place.path)
    if "/snapshots/" in place.path and "config.json" not in files and not path.startswith(("/", "~")):
        # Under --download-dir, only the weights go there. The config stays in the usual cache.
        for other in filter(context.host.stat, _as_the_server_would(context, path)):
            files = _listing(context, other) | files
    return place, files


def _listing(context: Context, folder: str) -> dict[str, FileInfo]:
    return {info.path.rpartition("/")[2]: info for info in context.host.walk(folder, depth=1)[0]}


def read_json(context: Context, info: FileInfo | None) -> dict[str, Any]:
    if info is None:
        return {}
    try:
        content = json.loads(context.host.read(info.path, 0, LARGEST_JSON))
    except ValueError as error:
        raise ToolError(f"{info.path} is not valid JSON: {error}.") from None
    return content if isinstance(content, dict) else {}
