"""Makes a container that has all of another's configuration, but for its launch."""

import posixpath
from typing import Any
from urllib.parse import quote

from pydantic import BaseModel

from orchestrator_tools.supervisors.definition.change import Change
from orchestrator_tools.supervisors.definition.route import Route
from orchestrator_tools.supervisors.docker.daemon import Daemon, Inspected

_FROM_THE_IMAGE = ("WorkingDir", "User", "Healthcheck", "StopSignal")
_ENDPOINT_SETTINGS = ("IPAMConfig", "Links", "Aliases", "DriverOpts", "GwPriority")


class Copy(BaseModel):
    """What may differ between our container and the original."""

    entrypoint: list[str]
    arguments: list[str]
    env: list[str]
    binds: list[str]

    @classmethod
    def of(cls, container: Inspected) -> "Copy":
        config = container["Config"]
        return cls(
            entrypoint=config.get("Entrypoint") or [],
            arguments=config.get("Cmd") or [],
            env=config.get("Env") or [],
            binds=container["HostConfig"].get("Binds") or [],
        )

    @property
    def words(self) -> list[str]:
        return self.entrypoint + self.arguments

    def on_image(self, daemon: Daemon, old_image: str, new_image: str) -> "Copy":
        """With the variables that the container's owner gave it, over the other image's own."""
        old, new = (_config_of(daemon, each).get("Env") or [] for each in (old_image, new_image))
        given = {entry.partition("=")[0]: entry for entry in self.env if entry not in old}
        env = [*given.values(), *(entry for entry in new if entry.partition("=")[0] not in given)]
        return self.model_copy(update={"env": env})

    def changed(self, route: Route, change: Change, more_binds: list[str]) -> "Copy":
        words = route.changed(self.words, change)
        split = len(self.entrypoint) if words[: len(self.entrypoint)] == self.entrypoint else len(words)
        kept = [entry for entry in self.env if entry.partition("=")[0] not in change.env]
        # A name with no value removes the image's own variable too.
        new = [name if value is None else f"{name}={value}" for name, value in change.env.items()]
        binds = list(dict.fromkeys(self.binds + more_binds))
        return Copy(entrypoint=words[:split], arguments=words[split:], env=kept + new, binds=binds)


def _config_of(daemon: Daemon, image: str) -> dict[str, Any]:
    return dict((daemon.image(image) or {}).get("Config") or {})


def _without_its_images_own(daemon: Daemon, container: Inspected) -> dict[str, Any]:
    """Docker takes from the new image whatever is left out."""
    own = _config_of(daemon, container["Image"])
    left_out = [key for key in _FROM_THE_IMAGE if container["Config"].get(key) == own.get(key)]
    return {key: value for key, value in container["Config"].items() if key not in left_out}


def create(
    daemon: Daemon,
    original: Inspected,
    copy: Copy,
    name: str,
    restart_policy: dict[str, Any],
    image: str | None = None,
) -> str:
    """Returns the new container's id. It is not started."""
    config = _without_its_images_own(daemon, original) if image else original["Config"]
    config = config | {
        "Image": image or original["Image"],  # by id: its tag may have moved
        "Entrypoint": copy.entrypoint or [""],  # an empty list would bring back the image's
        "Cmd": copy.arguments,
        "Env": copy.env,
    }
    host_config = original["HostConfig"] | {
        "RestartPolicy": restart_policy,
        "Binds": copy.binds or None,
        "Mounts": _with_anonymous_volumes(original) or None,
    }
    mode = host_config["NetworkMode"]
    borrows_its_name = mode.startswith("container:") or host_config.get("UTSMode") == "host"
    if borrows_its_name or config["Hostname"] == original["Id"][:12]:
        config["Hostname"] = ""
    # Before API 1.44 a container is made with one network, and joins the others afterwards.
    others, main = _endpoints(original), "bridge" if mode == "default" else mode
    first = {main: others.pop(main)} if main in others else {}
    body = config | {"HostConfig": host_config, "NetworkingConfig": {"EndpointsConfig": first}}
    made = str(daemon.post(f"/containers/create?name={quote(name)}", body)["Id"])
    for network, endpoint in others.items():
        daemon.post(f"/networks/{quote(network)}/connect", {"Container": made, "EndpointConfig": endpoint})
    return made


def _with_anonymous_volumes(container: Inspected) -> list[dict[str, Any]]:
    """Its mounts, with each anonymous volume under the name that Docker gave it, so none is made anew."""
    host_config = container["HostConfig"]
    volumes = {mount["Destination"]: mount for mount in container["Mounts"] if mount["Type"] == "volume"}
    mounts = []
    for mount in host_config.get("Mounts") or []:
        volume = volumes.pop(posixpath.normpath(mount["Target"]), None)
        mounts.append(mount | {"Source": volume["Name"]} if volume else mount)
    bound = {posixpath.normpath(bind.split(":")[1]) for bind in host_config.get("Binds") or [] if ":" in bind}
    return mounts + [
        {"Type": "volume", "Source": volume["Name"], "Target": target, "ReadOnly": not volume["RW"]}
        for target, volume in volumes.items()
        if target not in bound
    ]


def _endpoints(container: Inspected) -> dict[str, dict[str, Any]]:
    """What was asked of each network, without what Docker assigned."""
    endpoints, mode = {}, container["HostConfig"]["NetworkMode"]
    for name, network in (container["NetworkSettings"].get("Networks") or {}).items():
        asked = {key: network[key] for key in _ENDPOINT_SETTINGS if network.get(key)}
        asked["Aliases"] = [each for each in asked.get("Aliases", []) if each != container["Id"][:12]] or None
        is_named_by_id = len(mode) >= 12 and network["NetworkID"].startswith(mode)
        endpoints[mode if is_named_by_id else name] = asked
    return endpoints
