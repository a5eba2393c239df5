"""Real SSH set-ups, each against a real sshd."""

import shutil
import subprocess
import sys
import threading
from pathlib import Path

import pytest

from orchestrator.lab.processes import free_port
from orchestrator_tools.errors import CannotContinueError, UserError
from orchestrator_tools.host.ssh.settings import Destination
from tests.support.proxy import Proxy
from tests.support.sshd import Sshd, make_key, public_key

pytestmark = pytest.mark.slow
both = pytest.mark.parametrize("transport", ["paramiko", "openssh"])


class Person:
    def __init__(self, *answers):
        self.answers, self.asked = list(answers), []

    def secret(self, question):
        assert threading.current_thread() is threading.main_thread()
        self.asked.append(question)
        return self.answers.pop(0)

    confirm = secret


@pytest.fixture
def log_in(sshd, user, tmp_path, open_host):
    """Connect with a changed client configuration (capitalised keywords) or address, and run a command."""

    def log_in(transport="auto", server=sshd, known=None, more="", **given):
        options = {"User": user.pw_name} | {key: given.pop(key) for key in list(given) if key[0].isupper()}
        if known is not None:
            options["UserKnownHostsFile"] = tmp_path / "known"
            (tmp_path / "known").write_text(known)
        config = server.write_config(tmp_path / "config", **options)
        config.write_text(config.read_text() + more)
        host = open_host(**{"host": server.alias, "ssh_config": str(config), "transport": transport, **given})
        assert host.run("echo $SSH_CONNECTION").stdout.split()[3] == str(server.port)
        return host

    return log_in


@pytest.mark.parametrize(
    ("text", "parts"),
    [
        ("gpu1", ("gpu1", None, None)),
        ("me@corp.com@gpu-1.lan:2222", ("gpu-1.lan", "me@corp.com", 2222)),
        ("me@[::1]:22", ("::1", "me", 22)),
        ("fe80::1%eth0", ("fe80::1%eth0", None, None)),
    ],
)
def test_an_address_is_split_into_its_parts(text, parts):
    assert Destination.parse(text) == Destination(*parts)


@pytest.mark.parametrize(
    "text", ["", "-oFoo=x", "me@-x", "-l@x", "a b", "a:0", "a:99999", "a:b", "a;b", "@a"]
)
def test_a_bad_address_is_refused(text):
    with pytest.raises(UserError, match="is not an address"):
        Destination.parse(text)


@both
def test_an_alias_from_an_included_file_works(sshd, user, tmp_path, open_host, transport):
    (tmp_path / "config").write_text(f"Include {sshd.write_config(tmp_path / 'inner', Port=1)}\n")
    address = f"{user.pw_name}@{sshd.alias}:{sshd.port}"
    host = open_host(host=address, ssh_config=str(tmp_path / "config"), transport=transport)
    assert host.identity.state_dir == f"{user.pw_dir}/.local/state/orchestrator"


@both
@pytest.mark.parametrize("keyword", ["ProxyJump", "ProxyCommand"])
def test_a_jump_host_carries_the_connection(log_in, sshd, user, tmp_path, transport, keyword):
    with Proxy(sshd.port) as bastion:
        jump = sshd.write_config(tmp_path / "jump", Port=bastion.port, User=user.pw_name).read_text()
        value = "jump" if keyword == "ProxyJump" else f"ssh -F {tmp_path}/config -W %h:%p jump"
        log_in(transport, more=jump.replace(f"Host {sshd.alias}", "Host jump"), **{keyword: value})
        assert bastion.carried > 10_000


@both
def test_a_key_in_an_agent_is_used(log_in, sshd, tmp_path, monkeypatch, transport):
    monkeypatch.setenv("SSH_AUTH_SOCK", str(tmp_path / "a"))
    with subprocess.Popen(["ssh-agent", "-D", "-a", tmp_path / "a"], stdout=subprocess.PIPE) as agent:
        try:
            agent.stdout.readline()
            subprocess.run(["ssh-add", "-q", sshd.client_key], check=True)
            log_in(transport, IdentityAgent=None, IdentityFile=tmp_path / "absent")
        finally:
            agent.terminate()


