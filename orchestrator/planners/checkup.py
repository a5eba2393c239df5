"""`doctor` as a function: a sub-task that examines the server, and its findings."""

from typing import Any

from orchestrator.doctor.brief import EARLIER, Brief, with_playbooks
from orchestrator.doctor.findings import Compared, Finding
from orchestrator.doctor.report import report
from orchestrator.doctor.seen import Seen
from orchestrator.ledger.entries import Lane
from orchestrator.ledger.state import State
from orchestrator.transcript import actions as a
from orchestrator.views import comparison

TITLE = "doctor"
MOST_DIFFERENCES = 8  # of one kind; server_compare has all
OF_THE_SERVER = ("command", "env", "overridden", "source_root", "log_path", "cannot_restart")


def task(state: State) -> a.Task:
    brief = with_playbooks(Brief(earlier=state.started.vars.get(EARLIER)), {})
    return a.Task(title=TITLE, vars=brief.model_dump(mode="json"))


def is_checkup(task: a.Task | None) -> bool:
    return task is not None and task.title == TITLE and not (task.steps or task.playbook or task.prompt)


def findings(state: State, lane: Lane) -> dict[str, Any]:
    """With the launch, which is what a planner would ask for next."""
    found, server = report(state, lane.id), Seen(state, lane.id).server
    settings = {name: value for name, value in server.get("settings", {}).items() if value is not None}
    result = {
        "status": found.status,
        "why_no_verdict": found.why_no_verdict,
        "findings": [_finding(each) for each in found.findings],
        "server": found.server,
        **{name: server.get(name) for name in OF_THE_SERVER},
        "settings": settings,
        "fine": found.fine,
        "figures": found.figures,
        "against": found.compared and _against(found.compared),
        "not_checked": [f"{each.what}: {each.why}" for each in found.not_checked],
        "how": found.how,
    }
    return {name: value for name, value in result.items() if value or name == "findings"}


def _against(compared: Compared) -> dict[str, Any]:
    differences = {title: members[:MOST_DIFFERENCES] for title, members in comparison.by_group(compared)}
    return {"reference": compared.reference, "apart": comparison.how_far(compared), **differences}


def _finding(finding: Finding) -> dict[str, Any]:
    shown = finding.model_dump(include={"id", "severity", "claim", "evidence", "remedy", "playbook"})
    return {name: value for name, value in (shown | {"vars": finding.vars}).items() if value}
