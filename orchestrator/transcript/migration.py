"""Brings each line of an old record up to today's format, as it is read. The file is never rewritten.

This is the only module that knows of earlier formats, and the only one that may read our own sentences.
"""

import re
import shlex
from collections.abc import Callable
from typing import Any

from orchestrator.transcript import migration_of_checkups
from orchestrator.transcript.client_cuts import cut_event
from orchestrator.transcript.events import FORMAT, MAIN, Resumed, Started
from orchestrator_tools.values.typed_launch import TypedLaunch, typed_launch

Line = dict[str, Any]
"""An event as plain JSON, since an old one need not fit today's types."""

Step = Callable[[Line, list[Line]], None]
"""Changes a line in place. It is also given the lines before it, which are migrated already."""

_VARIABLE = re.compile(r"([A-Za-z_]\w*)=")
_CAPPED = re.compile(r"\n\[capped: \d+ more characters\]$")
_CHANGED_FILE = re.compile(r"(?m)^(added|modified|deleted|untracked) (.*)\n(?=@@ )")
_LATENCY_ROW = re.compile(r"(?m)^(\S.*?)" + r" +(\d+)" * 6 + "  (.+)$")


class Migration:
    """Follows one record. A run that a later version resumed or undid has lines of several formats."""

    def __init__(self) -> None:
        self.format = FORMAT  # of the process that wrote the latest line
        self._earlier: list[Line] = []

    def migrate(self, line: Line) -> Line:
        if line["type"] in ("started", "resumed"):
            self.format = line.setdefault("format", 1)  # format 1 did not write it when it resumed
        for format in range(self.format, FORMAT):
            for step in STEPS[format]:
                step(line, self._earlier)
        self._earlier.append(line)
        return line


def is_in_an_earlier_format(event: Started | Resumed) -> bool:
    return event.format < FORMAT


def _step_of(line: Line, kind: str) -> Line | None:
    step = line["step"] if line["type"] == "decided" else {}
    return step if step.get("kind") == kind else None


def _preview_of(line: Line, tool: str) -> Line | None:
    return line.get("preview") if line["type"] == "prepared" and line["call"]["tool"] == tool else None


def _in_parts(command: str) -> TypedLaunch:
    try:
        words = shlex.split(command)
    except ValueError:
        return TypedLaunch(line=command)
    if words[:1] == ["cd"]:
        words = words[3:]
    env = {}
    while words and _VARIABLE.match(words[0]):
        name, _, value = words.pop(0).partition("=")
        env[name] = value
    return typed_launch(command, env, words)


# From format 1 to format 2


def _mark_starts(line: Line, _: list[Line]) -> None:
    """A measure of yes or no was always a start."""
    if step := _step_of(line, "goal"):
        traits = step["goal"].setdefault("traits", {})
        traits["is_start"] = traits.get("kind") == "yes_no"


def _shorten_launch_diffs(line: Line, _: list[Line]) -> None:
    """A restart's diff was both whole commands."""
    preview = _preview_of(line, "server_restart")
    if not (preview and preview.get("diff")):
        return
    before, _between, after = preview["diff"].removeprefix("- ").partition("\n+ ")
    old, new = ([*each.flags, *each.variables] for each in (_in_parts(before), _in_parts(after)))
    removed = [f"- {part.typed}" for part in old if part not in new]
    added = [f"+ {part.typed}" for part in new if part not in old]
    preview["command_before"], preview["diff"] = before, "\n".join(removed + added)


def _rule_out_defects_without_effect(line: Line, earlier: list[Line]) -> None:
    """A proved defect whose repair gained nothing was ruled out at the end, with no event that said so.

    That event takes the place of the decision to finish, which changes nothing in the ledger.
    """
    if not (_step_of(line, "finish") and (waiting := _kept_for_now(earlier, line["lane"]))):
        return
    latest = _latest_findings(earlier)
    others = [each for id, each in latest.items() if id not in waiting]
    if any(_is_known_cause(each) for each in others):
        return
    defects = [latest[id] for id in waiting if latest[id]["status"] not in ("confirmed", "ruled_out")]
    if defects:
        findings = [each | {"status": "ruled_out", "diagnosed": False} for each in defects]
        line["step"] = {"kind": "update", "findings": findings}


def _latest_findings(lines: list[Line]) -> dict[str, Line]:
    """Each hypothesis as these lines leave it."""
    latest: dict[str, Line] = {}
    for line in lines:
        if step := _step_of(line, "update"):
            latest |= {each["id"]: each for each in step["findings"] if each.get("status")}
        elif line["type"] == "judged" and line["verdict"]["status"] not in (None, "skipped"):
            id, verdict = line["hypothesis"], line["verdict"]
            grounds = latest[id] if latest.get(id, {}).get("status") in ("suspected", "confirmed") else {}
            latest[id] = grounds | {
                "id": id,
                "status": verdict["status"],
                "reason": f"{grounds.get('reason') or ''} {verdict['reason']}".strip(),
                "evidence": sorted({*grounds.get("evidence", []), *verdict.get("evidence", [])}),
                "diagnosed": grounds.get("diagnosed", False) and verdict["status"] == "inconclusive",
            }
    return latest


