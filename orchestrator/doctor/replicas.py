"""Holds the replicas of one model against each other, by what their check-ups have recorded."""

import shlex
from dataclasses import dataclass
from statistics import median

from orchestrator.doctor.compared import AS_FAST, OF_A_JUDGEMENT
from orchestrator.doctor.findings import Compared, Finding, Report
from orchestrator.doctor.seen import Seen
from orchestrator_tools.comparing import judging
from orchestrator_tools.comparing.differences import OTHER_VALUES, differences, is_another_model
from orchestrator_tools.comparing.judging import Judgement, Portrait

ODD_ONE_OUT, SLOW_REPLICA = "odd-one-out", "slow-replica"
AGREES = "log-probabilities, against its replicas"


@dataclass(eq=False)
class Examined:
    where: str
    run: str  # as --against takes it
    report: Report
    seen: Seen

    def __post_init__(self) -> None:
        description = self.seen.latest("server_compare").get("description")
        fingerprint = self.seen.latest("divergence").get("fingerprint")
        self.portrait = (
            Portrait(description=description, fingerprint=fingerprint)
            if description and fingerprint
            else None
        )


def add_findings(servers: list[Examined]) -> None:
    """To each one's report."""
    judged = {one: {other: found for other in servers if (found := _against(one, other))} for one in servers}
    allies = {one: sum(not found.is_real for found in others.values()) for one, others in judged.items()}
    for one, others in judged.items():
        apart = sorted((other for other in others if others[other].is_real), key=lambda other: -allies[other])
        # Where the texts cannot tell which is the better, the many are taken to be right.
        better = [
            other
            for other in apart
            if others[other].worse == "server"
            or (others[other].worse is None and allies[other] >= allies[one])
        ]
        if better:
            _blame(one, better[0], others[better[0]], is_alone=not allies[one] and allies[better[0]] > 0)
        elif apart and not allies[one] and allies[apart[0]]:
            claim = "It is the odd one out, and better than its replicas."
            evidence = f"Its divergence from {apart[0].where} is {others[apart[0]].divergence}."
            one.report.findings.append(
                Finding(id=ODD_ONE_OUT, severity="note", claim=claim, evidence=evidence)
            )
        elif allies[one]:
            one.report.fine.append(AGREES)
        _compare_speed(one, list(others))


def _against(one: Examined, other: Examined) -> Judgement | None:
    """None unless they are replicas. A fine-tuned model has other weights, and a name of its own."""
    if one is other or not (one.portrait and other.portrait):
        return None
    ours, theirs = one.portrait.description, other.portrait.description
    is_tuned_otherwise = any(
        each.server == OTHER_VALUES and each.what.startswith("all") for each in differences(theirs, ours)
    )
    if ours.model_name != theirs.model_name and (
        is_tuned_otherwise or is_another_model(theirs, ours) is not False
    ):
        return None
    found = judging.judge(other.portrait, one.portrait)[0]
    return found if found.is_real or found.divergence is not None else None


def _blame(one: Examined, other: Examined, found: Judgement, is_alone: bool) -> None:
    assert one.portrait and other.portrait
    listed = judging.in_the_chat(other.portrait.fingerprint, one.portrait.fingerprint)
    listed += differences(other.portrait.description, one.portrait.description)
    evidence = f"Its divergence from {other.where} is {found.divergence} {found.where}, {found.like}."
    if found.cuts_otherwise:
        evidence = f"It cuts the same text into other tokens than {other.where} does."
    if is_alone:
        claim = "It is the odd one out: its replicas agree with each other, and not with it."
    else:
        claim = (
            "It computes worse than a replica." if found.worse else "It and a replica compute differently."
        )
    words = [
        "orchestrator run quality_loss",
        one.seen.brief.target_flags,
        "--against",
        shlex.quote(other.run),
    ]
    cited = one.seen.probes("server_compare") + one.seen.probes("divergence")
    finding = Finding(
        id=ODD_ONE_OUT,
        severity="fault",
        claim=claim,
        evidence=evidence,
        events=[probe.seq for probe in cited],
        playbook="quality_loss",
        next=" ".join(words),
    )
    one.report.findings.insert(0, finding)
    if not (one.report.compared and one.report.compared.is_given):
        shown = found.model_dump(include=OF_A_JUDGEMENT)
        one.report.compared = Compared(reference=other.where, is_given=True, differences=listed, **shown)
        one.report.figures |= {"divergence": found.divergence} if found.divergence is not None else {}


def _compare_speed(one: Examined, replicas: list[Examined]) -> None:
    ours = one.report.figures.get("decode_tok_s")
    theirs = [speed for each in replicas if (speed := each.report.figures.get("decode_tok_s"))]
    if ours and theirs and ours < AS_FAST * median(theirs):
        command = f"orchestrator run throughput_regression {one.seen.brief.target_flags}"
        slow = Finding(
            id=SLOW_REPLICA,
            severity="warning",
            claim="It is slower than its replicas.",
            evidence=f"It decodes {ours:.0f} tok/s, and they do {median(theirs):.0f}.",
            events=[probe.seq for probe in one.seen.probes("benchmark")],
            playbook="throughput_regression",
            next=f"{command} --var baseline={median(theirs):.1f}",
        )
        one.report.findings.insert(len(one.report.faults), slow)
