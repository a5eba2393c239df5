"""A Compose service. A change is one more file after the project's own, kept with the undo data."""

import json
import posixpath
import re
import shlex
from typing import Any

from ruamel.yaml import YAML

from orchestrator_tools.errors import InterruptedStepError, ToolError, UserError
from orchestrator_tools.host.values import Retreat
from orchestrator_tools.supervisors.base import Lasting, Request
from orchestrator_tools.supervisors.definition.change import Change
from orchestrator_tools.supervisors.definition.route import CannotChangeError
from orchestrator_tools.supervisors.docker import compose_file
from orchestrator_tools.supervisors.docker.daemon import Inspected, labels_of, name_of
from orchestrator_tools.supervisors.docker.layer import Layer
from orchestrator_tools.supervisors.docker.reading import InDocker
from orchestrator_tools.supervisors.log_history import Log
from orchestrator_tools.supervisors.managed import Overlay
from orchestrator_tools.values.launch import Launch
from orchestrator_tools.values.server import Server

LABEL = "com.docker.compose."


class Override(Overlay):
    folder: str
    files: list[str]  # the project's own
    env_files: list[str]
    service: dict[str, Any] | None = None  # what our file says of the service; None for no file


def service_of(container: Inspected) -> str | None:
    """PROJECT/SERVICE. An image that Compose built carries some of its labels too, but not the files."""
    labels = labels_of(container)
    if not labels.get(f"{LABEL}project.config_files") or labels.get(f"{LABEL}oneoff") == "True":
        return None
    return f"{labels[f'{LABEL}project']}/{labels[f'{LABEL}service']}"


