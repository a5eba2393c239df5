"""Talks to Docker through the host's own `docker`, so that its context and login apply."""

import json
from dataclasses import dataclass
from typing import Any

from orchestrator_tools.context import Context
from orchestrator_tools.errors import ToolError

Inspected = dict[str, Any]

# `docker create` cannot say all that `docker inspect` can, so a copy is made through the daemon's own API.
# Input stays open until the answer has come: the daemon gives up on a client that has closed it.
_EXCHANGE = (
    "import subprocess as s, sys; p = s.Popen(sys.argv[1:], stdin=s.PIPE, stdout=s.PIPE); "
    "p.stdin.write(sys.stdin.buffer.read()); p.stdin.flush(); sys.stdout.buffer.write(p.stdout.read())"
)


@dataclass(frozen=True)
class Reply:
    status: int
    headers: dict[str, str]
    body: str


@dataclass(frozen=True)
class Daemon:
    context: Context

    @property
    def command(self) -> list[str]:
        """Empty if Docker does not answer us."""

        def find() -> list[str]:
            is_root = self.context.outer_host.identity.uid == 0
            for command in [["docker"]] if is_root else [["docker"], ["sudo", "-n", "docker"]]:
                code = self.context.outer_host.run([*command, "version"], timeout_s=20).code
                if code in (0, 127):
                    return command if code == 0 else []
            return []

        return self.context.memory.recall("docker", find)

    def ask(self, *words: str) -> str | None:
        done = self.context.outer_host.run([*self.command, *words], limit=16 << 20) if self.command else None
        return done.stdout if done and done.code == 0 else None

    def inspect(self, *names: str) -> list[Inspected]:
        """Those of them that exist."""
        if not (names and self.command):
            return []
        done = self.context.outer_host.run(
            [*self.command, "container", "inspect", "--", *names], limit=16 << 20
        )
        return list(json.loads(done.stdout or "[]"))

    def container(self, name: str) -> Inspected | None:
        return next(iter(self.inspect(name)), None)

    def image(self, name: str) -> Inspected | None:
        return next(iter(json.loads(self.ask("image", "inspect", "--", name) or "[]")), None)

    def containers(self, *filters: str) -> list[Inspected]:
        listed = self.ask("ps", "--all", "--quiet", *(f"--filter={each}" for each in filters))
        return self.inspect(*(listed or "").split())

    def request(self, method: str, route: str, body: Any = None) -> Reply:
        payload = b"" if body is None else json.dumps(body).encode()
        fields = f"Host: docker\r\nContent-Type: application/json\r\nContent-Length: {len(payload)}"
        outer_host = self.context.outer_host
        done = outer_host.run(
            [outer_host.identity.python, "-I", "-c", _EXCHANGE, *self.command, "system", "dial-stdio"],
            stdin=f"{method} {route} HTTP/1.0\r\n{fields}\r\n\r\n".encode() + payload,
            repeatable=body is None,
        )
        if not done.stdout.startswith("HTTP/"):
            raise ToolError(f"Docker did not answer: {done.stderr.strip()[-300:]}")
        answer, _, text = done.stdout.replace("\r\n", "\n").partition("\n\n")
        status, *lines = answer.splitlines()
        headers = {name.lower(): value for name, _, value in (line.partition(": ") for line in lines)}
        return Reply(int(status.split()[1]), headers, text)

    def post(self, route: str, body: Any) -> dict[str, Any]:
        reply = self.request("POST", route, body)
        if reply.status >= 300:
            raise ToolError(f"Docker refused to make the new container: {reply.body.strip()[:300]}")
        return dict(json.loads(reply.body.strip() or "{}"))


def name_of(container: Inspected) -> str:
    return str(container["Name"]).removeprefix("/")


def labels_of(container: Inspected) -> dict[str, str]:
    return container["Config"].get("Labels") or {}


def variables_of(container: Inspected) -> dict[str, str]:
    entries = (entry.partition("=") for entry in container["Config"].get("Env") or [])
    return {name: value for name, equals, value in entries if equals}


def command_of(container: Inspected) -> list[str]:
    return [*(container["Config"].get("Entrypoint") or []), *(container["Config"].get("Cmd") or [])]


def published_ports(container: Inspected) -> dict[int, int]:
    """From inside to outside, for the ports that its definition fixes."""
    bindings = container["HostConfig"].get("PortBindings") or {}
    asked = {inside: outside[0]["HostPort"] for inside, outside in bindings.items() if outside}
    return {
        int(inside.removesuffix("/tcp")): int(outside)
        for inside, outside in asked.items()
        if inside.endswith("/tcp") and outside.isdigit() and outside != "0"
    }
