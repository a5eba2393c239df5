"""What a check-up has found, what is fine, and what it could not check."""

import shlex
from collections.abc import Iterator

from orchestrator.doctor import agreed, baseline, live, playbooks, reading
from orchestrator.doctor.agreed import CHECK_NAMES
from orchestrator.doctor.findings import WORST_FIRST, Finding, NotChecked, Report
from orchestrator.doctor.seen import Seen
from orchestrator.ledger.state import State
from orchestrator.transcript.events import MAIN
from orchestrator_tools.logs import read_error
from orchestrator_tools.measures.answers.probe import has_judged_an_answer

ASK_YOUR_OWN = "Give questions of your own, each with its answer (--var questions=FILE)."


def report(state: State, lane_id: str = MAIN) -> Report:
    seen = Seen(state, lane_id)
    by_id: dict[str, Finding] = {}
    for finding in sorted(_findings(seen), key=lambda each: WORST_FIRST.index(each.severity)):
        finding.next = _command(finding, seen) or finding.remedy
        by_id.setdefault(finding.id, finding)  # playbooks share hypotheses
    return Report(
        server=_server(seen),
        findings=list(by_id.values()),
        fine=agreed.fine(seen, set(by_id)),
        figures=agreed.figures(seen),
        not_checked=list(_not_checked(seen)),
        how=_how(seen),
        why_no_verdict=_why_no_verdict(seen),
    )


def _findings(seen: Seen) -> Iterator[Finding]:
    if not seen.server:
        yield from _gone(seen)
        return
    if not seen.server["running"]:
        yield _down(seen)
        return
    if words := seen.stopped_answering:
        claim = "The server listens, and does not answer."
        yield Finding(id="no-answer", severity="fault", claim=claim, evidence=words, playbook="crash_or_hang")
        return
    readings = sorted(playbooks.readings(seen), key=lambda each: each.name != "wrong_output")
    for each in readings:
        yield from playbooks.findings(each)
    for source in (live, baseline, reading):
        yield from source.findings(seen)


def _gone(seen: Seen) -> Iterator[Finding]:
    """No server was found. Only an error in its log shows that there should be one."""
    error = read_error(seen.last_log or "")
    if error and error.fatal:
        yield Finding(
            id="server-down",
            severity="fault",
            claim="The server is not running.",
            evidence=f"Its log says: {error.line.strip()[:300]}",
            remedy=f"{error.remedy} To go on, run startup_failure with --launch 'COMMAND'.",
        )


def _down(seen: Seen) -> Finding:
    start_error, crash = (seen.latest(tool).get("error") for tool in ("start_diagnose", "crash_diagnose"))
    error = start_error or crash
    return Finding(
        id="server-down",
        severity="fault",
        claim=f"No server listens on port {seen.server['port']}.",
        evidence=f"Its log says: {error['line'].strip()[:300]}" if error else "No error was found in a log.",
        remedy=error["remedy"] if error else "",
        playbook="crash_or_hang" if crash and not start_error else "startup_failure",
    )


def _command(finding: Finding, seen: Seen) -> str:
    if finding.playbook is None:
        return ""
    typed = seen.brief.typed_vars.get(finding.playbook, {})
    assignments = [
        f"--var {shlex.quote(f'{name}={value}')}" for name, value in (typed | finding.vars).items()
    ]
    words = ["orchestrator run", shlex.quote(finding.playbook), seen.brief.target_flags, *assignments]
    return " ".join(filter(None, words))


def _server(seen: Seen) -> str:
    server = seen.server
    model = (server.get("model_name") or server.get("model_path") or "").rpartition("/")[2]
    engine = f"{server['engine']} {server['version']}" if server.get("version") else ""
    return ", ".join(filter(None, [engine, model]))


def _why_no_verdict(seen: Seen) -> str | None:
    answers = seen.latest("answers")
    if has_judged_an_answer(answers.get("evidence", {})):
        error = None if seen.only_scores else seen.error("benchmark")
        return f"The check-up broke off. {error.message}" if error else None
    if why := answers.get("not_checked", {}).get("right"):
        return f"No answer could be judged, since {why}. {ASK_YOUR_OWN}"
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
    if latency.get("sent_gently"):
        why = "they need a server that is known to be idle, or --allow-live"
        yield NotChecked(what="decoding speed and accept length", why=why)
    if seen.crawls and not (seen.only_watched or seen.latest("answers") or seen.error("answers")):
        why = f"at {latency['decode_tok_s']:g} tok/s they would take minutes; mend the speed first"
        yield NotChecked(what="replies, sampling and tool calls", why=why)
    skipped: dict[str, list[str]] = {}
    for check, why in seen.latest("answers").get("not_checked", {}).items():
        skipped.setdefault(why, []).append(CHECK_NAMES.get(check, check))
    for tool, what in (("latency", "latency"), ("answers", "replies"), ("benchmark", "speed")):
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
