"""A copy's launch: the server's own, less all by which it could be reached or write to the server's files.

It goes by the words in a name, so that it also holds for flags that we have never seen.
"""

import posixpath
import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from orchestrator_tools.copies import caches
from orchestrator_tools.engines import dumping
from orchestrator_tools.engines.names import words_of
from orchestrator_tools.values.launch import SERVING_VARIABLE, Launch

LOOPBACK = "127.0.0.1"
_PORT = re.compile(r"\bport$")
_OUTPUT = re.compile(
    r"(?!.*\bconfig)(?=.*\b(logs?|logdir|dump|output|export|save|traces?|profil\w*|pid|sockets?|storage|dynamic)\b)"
)
_FOLDER = re.compile(r"(dir|folder|(save|storage)-path)$")
_REPORTS_OUTWARD = re.compile(r"\b(otlp|kv-events|uds|enable-trace|collect-detailed-traces)\b")
_PICKS_A_CARD = re.compile(r"^(base-gpu-id|gpu-id-step|main-gpu)$")
_JOINS_OTHERS = re.compile(
    r"\b(rpc$|disaggregation|(kv|ec)-transfer|(dist|nccl)-init|master-addr|data-parallel-address"
    r"|lmcache|storage-backend|remote-instance|nnodes)\b"
)
_ALONE = ("1", "0", "null", "none", "false", "file")
_OF_ITS_SUPERVISOR = re.compile(
    r"(NOTIFY_SOCKET|LISTEN_\w+|WATCHDOG_\w+|JOURNAL_STREAM|INVOCATION_ID|TMUX_PANE|PROMETHEUS_MULTIPROC_DIR)$"
)


@dataclass(frozen=True)
class Quarters:
    """What one copy has to itself. Folders are as the copy sees them."""

    folder: str
    caches: str
    free_port: Callable[[], int] | None  # None: it has a network of its own
    cards: str | None  # for CUDA_VISIBLE_DEVICES; None leaves that as it is


def why_not(launch: Launch) -> str | None:
    """Without such a flag it would be another server, and with it the copy would reach into production."""
    for flag, value in launch.requested().items():
        joins = _JOINS_OTHERS.search(words_of(flag)) and str(value).lower() not in _ALONE
        if joins or (words_of(flag).endswith("executor-backend") and value == "ray"):
            return f"With {flag} it works together with other processes, which a copy would join too."
    return None


def isolated(launch: Launch, own: Quarters, written: list[str], help_text: str | None) -> Launch:
    """`written` are the files that the server has open for writing."""
    engine = launch.adapter
    flags = engine.requested(launch.command, launch.config, help_text)
    moved = {flag: new for flag, value in flags.items() if (new := _own(launch, flag, value, own, written))}
    if own.free_port:
        moved |= {"--host": LOOPBACK, "--port": own.free_port()}
    dropped = [
        flag
        for flag in flags
        if _REPORTS_OUTWARD.search(words_of(flag)) or (own.cards and _PICKS_A_CARD.search(words_of(flag)))
    ]
    moved = {flag: value for flag, value in moved.items() if flag not in dropped}
    command = engine.edit(launch.command, moved, dropped, help_text, launch.config)

    env = {name: value for name, value in command.env.items() if not _OF_ITS_SUPERVISOR.match(name)}
    for name in filter(lambda name: SERVING_VARIABLE.match(name) or name == "MASTER_PORT", list(env)):
        env[name] = str(_own(launch, name, env[name], own, written) or env[name])
    if engine.is_python:
        env |= caches.variables(own.caches)
        env["PYTHONDONTWRITEBYTECODE"] = "1"
    if own.cards is not None:
        env |= {"CUDA_VISIBLE_DEVICES": own.cards, "CUDA_DEVICE_ORDER": "PCI_BUS_ID"}
    old = launch.env or {}
    changed = {name: env.get(name) for name in old | env if old.get(name) != env.get(name)}
    return launch.model_copy(
        update={"argv": command.argv, "env": env, "changed_env": launch.changed_env | changed}
    )


def _own(launch: Launch, name: str, value: Any, own: Quarters, written: list[str]) -> Any:
    """The copy's value for this flag or variable. None if the server's will do."""
    words = words_of(name)
    if isinstance(value, dict):
        inner = {key: _own(launch, f"{name}.{key}", each, own, written) for key, each in value.items()}
        return {key: inner[key] or value[key] for key in value} if any(inner.values()) else None
    if _PORT.search(words) and name != "--port" and str(value).isdigit() and own.free_port:
        return own.free_port()
    if not isinstance(value, str) or "://" in value or dumping.is_ours(value):
        return None
    if _OUTPUT.match(words) and _FOLDER.search(words):
        return own.folder
    is_output = _OUTPUT.match(words) and ("/" in value or words.endswith(("file", "path", "dynamic")))
    if is_output or posixpath.normpath(posixpath.join(launch.cwd or "/", value)) in written:
        return f"{own.folder}/{words}-{posixpath.basename(value.rstrip('/'))}"
    return None
