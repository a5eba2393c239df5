"""What we last saw of a server's requests, and how many we have sent it since.

The notes are kept on this machine, so that a read-only run leaves nothing on the host. They only save
time: without them, `traffic.look` watches the server for a while.
"""

import hashlib
import os
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from threading import Lock

from pydantic import BaseModel, ValidationError

from orchestrator_tools.context import Context
from orchestrator_tools.values.server import Server

_one_writer = Lock()


class Reading(BaseModel):
    """Each source's total. The defaults are those of a server that has just started; None is unknown."""

    logged: int | None = 0
    last_logged: str = ""  # the digest of the newest request line, since only the log's end is read
    counted: int | None = 0
    progress: str | None = None  # changes whenever the server works, for whomever


class Notes(BaseModel):
    start: str = ""  # tells this start of the server from the next
    reading: Reading = Reading()
    ours: int = 0  # requests that we have sent since `reading`
    refused: int = 0  # and those that failed, which only `progress` shows
    unanswered: int = 0  # and those that we gave up on, which a counter may hold
    others: int = 0  # other people's, since the server was last found idle
    in_use_at: float = 0  # when others were last seen, by this machine's clock; 0 once found idle


@contextmanager
def notes_on(context: Context, server: Server) -> Iterator[Notes]:
    """What is changed in the block is saved."""
    name = context.site.url or f"{context.outer_host.identity.network} {server.launch.port}"
    if (place := server.launch.place) and not place.is_on_the_host:
        name += f" {place.name}"  # every pod may have the same port
    folder = Path(tempfile.gettempdir()) / f"orchestrator-traffic-{os.getuid()}"
    path = folder / hashlib.sha256(name.encode()).hexdigest()[:16]
    start = f"{server.process.pid} {server.process.started:.0f}" if server.process else ""
    with _one_writer:
        notes = Notes()
        with suppress(OSError, ValidationError):
            notes = Notes.model_validate_json(_in_own_folder(path).read_bytes())
        if notes.start != start:
            # Clients of the last start may not have come back yet.
            notes = Notes(start=start, in_use_at=time.time() if notes.in_use_at else 0)
        yield notes
        with suppress(OSError):
            _in_own_folder(path).write_text(notes.model_dump_json())


def _in_own_folder(path: Path) -> Path:
    path.parent.mkdir(mode=0o700, exist_ok=True)
    if path.parent.lstat().st_uid != os.getuid():
        raise PermissionError(path.parent)
    return path
