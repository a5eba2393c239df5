"""A container made by `docker run`. A change is a copy of it; the old one waits beside it, stopped."""

import shlex
from typing import Any

from orchestrator_tools.errors import ToolError, UserError
from orchestrator_tools.host.values import Retreat
from orchestrator_tools.supervisors import lingering
from orchestrator_tools.supervisors.base import Lasting, Request
from orchestrator_tools.supervisors.definition.change import Change
from orchestrator_tools.supervisors.definition.route import CannotChangeError
from orchestrator_tools.supervisors.docker.copying import Copy, create
from orchestrator_tools.supervisors.docker.daemon import Inspected, name_of
from orchestrator_tools.supervisors.docker.layer import Layer
from orchestrator_tools.supervisors.docker.reading import InDocker
from orchestrator_tools.supervisors.log_history import Log
from orchestrator_tools.supervisors.managed import Overlay
from orchestrator_tools.values.launch import Launch
from orchestrator_tools.values.server import Server

SET_ASIDE = "-orchestrator-"  # in the name of a container that waits for `undo`, or for its turn


class Swap(Overlay):
    original: str  # the id of the container that this run found
    restart_policy: dict[str, Any]
    replacement: Copy | None = None  # None: the original itself runs
    image: str | None = None  # of the replacement, where it is not the original's


