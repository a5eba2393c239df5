"""Where the host is, and how to reach it."""

import os
import shlex
import sys
from collections.abc import Callable
from typing import Literal

from pydantic import BaseModel, ConfigDict

from orchestrator_tools.errors import UserError
from orchestrator_tools.host.client import Host
from orchestrator_tools.host.connection import PYTHON_ARGUMENTS
from orchestrator_tools.host.link import Link
from orchestrator_tools.host.pipes import Pipe, ProcessPipe
from orchestrator_tools.host.questions import Prompter, Questions
from orchestrator_tools.host.ssh.transport import SshTransport

__all__ = ["Address", "Prompter", "connect"]


class Address(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    host: str | None = None  # [user@]name[:port]; None is this machine
    ssh_config: str | None = None
    transport: Literal["auto", "paramiko", "openssh"] = "auto"
    exec_prefix: str | None = None
    python: str = "python3"
    state_dir: str | None = None  # by default $XDG_STATE_HOME/orchestrator or ~/.local/state/orchestrator


def connect(
    address: Address,
    prompter: Prompter | None = None,
    notify: Callable[[str], None] = lambda _: None,
    outside: Host | None = None,
) -> Host:
    """Start the agent. Without a `prompter` nothing is asked; `notify` gets one-line notices.

    With `outside`, the same machine without the exec prefix, what lies behind the prefix may come and go.
    """
    argv = _agent_command(address)

    def is_down() -> bool:
        return outside is not None and outside.run(argv, timeout_s=30).code != 0

    if address.host is None:
        return Host(Link(lambda: _open_local(argv), "this machine", address.state_dir, notify, is_down))
    name, questions = address.host, Questions(prompter)
    transport = SshTransport(name, address.ssh_config, address.transport, argv, questions, notify)
    return Host(questions.attend(lambda: Link(transport.open, name, address.state_dir, notify, is_down)))


def _agent_command(address: Address) -> list[str]:
    try:
        prefix = shlex.split(address.exec_prefix or "")
    except ValueError as error:
        raise UserError(f"--exec-prefix cannot be split into words: {error}. Check its quotes.") from None
    ours = address.host is None and not prefix and address.python == "python3"
    return [*prefix, sys.executable if ours else address.python, *PYTHON_ARGUMENTS]


def _open_local(argv: list[str]) -> Pipe:
    try:
        return ProcessPipe([os.path.expanduser(word) for word in argv])
    except OSError as error:
        raise UserError(
            f"Cannot run {argv[0]}: {error.strerror}. Check --python and --exec-prefix."
        ) from None
