"""One confirmed cause as a playbook's hypothesis."""

import re
from typing import Any

from orchestrator.learning import conditions, portable
from orchestrator.learning.causes import Cause, Report
from orchestrator.learning.conditions import Sign
from orchestrator.ledger.state import State
from orchestrator.transcript import events as e
from orchestrator.transcript.actions import RESTART, Call

PORTABLE_TOOLS = (RESTART, "model_copy", "file_edit", "ssh_exec")


def why_not(cause: Cause) -> str | None:
    fix = cause.hypothesis.fix
    if all(call.tool == RESTART and not any(_arguments(call).values()) for call in fix):
        return "a plain restart cured it, and every playbook tries that"
    if tool := next((call.tool for call in fix if call.tool not in PORTABLE_TOOLS), None):
        return f"its fix, by {tool}, fits only that copy of the source"
    if ours := _added_by_the_run(cause):
        return f"its fix takes out {' and '.join(ours)}, which that run itself had added"
    return None


def _added_by_the_run(cause: Cause) -> list[str]:
    """Of the flags and variables that the fix removes, those which the server did not have as found."""
    if not cause.as_found:
        return []
    removed = []
    for call in conditions.general_fix(cause):
        removed += call.args.get("unset", [])
        removed += [name for name, value in call.args.get("env", {}).items() if value is None]
    added = _names_in(cause.before) - _names_in(cause.as_found)
    return [name for name in removed if name in added]


def _names_in(report: Report) -> set[str]:
    return {*report.get("requested", {}), *(report.get("env") or {})}


def entry(cause: Cause, id: str, values: portable.Values, state: State) -> dict[str, Any]:
    """It is only ever suspected, never proved: the same flag may be harmless under another model."""
    fix, hypothesis = conditions.general_fix(cause), cause.hypothesis
    values.places = _places(cause.before, fix, id)
    steps = [{"tool": call.tool, **values.template(_arguments(call), call.tool)} for call in fix]
    facts: dict[str, Any] = {}
    signs: list[Sign] = []
    for call, step in zip(fix, steps, strict=True):
        fact = re.sub(r"\W", "_", f"seen_{id}_{len(facts) + 1}")
        if call.tool == RESTART:
            signs += conditions.of_restart(Call(tool=RESTART, args=_arguments(call)), cause.before)
        elif call.tool == "model_copy":
            facts[fact] = {"tool": "model_inspect", "path": step["path"]}
            signs += _config_signs(call, fact, state)

    claim = hypothesis.claim or id
    if cause.culprits:
        claim = f"{claim.rstrip('.')}: {' and '.join(cause.culprits)}."
    found: dict[str, Any] = {"id": id, "claim": portable.prose(claim), "tier": 1}
    names_flags = any(call.args.get("set") or call.args.get("unset") for call in fix)
    if names_flags and "engine" in cause.before:
        found["engines"] = [cause.before["engine"]]
    if facts:
        found["facts"] = facts
    examples = [{"status": "open"}]
    if signs:
        # Each of several removed flags may do the harm alone. New values are chosen to go together.
        sets_values = any(call.args.get("set") or call.args.get("settings") for call in fix)
        joined = " and " if sets_values else " or "
        telling = [each for each in signs if each.was_there] or signs
        found["suspect_if"] = joined.join(each.as_it_was for each in telling)
        words = joined.join(each.words for each in telling)
        found["because"] = portable.prose(f"As on the server where this was confirmed, {words}.")
        examples = [_example([each.before for each in signs], "suspected")]
    # Only the parts of a fix that show in the facts can show that it is already made.
    if signs and all(call.tool in (RESTART, "model_copy") for call in fix):
        found["ruled_out_if"] = " and ".join(each.mended for each in signs)
        found["cleared_because"] = "The server already is as this fix would leave it."
        examples.append(_example([each.after for each in signs], "ruled_out"))
    remedy = (
        portable.prose(hypothesis.remedy) or "Make this hypothesis's change where the server is launched."
    )
    if fix != hypothesis.fix:
        remedy = f"Launch without {' and '.join(fix[0].args['unset'])}, whether by flag or by variable."
    return found | {"experiment": steps, "remedy": remedy, "examples": examples}


def _example(givens: list[dict[str, Any]], status: str) -> dict[str, Any]:
    return {"given": conditions.together(givens), "status": status}


def _arguments(call: Call) -> dict[str, Any]:
    """Without those that are empty, or that name a step of that run."""
    return {
        name: value
        for name, value in call.args.items()
        if name not in ("base", "roll_out") and value not in ({}, [], None)
    }


def _places(server: dict[str, Any], fix: list[Call], id: str) -> dict[str, str]:
    found = {
        server.get("source_root"): "{{ server.source_root }}",
        server.get("model_path"): "{{ server.model_path }}",
        server.get("speculation", {}).get("draft_path"): "{{ server.speculation.draft_path }}",
    }
    copies = [call.args["to"] for call in fix if call.tool == "model_copy"]
    for number, copy in enumerate(copies, 1):
        suffix = ".gguf" if copy.endswith(".gguf") else ""
        found[copy] = f"{{{{ server.state_dir }}}}/drafts/{{{{ server.pid }}}}-{id}-{number}{suffix}"
    return {path.rstrip("/"): template for path, template in found.items() if path}


def _config_signs(copy: Call, fact: str, state: State) -> list[Sign]:
    probes = (event for event in state.events.values() if isinstance(event, e.Probed) and event.result)
    looks = (each for each in probes if each.call.tool == "model_inspect")
    report = next((each.result for each in looks if each.call.args.get("path") == copy.args["path"]), None)
    config = (report or {}).get("config")
    signs = [
        conditions.sign(f"{fact}.config", [key] if key in (config or {}) else key.split("."), config, value)
        for key, value in copy.args.get("config", {}).items()
    ]
    return [each for each in signs if each]
