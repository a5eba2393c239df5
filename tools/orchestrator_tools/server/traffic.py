"""Whether other people are using the server, by its counters, its log and its connections over time.

Traffic is what goes on: a request in flight, or requests that keep coming. Where the server's history shows
none but ours, the answer is at once. Otherwise we watch until more arrive, or until it has been quiet.
"""

import hashlib
import time
from dataclasses import dataclass
from functools import cache
from typing import Literal

from orchestrator_tools.errors import ToolError
from orchestrator_tools.server.api import Api
from orchestrator_tools.server.logs import read_log
from orchestrator_tools.server.traffic_notes import Notes, Reading, notes_on

QUIET_S = 12  # a client that has been silent for this long has stopped
STEADY_REQUESTS = 3  # fewer are somebody's curl
POLL_S, RATE_S = 0.5, 2
SETTLE_S, SETTLE_LOOKS = 0.3, 3  # a health check, or a request just answered, may be counted for a moment
ALLOW_LIVE = "Wait until it is idle, or add --allow-live to go ahead all the same."


@dataclass(frozen=True)
class Traffic:
    state: Literal["idle", "live", "unknown"]
    evidence: str  # a whole sentence
    requests: int = 0  # other people's that this look saw

    @property
    def idle(self) -> bool:
        return self.state == "idle"

    @property
    def refusal(self) -> str:
        opening = "The server has live traffic." if self.state == "live" else "The server may be in use."
        return f"{opening} {self.evidence} {ALLOW_LIVE}"


class LiveTrafficError(ToolError):
    """Nothing was sent or stopped, because other people are using the server, or may be."""


def require_idle(api: Api) -> list[str]:
    """Call it before any load or restart, and again just before the signal. Returns warnings to show."""
    return require_allowed(api, look(api))


def require_allowed(api: Api, traffic: Traffic) -> list[str]:
    """As `require_idle`, for a caller that has just looked."""
    if traffic.idle:
        return []
    if not api.context.site.allow_live:
        raise LiveTrafficError(traffic.refusal)
    return [f"{traffic.evidence} Requests in flight may be cut off."]


def rate_of_others(api: Api) -> list[str]:
    """For the approval of a restart under live traffic."""
    _Watcher(api).arrivals()
    api.context.sleep(RATE_S)
    arrived = _Watcher(api).arrivals()
    return [f"Other people send it about {arrived * 60 // RATE_S} requests a minute."] if arrived else []


def require_idle_or_down(api: Api) -> None:
    """For putting a server back, which is always allowed once it no longer answers."""
    status = api.get(api.engine.passive_route).status
    if status and status < 500:
        require_idle(api)


def look(api: Api, *, watch: bool = True) -> Traffic:
    """Call it only while no request of ours is open. Under --allow-live it never waits for quiet."""
    if api.server.listener is None:
        return Traffic("idle", "The server is not listening.")
    if api.context.role == "copy":
        return Traffic("idle", "It is a copy, whose port nobody else knows.")
    watcher = _Watcher(api)
    if in_flight := watcher.in_flight():
        return in_flight
    arrived = watcher.arrivals()
    if arrived == 0 and watcher.quiet_for() >= QUIET_S:
        return watcher.idle("It has had no request but ours since we last looked, or since it started.")
    if not watch or api.context.site.allow_live:
        if arrived is None:
            return Traffic("unknown", "Neither its log nor its counters say who has used it lately.")
        return Traffic("unknown", "It has served other people's requests, which may go on.", arrived)
    return watcher.watch(since_now=arrived is None)


def note_own_command(api: Api, command: str) -> None:
    """Call it after running a command that may send requests of its own, straight after `require_idle`.

    As many as came during its first run are taken for the command's, then and each later time.
    """
    if api.server.listener is not None:
        _Watcher(api).excuse(command)


def marks_of_use(api: Api) -> set[str]:
    """Any request of somebody else's adds one, as far as the log, the counters or the connections show."""
    sample = _Watcher(api).sample
    return {sample.reading.model_dump_json(), *sample.connections}


@dataclass(frozen=True)
class _Sample:
    reading: Reading
    in_flight: int | None
    open_connections: int | None  # other people's
    connections: frozenset[str]  # with those that closed in the last minute