@both
def test_an_encrypted_key_is_asked_for_until_it_opens(log_in, sshd, tmp_path, transport):
    key = shutil.copy(sshd.client_key, tmp_path / "key")
    subprocess.run(["ssh-keygen", "-qp", "-a", "1", "-N", "sésame", "-f", key], check=True)
    person = Person("wrong", "sésame")
    log_in(transport, IdentityFile=key, prompter=person)
    assert [str(key) in question for question in person.asked] == [True, True]


@both
def test_a_password_is_asked_once_and_reused_after_a_cut(log_in, sshd, user, tmp_path, transport):
    person = Person(user.pw_name)
    with Proxy(sshd.port) as proxy:
        host = log_in(transport, IdentityFile=tmp_path / "absent", Port=proxy.port, prompter=person)
        first = host.identity
        proxy.cut()
        assert host.run("echo back").stdout == "back\n"
    assert host.identity != first
    assert len(person.asked) == 1


def test_a_keyboard_interactive_password_works(log_in, user, tmp_path):
    with Sshd(tmp_path, UsePAM="yes", KbdInteractiveAuthentication="yes") as server:
        log_in("paramiko", server, IdentityFile=tmp_path / "absent", prompter=Person(user.pw_name))


@both
def test_a_refused_login_says_so(log_in, user, tmp_path, transport):
    with pytest.raises(UserError, match=f"refused the login of {user.pw_name}.*needs a terminal"):
        log_in(transport, IdentityFile=make_key(tmp_path / "other"))


def test_hashed_and_wildcard_known_hosts_are_understood(log_in, sshd, tmp_path):
    key = public_key(sshd.host_key)
    (tmp_path / "hashed").write_text(f"[127.0.0.1]:{sshd.port} {key}\n")
    subprocess.run(["ssh-keygen", "-H", "-f", tmp_path / "hashed"], check=True, capture_output=True)
    log_in("paramiko", known=(tmp_path / "hashed").read_text(), HostKeyAlias=None)
    log_in("paramiko", known=f"\ufeffother,test* {key}\r\nrubbish\r\n")
    with pytest.raises(UserError, match="not known"):
        log_in("paramiko", known=f"test*,!testhost {key}\n")


def test_a_host_with_several_keys_is_asked_for_the_known_one(log_in, tmp_path):
    second = make_key(tmp_path / "second", "ecdsa")
    with Sshd(tmp_path, hostkey=second) as server:
        log_in("paramiko", server, known=f"testhost {public_key(second)}\n")


def test_a_host_certificate_falls_to_openssh(log_in, tmp_path):
    authority = make_key(tmp_path / "authority")
    server = Sshd(tmp_path, HostCertificate=tmp_path / "sshd/host_key-cert.pub")
    sign = ["ssh-keygen", "-qs", authority, "-I", "id", "-h", "-n", "testhost", f"{server.host_key}.pub"]
    subprocess.run(sign, check=True)
    known, notices = f"@cert-authority test* {public_key(authority)}\n", []
    with server:
        log_in("auto", server, known, notify=notices.append)
        with pytest.raises(UserError, match="--transport openssh"):
            log_in("paramiko", server, known)
    assert notices == ["Using the system's ssh, because paramiko cannot handle host certificates."]


@both
def test_an_unknown_key_needs_a_yes_whatever_the_configuration(log_in, sshd, tmp_path, transport):
    for prompter in (None, Person(False)):
        with pytest.raises(UserError, match="not known"):
            log_in(transport, known="", StrictHostKeyChecking="no", prompter=prompter)
    person = Person(True)
    log_in(transport, known="", prompter=person)
    assert "SHA256:" in person.asked[0]
    assert public_key(sshd.host_key) in (tmp_path / "known").read_text()


