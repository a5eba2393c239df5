"""Files in a model cache, which every user of that model reads."""

import posixpath
import re

from orchestrator_tools.context import Context, together
from orchestrator_tools.server.processes import running, take_census

_HUB_BLOB = re.compile(r"/blobs/(sha256[-:])?[0-9a-f]{32,}$|/models--[^/]+/blobs/")
_MODELSCOPE = re.compile(r"/\.cache/modelscope/|(?<!-packages)/modelscope/hub/.+/")
_MODELSCOPE_INDEX = ".msc"  # in each model's folder, wherever the cache is


def is_shared(context: Context, real_path: str) -> bool:
    if _HUB_BLOB.search(real_path) or _MODELSCOPE.search(real_path):
        return True
    index, roots = together(
        lambda: context.host.stat(posixpath.join(posixpath.dirname(real_path), _MODELSCOPE_INDEX)),
        lambda: context.memory.recall("ModelScope's caches", lambda: _named_caches(context)),
    )
    return index is not None or any(real_path.startswith(f"{root}/") for root in roots)


def _named_caches(context: Context) -> list[str]:
    """By the login's variables, or by a server's."""
    if context.host.stat("/proc/self") is None:
        return []
    login = context.host.process_detail(context.host.identity.pid)
    servers = running(context, take_census(context))
    environments = [login.env if login else None, *(server.launch.env for server in servers)]
    named = [env["MODELSCOPE_CACHE"] for env in environments if env and env.get("MODELSCOPE_CACHE")]
    return [info.real_path for info in map(context.host.stat, named) if info]
