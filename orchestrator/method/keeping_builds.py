"""No experiment leaves the server on another build, or on an overlay, unless the user approves just that."""

from orchestrator.ledger.restart_edits import other_code
from orchestrator.method.evidence import Evidence, Needs
from orchestrator.transcript.actions import KEEP_BUILD, Ask, Call, Reason, Verdict, because


def kept_only_if_approved(evidence: Evidence, verdict: Verdict) -> Verdict:
    if verdict.keep != "no" and (refused := refusal_to_keep(evidence, evidence.running.wanted)):
        verdict.keep = "no"
        verdict.why.append(refused)
    return verdict


def refusal_to_keep(evidence: Evidence, changes: list[Call]) -> Reason | None:
    if not (names := other_code(changes)):
        return None
    answer = evidence.running.may_keep_build
    if answer is None:
        raise Needs(Ask(about=Call(tool=KEEP_BUILD, args={"builds": names})))
    return None if answer.granted else because("build_not_kept", labels=names, detail=answer.reason)
