"""Host-wide locks. An abstract socket is seen by every user and vanishes with its process."""

from __future__ import annotations

import errno
import hashlib
import json
import os
import socket
import struct
import threading
import time
from contextlib import suppress
from typing import Any

from . import processes
from .base import OperationError, shown

ANSWER_S = 2


def claim(name: str, holder: str, link: str, resuming: bool) -> str | None:
    """`link` names the client. Only a first claim (`resuming`) displaces another client of the same run.

    Otherwise two copies of one run would take the lock from each other for ever.
    """
    processes.require_proc()
    address = _address(name)
    for _ in range(50):
        if _take(address, {"holder": holder, "link": link, "pid": os.getpid()}):
            return None
        try:
            pid, other = _ask(address)
        except ConnectionError:  # it has just left, or is about to listen
            time.sleep(0.02)
            continue
        if other["holder"] != holder or not (resuming or other.get("link") == link):
            return shown(str(other["holder"]))
        if pid == os.getpid():
            return None
        _displace(pid, holder)
    raise OperationError(f"The lock on {name} is taken by a process that does not say who it is.")


def is_held(name: str) -> bool:
    try:
        _ask(_address(name))
    except ConnectionError:
        return False
    return True


def _address(name: str) -> str:
    return "\0orchestrator/" + hashlib.sha256(os.fsencode(name)).hexdigest()


def _take(address: str, card: dict[str, Any]) -> bool:
    listener = socket.socket(socket.AF_UNIX)
    try:
        listener.bind(address)
    except OSError as error:
        listener.close()
        if error.errno != errno.EADDRINUSE:
            raise
        return False
    listener.listen()
    threading.Thread(target=_answer, args=(listener, json.dumps(card).encode()), daemon=True).start()
    return True


def _answer(listener: socket.socket, card: bytes) -> None:
    while True:
        with suppress(OSError), listener.accept()[0] as caller:
            caller.sendall(card)


def _ask(address: str) -> tuple[int, dict[str, Any]]:
    """The holder's pid as the kernel gives it, which cannot be forged, and what it says of itself."""
    with socket.socket(socket.AF_UNIX) as caller:
        caller.settimeout(ANSWER_S)
        caller.connect(address)
        pid = struct.unpack("3i", caller.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12))[0]
        with suppress(socket.timeout, ValueError, KeyError, TypeError):
            card = json.loads(caller.recv(1 << 16))
            return pid, {"holder": card["holder"], "link": card["link"]}
        if processes.start_time(pid) is None and pid:
            raise ConnectionResetError
        return pid, {"holder": f"process {pid}, which does not answer"}


def _displace(pid: int, holder: str) -> None:
    try:
        if not pid:  # in another PID namespace
            raise PermissionError
        processes.end_agent(pid, processes.start_time(pid) or 0)
    except PermissionError:
        raise OperationError(
            f"An earlier agent of {holder} still runs as another user or in another container. "
            "It leaves a minute after its connection is lost; try again then."
        ) from None
