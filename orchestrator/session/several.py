"""Check-ups of several servers, side by side. Each is a run of its own."""

import signal
from collections import defaultdict
from threading import Lock, Thread
from urllib.parse import urlsplit

from orchestrator.session.session import Session
from orchestrator.session.target import LOOPBACK, Target
from orchestrator.session.watching import SIGNALS


def drive_all(sessions: list[Session]) -> None:
    """Servers on one machine are read together, and take turns to work, so that none slows another."""
    turns: dict[str | None, Lock] = defaultdict(Lock)
    share_a_reference = any(session.state.started.references for session in sessions)
    for session in sessions:
        session.world.turn_to_load = turns[None if share_a_reference else _machine(session.target)]

    def stop_all() -> None:
        for session in sessions:
            session.runner.stop("Stopped by a signal.")

    earlier = {
        number: signal.signal(number, lambda *_: Thread(target=stop_all).start()) for number in SIGNALS[:2]
    }
    workers = [Thread(target=session.runner.drive, daemon=True) for session in sessions]
    for worker in workers:
        worker.start()
    for worker in workers:
        while worker.is_alive():
            worker.join(0.2)
    for number, handler in earlier.items():
        signal.signal(number, handler)


def _machine(target: Target) -> str | None:
    name = urlsplit(target.url).hostname if target.url else (target.host or "").rpartition("@")[2]
    return None if not name or name in LOOPBACK else name