class Service(InDocker[Override]):
    kind = "compose"
    overlay_type = Override

    @property
    def title(self) -> str:
        return f"Compose's service {self.name}"

    @property
    def _project(self) -> str:
        return self.name.partition("/")[0]

    @property
    def _service(self) -> str:
        return self.name.partition("/")[2]

    @property
    def _file(self) -> str:
        return f"{self.machine.identity.state_dir}/compose/{self._project}.{self._service}.yaml"

    def _containers(self) -> list[Inspected]:
        filters = [f"label={LABEL}project={self._project}", f"label={LABEL}service={self._service}"]
        return sorted(filter(service_of, self.daemon.containers(*filters)), key=name_of)

    def inspected(self) -> Inspected:
        if len(found := self._containers()) != 1:
            self.steps.wait()  # while Compose makes it anew, there are two
            found = self._containers()
        if not found:
            raise UserError(f"{self.title} has no container. Start it with `docker compose up`.")
        return next((each for each in found if name_of(each) == self.context.site.container), found[0])

    def _compose(self, state: Override, *words: str) -> list[str]:
        files = [*state.files, self._file] if state.service else state.files
        options = [f"--project-name={self._project}", f"--project-directory={state.folder}"]
        options += [f"--file={path}" for path in files] + [f"--env-file={path}" for path in state.env_files]
        return [*self.daemon.command, "compose", *options, *words]

    # Changing

    def overlay(self) -> Override:
        container = self.inspected()
        labels = labels_of(container)
        files = labels[f"{LABEL}project.config_files"].split(",")
        text = self._text_of(self._file) if self._file in files else None
        return Override(
            up=container["State"]["Running"],
            folder=labels[f"{LABEL}project.working_dir"],
            files=[path for path in files if path != self._file],
            env_files=list(filter(None, labels.get(f"{LABEL}project.environment_file", "").split(","))),
            service=YAML(typ="safe").load(text)["services"][self._service] if text else None,
        )

    def overlay_with(self, start: Override, change: Change, request: Request) -> Override:
        container, now = self.inspected(), self.overlay()
        self.require_ours_to_stop(container)
        if len(self._containers()) > 1:
            raise CannotChangeError(
                f"{self.title} has several replicas, and a change would restart them all."
            )
        if not change.is_empty:
            start.service = self._service_with(start, change)
        if start.service != now.service:
            self._check_way_back(container, now)
        return start

    def _check_way_back(self, container: Inspected, now: Override) -> None:
        """Compose removes the old container, so its files must make the very same one again."""
        if not (layer := Layer.of(self.daemon, container)).is_empty:
            raise CannotChangeError(
                "Compose would remove the container, and this would be lost with its writable layer: "
                f"{layer.listed}. Move that to a volume, or into the image."
            )
        if not self._describes(container, now):
            unset = re.findall(
                r'(\w+)\\?" variable is not set', self.machine.run(self._compose(now, "config")).stderr
            )
            if unset:
                raise CannotChangeError(
                    f"{self.title} was started with {', '.join(dict.fromkeys(unset))} from a shell, and a "
                    "new container would get it empty. Put it in the project's .env."
                )

    def _describes(self, container: Inspected, now: Override) -> bool:
        printed = self._ask(now, "config", f"--hash={self._service}")
        return printed.split()[-1:] == [labels_of(container).get(f"{LABEL}config-hash")]

    def differences(self, server: Server, launches: list[Launch]) -> list[str]:
        container, now, found = self.inspected(), self.overlay(), super().differences(server, launches)
        files = ", ".join([*now.files, *now.env_files])
        try:
            if not self._describes(container, now):
                found.append(
                    f"{files}, with its variables, no longer describes the container (it was edited, or read "
                    "by another version of Compose)"
                )
        except CannotChangeError as error:
            found.append(str(error).removesuffix("."))
        tag = container["Config"]["Image"]
        if (self.daemon.ask("image", "inspect", "--format={{.Id}}", tag) or "").strip() != container["Image"]:
            found.append(f"{tag} is no longer the image that runs")
        return found

    def wiped_logs(self, server: Server, launch: Launch) -> list[Log]:
        own = [log for each in self._containers() for log in self.own_log(each)]
        return super().wiped_logs(server, launch) + own

    def _saving(self, container: Inspected) -> list[str]:
        """What a failed start wrote, such as a core dump, is copied out, and never keeps the server down."""
        layer, folder = Layer.of(self.daemon, container), self.context.saved(f"layer-{container['Id'][:12]}")
        if not layer.files:
            return []
        self.mention(f"The container that it replaces had {layer.listed}. If there was room, see {folder}.")
        commands = []
        for path in layer.roots:
            into = folder + posixpath.dirname(path)
            commands += [
                ["mkdir", "-p", into],
                [*self.daemon.command, "cp", f"{container['Id']}:{path}", into],
            ]
        return [f"{' && '.join(map(shlex.join, commands))} || {shlex.join(['rm', '-rf', folder])} || true"]

    def _ask(self, state: Override, *words: str) -> str:
        done = self.machine.run(self._compose(state, *words))
        if done.code != 0:
            raise CannotChangeError(f"`docker compose` cannot read the project: {done.stderr.strip()[-300:]}")
        return done.stdout

    def _written(self, state: Override) -> dict[str, str | list[str]]:
        """Its entrypoint and command as the files have them, so that no secret is copied out of `.env`."""
        own = state.model_copy(update={"service": None})
        project = json.loads(self._ask(own, "config", "--no-interpolate", "--format=json"))
        service = project["services"].get(self._service, {}) | (state.service or {})
        config = self.inspected()["Config"]
        in_force = {"entrypoint": config.get("Entrypoint") or [], "command": config.get("Cmd") or []}
        return {
            key: [*map(_escaped, words)] if service.get(key) is None else service[key]
            for key, words in in_force.items()
        }

    def _service_with(self, start: Override, change: Change) -> dict[str, Any]:
        service, written = dict(start.service or {}), self._written(start)
        entrypoint, command = (compose_file.words_of(written[key]) for key in ("entrypoint", "command"))
        words = self.look().route.changed(entrypoint + command, change, _escaped)
        if words[: len(entrypoint)] != entrypoint:
            service |= {"entrypoint": compose_file.like(written["entrypoint"], words), "command": []}
        elif words[len(entrypoint) :] != command:
            service["command"] = compose_file.like(written["command"], words[len(entrypoint) :])
        if change.image:
            service["image"] = _escaped(change.image.new)
        if change.env:
            new = {name: value and _escaped(value) for name, value in change.env.items()}
            service["environment"] = service.get("environment", {}) | new
        if binds := self.binds_for(change):
            service["volumes"] = list(dict.fromkeys([*service.get("volumes", []), *map(_escaped, binds)]))
        return service

    def holds(self, wanted: Override) -> bool:
        return len(self._containers()) == 1 and self.overlay().service == wanted.service

    def put_in_force(self, wanted: Override) -> None:
        containers, seconds = self._containers(), str(round(self.context.site.drain_timeout_s))
        if self.holds(wanted):
            again = [*self.daemon.command, "restart" if wanted.up else "stop", "-t", seconds]
            self.restart_by([f"{shlex.join([*again, containers[0]['Id']])} || true"])
            return
        known = [None, *(each.service for each in self.overlays_of_this_run())]
        if containers and self.overlay().service not in known:
            raise ToolError(
                f"{self._file} was changed since, so it was left alone. Undo the later run first."
            )
        if self.serving():
            self._check_way_back(self.inspected(), self.overlay())
        saving = [step for each in containers for step in self._saving(each)]
        self.restart_by([*saving, *self._making_anew(wanted, "compose.yaml")])

    def _making_anew(self, wanted: Override, stage_as: str) -> list[list[str]]:
        staged, seconds = self.context.saved(stage_as), round(self.context.site.drain_timeout_s)
        self.machine.save(staged, self._text(wanted).encode())
        write = ["rm", "-f", self._file]
        if wanted.service:
            write = ["install", "-D", "-m", "600", staged, self._file]
        only_this = ["--no-deps", "--no-build", "--pull=never", "--force-recreate", f"--timeout={seconds}"]
        up = self._compose(wanted, "up", "--detach" if wanted.up else "--no-start", *only_this, self._service)
        return [write, up]

    def retreat(self, as_found: Override, tried: Override) -> Retreat:
        commands = self._making_anew(as_found, "as-found.compose.yaml")
        name = shlex.quote(name_of(self.inspected()))
        return Retreat(self.has_failed(name), "\n".join(map(shlex.join, commands)))

    def tidy(self, wanted: Override) -> None:
        if wanted.service is None:
            self.machine.run(["rm", "-f", self._file])

    def _text(self, state: Override) -> str:
        content = json.dumps({"services": {self._service: state.service}}, indent=2, ensure_ascii=False)
        return f"# Written by orchestrator. To remove it: orchestrator undo {self.context.run}\n{content}\n"

    def _text_of(self, path: str) -> str | None:
        try:
            return self.machine.read(path).decode("utf-8-sig", errors="replace")
        except InterruptedStepError:
            raise
        except ToolError:
            return None

    # Telling

    def describe(self, before: Override, after: Override) -> list[str]:
        if before.service == after.service:
            return [f"Docker restarts the container of {self.name}, and it stays the same container."]
        how = f"with the override {self._file}" if after.service else "from your files alone"
        return [f"Compose makes the container of {self.name} anew, {how}. Its volumes stay."]

    def lasting_under(self, after: Override, change: Change) -> Lasting:
        if after.service is None:
            return Lasting("The service is as your files have it, so its next start is the same.", "")
        words = (
            f"The change is in the override {self._file}, so it outlives a restart of the container and a "
            "reboot. It is lost at the next `docker compose up` or deploy that does not name that file, so "
            "make it in your own file too. While the override is named, it hides later edits to what it sets."
        )
        return Lasting(words, self._diff(after, after.service) or change.as_diff())

    def own_diff(self, change: Change) -> str:
        try:
            now = self.overlay()
            return self._diff(now, self._service_with(now, change)) or change.as_diff()
        except CannotChangeError:
            return change.as_diff()

    def _diff(self, state: Override, service: dict[str, Any]) -> str:
        texts = {path: self._text_of(path) or "" for path in state.files}
        return compose_file.diff(texts, self._service, service)


def _escaped(word: str) -> str:
    return word.replace("$", "$$")
