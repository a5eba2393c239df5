"""Which hypotheses a check-up names, and which it has compared and found fine. It runs no experiment."""

from contextlib import suppress
from typing import Any, get_args

from orchestrator.doctor import baseline, brief, compared, scopes
from orchestrator.doctor.scopes import Applied
from orchestrator.doctor.seen import Seen
from orchestrator.ledger.restart_edits import other_code
from orchestrator.ledger.state import launch_changes
from orchestrator.playbook import trials
from orchestrator.playbook.assess import ByProbes, assess
from orchestrator.playbook.expressions import ExpressionError, UnknownError, render, sentence, truth
from orchestrator.playbook.probes import applies_to_engine
from orchestrator.playbook.schema import Hypothesis
from orchestrator.transcript.actions import CheckupFinding, ProvedFix, Severity

MENDED_FIRST = "wrong_output"  # wrong replies matter more than any speed
SPEED_TO_BEAT = 1.25  # times today's: what a remedy should reach, where nobody has given a speed
MOST_CLIENTS = 256  # that a measure takes


def findings(seen: Seen) -> list[CheckupFinding]:
    """A hypothesis that several playbooks share may come more than once."""
    if not seen.is_up:
        return _findings_of(scopes.of_our_own(brief.doctors_own("down"), seen, {}), seen)

    listed: list[CheckupFinding] = []
    unhealthy: list[int] = []  # the events that show a playbook's symptom
    healthy, severities = {}, {}
    for applied in scopes.of_every_playbook(seen):
        found = _findings_of(applied, seen)
        listed += found
        healthy[applied.name] = applied.is_healthy
        severities[applied.name] = [each.severity for each in found if each.severity]
        if applied.is_healthy is False:
            unhealthy += applied.events_behind(applied.playbook.symptom.healthy_if)
    own = scopes.of_our_own(brief.doctors_own("up"), seen, {"healthy": healthy, "found": severities})
    own.sources["healthy"] = unhealthy
    listed += _findings_of(own, seen)
    if seen.against or seen.brief.accept_quality:
        listed = _findings_of(_against(seen, own), seen) + listed
    return sorted(listed, key=lambda each: each.playbook != MENDED_FIRST)


def _against(seen: Seen, own: Applied) -> Applied:
    given = {
        "name": seen.against and seen.against.name,
        "was_spoiled": bool(seen.against and seen.against.past.get("is_spoiled") and seen.against.is_given),
        "is_given": seen.has_given_reference,
        "accept_quality": seen.brief.accept_quality,
        "pairs": compared.pairs(seen),
        "competing": own.names.get("excuse"),
    }
    applied = scopes.of_our_own(brief.doctors_own("against"), seen, given)
    applied.sources["pairs"] = [
        probe.seq for side in (seen, seen.of_the_reference()) for probe in side.probes("benchmark")
    ]
    return applied


def proved_fixes(seen: Seen, faults: list[CheckupFinding]) -> list[ProvedFix]:
    """Those that only change the launch, and that their playbook would keep whatever it then measures."""
    fixes = []
    for applied in scopes.of_every_playbook(seen) if seen.is_up else []:
        own = {each.id: each for each in faults if each.diagnosed and each.playbook == applied.name}
        for spec in [] if applied.playbook.symptom.keep_if else applied.playbook.hypotheses:
            experiment = trials.experiment(spec, applied.names, proved=True) if spec.id in own else None
            changes = experiment.arms[0].changes if experiment and experiment.design == "compare" else []
            if changes and launch_changes(changes) == changes and not other_code(changes):
                found = own[spec.id]
                fixes.append(
                    ProvedFix(id=spec.id, reason=found.reason or "", evidence=found.evidence, changes=changes)
                )
    return fixes


def explains_low_speed(seen: Seen) -> bool:
    about_speed = [each for each in scopes.of_every_playbook(seen) if each.is_about_speed]
    return any(found.severity == "fault" for each in about_speed for found in _findings_of(each, seen))


