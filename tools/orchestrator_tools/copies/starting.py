"""Starts copies with a trial's changes, and ends them."""

import secrets
import shlex
from dataclasses import dataclass, field
from threading import Lock
from typing import Any

from orchestrator_tools.context import Context
from orchestrator_tools.contract import Mutation, Preview, Verification
from orchestrator_tools.copies import isolation
from orchestrator_tools.copies.hosting import CACHES, Hosting, Wanted, hosting_of
from orchestrator_tools.copies.own_files import OwnFiles, renamed
from orchestrator_tools.copies.room import Room, require_still_free
from orchestrator_tools.errors import InterruptedStepError, ToolError
from orchestrator_tools.server import launch as launches
from orchestrator_tools.server import layer_dump
from orchestrator_tools.server.api import Api
from orchestrator_tools.server.launch_edit import RestartArgs, edit, installed_help
from orchestrator_tools.supervisors.builds import other
from orchestrator_tools.supervisors.restart import described, overridden
from orchestrator_tools.supervisors.watching import Progress, StartFailedError, Starting, watch
from orchestrator_tools.values.launch import Launch
from orchestrator_tools.values.server import Server

FOLDERS = "/var/tmp/orchestrator-copies"
PORTS = range(20_000, 32_000, 500)  # under those of outgoing connections. SGLang takes some above its own.

Edits = list[tuple[Mutation[Any, Any], dict[str, Any]]]


@dataclass
class Copy:
    context: Context
    files: OwnFiles
    agent: int  # it ends with this one

    def require_not_lost(self) -> None:
        """Or its end would pass for a crash."""
        if self.context.host.identity.pid != self.agent:
            raise InterruptedStepError("The link was lost, and the copy ended with it.")


@dataclass
class Outcome:
    previews: list[Preview] = field(default_factory=list)  # of each edit, and then of the launch
    check: Verification | None = None


