"""Who is connected to a server, from the kernel's tables for the server's own network namespace."""

from __future__ import annotations

import socket
import time
import weakref

ESTABLISHED, LISTENING = "01", "0A"
LINGER_S = 70  # the kernel lists a closed connection for a minute

_own: dict[int, tuple[float, weakref.ref[socket.socket]]] = {}  # by port


def note_own(connection: socket.socket) -> None:
    """This is a connection that the agent made."""
    _own[connection.getsockname()[1]] = (time.monotonic(), weakref.ref(connection))


def _own_ports(made_since: float) -> set[int]:
    """Of our connections that are still open, or were made since then."""
    ports = set()
    for port, (made_at, reference) in list(_own.items()):
        connection = reference()
        if made_at >= made_since or (connection is not None and connection.fileno() != -1):
            ports.add(port)
    return ports


def peers(pid: int, port: int) -> dict[str, bool] | None:
    """Other programs' ends of recent connections to `port`, and whether each is open. None if unseen."""
    found: dict[str, bool] = {}
    listens = False
    began = time.monotonic()
    still_ours = _own_ports(began)
    rows = _connections(pid)
    # Once we have closed a connection, the kernel may give its port to somebody else's.
    still_ours |= _own_ports(began)
    lately_ours = still_ours | _own_ports(began - LINGER_S)
    for local, remote, state in rows:
        if _port(local) == port and state == LISTENING:
            listens = True
        elif port in (_port(local), _port(remote)):
            incoming = _port(local) == port
            client = remote if incoming else local  # only the end that closed first stays in the table
            is_open = incoming and state == ESTABLISHED
            is_ours = _port(client) in (still_ours if is_open else lately_ours)
            if not is_ours and (incoming or _same_host(local, remote)):
                found[client] = found.get(client, False) or is_open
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