@both
def test_a_changed_or_revoked_key_is_refused_without_a_question(log_in, sshd, tmp_path, transport):
    real, other = public_key(sshd.host_key), public_key(make_key(tmp_path / "other"))
    cases = {
        "has changed.*known:1": f"testhost {other}\n",
        "revoked": f"testhost {real}\n@revoked * {real}\n",
    }
    for message, known in cases.items():
        with pytest.raises(UserError, match=message):
            log_in(transport, known=known, StrictHostKeyChecking="no", prompter=Person())


@both
def test_an_unreachable_host_cannot_continue(log_in, transport):
    with pytest.raises(CannotContinueError, match=r"Cannot reach.*refused"):
        log_in(transport, Port=free_port())


def test_a_login_that_stalls_is_given_up(log_in, sshd, monkeypatch):
    monkeypatch.setenv("ORCHESTRATOR_LINK_TIMEOUT", "1")
    with Proxy(sshd.port) as proxy, pytest.raises(CannotContinueError, match="no answer in time"):
        proxy.freeze(after_bytes=500)
        log_in("paramiko", Port=proxy.port)


@both
def test_a_missing_python_names_the_option(log_in, transport):
    with pytest.raises(UserError, match=r"(?s)python9.*not found.*--python"):
        log_in(transport, python="python9")


@pytest.mark.parametrize(
    ("shell", "start_up"), [("bash", ".bashrc"), ("tcsh", ".cshrc"), ("fish", ".config/fish/config.fish")]
)
def test_any_login_shell_and_its_chatter_do_no_harm(log_in, make_user, shell, start_up):
    account = make_user(f"/usr/bin/{shell}")
    file = Path(account.pw_dir, start_up)
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_text("""echo '{"id": 0}'; printf 'no newline'; touch ~/ran\n""")
    Path(account.pw_dir, "my python").symlink_to("/usr/bin/python3")
    prefix = """env "ODD=it's a \\\\ !1 $x" """
    host = log_in(User=account.pw_name, exec_prefix=prefix, python="~/my python")
    assert host.stat("~/ran")
    assert host.run('echo "$ODD"').stdout == "it's a \\ !1 $x\n"


def test_paramiko_needs_no_ssh_program(log_in, monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path))
    log_in()
    with pytest.raises(UserError, match="Install OpenSSH"):
        log_in("openssh")


def test_a_broken_configuration_is_named(log_in):
    with pytest.raises(UserError, match=r"line \d+: Bad configuration option"):
        log_in(NoSuchKeyword="1")


def test_ctrl_c_at_the_terminal_spares_the_connection(sshd, user, tmp_path):
    config = sshd.write_config(tmp_path / "config", User=user.pw_name)
    script = f"""
import os, signal
from orchestrator_tools.host.target import Address, connect
host = connect(Address(host="testhost", ssh_config="{config}", transport="openssh"))
first = host.identity
signal.signal(signal.SIGINT, lambda *_: None)
os.killpg(0, signal.SIGINT)
assert host.run("sleep 0.2", repeatable=False).code == 0 and host.identity == first
host.close()
"""
    subprocess.run([sys.executable, "-c", script], start_new_session=True, check=True)


def test_the_login_service_is_asked_for_once_however_many_keys_are_tried(log_in, tmp_path):
    """sshd puts up with a second request, which is packet type 5. Servers written in Go hang up."""
    with Sshd(tmp_path, LogLevel="DEBUG3") as server:
        right = f"  IdentityFile {server.client_key}\n"
        log_in("paramiko", server, IdentityFile=make_key(tmp_path / "wrong"), more=right)
    log = server.log.read_text()
    assert "Failed publickey" in log and log.count("receive packet: type 5 ") == 1


@both
def test_where_host_keys_are_thrown_away_the_advice_is_to_keep_them(log_in, transport):
    with pytest.raises(UserError, match="UserKnownHostsFile in your SSH configuration keeps no keys"):
        log_in(transport, UserKnownHostsFile="/dev/null", StrictHostKeyChecking="no")
