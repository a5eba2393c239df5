"""A launch is a value: all that it takes to start the same server again."""

import posixpath
import re
import shlex
from typing import Any

from pydantic import BaseModel

from orchestrator_tools.engines import ENGINES
from orchestrator_tools.engines.base import Command, Engine, FlagValue
from orchestrator_tools.host.client import Host
from orchestrator_tools.values.place import Inside, Place
from orchestrator_tools.values.typed_launch import TypedLaunch, typed_launch

# The variables that someone would have typed. The rest came with their shell.
_OF_THE_ENGINES = "|".join(engine.variables for engine in ENGINES.values() if engine.variables)
SERVING_VARIABLE = re.compile(
    rf"({_OF_THE_ENGINES}|NCCL|CUDA|TORCH|PYTORCH|TRITON|FLASHINFER|HF|HUGGING|OMP|MKL|OPENBLAS|SPT)_"
    r"|PYTHONPATH$|LD_(LIBRARY_PATH|PRELOAD)$|(?i:(https?|no|all)_proxy$)"
)


# What differs between two logins, and says nothing of how a server was launched.
_OF_THE_LOGIN = re.compile(r"(_|SHLVL|(OLD)?PWD|TERM\w*|TMUX\w*|STY|WINDOW|(SSH|XDG_SESSION|SUDO)_\w+)$")


class Launch(BaseModel):
    engine: str
    argv: list[str]
    env: dict[str, str] | None  # None: it could not be read
    cwd: str | None
    port: int = 0
    default_port: int | None = None  # of its build, where the engine's builds differ
    uid: int | None = None
    cpus: list[int] | None = None
    inherited: dict[str, Any] | None = None  # limits, umask, niceness, oom_score_adj and groups
    executable: str | None = None
    logs: list[str] = []
    config: dict[str, Any] = {}  # what its config file says
    changed_env: dict[str, str | None] = {}  # by us, since it was found
    place: Place | None = None  # under systemd, Docker or Kubernetes
    was_seen: bool = False  # it was read from a process, and not worked out from a definition

    @property
    def adapter(self) -> Engine:
        return ENGINES[self.engine]

    @property
    def command(self) -> Command:
        return Command(self.argv, self.env or {})

    @property
    def entry(self) -> list[str]:
        return self.argv[: self.adapter.entry_length(self.argv)]

    @property
    def build(self) -> tuple[str | None, ...]:
        """Equal for two launches that run the same program, from the same image."""
        return (self.place.image if self.place else None, *self.entry)

    @property
    def build_name(self) -> str:
        """As a restart's `build` would name it."""
        return (self.place and self.place.image_name) or self.entry[0]

    @property
    def own_port(self) -> int:
        """The one that it listens on. `port` is where its clients find it, which Docker may publish."""
        if self.named_port is not None:
            return self.named_port
        return self.default_port or self.adapter.default_port

    @property
    def named_port(self) -> int | None:
        port = str(self.requested().get("--port", ""))
        return int(port) if port.isdigit() else None

    @property
    def port_depends_on_build(self) -> bool:
        return self.named_port is None and len(self.adapter.default_ports) > 1

    @property
    def own_address(self) -> str:
        return str(self.requested().get("--host", self.adapter.traits.default_host))

    @property
    def log_file(self) -> str | None:
        """The log that the engine opens itself, and empties as it starts."""
        return self._named_by(self.adapter.traits.log_file_flag)

    @property
    def key_file(self) -> str | None:
        return self._named_by(self.adapter.traits.key_file_flag)

    def _named_by(self, flag: str | None) -> str | None:
        path = self.requested().get(flag) if flag else None
        return (
            posixpath.join(self.cwd or "/", path.removeprefix("./"))
            if isinstance(path, str) and path
            else None
        )

    @property
    def in_container(self) -> bool:
        return bool(self.place and self.place.enter)

    def files(self, host: Host, *, or_host: bool = False) -> Host:
        """Reads files as the server sees them."""
        if self.place and self.place.enter:
            return Inside(host, self.place, or_host=or_host)
        return host

    def requested(self) -> dict[str, FlagValue]:
        return self.adapter.requested(self.command, self.config)

    def flags(self, help_text: str | None) -> dict[str, Any]:
        """Like `requested`, with each key of a JSON flag on its own, as in --speculative-config.method."""
        return self.adapter.canonical(self.adapter.requested(self.command, self.config, help_text), help_text)

    def api_key(self) -> str | None:
        return self.adapter.api_key(self.requested(), self.env or {})

    def serving_env(self) -> dict[str, str]:
        env = self.env or {}
        return {k: v for k, v in sorted(env.items()) if SERVING_VARIABLE.match(k) or k in self.changed_env}

    def same_as(self, other: "Launch") -> bool:
        """In arguments, variables, folder and user, as far as both are known."""
        variables = [
            {name: value for name, value in each.env.items() if not _OF_THE_LOGIN.match(name)}
            for each in (self, other)
            if each.env is not None
        ]
        pairs = [
            (self.argv, other.argv),
            (self.cwd, other.cwd),
            (self.uid, other.uid),
            (self.cpus, other.cpus),
        ]
        same_variables = all(each == variables[0] for each in variables)
        return same_variables and all(one == two for one, two in pairs if None not in (one, two))

    def comparable_to(self, found: "Launch") -> "Launch":
        """Without what `found` could not show, or all that an image adds would pass for a change of ours."""
        if not (found.place and found.place.from_spec):
            return self
        known = (found.env or {}).keys() | self.changed_env.keys()
        env = {name: value for name, value in (self.env or {}).items() if name in known}
        argv = found.entry + self.argv[len(self.entry) :]
        return self.model_copy(update={"argv": argv, "env": env, "cwd": found.cwd})

    def absolute(self, path: str | None) -> str | None:
        """A path from the command line as the server reads it. A hub name is left alone."""
        if not path or not self.cwd or path.startswith(("/", "~")):
            return path
        looks_local = path.startswith(".") or path.count("/") != 1 or path.endswith(".gguf")
        return f"{self.cwd}/{path.removeprefix('./')}" if looks_local else path

    def as_typed(self) -> str:
        """A line to paste into a shell."""
        variables = [f"{name}={shlex.quote(value)}" for name, value in self.serving_env().items()]
        line = " ".join([*variables, shlex.join(self.argv)])
        return f"cd {shlex.quote(self.cwd)} && {line}" if self.cwd else line

    def in_parts(self) -> TypedLaunch:
        return typed_launch(self.as_typed(), self.serving_env(), self.argv)


def engine_of(argv: list[str]) -> str | None:
    return next((name for name, engine in ENGINES.items() if engine.entry_length(argv)), None)
