"""A run's folder: `transcript.jsonl`, which is only appended to, and large outputs beside it."""

import fcntl
import json
import os
import secrets
import time
from dataclasses import dataclass, field
from pathlib import Path

from pydantic import ValidationError

from orchestrator.transcript.events import EVENT, FORMAT, Event, Started
from orchestrator.transcript.migration import Line, Migration
from orchestrator_tools.errors import CannotContinueError, UserError, did_you_mean

TRANSCRIPT = "transcript.jsonl"
LONGEST_LINE = 64_000


def new_run_id() -> str:
    return f"{time.strftime('%Y%m%d-%H%M%S')}-{secrets.token_hex(2)}"


def owner_only(path: str, flags: int) -> int:
    """An opener for a run's files, which hold logs, source code and prompts."""
    return os.open(path, flags, 0o600)


def list_runs(transcripts: Path) -> list[Path]:
    """Run folders, the one written to last at the end."""
    found = sorted(transcripts.glob(f"*/{TRANSCRIPT}"), key=lambda path: (path.stat().st_mtime, path))
    return [path.parent for path in found]


def find_run(name: str, transcripts: Path) -> Path:
    """The folder of a run given by id, by path, or as `last`."""
    given = Path(name).expanduser()
    if given.is_file() and given.name == TRANSCRIPT:
        return given.parent
    for folder in (transcripts / name, given):
        if (folder / TRANSCRIPT).is_file():
            return folder
    runs = list_runs(transcripts)
    if not runs:
        raise UserError(f"There is no run in {transcripts}. Give a run's path, or --transcripts DIR.")
    if name == "last":
        return runs[-1]
    recent = [run.name for run in runs[-5:]]
    raise UserError(f"There is no run {name!r} in {transcripts}.{did_you_mean(name, recent)}")


@dataclass
class Reader:
    """Reads what has been appended since it last looked. A line without its newline is not there yet."""

    folder: Path
    damage: list[str] = field(default_factory=list)
    offset: int = 0
    _line: int = 0
    _migration: Migration = field(default_factory=Migration)

    def read(self) -> list[Event]:
        events = []
        with (self.folder / TRANSCRIPT).open("rb") as file:
            file.seek(self.offset)
            for line in file:
                if not line.endswith(b"\n"):
                    break
                self.offset += len(line)
                self._line += 1
                if line.strip() and (event := self._parse(line.removeprefix(b"\xef\xbb\xbf"))):
                    events.append(event)
        return events

    def _parse(self, line: bytes) -> Event | None:
        try:
            if line.startswith(b'{"beside":'):
                line = (self.folder / "outputs" / f"{int(json.loads(line)['beside'])}.json").read_bytes()
            stored = json.loads(line)
            if (version := stored.get("format", FORMAT)) > FORMAT:  # a later version began or resumed it
                raise UserError(
                    f"{self.folder} is in transcript format {version}, and this orchestrator reads "
                    f"up to {FORMAT}. Upgrade orchestrator to open it."
                )
            return _event(self._migration.migrate(stored))
        except (ValueError, OSError, AttributeError, TypeError, LookupError, RecursionError):
            self.damage.append(f"Line {self._line} of {self.folder / TRANSCRIPT} is damaged.")
            return None


def _event(line: Line) -> Event:
    try:
        return EVENT.validate_json(json.dumps(line))
    except ValidationError as error:
        first = error.errors()[0]
        if first["type"] == "union_tag_invalid" and not first["loc"]:
            return Event.model_validate(line)  # a kind that a later version added
        raise


def first_event(folder: Path) -> Started | None:
    with (folder / TRANSCRIPT).open("rb") as file:
        try:
            line = file.readline()
            event = Reader(folder)._parse(line) if line.endswith(b"\n") else None
        except UserError:
            return None
    return event if isinstance(event, Started) else None


def is_being_written(folder: Path) -> bool:
    with (folder / TRANSCRIPT).open("rb") as file:
        try:
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except BlockingIOError:
            return True
    return False


class Writer:
    """The one process that appends to a run. On a full disk it holds lines back until there is room."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.unwritten = b""
        try:
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            self._file = open(folder / TRANSCRIPT, "a+b", buffering=0, opener=owner_only)  # noqa: SIM115
        except OSError as error:
            raise UserError(
                f"Cannot write in {folder} ({error.strerror}). Name another folder with --transcripts DIR."
            ) from error
        self._lock()
        self._file.seek(0)
        written = self._file.read()
        if not written.endswith(b"\n"):  # torn by a crash; a whole file keeps its time, for `last`
            self._file.truncate(written.rfind(b"\n") + 1)

    def _lock(self) -> None:
        for _ in range(10):  # a reader that asks whether we are alive holds the lock for an instant
            try:
                return fcntl.flock(self._file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                time.sleep(0.02)
        self._file.close()
        raise UserError(f"Run {self.folder.name} is still going. Stop it first, or wait for its end.")

    def append(self, event: Event, *, sync: bool = False, required: bool = False) -> None:
        """Write one event. If it is `required` and cannot be made safe on disk, it is not written."""
        line = self._line(event)
        self.unwritten += line
        try:
            while self.unwritten:
                self.unwritten = self.unwritten[self._file.write(self.unwritten) :]
            if sync:
                os.fsync(self._file.fileno())
        except OSError as error:
            if required:
                self._take_back(line)
                raise CannotContinueError(
                    f"The transcript in {self.folder} cannot be written ({error.strerror}), "
                    "so the change was not made. Free some room, or use --transcripts DIR."
                ) from error

    def _take_back(self, line: bytes) -> None:
        on_disk = max(0, len(line) - len(self.unwritten))
        self.unwritten = self.unwritten[: -len(line)]
        self._file.truncate(os.fstat(self._file.fileno()).st_size - on_disk)

    def _line(self, event: Event) -> bytes:
        line = event.model_dump_json().encode() + b"\n"
        if len(line) <= LONGEST_LINE or isinstance(event, Started):
            return line
        try:
            (self.folder / "outputs").mkdir(mode=0o700, exist_ok=True)
            with open(self.folder / "outputs" / f"{event.seq}.json", "wb", opener=owner_only) as file:
                file.write(line)
                file.flush()
                os.fsync(file.fileno())
        except OSError:
            return line
        return b'{"beside":%d}\n' % event.seq

    def close(self) -> None:
        self._file.close()
