"""The launch that an earlier run left on this port. A run that changes nothing saves none on the host."""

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
        events = store.Reader(folder).read()
        probes = [each for each in events if isinstance(each, e.Probed) and each.call.server == SUBJECT]
        seen = next((each.result for each in probes if each.call.tool == "server_inspect"), None)
        left = next((each.server for each in reversed(events) if isinstance(each, e.Looked)), None)
        if seen and target.port in (None, seen["port"]) and left and left.state == "up" and left.command:
            is_by_hand = not (seen.get("supervisor") or seen.get("cannot_restart"))
            return left.command if is_by_hand and not MASK.search(left.command) else None
    return None
