"""Runs shell scripts whose input stays open for as long as the agent lives.

A script waits for the end of its input, and then tidies up. That end comes however the agent dies.
"""

from __future__ import annotations

import select
import subprocess
from typing import Any

from . import servers
from .base import OperationError

FIRST_LINE_S = 60
_ORPHANED = ["/bin/sh", "-c", 'exec 3<&0; "$@" <&3 3<&- &', "sh"]  # so that no signal to our tree reaches it
_held: dict[str, subprocess.Popen[bytes]] = {}


def hold(
    name: str,
    shell: list[str],
    script: str,
    log: str,
    cpus: list[int] | None,
    inherited: dict[str, Any] | None,
) -> str:
    """`shell` reads the script from its input, where no other process sees it. Returns its first line."""
    with open(log, "ab") as errors:
        held = _held[name] = subprocess.Popen(
            [*_ORPHANED, *shell],
            cwd="/",
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=errors,
            start_new_session=True,
            preexec_fn=servers.preparation(None, cpus, inherited),
        )
    assert held.stdin and held.stdout
    held.wait()
    held.stdin.write(
        f"{{\n{script}\n}}\n".encode(errors="surrogateescape")
    )  # all is read before any of it runs
    held.stdin.flush()
    if not select.select([held.stdout], [], [], FIRST_LINE_S)[0]:
        raise OperationError(f"{shell[0]} did not start in {FIRST_LINE_S} s.")
    return held.stdout.readline().decode(errors="replace").strip()


def release(name: str, patience_s: float) -> None:
    """Returns once the script has ended."""
    held = _held.pop(name, None)
    if held is not None:
        try:
            held.communicate(timeout=patience_s)
        except subprocess.TimeoutExpired:
            raise OperationError(f"{name} has not ended in {patience_s:g} s.") from None
