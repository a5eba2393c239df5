import pwd
import subprocess
import uuid

import pytest

from orchestrator_tools.host.target import Address, connect
from tests.support import parts
from tests.support.sshd import Sshd


@pytest.fixture(autouse=True)
def no_real_ssh_agent(monkeypatch):
    monkeypatch.delenv("SSH_AUTH_SOCK", raising=False)


@pytest.fixture(scope="module")
def host():
    """An agent on this machine."""
    host = connect(Address())
    yield host
    host.close()


@pytest.fixture
def open_host():
    """`connect` from an address's fields; closed after the test."""
    opened = []

    def open_host(prompter=None, notify=lambda _: None, **fields):
        opened.append(connect(Address(**fields), prompter, notify))
        return opened[-1]

    yield open_host
    for host in opened:
        host.close()


@pytest.fixture(scope="module")
def sshd(tmp_path_factory):
    with Sshd(tmp_path_factory.mktemp("ssh"), PasswordAuthentication="yes", SetEnv=None) as sshd:
        yield sshd


@pytest.fixture(scope="module")
def make_user():
    """Throwaway accounts, whose password is their name."""
    parts.need_root()
    names = []

    def make_user(shell="/bin/sh"):
        name = "orch" + uuid.uuid4().hex[:8]
        subprocess.run(["useradd", "-m", "-k", "/dev/null", "-b", "/tmp", "-s", shell, name], check=True)
        names.append(name)
        subprocess.run(["chpasswd", "-c", "SHA256"], input=f"{name}:{name}", text=True, check=True)
        return pwd.getpwnam(name)

    yield make_user
    for name in names:
        subprocess.run(["userdel", "-r", "-f", name], capture_output=True, check=True)


@pytest.fixture(scope="module")
def user(make_user):
    return make_user()
