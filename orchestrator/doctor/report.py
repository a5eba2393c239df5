"""What a check-up has found, what is fine, and what it could not check."""

import shlex
from collections.abc import Iterator

from orchestrator.doctor import agreed, assessment, baseline, compared
from orchestrator.doctor.agreed import CHECK_NAMES, OF_CHECKS
from orchestrator.doctor.findings import WORST_FIRST, Finding, NotChecked, Report
from orchestrator.doctor.seen import Seen
from orchestrator.ledger.state import State
from orchestrator.transcript.actions import CheckupFinding
from orchestrator.transcript.events import MAIN
from orchestrator_tools.engines.unknown import Unknown
from orchestrator_tools.measures.answers.probe import has_judged_an_answer

MEASURES = {
    "latency": "latency",
    "answers": "replies",
    "benchmark": "speed",
    "speed_curve": "larger batches",
    "self_check": "the server against itself",
    "proxy_check": "the proxy",
}
ASK_YOUR_OWN = "Give questions of your own, each with its answer (--var questions=FILE)."


def report(state: State, lane_id: str = MAIN) -> Report:
    seen, assessed = Seen(state, lane_id), state.lanes[lane_id].checkup
    if assessed is None:  # it has not come that far, so this is what its probes show until now
        assessed = assessment.findings(seen)
    skipped = {each.id: each.reason or "" for each in assessed if each.status == "skipped"}
    return Report(
        server=_server(seen),
        findings=_worst_first(assessed, seen),
        fine=agreed.fine(seen, assessed),
        figures=agreed.figures(seen),
        compared=compared.compared(seen),
        not_checked=[*_not_checked(seen), *(NotChecked(what=what, why=why) for what, why in skipped.items())],
        how=_how(seen),
        why_no_verdict=_why_no_verdict(seen),
    )


def _worst_first(assessed: list[CheckupFinding], seen: Seen) -> list[Finding]:
    if seen.server.get("engine") == Unknown.name:  # no playbook can run on it
        assessed = [each.model_copy(update={"playbook": None}) for each in assessed]
    by_id: dict[str, Finding] = {}
    for severity in WORST_FIRST:
        for each in assessed:
            if each.severity == severity and each.id not in by_id:  # playbooks share hypotheses
                by_id[each.id] = Finding(
                    id=each.id,
                    severity=severity,
                    claim=each.claim or "",
                    evidence=each.reason or "",
                    events=each.evidence,
                    next=_command(each, seen) or each.remedy or "",
                    remedy=each.remedy or "",
                    playbook=each.playbook,
                    vars=each.vars,
                )
    return list(by_id.values())


def _command(finding: CheckupFinding, seen: Seen) -> str:
    if finding.playbook is None:
        return ""
    typed = seen.brief.typed_vars.get(finding.playbook, {})
    assignments = [
        f"--var {shlex.quote(f'{name}={value}')}" for name, value in (typed | finding.vars).items()
    ]
    words = ["orchestrator run", shlex.quote(finding.playbook), seen.brief.target_flags, *assignments]
    if finding.against and not seen.has_given_reference:
        words.append(f"--against {shlex.quote(finding.against)}")
    return " ".join(filter(None, words))


def _server(seen: Seen) -> str:
    server = seen.server
    model = (server.get("model_name") or server.get("model_path") or "").rpartition("/")[2]
    engine = f"{server['engine']} {server['version']}" if server.get("version") else ""
    if server.get("engine") == Unknown.name:
        engine = "unknown engine"
    return ", ".join(filter(None, [engine, model]))


def _why_no_verdict(seen: Seen) -> str | None:
    answers, check = seen.latest("answers"), seen.brief.own_check
    if check and (probe := seen.probe_of(check)) and probe.error:
        return f"What you gave with --var was not tried. {probe.error.message}"
    if seen.via and (error := seen.error("proxy_check")):
        return f"The proxy could not be checked. {error.message}"
    if seen.has_given_reference and not seen.only_watched:
        why = compared.why_not(seen)
        return why and f"It was not compared with the reference: {why.rstrip('.')}."
    if has_judged_an_answer(answers.get("evidence", {})):
        error = None if seen.only_scores else seen.error("benchmark") or seen.error("divergence")
        return f"The check-up broke off. {error.message}" if error else None
    if why := answers.get("not_checked", {}).get("right"):
        advice = "" if seen.only_scores else f" {ASK_YOUR_OWN}"
        return f"No answer could be judged, since {why}.{advice}"
    if error := seen.error("answers"):
        return f"No answer could be judged. {error.message}"
    if seen.only_watched:
        return "No answer was judged, since nothing was sent. Add --allow-live, or come back when it is idle."
    return "No answer was judged."


