"""How a run, or one of its cases, came out, in one line."""

from orchestrator.transcript.actions import PASSED
from orchestrator.views import checkup
from orchestrator.views.server_state import OPENINGS
from orchestrator.views.summary import CaseSummary, Summary

HEADLINES = {
    "healthy": "Healthy: the symptom is not there.",
    "fixed": "Fixed.",
    "improved": "Improved, but the symptom remains.",
    "cleared_by_restart": "Cleared by a restart alone. No setting is to blame, and it may come back.",
    "diagnosed": "Diagnosed: a cause was found, but the symptom remains.",
    "unexplained": "Unexplained: the symptom remains, and no cause was found.",
    "stopped": "Stopped before the end.",
}


def headline(summary: Summary) -> str:
    """A server that is not up comes before all else."""
    words = _verdict_of_run(summary)
    is_down = summary.server is not None and summary.server.state in ("down", "not_answering")
    return f"{OPENINGS[summary.server.state]} {words}" if summary.server and is_down else words


def _verdict_of_run(summary: Summary) -> str:
    if summary.undone and summary.finished and not summary.changed_anything:
        as_it_ended = _verdict_of_run(summary.model_copy(update={"undone": False}))
        return f"{as_it_ended} That run changed nothing, so nothing was undone."
    if summary.undone and summary.finished:
        return "Not everything could be undone." if summary.left_changed else "Undone."
    if not summary.finished:
        return f"Unfinished. Go on with `orchestrator resume {summary.run}`, or use `undo`."
    if summary.checkup and summary.outcome is None:
        return checkup.headline(summary.checkup)
    if summary.outcome == "healthy" and any(fix.in_force and fix.causes for fix in summary.fixes):
        return "Healthy, with the earlier fix in force."
    return verdict_of_case(summary, summary, len(summary.cases) - 1)


def verdict_of_case(summary: Summary, case: CaseSummary, number: int) -> str:
    hypotheses = summary.hypotheses_of(number)
    causes = [each for each in hypotheses if each.cause]
    has_confirmed = any(each.status == "confirmed" for each in causes)
    match case.outcome:
        case "fixed" if any(each.unproved and each.kept for each in hypotheses):
            return "Fixed, but the cause is not proved."
        case "improved" if not has_confirmed:
            return "Improved, but the symptom remains, and the cause is not proved."
        case "healthy" if any(each.status == "suspected" for each in hypotheses):
            return "Healthy by this measure, with a lead that was not tested."
        case "diagnosed" if any(not fix.in_force for fix in summary.fixes) and has_confirmed:
            if summary.copies and not summary.restarts:
                return "Diagnosed: a fix was confirmed on a copy. The server itself is unchanged."
            return "Diagnosed: a fix was confirmed, and then put back."
        case "diagnosed" if case.has_no_yardstick:
            return "Diagnosed: a fault was proved, though nothing says what the figure should be."
        case "diagnosed" if case.figure_passes:
            return "Diagnosed: the figure is over the threshold, but a fault was proved."
        case "diagnosed" if causes and all(each.guess for each in causes):
            return "The symptom remains, and no cause was proved. What follows is a guess, by elimination."
        case "stopped" if case.metric == PASSED and case.before is None:
            return "Cannot tell: it stopped before any reply was judged."
        case "unexplained" if case.too_close_to_tell:
            return "Cannot tell: the figure is too near the threshold for its noise."
        case "unexplained" if case.has_no_yardstick:
            return "Cannot tell: no fault was proved, and nothing says what the figure should be."
        case "unexplained" if case.is_doubted:
            return "Unexplained: our measure is healthy, but other evidence shows the symptom."
    return HEADLINES.get(case.outcome or "", "Finished. No symptom was measured.")