class Copies:
    """A run's. Each has a place in the room, and a name. Several may start at once."""

    def __init__(self) -> None:
        self.running: dict[str, Copy] = {}
        self._folder: tuple[int, str] | None = None  # with the agent that holds it
        self._ports: dict[int, str] = {}
        self._lock, self._installing = Lock(), Lock()

    def make_way(self, subject: Context, room: Room, places: dict[str, int]) -> None:
        """Ends the copies that had these places."""
        for name in places:
            self._end(subject, name)
        require_still_free(subject, Api.of_running_server(subject).server, room, list(places.values()))

    def start(
        self, subject: Context, name: str, room: Room, place: int, edits: Edits, args: RestartArgs
    ) -> Outcome:
        """It reports the subject's launch with the change. A ToolError if it could not be prepared."""
        api, agent = Api.of_running_server(subject), subject.host.identity.pid
        found, hosting = api.server.launch, hosting_of(subject, api.server)
        layer_dump.require_in_reach(found, args.settings)
        files = OwnFiles(subject, found, self._new_folder(hosting, name))
        previews = [files.edit(mutation, given) for mutation, given in edits]
        built = other.on_build(subject, found, args.build, args.packages)
        if args.is_elsewhere:
            with self._installing:
                other.require_ready(subject, found, built.launch, built.installs)
            other.note_as_started(subject, args.build)
        change = edit(subject, built.launch, api.serving, args)
        launches.hide_secrets(subject, change.launch)
        previews.append(
            described(change, found, f"Restart the server {change.words or 'with nothing changed'}")
        )

        wanted = self._wanted(hosting, name, files.used_by(change.launch), files, room, place)
        if folder := layer_dump.make_folder(subject, wanted.launch):
            subject.host.hold(f"{name} dump", f"echo; read -r _; sleep 1; rm -rf {shlex.quote(folder)}")
        context = hosting.start(wanted)
        self.running[name] = Copy(context, files, agent)
        check, started = watch(_CopyStart(context, wanted.launch))
        check = (started and overridden(started, args.settings, renamed(args.set, files.moved))) or check
        self.running[name].require_not_lost()
        check.result.pop("failed_command", None)
        if check.ok:
            check.launch = change.launch.in_parts()
            check.result["command"] = check.launch.line
        else:
            self._end(subject, name)
        return Outcome(previews, Verification.model_validate(renamed(check.model_dump(), files.back)))

    def end_all(self, subject: Context) -> None:
        for name in {*self.running, *self._ports.values()}:
            self._end(subject, name)
        if self._folder:
            subject.host.release(CACHES)
            subject.host.release(FOLDERS)
            self._folder = None

    def _end(self, subject: Context, name: str) -> None:
        subject.host.release(name)
        subject.host.release(f"{name} dump")
        self.running.pop(name, None)
        with self._lock:
            self._ports = {port: owner for port, owner in self._ports.items() if owner != name}
        if self._folder:
            subject.host.run(f"rm -rf {shlex.quote(self._folder[1])}/{name}-*", timeout_s=300)

    def _wanted(
        self, hosting: Hosting, name: str, launch: Launch, files: OwnFiles, room: Room, place: int
    ) -> Wanted:
        subject, detail = hosting.subject, hosting.server.detail
        cards = None if room.cards is None else room.cards[place]
        numbers = (
            range(len(cards or [])) if hosting.own_folder else cards
        )  # a container numbers its cards anew
        own = isolation.Quarters(
            folder=hosting.own_folder or f"{files.folder}/out",
            caches=hosting.own_folder or f"{files.folder.rpartition('/')[0]}/caches",
            free_port=None if hosting.has_own_network else lambda: self._free_port(subject, name),
            cards=None if cards is None else ",".join(map(str, numbers or [])),
        )
        launch = isolation.isolated(
            launch, own, detail.open_files if detail else [], installed_help(subject, launch)
        )
        if hosting.own_folder and cards is not None:
            visible = {"NVIDIA_VISIBLE_DEVICES": ",".join(map(str, cards)) or "void"}
            launch.env, launch.changed_env = (launch.env or {}) | visible, launch.changed_env | visible
        port = self._free_port(subject, name) if hosting.has_own_network else launch.own_port
        return Wanted(name, launch, port, files.folder, files.moved, cards, room.cpus)

    def _free_port(self, subject: Context, name: str) -> int:
        listening = {each.port for each in subject.host.listeners()}
        with self._lock:
            # By chance, so that a run on another server here does not pick the same at the same moment.
            ports = (
                block + secrets.randbelow(200)
                for block in PORTS
                if all(port // 500 != block // 500 for port in self._ports)
            )
            port = next((each for each in ports if each not in listening), None)
            if port is None:
                raise ToolError("No port is left for another copy. Ask for fewer.")
            self._ports[port] = name
        return port

    def _new_folder(self, hosting: Hosting, name: str) -> str:
        """It lies where the server's user gets through, under a name that nobody can list or guess."""
        host = hosting.host
        with self._lock:
            if self._folder is None or self._folder[0] != host.identity.pid:
                script = f"""
                    folder=$(mktemp -d {FOLDERS}.XXXXXXXX) && chmod 711 "$folder" || exit
                    (cd "$folder" && pwd -P)
                    read -r _
                    for wait in 0 2 10; do sleep $wait; rm -rf "$folder"; [ -e "$folder" ] || break; done
                """
                if not (made := host.hold(FOLDERS, script)):
                    raise ToolError(
                        f"No folder for the copies could be made in {FOLDERS.rpartition('/')[0]}."
                    )
                self._folder = host.identity.pid, made
                host.run(["mkdir", "-m", "733", f"{made}/caches"])
                hosting.fill_caches(f"{made}/caches")
        folder = f"{self._folder[1]}/{name}-{secrets.token_hex(8)}"
        host.run(["sh", "-c", 'mkdir -m 711 "$0" && mkdir -m 733 "$0/out"', folder])
        return folder


class _CopyStart(Starting):
    poll_s = 0.3

    def look(self) -> Progress:
        server = self.context.server()
        if server.process is None:
            raise StartFailedError("The server died while starting.")
        return Progress(Api(self.context, server).log or "", server.census, server.tree, server)

    def log(self) -> str:
        return Api(self.context, self.context.server()).log or ""

    def verified(self, server: Server, work: str) -> Verification:
        return Verification(ok=True, detail=f"It {work}, on port {self.context.site.port}.")
