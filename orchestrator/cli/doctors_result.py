"""How `doctor` ends: its screen or its JSON, and its exit status."""

from dataclasses import dataclass
from typing import Any

from orchestrator.doctor import replicas
from orchestrator.doctor.findings import Report
from orchestrator.doctor.seen import Seen
from orchestrator.session import watching
from orchestrator.session.options import COULD_NOT_FINISH, SYMPTOM_GONE, SYMPTOM_REMAINS
from orchestrator.session.session import Session
from orchestrator.transcript import store
from orchestrator.transcript.events import MAIN, WELL
from orchestrator.views import checkup, output
from orchestrator.views import report as closing
from orchestrator.views.summary import Summary
from orchestrator.views.text import plain
from orchestrator_tools.errors import UserError

WORST_FIRST = {"fault": SYMPTOM_REMAINS, "not_checked": COULD_NOT_FINISH, "fine": SYMPTOM_GONE}


@dataclass
class Ended:
    session: Session
    summary: Summary

    @property
    def found(self) -> Report:
        assert self.summary.checkup is not None
        return self.summary.checkup

    @property
    def could_look(self) -> bool:
        return self.summary.outcome != "stopped" and self.summary.ended_in_order

    @property
    def status(self) -> str:
        return self.found.status if self.could_look else "not_checked"

    @property
    def fixes(self) -> dict[str, Any]:
        return {case.title: case.outcome for case in self.summary.cases if case.title}

    def as_json(self) -> dict[str, Any]:
        session, found, server = self.session, self.found, Seen(self.session.state, MAIN).server
        result: dict[str, Any] = {
            "run": session.run,
            "transcript": str((session.folder / store.TRANSCRIPT).absolute()),
            "status": self.status,
            "server": {
                "where": self.summary.where,
                "model": server.get("model_name") or server.get("model_path"),
            },
        }
        result["server"] |= {name: server.get(name) for name in ("engine", "version", "port")}
        result |= found.model_dump(include={"findings", "not_checked", "fine", "figures"})
        against = found.compared.model_dump() if found.compared else {}
        result |= {"differences": against.pop("differences", []), "against": against or None}
        if self.status == "not_checked":
            result["error"] = (found.why_no_verdict or "") if self.could_look else self.summary.words
        if self.fixes:
            result |= {"fixes": self.fixes, **self.summary.model_dump(include={"left_changed", "command"})}
        return result


def of_one(session: Session, summary: Summary, as_json: bool) -> int:
    ended = Ended(session, summary)
    watching.explain_trouble(session)
    if not ended.could_look and summary.words:
        output.fail(summary.words)
    if as_json:
        output.print_json(ended.as_json())
    elif ended.could_look or ended.fixes:
        console = output.console()
        if ended.fixes:  # the check-up was shown first
            closing.show_the_end(console, summary.model_copy(update={"checkup": None}), session.folder)
        else:
            checkup.show(console, ended.found, summary.where)
            console.print(f"\nReport and transcript: {session.folder}", soft_wrap=True)
    if ended.status == "not_checked":
        return COULD_NOT_FINISH
    remains = any(ended.fixes.get(fault.playbook or "") not in WELL for fault in ended.found.faults)
    return SYMPTOM_REMAINS if remains else SYMPTOM_GONE


def of_several(begun: dict[str, Session | UserError], as_json: bool) -> int:
    """Each by where it is. A fault anywhere outranks a server that could not be checked."""
    sessions = {where: each for where, each in begun.items() if isinstance(each, Session)}
    checked = {where: each for where, each in sessions.items() if each.state.lanes[MAIN].checkup is not None}
    examined = [
        replicas.Examined(where, str(each.folder), Seen(each.state, MAIN)) for where, each in checked.items()
    ]
    for session, event in zip(checked.values(), replicas.held_against_each_other(examined), strict=True):
        session.journal.append(event)
    for session in sessions.values():
        watching.explain_trouble(session)
    ended = {where: Ended(each, each.write_report()) for where, each in sessions.items()}
    looked = {where: each for where, each in ended.items() if each.could_look}
    errors = {
        where: ended[where].summary.words if where in ended else str(begun[where])
        for where in begun.keys() - looked
    }
    statuses = [each.status for each in looked.values()] + ["not_checked"] * len(errors)
    worst = next(status for status in WORST_FIRST if status in statuses)
    if as_json:
        servers = [
            ended[where].as_json() if where in ended else _out_of_reach(where, errors[where])
            for where in begun
        ]
        output.print_json({"status": worst, "servers": servers})
    else:
        _show(list(begun), looked, errors)
    return WORST_FIRST[worst]


def _out_of_reach(where: str, error: str) -> dict[str, Any]:
    empty: dict[str, Any] = {
        "findings": [],
        "not_checked": [],
        "fine": [],
        "figures": {},
        "differences": [],
        "against": None,
    }
    return {
        "run": None,
        "transcript": None,
        "status": "not_checked",
        "server": {"where": where},
        "error": error,
    } | empty


def _show(names: list[str], looked: dict[str, Ended], errors: dict[str, str]) -> None:
    """In full, those with something to act on. Then a line for each."""
    console = output.console()
    for where, each in looked.items():
        if each.status != "fine" or each.found.findings:
            checkup.show(console, each.found, where)
            console.print()
    width = max(map(len, names))
    for where in names:
        words, style = f"Not checked. {errors.get(where)}", checkup.HEADLINE_STYLES["not_checked"]
        if where in looked:
            words, style = (
                checkup.among_several(looked[where].found),
                checkup.HEADLINE_STYLES[looked[where].status],
            )
        console.print(plain(f"{where:<{width}}  ") + plain(words, style), soft_wrap=not console.is_terminal)
    console.print("\nReports and transcripts:" if looked else "")
    for each in looked.values():
        console.print(plain(f"  {each.session.folder}"), soft_wrap=True)
