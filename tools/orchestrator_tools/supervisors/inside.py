"""Which tools can work on a server in a container, and how."""

from dataclasses import replace

from orchestrator_tools.context import Context
from orchestrator_tools.errors import ToolError
from orchestrator_tools.host.values import FileInfo
from orchestrator_tools.supervisors.detect import managed
from orchestrator_tools.values.launch import Launch


def with_the_servers_files(context: Context) -> Context:
    """For reading a model: a path means what it means to the server, or failing that, to the host."""
    launch = _in_container(context)
    return replace(context, host=launch.files(context.host, or_host=True)) if launch else context


def on_the_host(context: Context, found: FileInfo) -> FileInfo:
    """The host's own entry for a model that was found through `with_the_servers_files`."""
    launch = _in_container(context)
    if launch is None or launch.place is None:
        return found
    for candidate in filter(None, [launch.place.on_host(found.path), found.path]):
        if info := context.host.stat(candidate):
            return info
    raise ToolError(
        f"{found.path} is only inside the container. Mount it from the host, so that it can be copied."
    )


def why_no_source(context: Context) -> str | None:
    launch = _in_container(context)
    if launch is None:
        return None
    return (
        "The server runs in a container, and the source tools work on the host's files: they need Python "
        "and git beside the source, which an image may lack. Mount the source into the container from the "
        "host, or go inside with --exec-prefix 'docker exec -i NAME' in place of --container."
    )


def _in_container(context: Context) -> Launch | None:
    supervisor = managed(context)
    launch = supervisor.look().server.launch if supervisor else None
    return launch if launch and launch.in_container else None