def _not_checked(seen: Seen) -> Iterator[NotChecked]:
    if not seen.server.get("running"):
        return
    latency = seen.latest("latency")
    if seen.only_watched:
        why = "nothing was sent; add --allow-live, or come back when it is idle"
        yield NotChecked(what="replies, sampling, tool calls and speed", why=why)
        if latency["live"]["waiting"] is None:
            yield NotChecked(what="the queue", why="the server publishes no metrics")
    elif latency.get("table") and latency["prefix_reused"] is not False and not seen.counted_a_cache_hit:
        is_counted = latency["cached_tokens"] is not None
        why = "too little of a chat reaches the model" if is_counted else "the server counts no cached tokens"
        yield NotChecked(what="prefix cache", why=why)
    yield from _speed_not_checked(seen)
    cards = seen.latest("gpu_inspect")
    if cards.get("gpus") and cards.get("faults") is None:
        yield NotChecked(what="the GPU's clocks and link", why="no card was seen busy")
    if cards.get("gpus") and (why := seen.latest("speed_ceiling").get("why_unknown", "")):
        yield NotChecked(what="speed against the GPU's ceiling", why=why)
    yield from compared.not_checked(seen)
    if latency.get("sent_gently"):
        why = "they need a server that is known to be idle, or --allow-live"
        yield NotChecked(what="decoding speed and accept length", why=why)
    if seen.crawls and not (seen.only_watched or seen.latest("answers") or seen.error("answers")):
        why = f"at {latency['decode_tok_s']:g} tok/s they would take minutes; mend the speed first"
        yield NotChecked(what="replies, sampling and tool calls", why=why)
    skipped: dict[str, list[str]] = {}
    for tool in OF_CHECKS:
        for check, why in seen.latest(tool).get("not_checked", {}).items():
            skipped.setdefault(why, []).append(CHECK_NAMES.get(check, check))
    for tool, what in MEASURES.items():
        if error := seen.error(tool):
            skipped.setdefault(error.message[:200], []).append(what)
    for why, checks in skipped.items():
        yield NotChecked(what=", ".join(checks), why=why)
    if seen.by_url:
        yield NotChecked(what="the launch, log, model's files, GPU and host", why="--url gives no login")
    else:
        if seen.server["start_warnings"] is None:
            yield NotChecked(what="the log", why="it cannot be read; name it with --log FILE")
        if not seen.model:
            yield NotChecked(what="the model's files", why="they could not be read")
    for name, error_text in seen.brief.unreadable.items():
        yield NotChecked(what=f"the playbook {name}", why=error_text)


def _speed_not_checked(seen: Seen) -> Iterator[NotChecked]:
    benchmark = seen.latest("benchmark")
    if not benchmark:
        return
    if baseline.speed(seen) is None:
        yield NotChecked(what="decoding speed", why=baseline.why_not_timed(benchmark) or "")
    elif seen.has_given_reference:
        return
    elif error := seen.error("server_changes"):
        yield NotChecked(what="speed against a baseline", why=error.message[:200])
    elif not baseline.reference(seen):
        why = "there is none yet of this model on this machine"
        yield NotChecked(what="speed against a baseline", why=why)
    elif seen.by_url and not baseline.is_slower(seen):
        yield NotChecked(what="speed against a baseline", why="a URL does not show which machine answers")


def _how(seen: Seen) -> str:
    latency = seen.latest("latency")
    if seen.only_watched:
        return f"{latency['traffic']} So it was only watched, for {latency['live']['seconds']:g} s."
    if latency.get("sent_gently"):
        return "It does not show all its traffic, so our requests were sent one at a time."
    return ""
