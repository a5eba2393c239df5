"""A pipe through the system's `ssh`."""

import re

from orchestrator_tools.errors import UserError
from orchestrator_tools.host.pipes import ProcessPipe, one_line
from orchestrator_tools.host.questions import Questions
from orchestrator_tools.host.ssh import refusals
from orchestrator_tools.host.ssh.askpass import Askpass
from orchestrator_tools.host.ssh.settings import Settings

SSH_FAILED = 255


def ssh_command(settings: Settings, questions: Questions, *options: str) -> list[str]:
    """Whatever the configuration says: host keys are checked, and nothing is forwarded or left running."""
    may_ask = questions.possible and not settings.enabled("stricthostkeychecking")
    forced = [
        f"StrictHostKeyChecking={'ask' if may_ask else 'yes'}",
        "NoHostAuthenticationForLocalhost=no",
        "ClearAllForwardings=yes",
        "PermitLocalCommand=no",
        "RemoteCommand=none",
        "ControlMaster=no",
        "LogLevel=ERROR",
        *([] if questions.possible else ["BatchMode=yes"]),
        *options,
    ]
    return [*settings.ssh, "-T", "-a", "-x", *(f"-o{option}" for option in forced)]


def explain(errors: str, settings: Settings, questions: Questions) -> UserError:
    """ssh's complaint in our words. It may be about a jump host, so names come from the complaint."""
    name = settings.destination.name
    if found := re.search(r"host key for (\S+) is marked as revoked", errors):
        return refusals.revoked_key(found[1])
    if "revoked by file" in errors:
        return refusals.revoked_key(name)
    if found := re.search(r"(?s)Offending .*? in ([^\r\n]+).*Host key for (\S+) has changed", errors):
        return refusals.changed_key(found[2], found[2], found[1])
    if "Host key verification failed" in errors:
        found = re.search(r"host key is known for (\S+)", errors)
        jumped = settings.get("proxyjump")
        whose = found[1] if found else f"{name} or its jump host" if jumped else name
        return refusals.unknown_key(whose, settings.remembers_host_keys)
    if found := re.search(r"(\S+)@(\S+): Permission denied \(", errors):
        return refusals.login_refused(one_line(found[1]), one_line(found[2]), questions.possible)
    if "Too many authentication failures" in errors:
        return refusals.login_refused(settings.user, name, questions.possible)
    return refusals.unreachable(name, one_line(errors) or "the connection closed")


class OpensshPipe(ProcessPipe):
    def __init__(self, settings: Settings, command: str, questions: Questions, again: bool) -> None:
        self._settings, self._questions = settings, questions
        self._askpass = Askpass(questions)
        # After a lost link the user's shared connection may be the very thing that is frozen.
        ssh = ssh_command(settings, questions, *(["ControlPath=none"] if again else []))
        super().__init__([*ssh, *settings.destination.arguments(), command], self._askpass.env)

    def close(self) -> None:
        super().close()
        self._askpass.close()

    def waits_for_user(self) -> bool:
        return self._questions.open

    def last_words(self) -> tuple[int | None, str]:
        status, errors = super().last_words()
        if status in (None, SSH_FAILED) or status < 0:
            raise explain(errors or "no answer in time", self._settings, self._questions)
        return status, errors
