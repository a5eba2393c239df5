"""Holds the replicas of one model against each other, by what their check-ups have recorded."""

from dataclasses import dataclass
from statistics import median

from orchestrator.doctor import baseline
from orchestrator.doctor.compared import AS_FAST, OF_A_JUDGEMENT
from orchestrator.doctor.findings import AGREES, ODD_ONE_OUT, Compared
from orchestrator.doctor.seen import Seen
from orchestrator.transcript.actions import CheckupFinding, Severity
from orchestrator.transcript.events import AmongReplicas
from orchestrator_tools.comparing import judging
from orchestrator_tools.comparing.differences import OTHER_VALUES, differences, in_sampling, is_another_model
from orchestrator_tools.comparing.judging import Judgement, Portrait


@dataclass(eq=False)
class Examined:
    where: str
    run: str  # as --against takes it
    seen: Seen

    def __post_init__(self) -> None:
        description = self.seen.latest("server_compare").get("description")
        fingerprint = self.seen.latest("divergence").get("fingerprint")
        is_whole = description and fingerprint
        self.portrait = Portrait(description=description, fingerprint=fingerprint) if is_whole else None

    def events(self, *tools: str) -> list[int]:
        return [probe.seq for tool in tools for probe in self.seen.probes(tool)]


def held_against_each_other(servers: list[Examined]) -> list[AmongReplicas]:
    """An event for each one's record."""
    judged = {one: {other: found for other in servers if (found := _against(one, other))} for one in servers}
    allies = {one: sum(not found.is_real for found in others.values()) for one, others in judged.items()}

    def is_worse(one: Examined, other: Examined) -> bool:
        """Where nothing proves it, the many are taken to be right."""
        found = judged[one][other]
        if found.worse and not found.is_guess:
            return found.worse == "server"
        if allies[one] != allies[other]:
            return allies[one] < allies[other]
        return found.worse == "server" or judged[other][one].worse != "server"

    events = []
    for one, others in judged.items():
        apart = sorted((other for other in others if others[other].is_real), key=lambda other: -allies[other])
        is_alone = bool(apart and allies[apart[0]] and not allies[one])
        event = AmongReplicas()
        if better := next((other for other in apart if is_worse(one, other)), None):
            event = _apart(one, better, others[better], "fault", _claim(others[better], is_alone))
        elif is_alone:
            claim = "It is the odd one out, and better than its replicas."
            event = _apart(one, apart[0], others[apart[0]], "note", claim)
        elif allies[one]:
            event.findings.append(CheckupFinding(id=ODD_ONE_OUT, status="ruled_out", fine=AGREES))
        event.findings += _samples_otherwise(one, list(others)) + _slower(one, list(others))
        events.append(event)
    return events


def _against(one: Examined, other: Examined) -> Judgement | None:
    """None unless they are replicas. A fine-tuned model has other weights, and a name of its own."""
    if one is other or not (one.portrait and other.portrait):
        return None
    ours, theirs = one.portrait.description, other.portrait.description
    rewritten = (each for each in differences(theirs, ours) if each.server == OTHER_VALUES)
    is_tuned_otherwise = any(each.what.startswith("all") for each in rewritten)
    is_same_model = is_another_model(theirs, ours) is False and not is_tuned_otherwise
    if ours.model_name != theirs.model_name and not is_same_model:
        return None
    found = judging.judge(other.portrait, one.portrait)[0]
    return found if found.is_real or found.divergence is not None else None


def _claim(found: Judgement, is_alone: bool) -> str:
    if is_alone:
        return "It is the odd one out: its replicas agree with each other, and not with it."
    return "It computes worse than a replica." if found.worse else "It and a replica compute differently."


def _apart(one: Examined, other: Examined, found: Judgement, severity: Severity, claim: str) -> AmongReplicas:
    assert one.portrait and other.portrait
    reason = f"Its divergence from the one on {other.where} is {found.divergence}, {found.like}."
    if found.cuts_otherwise:
        reason = f"It cuts the same text into other tokens than the one on {other.where} does."
    finding = CheckupFinding(
        id=ODD_ONE_OUT,
        status="suspected",
        severity=severity,
        claim=claim,
        reason=reason,
        evidence=one.events("server_compare", "divergence"),
        playbook="quality_loss" if severity == "fault" else None,
        against=other.run,
    )
    listed = judging.in_the_chat(other.portrait.fingerprint, one.portrait.fingerprint)
    listed += differences(other.portrait.description, one.portrait.description)
    shown = found.model_dump(include=OF_A_JUDGEMENT)
    compared = Compared(reference=other.where, is_given=True, differences=listed, **shown)
    return AmongReplicas(findings=[finding], compared=compared.model_dump(mode="json"))


def _samples_otherwise(one: Examined, replicas: list[Examined]) -> list[CheckupFinding]:
    """Than most of them."""
    theirs = [each.portrait.description for each in replicas if each.portrait]
    unlike = [
        found
        for each in theirs
        if one.portrait and (found := in_sampling(differences(each, one.portrait.description)))
    ]
    if 2 * len(unlike) <= len(replicas):
        return []
    finding = CheckupFinding(
        id="samples-unlike-replicas",
        status="suspected",
        severity="warning",
        claim="It samples otherwise than its replicas, which log-probabilities do not show.",
        reason=f"{'; '.join(unlike[0][:8])}.",
        evidence=one.events("server_compare"),
        fine="sampling defaults",
    )
    return [finding]


def _slower(one: Examined, replicas: list[Examined]) -> list[CheckupFinding]:
    ours, theirs = (
        baseline.speed(one.seen),
        list(filter(None, (baseline.speed(each.seen) for each in replicas))),
    )
    if not (ours and theirs and ours < AS_FAST * median(theirs)):
        return []
    slow = CheckupFinding(
        id="slow-replica",
        status="suspected",
        severity="warning",
        claim="It is slower than its replicas.",
        reason=f"It decodes {ours:.0f} tok/s, and they do {median(theirs):.0f}.",
        evidence=one.events("benchmark"),
        playbook="throughput_regression",
        vars={"baseline": round(median(theirs), 1)},
    )
    return [slow]
