"""A real sshd on loopback, with keys and a client configuration of its own."""

import getpass
import subprocess
import time
from pathlib import Path

from orchestrator.lab.processes import free_port
from tests.support import parts


def make_key(path, kind="ed25519", passphrase=""):
    keygen = parts.program("ssh-keygen")
    subprocess.run([keygen, "-q", "-t", kind, "-N", passphrase, "-C", "", "-f", path], check=True)
    return Path(path)


def public_key(private):
    return Path(f"{private}.pub").read_text().strip()


class Sshd:
    """`with Sshd(folder) as sshd:` then `--host sshd.alias --ssh-config sshd.config`.

    `options` are sshd_config keywords. Any user may log in with `client_key`.
    """

    alias = "testhost"

    def __init__(self, folder, **options):
        parts.need_root()
        self.folder = Path(folder) / "sshd"
        self.folder.mkdir(parents=True)
        self.port = free_port()
        self.host_key = make_key(self.folder / "host_key")
        self.client_key = make_key(self.folder / "client_key")
        self.known_hosts = self.folder / "known_hosts"
        self.known_hosts.write_text(f"{self.alias} {public_key(self.host_key)}\n")
        self.log = self.folder / "log"
        self.options = {
            "ListenAddress": f"127.0.0.1:{self.port}",
            "HostKey": self.host_key,
            # A command, because other users cannot read a file under pytest's private folder.
            "AuthorizedKeysCommand": f"/bin/echo {public_key(self.client_key)}",
            "AuthorizedKeysCommandUser": "nobody",
            "AuthorizedKeysFile": "none",
            "PermitUserRC": "no",
            "PasswordAuthentication": "no",
            "KbdInteractiveAuthentication": "no",
            "PidFile": "none",
            "MaxStartups": 100,
            # An empty home: no start-up file of the real user runs, and no state is left in their home.
            "SetEnv": f"HOME={self.folder / 'home'}",
            **options,
        }
        (self.folder / "home").mkdir()
        self.config = self.write_config(self.folder / "config")

    def write_config(self, path, **options):
        """A client configuration for `alias`. `Port=proxy.port` goes through a proxy; None drops a line."""
        options = {
            "HostName": "127.0.0.1",
            "Port": self.port,
            "User": getpass.getuser(),
            "HostKeyAlias": self.alias,
            "IdentityFile": self.client_key,
            "IdentityAgent": "none",
            "UserKnownHostsFile": self.known_hosts,
            "GlobalKnownHostsFile": "/dev/null",
            **options,
        }
        Path(path).write_text(f"Host {self.alias}\n{_lines(options)}")
        return Path(path)

    def __enter__(self):
        Path("/run/sshd").mkdir(exist_ok=True)
        settings = self.folder / "sshd_config"
        settings.write_text(_lines(self.options))
        self.log.touch()
        self.process = subprocess.Popen([parts.program("sshd"), "-D", "-f", settings, "-E", self.log])
        deadline = time.monotonic() + 20
        while "Server listening" not in self.log.read_text():
            if self.process.poll() is not None or time.monotonic() > deadline:
                self.__exit__()
                raise RuntimeError(f"sshd did not start: {self.log.read_text()}")
            time.sleep(0.02)
        return self

    def __exit__(self, *_):
        self.process.terminate()
        self.process.wait()


def _lines(options):
    return "".join(f"  {name} {value}\n" for name, value in options.items() if value is not None)
