"""An SSH destination, and what the user's configuration says about it."""

import getpass
import ipaddress
import os
import re
import shutil
import socket
import subprocess
from dataclasses import dataclass
from pathlib import Path

from orchestrator_tools.errors import UserError
from orchestrator_tools.host.pipes import one_line

_ADDRESS = re.compile(
    r"(?:(?P<user>\w[\w.@+-]*)@)?"
    r"(?:(?:\[(?P<bracketed>\w[\w.:%-]*|:[\w.:%]+)\]|(?P<name>\w[\w.+-]*))(?::(?P<port>[0-9]{1,5}))?"
    r"|(?P<ipv6>[\w.]*:[\w.:%]+))"
)
_DEFAULTS = {
    "port": ["22"],
    "identityfile": ["~/.ssh/id_rsa", "~/.ssh/id_ecdsa", "~/.ssh/id_ed25519"],
    "userknownhostsfile": ["~/.ssh/known_hosts"],
    "globalknownhostsfile": ["/etc/ssh/ssh_known_hosts"],
}


@dataclass(frozen=True)
class Destination:
    name: str
    user: str | None
    port: int | None

    @classmethod
    def parse(cls, text: str) -> "Destination":
        found = _ADDRESS.fullmatch(text.strip().removeprefix("ssh://"))
        name = (found["name"] or found["bracketed"] or found["ipv6"]) if found else ""
        port = int(found["port"]) if found and found["port"] else None
        if not found or (":" in name and not _is_ipv6(name)) or (port is not None and not 0 < port < 65536):
            raise UserError(
                f"{text!r} is not an address. Write [user@]name[:port], as in me@gpu1 or [::1]:22."
            )
        return cls(name, found["user"], port)

    def arguments(self) -> list[str]:
        user = ["-l", self.user] if self.user else []
        port = ["-p", str(self.port)] if self.port else []
        return [*user, *port, "--", self.name]


def _is_ipv6(text: str) -> bool:
    try:
        return bool(ipaddress.IPv6Address(text))
    except ValueError:
        return False


class Settings:
    """Keywords are in lower case, as `ssh -G` prints them."""

    def __init__(self, destination: Destination, config: str | None) -> None:
        config = config and os.path.expanduser(config)
        if config and (not os.access(config, os.R_OK) or os.path.isdir(config)):
            raise UserError(f"Cannot read the SSH configuration {config}. Check --ssh-config.")
        self.destination = destination
        self.has_ssh = shutil.which("ssh") is not None
        self.ssh = ["ssh", "-F", config] if config else ["ssh"]
        self._values = self._ask_ssh() if self.has_ssh else self._read_without_ssh(config)
        self.hostname, self.user = self.get("hostname"), self.get("user")
        self.port = int(self.get("port"))
        plain = self.hostname if self.port == 22 else f"[{self.hostname}]:{self.port}"
        self.known_as = (self.get("hostkeyalias") or plain).lower()

    def get(self, keyword: str) -> str:
        """Empty when unset or `none`."""
        value = self._values.get(keyword, [""])[0]
        return "" if value.lower() == "none" else value

    def enabled(self, keyword: str, default: bool = False) -> bool:
        value = self.get(keyword).lower()
        return value in ("yes", "true") if value else default

    def is_none(self, keyword: str) -> bool:
        return keyword in self._values and not self.get(keyword)

    def paths(self, keyword: str) -> list[Path]:
        values = self._values.get(keyword, [])
        if keyword.endswith("knownhostsfile"):  # several on one line, unquoted
            values = [path for value in values for path in re.split(r"\s+(?=[/~])", value)]
        return [Path(os.path.expanduser(self.expand(value))) for value in values if value != "none"]

    @property
    def remembers_host_keys(self) -> bool:
        """ssh adds a new key to the first of these files."""
        return self.paths("userknownhostsfile")[:1] not in ([], [Path(os.devnull)])

    def expand(self, text: str) -> str:
        tokens = {
            "%": "%",
            "d": os.path.expanduser("~"),
            "h": self.hostname,
            "i": str(os.getuid()),
            "k": self.get("hostkeyalias") or self.destination.name,
            "l": socket.gethostname(),
            "n": self.destination.name,
            "p": str(self.port),
            "r": self.user,
            "u": getpass.getuser(),
        }
        text = re.sub(r"\$\{(\w+)\}", lambda found: os.environ.get(found[1], found[0]), text)
        return re.sub("%(.)", lambda found: tokens.get(found[1], found[0]), text)

    def _ask_ssh(self) -> dict[str, list[str]]:
        argv = [*self.ssh, "-G", "-T", *self.destination.arguments()]
        done = subprocess.run(argv, stdin=subprocess.DEVNULL, capture_output=True)
        if done.returncode:
            said = one_line(done.stderr.decode(errors="replace"))
            raise UserError(f"ssh rejects its configuration: {said}. Correct it and try again.")
        values: dict[str, list[str]] = {}
        for line in os.fsdecode(done.stdout).splitlines():
            keyword, _, value = line.partition(" ")
            values.setdefault(keyword, []).append(value)
        return values

    def _read_without_ssh(self, config: str | None) -> dict[str, list[str]]:
        import paramiko

        path = Path(config or os.path.expanduser("~/.ssh/config"))
        text = path.read_text("utf-8-sig", "replace") if path.exists() else ""
        if re.search(r"(?im)^\s*include\b", text):
            raise UserError(f"{path} uses Include, which needs the `ssh` program. Install OpenSSH's client.")
        try:
            found = paramiko.SSHConfig.from_text(text).lookup(self.destination.name)
        except paramiko.SSHException as error:
            raise UserError(f"Cannot understand {path}: {error}. Correct it and try again.") from None
        values = {**_DEFAULTS, "user": [getpass.getuser()]}
        values |= {
            key: value if isinstance(value, list) else [value] for key, value in found.items() if value
        }
        given = {"user": self.destination.user, "port": self.destination.port}
        return values | {key: [str(value)] for key, value in given.items() if value}
