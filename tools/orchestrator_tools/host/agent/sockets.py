"""Who is connected to a server, from the kernel's tables for the server's own network namespace."""

from __future__ import annotations

import time

ESTABLISHED, LISTENING = "01", "0A"
LINGER_S = 70  # the kernel lists a closed connection for a minute

_own_ports: dict[int, float] = {}


def note_own(port: int) -> None:
    """A connection from this port is one that the agent made."""
    _own_ports[port] = time.monotonic()


def peers(pid: int, port: int) -> dict[str, bool] | None:
    """Other programs' ends of recent connections to `port`, and whether each is open. None if unseen."""
    recent = time.monotonic() - LINGER_S
    found: dict[str, bool] = {}
    listens = False
    for local, remote, state in _connections(pid):
        if _port(local) == port and state == LISTENING:
            listens = True
        elif port in (_port(local), _port(remote)):
            incoming = _port(local) == port
            client = remote if incoming else local  # only the end that closed first stays in the table
            if _own_ports.get(_port(client), recent) <= recent and (incoming or _same_host(local, remote)):
                found[client] = found.get(client, False) or (incoming and state == ESTABLISHED)
    return found if listens else None


def _connections(pid: int) -> list[list[str]]:
    rows: list[list[str]] = []
    for table in ("tcp", "tcp6"):
        try:
            with open(f"/proc/{pid}/net/{table}") as file:
                rows += [line.split()[1:4] for line in file.readlines()[1:]]
        except OSError:
            continue  # a kernel without IPv6, or a server that has just exited
    return rows


def _port(address: str) -> int:
    return int(address.partition(":")[2], 16)


def _same_host(one: str, other: str) -> bool:
    return one.partition(":")[0] == other.partition(":")[0]
