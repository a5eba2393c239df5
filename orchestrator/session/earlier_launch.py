"""The launch that an earlier run saw on this port. A run that changes nothing saves none on the host."""

from pathlib import Path

from orchestrator.session.target import Target
from orchestrator.transcript import events as e
from orchestrator.transcript import store
from orchestrator.transcript.redaction import MASK
from orchestrator_tools.context import SUBJECT

MOST_RUNS = 20


def earlier_launch(transcripts: Path, target: Target) -> str | None:
    """As a line to type. None if it held a secret, or something other than a person had started it."""
    begun = ((store.first_event(folder), folder) for folder in store.list_runs(transcripts))
    here = [(each.time, folder) for each, folder in begun if each and target.is_same_server(each.target)]
    for _, folder in sorted(here, reverse=True)[:MOST_RUNS]:
        seen = next(filter(None, map(_inspection, store.Reader(folder).read())), None)
        if seen is None or not seen.get("running") or target.port not in (None, seen.get("port")):
            continue
        is_by_hand = not (seen.get("supervisor") or seen.get("cannot_restart"))
        return str(seen["command"]) if is_by_hand and not MASK.search(str(seen["command"])) else None
    return None


def _inspection(event: e.Event) -> dict[str, object] | None:
    is_ours = isinstance(event, e.Probed) and (event.call.tool, event.call.server) == (
        "server_inspect",
        SUBJECT,
    )
    return event.result if isinstance(event, e.Probed) and is_ours else None
