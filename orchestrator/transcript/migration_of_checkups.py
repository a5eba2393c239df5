"""The steps of the migration that give an old check-up the fields from which it is now assessed."""

from typing import Any

_ONLY_SCORES = "This server only "


def total_context(line: dict[str, Any], earlier: list[dict[str, Any]]) -> None:
    """Format 2 had it only under llama-server's flag."""
    if line["type"] != "probed" or line["call"]["tool"] != "server_inspect":
        return
    result = line.get("result") or {}
    if whole := result.get("effective", {}).get("ctx_size"):
        result["total_context"] = whole


def scores_without_a_verdict(line: dict[str, Any], earlier: list[dict[str, Any]]) -> None:
    """Format 2 told a check-up of such a server with an error."""
    if line["type"] != "probed" or line["call"].get("args", {}).get("must_judge") is not False:
        return
    message = (line.get("error") or {}).get("message", "")
    if message.startswith(_ONLY_SCORES):
        why = f"the server only {message.removeprefix(_ONLY_SCORES).removesuffix('.')}"
        line["error"] = None
        line["result"] = {"only_scores": True, "failed": [], "evidence": {}, "not_checked": {"right": why}}
