"""Lets an `ssh` that has no terminal ask our user, through SSH_ASKPASS and a private socket."""

import os
import re
import shlex
import socket
import sys
import tempfile
from contextlib import suppress
from pathlib import Path
from threading import Thread

from orchestrator_tools.host.questions import Questions

_HELPER = """
import os, socket, sys
line = socket.socket(socket.AF_UNIX)
line.connect(sys.argv[1])
line.sendall(os.fsencode(sys.argv[2]))
line.shutdown(socket.SHUT_WR)
answer = line.makefile("rb").read()
sys.stdout.buffer.write(answer)
sys.exit(not answer)
"""


class Askpass:
    def __init__(self, questions: Questions) -> None:
        self._questions = questions
        self._folder = tempfile.TemporaryDirectory(prefix="askpass-")
        self._address = os.path.join(self._folder.name, "s")
        self._closed = False
        helper = Path(self._folder.name, "ask")
        command = shlex.join([sys.executable, "-I", "-S", "-c", _HELPER, self._address])
        helper.write_text(f'#!/bin/sh\nexec {command} "$1"\n')
        helper.chmod(0o700)
        # Before OpenSSH 8.4 the helper is used only if DISPLAY is set.
        self.env = {
            "DISPLAY": "none",
            **os.environ,
            "SSH_ASKPASS": str(helper),
            "SSH_ASKPASS_REQUIRE": "force",
        }
        listener = socket.socket(socket.AF_UNIX)
        listener.bind(self._address)
        listener.listen()
        Thread(target=self._serve, args=(listener,), daemon=True).start()

    def close(self) -> None:
        self._closed = True
        with suppress(OSError), socket.socket(socket.AF_UNIX) as caller:
            caller.connect(self._address)  # the one way to wake `accept` on every system
        self._folder.cleanup()

    def _serve(self, listener: socket.socket) -> None:
        with listener:
            while not self._closed:
                with suppress(OSError), listener.accept()[0] as caller, caller.makefile("rb") as incoming:
                    question = incoming.read().decode(errors="replace").replace("\r", "")
                    if question and (answer := self._answer(question)) is not None:
                        caller.sendall(answer.encode() + b"\n")

    def _answer(self, question: str) -> str | None:
        if "(yes/no" in question:
            return "yes" if self._questions.confirm(re.sub(r" \(yes/no.*\)", "", question)) else "no"
        if question.startswith("Confirm user presence"):  # a security key wants a touch, not an answer
            return None
        return self._questions.secret(question)
