"""A restart deploys all that has changed since the last start. It may deploy only what we changed."""

import re

from orchestrator_tools.context import Context, together
from orchestrator_tools.errors import ToolError
from orchestrator_tools.server import inputs
from orchestrator_tools.server.inputs import Found, Input
from orchestrator_tools.server.way_back import named_paths
from orchestrator_tools.shell.secrecy import secrets_among
from orchestrator_tools.values.launch import Launch
from orchestrator_tools.values.server import Server

# Kubernetes tells each new pod of the Services that there are by then, such as one named `vllm`.
_LINK_TO_A_SERVICE = re.compile(r"^\w+(_SERVICE_(HOST|PORT)|_PORT_\d+_(TCP|UDP)|_PORT=(tcp|udp)://)")
_ACCEPTED = "accepted differences"


def refusal(differences: list[str]) -> str:
    return (
        "The server was not stopped, because its next start would differ from what runs now in more than "
        f"our change: {'; '.join(differences)}. If that is meant, add --accept-changed."
    )


def accept(context: Context, differences: list[str]) -> list[str]:
    """For a restart that is being prepared. Returns what its approval must say."""
    context.memory.values.setdefault(_ACCEPTED, set()).update(differences)
    return [f"The next start also differs in this, which no undo takes back: {each}." for each in differences]


def require_accepted(context: Context, differences: list[str]) -> None:
    """Just before a stop. An `undo` prepares nothing, so there the option accepts what is found."""
    accepted = context.memory.values.get(_ACCEPTED, differences if context.site.accept_changed else [])
    if new := [each for each in differences if each not in accepted]:
        raise ToolError(refusal(new))


def read_at(context: Context, server: Server) -> float:
    """When the server began to read its files.

    A script that ends in `exec` passes on its start time, and may have written some of them since.
    The first thread is the server's own.
    """
    assert server.process is not None
    detail = context.host.process_detail(server.visible.pid) if server.visible else None
    return (detail and detail.first_thread_started) or server.process.started


def changed_files(context: Context, server: Server, wanted: list[Input], sudo: list[str]) -> list[str]:
    """Of these inputs on the host, and of the engine's code."""
    since = read_at(context, server)
    found = inputs.look_with_sudo(context, sudo, wanted + inputs.of_source(context, server.launch), since)
    return in_words(context, server, found, since)


def in_words(context: Context, server: Server, found: Found, since: float) -> list[str]:
    theirs, libraries = together(
        lambda: inputs.by_others(context, server, found, since), lambda: inputs.replaced_code(context, server)
    )
    return list(dict.fromkeys([*inputs.in_words(theirs), *libraries]))


def unlike(one: Launch, other: Launch) -> list[str]:
    """The names of all in which two launches differ. Their values may be secret."""
    first, second = _compared(one), _compared(other)
    if one.env is None or other.env is None:
        first, second = dict(one.requested()), dict(other.requested())
    names = sorted(name for name in first.keys() | second.keys() if first.get(name) != second.get(name))
    if not (one.was_seen and other.was_seen):
        return names
    if one.entry != other.entry:
        names.append("its program")
    if one.uid != other.uid:
        names.append("its user")
    # A `start` command runs in the login's home, which matters only to a relative path.
    reads_elsewhere = named_paths(one, None) != named_paths(one.model_copy(update={"cwd": other.cwd}), None)
    if one.cwd != other.cwd and (one.place or reads_elsewhere):
        names.append("its folder")
    return names


def _compared(launch: Launch) -> dict[str, object]:
    """A supervisor gives each start variables of its own, so only those that bear on serving count."""
    serving = launch.model_copy(update={"changed_env": {}}).serving_env()
    secret = {name: value for name, value in (launch.env or {}).items() if secrets_among({name: value})}
    serving = {
        name: value for name, value in serving.items() if not _LINK_TO_A_SERVICE.search(f"{name}={value}")
    }
    return {**serving, **secret, **launch.requested()}