def _kept_for_now(lines: list[Line], lane: str) -> list[str]:
    """The hypotheses whose fixes this lane gives up as it ends, since no later one was kept for good."""
    waiting: list[str] = []
    for line in lines:
        keep = line["verdict"].get("keep") if line["type"] == "judged" else "no"
        if keep == "yes":
            waiting = []
        elif keep == "for_now" and lane in (MAIN, line["lane"]):
            waiting.append(line["hypothesis"])
    return waiting


def _is_known_cause(finding: Line) -> bool:
    is_cause = finding["status"] == "confirmed" or finding.get("diagnosed", False)
    return is_cause and not finding.get("by_elimination")


# From format 2 to format 3


def _split_launches(line: Line, _: list[Line]) -> None:
    """A launch was only a command line, and what a restart changed was only in its diff."""
    preview = _preview_of(line, "server_restart")
    if preview and preview.get("command_before"):
        preview["launch_before"] = _in_parts(preview["command_before"]).model_dump()
        rows = preview.get("diff", "").split("\n")
        preview["replaced"] = [row[2:] for row in rows if row.startswith("- ")]
        old: dict[str, str] = {}
        for row in rows:
            if variable := _VARIABLE.match(row[2:]):
                old.setdefault(variable[1], row[2:] if row.startswith("- ") else "")
        preview["old_variables"] = [{"name": name, "typed": typed} for name, typed in old.items()]
    if line["type"] in ("verified", "undone") and (command := line["check"].get("result", {}).get("command")):
        line["check"]["launch"] = _in_parts(command).model_dump()


def _list_culprits(line: Line, earlier: list[Line]) -> None:
    """A verdict named its culprits only in one phrase, made of the labels of its experiment's arms."""
    verdict = (_step_of(line, "judge") or line).get("verdict") or {}
    if not verdict.get("culprit"):
        return
    experiments = (step for each in reversed(earlier) if (step := _step_of(each, "experiment")))
    labels = dict.fromkeys(arm.get("label", "") for arm in next(experiments, {}).get("arms", []))
    phrase = f" and {verdict['culprit']} and "
    verdict["culprits"] = [
        each for each in labels if re.search(f" (or|and) {re.escape(each)} (or|and) ", phrase)
    ]


def _name_copied_models(line: Line, _: list[Line]) -> None:
    if preview := _preview_of(line, "model_copy"):
        to = line["call"]["args"]["to"]
        preview["copied_from"] = preview["summary"].removeprefix("Copy ").rpartition(f" to {to}")[0]


def _mark_cut_diffs(line: Line, _: list[Line]) -> None:
    preview = line.get("preview") or {}
    if _CAPPED.search(preview.get("diff", "")):
        preview["diff_is_cut"] = True


def _list_waits(line: Line, _: list[Line]) -> None:
    """The latency probe gave its rows only as a table."""
    if (
        line["type"] not in ("probed", "measured")
        or line["call"]["tool"] != "latency"
        or not line.get("result")
    ):
        return
    names = ("first", "p95", "queue", "prefill", "gap", "gap_p95")
    line["result"]["waits"] = [
        {"name": name, "cached": cached} | dict(zip(names, map(int, figures), strict=True))
        for name, *figures, cached in _LATENCY_ROW.findall(line["result"].get("table", ""))
    ]


def _head_suspects_diffs(value: Any, earlier: list[Line]) -> None:
    """A suspect's diff began with a line such as "modified PATH". Several events may hold it."""
    if isinstance(value, dict):
        for key in ("diff", "detail"):
            if isinstance(value.get(key), str):
                value[key] = _CHANGED_FILE.sub(_as_header, value[key])
        value = list(value.values())
    if isinstance(value, list):
        for item in value:
            _head_suspects_diffs(item, earlier)


def _as_header(match: re.Match[str]) -> str:
    status, path = match.groups()
    old = "/dev/null" if status in ("added", "untracked") else f"a/{path}"
    new = "/dev/null" if status == "deleted" else f"b/{path}"
    return f"--- {old}\n+++ {new}\n"


def _cut_client_text(line: Line, _: list[Line]) -> None:
    """Logs were recorded with other people's prompts and replies in them."""
    line |= cut_event(line)


STEPS: dict[int, list[Step]] = {
    1: [_mark_starts, _shorten_launch_diffs, _rule_out_defects_without_effect],
    2: [
        _split_launches,
        _list_culprits,
        _name_copied_models,
        _mark_cut_diffs,
        _list_waits,
        _head_suspects_diffs,
        _cut_client_text,
        migration_of_checkups.total_context,
        migration_of_checkups.scores_without_a_verdict,
    ],
}
"""What takes a line from each format to the next."""
