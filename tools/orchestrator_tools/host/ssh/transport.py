"""Chooses between paramiko and the system's `ssh`, and words the command for any login shell."""

import os
import re
from collections.abc import Callable

from orchestrator_tools.errors import UserError
from orchestrator_tools.host.pipes import LoginError, Pipe
from orchestrator_tools.host.questions import Questions
from orchestrator_tools.host.ssh.openssh import OpensshPipe
from orchestrator_tools.host.ssh.refusals import NeedsOpensshError
from orchestrator_tools.host.ssh.settings import Destination, Settings

OPENSSH_ONLY = (
    "BindAddress",
    "BindInterface",
    "CertificateFile",
    "IdentityAgent",
    "KnownHostsCommand",
    "PKCS11Provider",
    "RevokedHostKeys",
)


class SshTransport:
    def __init__(
        self,
        host: str,
        config: str | None,
        choice: str,
        argv: list[str],
        questions: Questions,
        notify: Callable[[str], None],
    ) -> None:
        self._settings = Settings(Destination.parse(host), config)
        self._choice = choice
        self._command = " ".join(map(quote, argv))
        self._questions = questions
        self._notify = notify
        self._opened = 0
        if not self._settings.has_ssh and (choice == "openssh" or self._settings.get("proxyjump")):
            raise UserError("This connection needs the `ssh` program. Install OpenSSH's client.")

    def open(self) -> Pipe:
        self._opened += 1
        if self._choice != "openssh":
            try:
                return self._open_paramiko()
            except NeedsOpensshError as what:
                if self._choice == "paramiko" or not self._settings.has_ssh:
                    step = (
                        "Pass --transport openssh" if self._settings.has_ssh else "Install OpenSSH's client"
                    )
                    raise LoginError(f"paramiko cannot handle {what}. {step}.") from None
                self._notify(f"Using the system's ssh, because paramiko cannot handle {what}.")
                self._choice = "openssh"
        self._questions.begin_login()
        return OpensshPipe(self._settings, self._command, self._questions, again=self._opened > 1)

    def _open_paramiko(self) -> Pipe:
        for keyword in OPENSSH_ONLY:
            if self._settings.get(keyword.lower()):
                raise NeedsOpensshError(keyword)
        if self._settings.enabled("proxyusefdpass"):
            raise NeedsOpensshError("ProxyUseFdpass")
        if self._choice == "auto" and os.path.exists(self._settings.get("controlpath")):
            raise NeedsOpensshError("a shared connection (ControlPath)")
        from orchestrator_tools.host.ssh.paramiko_pipe import ParamikoPipe

        self._questions.begin_login()
        return ParamikoPipe(self._settings, self._command, self._questions)


def quote(word: str) -> str:
    """One word for sh, fish and tcsh alike, which disagree about `\\` and `!` inside quotes."""
    home = "~/" if word.startswith("~/") else ""
    parts = re.split(r"(['\\!])", word.removeprefix(home))
    return home + "".join("\\" + part if index % 2 else f"'{part}'" for index, part in enumerate(parts))
