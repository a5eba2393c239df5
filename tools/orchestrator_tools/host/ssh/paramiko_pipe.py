"""A pipe through a paramiko channel."""

import logging
import os
import signal
import socket
import subprocess
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from threading import Event, Thread

import paramiko
from paramiko.common import cMSG_SERVICE_REQUEST

from orchestrator_tools.errors import UserError
from orchestrator_tools.host.connection import start_timeout
from orchestrator_tools.host.link import link_timeout
from orchestrator_tools.host.pipes import CHUNK, ErrorTail, one_line
from orchestrator_tools.host.questions import Questions
from orchestrator_tools.host.ssh import openssh, refusals
from orchestrator_tools.host.ssh.askpass import Askpass
from orchestrator_tools.host.ssh.known_hosts import KnownHosts
from orchestrator_tools.host.ssh.login import Login
from orchestrator_tools.host.ssh.settings import Settings

NEVER_S = 86400  # for paramiko's own timeouts, which would run on while the user types
TICK_S = 0.25

# With no handler, every dropped link would print a traceback on the user's terminal.
logging.getLogger("paramiko").addHandler(logging.NullHandler())


class _Transport(paramiko.Transport):
    """paramiko 5.1 asks for the login service before every key, and servers written in Go hang up at that.

    Its ServiceRequestingTransport asks once, but cannot try `none`, and waits for ever on a lost link.
    """

    _has_asked = False

    def _send_message(self, data: paramiko.Message) -> None:
        is_service_request = data.asbytes()[:1] == cMSG_SERVICE_REQUEST
        if is_service_request and self._has_asked:
            accepted = paramiko.Message(data.asbytes()[1:])  # the answer has the same body as the request
            self.auth_handler._parse_service_accept(accepted)  # type: ignore[union-attr]
            return
        self._has_asked |= is_service_request
        super()._send_message(data)  # type: ignore[misc]


class ParamikoPipe:
    def __init__(self, settings: Settings, command: str, questions: Questions) -> None:
        self._settings, self._questions = settings, questions
        self._cleanup = ExitStack()
        self._proxy_errors: ErrorTail | None = None
        self._patience_s = start_timeout(link_timeout())
        self._timed_out = False
        try:
            self._socket = self._dial()
            with self._deadline():
                self._channel = self._log_in().open_session(timeout=NEVER_S)
                self._channel.exec_command(command)
        except BaseException as error:
            self.close()
            if isinstance(error, paramiko.ssh_exception.IncompatiblePeer):
                raise refusals.NeedsOpensshError("this host's algorithms") from None
            if isinstance(error, OSError | EOFError | UnicodeError | paramiko.SSHException):
                raise self._explain(error) from None
            raise
        self._errors = ErrorTail(self._channel.recv_stderr)

    def send(self, data: bytes) -> None:
        try:
            for start in range(0, len(data), CHUNK):  # sendall copies what is left after each packet
                self._channel.sendall(data[start : start + CHUNK])
        except paramiko.SSHException as error:
            raise BrokenPipeError from error

    def receive(self) -> bytes:
        return self._channel.recv(CHUNK)

    def close(self) -> None:
        self._cleanup.close()

    def waits_for_user(self) -> bool:
        return False

    def last_words(self) -> tuple[int | None, str]:
        self._channel.status_event.wait(1)
        errors = self._errors.text()
        if self._channel.exit_status < 0 and not errors:
            raise refusals.unreachable(self._settings.destination.name, "the login went silent or was closed")
        return self._channel.exit_status, errors

    def _dial(self) -> socket.socket:
        settings = self._settings
        if settings.get("proxyjump"):
            *earlier, last = settings.get("proxyjump").split(",")
            ssh = openssh.ssh_command(settings, self._questions, "ControlPath=none")
            hops = ["-J", ",".join(earlier)] if earlier else []
            onward = f"[{settings.hostname}]:{settings.port}"
            return self._through([*ssh, *hops, "-W", onward, "ssh://" + last.removeprefix("ssh://")])
        if settings.get("proxycommand"):
            return self._through(["/bin/sh", "-c", "exec " + settings.expand(settings.get("proxycommand"))])
        direct = socket.create_connection((settings.hostname, settings.port), self._patience_s)
        direct.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        return self._cleanup.enter_context(direct)

    def _through(self, argv: list[str]) -> socket.socket:
        askpass = Askpass(self._questions)
        self._cleanup.callback(askpass.close)
        ours, theirs = socket.socketpair()
        with theirs:
            end, pipe = theirs.fileno(), subprocess.PIPE
            proxy = subprocess.Popen(
                argv, env=askpass.env, stdin=end, stdout=end, stderr=pipe, bufsize=0, start_new_session=True
            )
        assert proxy.stderr
        self._proxy_errors = ErrorTail(proxy.stderr.read)
        self._cleanup.callback(_end_group, proxy)
        return self._cleanup.enter_context(ours)

    def _log_in(self) -> paramiko.Transport:
        known = KnownHosts(self._settings)
        transport = _Transport(self._socket)
        self._cleanup.callback(transport.close)
        self._cleanup.callback(self._hang_up)
        transport.banner_timeout = transport.handshake_timeout = transport.auth_timeout = NEVER_S
        options = transport.get_security_options()
        # Ask for a kind of key that we know, or a host with several would look changed.
        options.key_types = sorted(
            options.key_types, key=lambda kind: ("ssh-rsa" if "rsa" in kind else kind) not in known.kinds
        )
        transport.start_client()
        key = transport.get_remote_server_key()
        known.check(key.get_name(), key.get_base64(), key.fingerprint, self._questions)
        Login(transport, self._settings, self._questions).perform()
        return transport

    @contextmanager
    def _deadline(self) -> Iterator[None]:
        """Hang up on a login that stalls. The time that the user takes to answer does not count."""
        finished = Event()

        def watch() -> None:
            waited = 0.0
            while not finished.wait(TICK_S):
                waited = 0 if self._questions.open else waited + TICK_S
                if waited > self._patience_s:
                    self._timed_out = True
                    self._hang_up()

        Thread(target=watch, daemon=True).start()
        try:
            yield
        finally:
            finished.set()

    def _hang_up(self) -> None:
        with suppress(OSError):
            self._socket.shutdown(socket.SHUT_RDWR)

    def _explain(self, error: BaseException) -> UserError:
        if self._proxy_errors and (said := self._proxy_errors.text()):
            return openssh.explain(said, self._settings, self._questions)
        reason = getattr(error, "strerror", None) or one_line(str(error)) or "the connection closed"
        if self._timed_out:
            reason = "no answer in time"
        elif isinstance(error, paramiko.AuthenticationException):
            reason = (
                "it hung up during the login. If it was offered too many keys, set IdentitiesOnly; "
                "otherwise try --transport openssh"
            )
        return refusals.unreachable(f"{self._settings.hostname} port {self._settings.port}", reason)


def _end_group(process: subprocess.Popen[bytes]) -> None:
    with suppress(OSError):
        os.killpg(process.pid, signal.SIGKILL)
    process.wait()