class _Watcher:
    def __init__(self, api: Api) -> None:
        self._api, self._context = api, api.context
        self._signs = api.engine.signs
        self._lines: list[str] = []  # digests of the log's request lines
        self._before: Reading | None = None
        self._others, self._in_use_at = 0, 0.0
        self.sample = self._take_sample()

    def watch(self, since_now: bool) -> Traffic:
        began, first, glimpsed = time.monotonic(), self.sample, False
        while self.quiet_for() < QUIET_S or (since_now and time.monotonic() - began < QUIET_S):
            self._context.progress("watching for other people's requests")
            self._context.sleep(POLL_S)
            self.sample = self._take_sample()
            glimpsed |= self._somebody_waits()
            if in_flight := self.in_flight():
                return in_flight
            arrived = self.arrivals()
            if arrived and self._others >= STEADY_REQUESTS:
                return Traffic(
                    "live", f"Other people's requests keep coming: {self._others} so far.", arrived
                )
            if arrived is None and (visitors := self.sample.connections - first.connections):
                return _cannot_tell(f"{len(visitors)} connection(s) were made to it while we watched")
        if self.sample.reading == _BLIND and self.sample.open_connections is None:
            if glimpsed:  # nothing else would show a client whose requests are short
                return Traffic("live", "Requests came and went while we watched.")
            return _cannot_tell("Its connections cannot be seen")
        return self.idle(f"No request but ours came in {QUIET_S} s.")

    def in_flight(self) -> Traffic | None:
        """The verdict, if somebody is waiting for an answer, or may be."""
        for _ in range(SETTLE_LOOKS - 1):
            if not self._somebody_waits():
                return None
            self._context.sleep(SETTLE_S)
            self.sample = self._take_sample()
        if not self._somebody_waits():
            return None
        if self.sample.in_flight is None:
            return _cannot_tell(f"{self.sample.open_connections} connection(s) to it are open")
        with notes_on(self._context, self._api.server) as notes:
            notes.in_use_at = time.time()
        count = self.sample.in_flight
        verb = "is" if count == 1 else "are"
        return Traffic("live", f"{count} of other people's requests {verb} in flight.", count)

    def _somebody_waits(self) -> bool:
        sample = self.sample
        if sample.in_flight is None:
            return bool(sample.open_connections)
        # With no connection behind it, a request is one that we gave up on, as in a server that hangs.
        return sample.in_flight > 0 and sample.open_connections != 0

    def arrivals(self) -> int | None:
        """Other people's requests since the last reading, which this one replaces."""
        with notes_on(self._context, self._api.server) as notes:
            arrived = self._others_since(self._before or notes.reading, notes)
            notes.reading, notes.ours, notes.refused, notes.unanswered = self.sample.reading, 0, 0, 0
            if arrived:
                notes.others, notes.in_use_at = max(notes.others, self._others) + arrived, time.time()
            self._others, self._in_use_at = notes.others, max(notes.in_use_at, self._in_use_at)
        self._before = self.sample.reading
        return arrived

    def excuse(self, command: str) -> None:
        with notes_on(self._context, self._api.server) as notes:
            arrived = self._others_since(notes.reading, notes) or 0
            if arrived:
                usual = self._context.memory.recall(("requests of", command), lambda: arrived)
                notes.ours += min(arrived, usual)

    def quiet_for(self) -> float:
        return abs(time.time() - self._in_use_at)

    def idle(self, evidence: str) -> Traffic:
        with notes_on(self._context, self._api.server) as notes:
            notes.others, notes.in_use_at = 0, 0
        return Traffic("idle", evidence)

    def _others_since(self, before: Reading, notes: Notes) -> int | None:
        now, ours, totals = self.sample.reading, notes.ours, []
        if now.logged is not None and before.logged is not None:
            newest_first = self._lines[::-1]
            still_there = before.last_logged in newest_first
            newer = newest_first.index(before.last_logged) if still_there else now.logged
            totals.append(max(newer, now.logged - before.logged))  # one client's lines may be all alike
        if now.counted is not None and before.counted is not None:
            counted = now.counted - before.counted
            totals.append(max(counted - notes.unanswered, min(counted, ours)))
        if not (ours or notes.refused) and now.progress is not None and before.progress is not None:
            totals.append(int(now.progress != before.progress))  # a log may lag, or miss a route
        if totals and max(totals) >= ours:  # a source that has missed our requests would miss theirs
            return max(totals) - ours
        return None

    def _take_sample(self) -> _Sample:
        api, get = self._api, cache(self._api.get)
        load = api.engine.load(get)
        progress = self._signs.latest_tasks(get) or load.generated_tokens
        process = api.server.process
        peers = self._context.host.peers(process.pid, api.server.launch.port) if process else None
        logged, unfinished = self._read_log()  # last, so that a request which has just ended is in it
        return _Sample(
            Reading(
                logged=logged,
                last_logged=self._lines[-1] if self._lines else "",
                counted=load.served,
                progress=None if progress is None else str(progress),
            ),
            in_flight=unfinished if load.in_flight is None else load.in_flight,
            open_connections=None if peers is None else sum(peers.values()),
            connections=frozenset(peers or ()),
        )

    def _read_log(self) -> tuple[int | None, int | None]:
        """How many requests the log shows, and how many of them have not finished."""
        engine, signs = self._api.engine, self._signs
        log = engine.latest_start(read_log(self._context, self._api.server) or "")
        _, ready, served = log.rpartition(engine.ready_line)
        lines = signs.request_lines(served)
        self._lines = [hashlib.sha256(line.encode(errors="replace")).hexdigest()[:12] for line in lines]
        silenced = signs.silencing_flag and any(map(signs.silencing_flag.search, self._api.requested))
        if silenced or not (ready or lines):
            return None, None
        if signs.finish_line is None:
            return len(lines), None
        unfinished = 0
        for line in served.splitlines():
            if signs.request_line.search(line):
                unfinished += 1
            elif signs.finish_line.search(line):
                unfinished = max(0, unfinished - 1)
        return len(lines), unfinished


_BLIND = Reading(logged=None, counted=None)


def _cannot_tell(seen: str) -> Traffic:
    return Traffic(
        "unknown", f"{seen}, and neither its log nor its counters tell requests from health checks."
    )
