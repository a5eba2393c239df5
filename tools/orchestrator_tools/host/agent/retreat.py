"""Watches a supervisor's start, and takes our change back if it fails while no run is connected."""

from __future__ import annotations

import os
import subprocess
import time
from typing import Any

from . import claims, detached, web

WATCH_S = 1
RECONNECT_S = 3  # a run whose link has only blinked is back by then, and goes back by itself


def arm(job: dict[str, Any]) -> None:
    detached.run("retreat", job)


def carry_out(job: dict[str, Any]) -> None:
    if os.fork():
        return  # so that it is nobody's child, and ending the agent's tree does not end it
    accompanied_at = time.monotonic()
    while os.path.exists(job["while_there"]):
        time.sleep(WATCH_S)
        if claims.is_held(job["claim"]) or not _succeeds(["flock", "-n", job["lock"], "true"]):
            accompanied_at = time.monotonic()
        alone_s = time.monotonic() - accompanied_at
        if alone_s < RECONNECT_S:
            continue
        if _is_up(job):
            return
        if alone_s > job["patience_s"] or _succeeds(["sh", "-c", job["has_failed"]]):
            if os.path.exists(job["while_there"]):
                _succeeds(["flock", "-o", job["lock"], "sh", "-ec", job["commands"]])
            return


def _is_up(job: dict[str, Any]) -> bool:
    return _succeeds(["sh", "-c", job["is_up"]]) if job["is_up"] else web.answers(job["url"])


def _succeeds(argv: list[str]) -> bool:
    return subprocess.run(argv, stdin=subprocess.DEVNULL, check=False).returncode == 0