def _findings_of(applied: Applied, seen: Seen) -> list[CheckupFinding]:
    if applied.mistake:
        return [_not_assessed(f"the playbook {applied.name}", applied.mistake)]
    found = []
    for hypothesis in applied.playbook.hypotheses:
        try:
            if applies_to_engine(hypothesis, applied.names) and (
                finding := _finding(hypothesis, applied, seen)
            ):
                found.append(finding)
        except ExpressionError as error:
            found.append(_not_assessed(hypothesis.id, str(error)))
    for finding in found:
        finding.evidence = finding.evidence or [probe.seq for probe in seen.probes("server_inspect")]

    # What the team only suspects is not a second fault beside one that a probe has proved.
    if any(each.diagnosed and each.severity == "fault" for each in found):
        return [each for each in found if each.diagnosed or each.id not in applied.teams_own]
    return found


def _not_assessed(what: str, mistake: str) -> CheckupFinding:
    return CheckupFinding(id=what, status="skipped", reason=mistake)


def _finding(hypothesis: Hypothesis, applied: Applied, seen: Seen) -> CheckupFinding | None:
    said = assess(hypothesis, applied.names, applied.let, applied.sources)
    finding = CheckupFinding(
        id=hypothesis.id,
        claim=_words(hypothesis.claim, applied) or hypothesis.id,
        severity=_severity(hypothesis, said, applied) if said.status == "suspected" else None,
    )
    if finding.severity:
        finding.status, finding.diagnosed = "suspected", said.proved
        finding.reason, finding.evidence = " ".join(said.reason.split()), said.evidence
        finding.remedy = _words(hypothesis.remedy, applied)
        finding.playbook = _words(hypothesis.doctor.playbook, applied) or applied.name
        finding.vars = _variables_to_go_on(hypothesis, applied, seen, finding.playbook)
    elif truth(hypothesis.doctor.fine_if, applied.names):
        finding.status = "ruled_out"
        finding.evidence = applied.events_behind(hypothesis.doctor.fine_if)
    else:
        return None
    finding.fine = _words(hypothesis.doctor.fine, applied) or None
    return finding


def _severity(hypothesis: Hypothesis, said: ByProbes, applied: Applied) -> Severity | None:
    """Of a hypothesis that is proved or suspected. Most leads are for an investigation, and have none."""
    template = hypothesis.doctor.proved if said.proved else hypothesis.doctor.suspected
    if template:
        word = _words(template, applied)
        known: tuple[Severity, ...] = get_args(Severity)
        return next((each for each in known if each == word), "warning")
    if hypothesis.id not in applied.teams_own:
        return None
    # The team has met this cause before, so it counts unless the symptom is seen to be absent.
    if applied.is_about_speed or applied.is_healthy is None:
        return "warning"
    return None if applied.is_healthy else "fault"


def _variables_to_go_on(
    hypothesis: Hypothesis, applied: Applied, seen: Seen, playbook: str | None
) -> dict[str, Any]:
    own: dict[str, Any] = {}
    with suppress(UnknownError):
        own = render(hypothesis.doctor.vars, applied.names)
    if "concurrency" in own:
        return own
    speed = applied.names.get("tok_s")
    if speed and applied.is_about_speed and "baseline" in applied.playbook.vars:
        has_its_own_aim = baseline.is_far_from_ceiling(seen)
        return own if has_its_own_aim else {"baseline": round(SPEED_TO_BEAT * speed, 1)} | own
    return own if "baseline" in own else _load_seen(seen, playbook) | own


def _load_seen(seen: Seen, playbook: str | None) -> dict[str, int]:
    """Without it, a fault that shows only under load would be looked for on an idle server."""
    clients, variables = seen.latest("latency").get("clients") or 1, seen.brief.vars.get(playbook or "", {})
    takes_it = "concurrency" in variables and not (variables["concurrency"] or variables.get("rate"))
    return {"concurrency": min(clients, MOST_CLIENTS)} if takes_it and clients > 1 else {}


def _words(template: str | None, applied: Applied) -> str:
    return " ".join((sentence(template, applied.names) or "").split())
