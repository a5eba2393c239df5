"""A container's launch on another image that Docker already has."""

import shlex

from orchestrator_tools.context import Context
from orchestrator_tools.errors import ToolError
from orchestrator_tools.supervisors.detect import supervisor_of
from orchestrator_tools.supervisors.docker.reading import InDocker
from orchestrator_tools.values.launch import Launch


def on_image(context: Context, launch: Launch, name: str) -> Launch:
    """Its commands, such as `--help`, run in a passing container of that image."""
    supervisor, place = supervisor_of(context), launch.place
    assert place is not None
    if not isinstance(supervisor, InDocker):
        raise ToolError(
            f"Another image is tried under Docker and Compose, and this server is under {place.supervisor}."
        )
    daemon = supervisor.daemon
    image = daemon.image(name)
    if image is None:
        raise ToolError(
            f"Docker has no image {name} on this host. Get it with `docker pull {shlex.quote(name)}`."
        )

    entry, own = launch.entry, daemon.image(place.image or "")
    entrypoint = image["Config"].get("Entrypoint") or []
    has_moved = own is not None and entrypoint != own["Config"].get("Entrypoint")
    if has_moved and (length := launch.adapter.entry_length(entrypoint)):
        entry = entrypoint[:length]
    enter = supervisor.passing(supervisor.inspected(), image["Id"], [])
    update = {"image": image["Id"], "image_name": name, "enter": enter, "is_up": False}
    argv = entry + launch.argv[len(launch.entry) :]
    return launch.model_copy(update={"argv": argv, "place": place.model_copy(update=update)})
