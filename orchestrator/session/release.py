"""Which release this is, and which one made a record."""

from collections.abc import Iterable
from importlib.metadata import version

from orchestrator.transcript import events as e
from orchestrator.transcript.migration import is_in_an_earlier_format


def this_version() -> str:
    return version("debug-orchestrator")


def made_by_another(record: Iterable[e.Event]) -> str | None:
    """Says so, if another version began the run or went on with it."""
    for event in record:
        if not isinstance(event, e.Started | e.Resumed):
            continue
        if event.version not in (None, this_version()):
            return f"Version {event.version} made this record"
        if is_in_an_earlier_format(event):
            return "An earlier version made this record"
    return None
