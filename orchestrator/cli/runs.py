from pathlib import Path
from typing import Any

from orchestrator.session.options import DEFAULT_TRANSCRIPTS, Json, Transcripts
from orchestrator_tools.errors import UserError


def runs(transcripts: Transcripts = DEFAULT_TRANSCRIPTS, json: Json = False) -> None:
    """List past runs, the latest last."""
    from orchestrator.transcript import store
    from orchestrator.views import output
    from orchestrator.views.text import printable

    rows = [_describe(folder) for folder in store.list_runs(transcripts)]
    if json:
        return output.print_json({"runs": rows})
    if not rows:
        print(f"No runs in {transcripts} yet. Try `orchestrator run low_accept_length`.")
    table = [[printable(str(row[key])) for key in ("run", "what", "outcome", "where")] for row in rows]
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    for cells, row in zip(table, rows, strict=True):
        left = f"  ({row['left_changed']} left changed)" if row["left_changed"] else ""
        print(
            ("  ".join(cell.ljust(width) for cell, width in zip(cells, widths, strict=True)) + left).rstrip()
        )
    return None


def _describe(folder: Path) -> dict[str, Any]:
    import re

    from orchestrator.ledger.fold import fold_all
    from orchestrator.transcript import store
    from orchestrator.transcript.events import MAIN, Ended
    from orchestrator.views.summary import left_changed

    row = {"run": folder.name, "path": str(folder), "what": "", "where": "", "left_changed": 0}
    try:
        state = fold_all(store.Reader(folder).read())
    except UserError:
        return row | {"outcome": "newer format"}
    main, started = state.lanes[MAIN], state.started
    outcome = "running" if store.is_being_written(folder) else "unfinished"
    if main.ended:
        ended = next(event for event in reversed(main.events) if isinstance(event, Ended))
        outcome = "undone" if state.undoing else ended.outcome or "done"
    named = re.search(r"(?m)^name:\s*(\S+)", started.playbook or "")
    asked = [exchange.request.name for exchange in main.exchanges.values() if started.mode == "tool"]
    what = named[1] if named else " ".join([started.mode, *asked])
    return row | {
        "what": what,
        "outcome": outcome,
        "where": started.where,
        "left_changed": len(left_changed(state)),
    }
