"""Logging in with paramiko: keys that need no question first, then passphrases, then passwords."""

import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, suppress
from functools import partial
from pathlib import Path

import paramiko

from orchestrator_tools.host.questions import Questions
from orchestrator_tools.host.ssh import refusals
from orchestrator_tools.host.ssh.settings import Settings

TRIES = 3


class Login:
    def __init__(self, transport: paramiko.Transport, settings: Settings, questions: Questions) -> None:
        self._transport, self._settings, self._questions = transport, settings, questions
        self._methods = ["publickey"]
        self._beyond_us = ""
        self._unanswered = False

    def perform(self) -> None:
        user = self._settings.user
        if self._settings.get("pubkeyauthentication").lower() not in ("no", "false"):
            with closing(paramiko.Agent()) as agent:
                for key in self._keys(() if self._settings.is_none("identityagent") else agent.get_keys()):
                    if self._attempt(partial(self._transport.auth_publickey, user, key)):
                        return
                    if "publickey" not in self._methods:
                        break
        if self._methods == ["publickey"] and self._attempt(partial(self._transport.auth_none, user)):
            return
        if "gssapi-with-mic" in self._methods and self._settings.enabled("gssapiauthentication"):
            self._beyond_us = "Kerberos"
        if self._beyond_us and self._settings.has_ssh:
            raise refusals.NeedsOpensshError(self._beyond_us)
        if not (self._questions.possible and self._try_passwords()):
            raise refusals.login_refused(user, self._settings.destination.name, self._questions.possible)

    def _attempt(self, method: Callable[[], list[str]]) -> bool:
        try:
            self._methods = method()  # what is still wanted, where one factor is not enough
        except paramiko.BadAuthenticationType as error:
            self._methods = error.allowed_types
        except paramiko.SSHException:
            if not self._transport.is_active():
                raise
        return self._transport.is_authenticated()

    def _try_passwords(self) -> bool:
        settings = self._settings
        for _ in range(TRIES):
            if "password" in self._methods and settings.enabled("passwordauthentication", True):
                password = self._questions.secret(f"Password for {settings.user}@{settings.hostname}:")
                if password is None:
                    return False
                method = partial(self._transport.auth_password, settings.user, password)
            elif "keyboard-interactive" in self._methods and not self._unanswered:
                method = partial(self._transport.auth_interactive, settings.user, self._converse)
            else:
                return False
            if self._attempt(method):
                return True
        return False

    def _converse(self, title: str, instructions: str, prompts: list[tuple[str, bool]]) -> list[str]:
        who = f"({self._settings.user}@{self._settings.hostname})"
        answers = [self._questions.secret(f"{instructions}\n{who} {prompt}") for prompt, _ in prompts]
        self._unanswered = None in answers
        return [answer or "" for answer in answers]

    def _keys(self, in_agent: Sequence[paramiko.AgentKey]) -> Iterator[paramiko.PKey]:
        files = self._settings.paths("identityfile")
        named = {_public_half(file) for file in files}
        held = {key.get_base64(): key for key in in_agent if not re.match("sk-|.*-cert-", key.get_name())}
        if len(held) < len(in_agent):
            self._beyond_us = "security keys or certificates in an agent"
        yield from (key for public, key in held.items() if public in named)
        locked: list[Path] = []
        for file in files:
            if file.is_file() and _public_half(file) not in held:
                yield from self._load(file, locked)
        if not self._settings.enabled("identitiesonly"):
            yield from (key for public, key in held.items() if public not in named)
        for file in locked:
            yield from self._unlock(file)

    def _load(self, file: Path, locked: list[Path]) -> list[paramiko.PKey]:
        if Path(f"{file}-cert.pub").exists():
            self._beyond_us = "user certificates"
            return []
        try:
            return [paramiko.PKey.from_path(file)]
        except TypeError:  # how `cryptography` asks for a passphrase
            locked.append(file)
        except Exception:  # each key format fails in a way of its own
            self._beyond_us = f"the key {file}"
        return []

    def _unlock(self, file: Path) -> list[paramiko.PKey]:
        for _ in range(TRIES):
            if not (passphrase := self._questions.secret(f"Passphrase for {file}:")):
                break
            try:
                return [paramiko.PKey.from_path(file, passphrase.encode())]  # type: ignore[arg-type]
            except ValueError:
                continue
            except Exception:
                self._beyond_us = f"the key {file}"
                break
        return []


def _public_half(file: Path) -> str | None:
    with suppress(OSError, IndexError, ValueError):
        return (file if file.suffix == ".pub" else Path(f"{file}.pub")).read_text().split()[1]
    return None