class Container(InDocker[Swap]):
    kind = "docker"
    overlay_type = Swap

    @property
    def title(self) -> str:
        return f"Docker's container {self.name}"

    def inspected(self) -> Inspected:
        if container := self._holder():
            return container
        self.steps.wait()  # for a moment in a swap, no container has the name
        if container := self._holder():
            return container
        raise UserError(f"Docker has no container {self.name} any more. See `docker ps --all`.")

    def _holder(self) -> Inspected | None:
        found = self.daemon.container(self.name)
        return found if found and name_of(found) == self.name else None  # Docker also takes it for an id

    def _is_ours(self, container: Inspected) -> bool:
        return self.machine.stat(self.context.saved(f"made.{container['Id']}")) is not None

    def _aside(self, role: str) -> str:
        return f"{self.name}{SET_ASIDE}{role}-{self.context.run}"

    # Changing

    def overlay(self) -> Swap:
        holder = self.inspected()
        up = holder["State"]["Running"]
        if self._is_ours(holder):
            latest = self.overlays_of_this_run()[-1]
            is_on_own_image = holder["Image"] == self._image_id(latest.model_copy(update={"image": None}))
            image = None if is_on_own_image else holder["Config"]["Image"]
            return latest.model_copy(update={"up": up, "replacement": Copy.of(holder), "image": image})
        return Swap(up=up, original=holder["Id"], restart_policy=holder["HostConfig"]["RestartPolicy"])

    def _image_id(self, state: Swap) -> str | None:
        if state.image:
            return (self.daemon.image(state.image) or {}).get("Id")
        return (self.daemon.container(state.original) or {}).get("Image")

    def overlay_with(self, start: Swap, change: Change, request: Request) -> Swap:
        holder, original = self.inspected(), self.daemon.container(start.original)
        self.require_ours_to_stop(holder)
        if original is None:
            raise CannotChangeError(f"The container that {self.name} replaced is gone: there is no way back.")
        if change.is_empty:
            return start
        self._require_nothing_lost(holder)
        old = start.replacement or Copy.of(original)
        if change.image:
            old = old.on_image(self.daemon, start.image or original["Image"], change.image.new)
            start.image = change.image.new
        start.replacement = old.changed(self.look().route, change, self.binds_for(change))
        return start

    def wiped_logs(self, server: Server, launch: Launch) -> list[Log]:
        """The original container is kept, with its log. One of ours is not."""
        holder = self.inspected()
        return super().wiped_logs(server, launch) + (self.own_log(holder) if self._is_ours(holder) else [])

    def _require_nothing_lost(self, holder: Inspected) -> None:
        layer = Layer.of(self.daemon, holder)
        if not layer.can_be_carried(self.daemon, holder):
            raise CannotChangeError(
                f"This is in the writable layer of {self.name}, and would be lost to a new container: "
                f"{layer.listed}. It cannot be carried over whole, so move it to a volume, or into the image."
            )

    def holds(self, wanted: Swap) -> bool:
        holder = self._holder()
        if holder is None or _policy(holder["HostConfig"]["RestartPolicy"]) != _policy(wanted.restart_policy):
            return False
        if wanted.replacement is None:
            return bool(holder["Id"] == wanted.original)
        return self._is_ours(holder) and self._is_made_as(holder, wanted)

    def _is_made_as(self, container: Inspected, wanted: Swap) -> bool:
        is_on_its_image = self._image_id(wanted) in (None, container["Image"])
        return is_on_its_image and Copy.of(container) == wanted.replacement

    def put_in_force(self, wanted: Swap) -> None:
        holder, original = self._holder(), self.daemon.container(wanted.original)
        if holder and holder["Id"] != wanted.original and not self._is_ours(holder):
            raise ToolError(
                f"The name {self.name} now belongs to a container that this run did not make, so it was left "
                f"alone. If a later run made it, undo that first. The earlier one is {wanted.original[:12]}."
            )
        if original is None:
            raise ToolError(f"The container that {self.name} replaced is gone, so the new one was left.")
        self.tidy(wanted)
        if holder and self.holds(wanted):
            steps, target = [self._stop(holder)], holder["Id"]
        elif wanted.replacement is None:
            target = original["Id"]
            steps = self._retire(holder, original) if holder and holder["Id"] != target else []
            steps += [self._docker("rename", target, self.name)] if name_of(original) != self.name else []
            steps.append(self._docker("update", f"--restart={_policy(wanted.restart_policy)}", target))
        elif kept := self._kept(wanted):
            target = kept["Id"]
            steps = self._hand_over(original, original, target, with_files=False)
            steps.append(self._docker("update", f"--restart={_policy(wanted.restart_policy)}", target))
        else:
            name = self._aside("next")
            target = create(
                self.daemon, original, wanted.replacement, name, wanted.restart_policy, wanted.image
            )
            self.machine.save(self.context.saved(f"made.{target}"), b"")
            steps = self._hand_over(holder or original, original, target)
        if wanted.up and self.starting and original["HostConfig"]["NetworkMode"] == "host":
            steps.append(shlex.join(lingering.wait_for_port(self.context, self.starting)))
        if wanted.up:
            steps.append(f"{self._docker('start', target)} || true")  # its state then says why
        self.restart_by(steps)

    def retreat(self, as_found: Swap, tried: Swap) -> Retreat:
        """The container that failed is set aside under a name that `tidy` knows."""
        original, holder = as_found.original, self._docker("inspect", "--format={{.Id}}", self.name)
        commands = [
            f'if [ "$({holder})" != {original} ]; then',
            self._docker("stop", self.name),
            self._docker("update", "--restart=no", self.name),
            self._docker("rename", self.name, self._aside("next")),
            self._docker("rename", original, self.name),
            "fi",
            self._docker("update", f"--restart={_policy(as_found.restart_policy)}", original),
            self._docker("start", original),
        ]
        return Retreat(self.has_failed(shlex.quote(self.name)), "\n".join(commands))

    def tidy(self, wanted: Swap) -> None:
        self.daemon.ask("rm", self._aside("next"))  # left by a change that was cut short; it never served

    def _kept(self, wanted: Swap) -> Inspected | None:
        """Ours, if this very step set it aside for its files, and the original then failed to start."""
        kept: Inspected | None = self.context.memory.values.get(("kept", self.context.step))
        return kept if kept and self._is_made_as(kept, wanted) else None

    def _docker(self, *words: str) -> str:
        return shlex.join([*self.daemon.command, *words])

    def _stop(self, container: Inspected) -> str:
        seconds = container["Config"].get("StopTimeout") or round(self.context.site.drain_timeout_s)
        return self._docker("stop", "-t", str(seconds), container["Id"])

    def _park(self, container: Inspected) -> list[str]:
        """The stop comes first: `docker update` fails on a container that dies under it, as in a loop."""
        return [self._stop(container), self._docker("update", "--restart=no", container["Id"])]

    def _hand_over(
        self, old: Inspected, original: Inspected, new: str, *, with_files: bool = True
    ) -> list[str]:
        steps = self._park(old)
        steps += Layer.of(self.daemon, old).carrying(self.daemon, old, new) if with_files else []
        if old["Id"] != original["Id"]:
            steps.append(self._docker("rm", old["Id"]))
        elif name_of(old) == self.name:
            steps.append(self._docker("rename", old["Id"], self._aside("before")))
        return [*steps, self._docker("rename", new, self.name)]

    def _retire(self, ours: Inspected, original: Inspected) -> list[str]:
        """Our container is removed, unless it holds something that the original does not."""
        new, old = Layer.of(self.daemon, ours), Layer.of(self.daemon, original)
        same_paths = (new.files, new.deleted) == (old.files, old.deleted)
        is_same = same_paths and new.checksum(self.daemon, ours) == new.checksum(self.daemon, original)
        if new.is_empty or is_same:
            return [self._stop(ours), self._docker("rm", ours["Id"])]
        kept_as = f"{self._aside('kept')}-{ours['Id'][:6]}"
        self.mention(f"The container that it replaces is kept, stopped, as {kept_as}: it has {new.listed}.")
        self.context.memory.values["kept", self.context.step] = ours
        return [*self._park(ours), self._docker("rename", ours["Id"], kept_as)]

    # Telling

    def describe(self, before: Swap, after: Swap) -> list[str]:
        holder = self.inspected()
        if (before.replacement, before.image) == (after.replacement, after.image):
            words = [f"Docker restarts {self.name}, and it stays the same container."]
        elif after.replacement is None:
            words = [f"The original container takes the name {self.name} back."]
        else:
            source = after.image or "the same image id"
            words = [
                f"A new container, from {source} and with the same configuration and volumes, takes "
                f"the name {self.name}. The original is kept, stopped, as {self._aside('before')}."
            ]
            if not (layer := Layer.of(self.daemon, holder)).is_empty:
                words.append(f"These are copied into it from the writable layer: {layer.listed}.")
            if added := [bind for bind in after.replacement.binds if bind not in Copy.of(holder).binds]:
                words.append(f"It also mounts {', '.join(added)}.")
        bindings = (holder["HostConfig"].get("PortBindings") or {}).values()
        if holder["HostConfig"].get("PublishAllPorts") or any(not b[0]["HostPort"] for b in bindings if b):
            words.append("Docker picks its published port anew at each start.")
        return words

    def lasting_under(self, after: Swap, change: Change) -> Lasting:
        if after.replacement is None:
            return Lasting("The container is the one that you made, so its next start is the same.", "")
        reboots = after.restart_policy.get("Name") in ("always", "unless-stopped")
        words = (
            f"The change is part of the new container {self.name}, so it outlives `docker restart` and a "
            f"reboot{'' if reboots else ' (though its restart policy will not start it after one)'}. "
            "It is lost at the next `docker run`, so change that command too. "
            f"The original is kept, stopped, as {self._aside('before')}; `orchestrator undo` needs it."
        )
        return Lasting(words, self.own_diff(change))

    def own_diff(self, change: Change) -> str:
        heading = f"the `docker run` of {self.name}"
        return f"--- {heading}\n+++ {heading}\n{change.as_diff(before_variables='--env ')}"


def _policy(policy: dict[str, Any]) -> str:
    name, tries = policy.get("Name") or "no", policy.get("MaximumRetryCount")
    return f"{name}:{tries}" if tries else name
