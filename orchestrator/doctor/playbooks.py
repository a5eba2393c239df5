"""Reads every playbook's hypotheses against what the probes have seen, with no experiment."""

from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from orchestrator.doctor.findings import Finding, Severity
from orchestrator.doctor.seen import Seen
from orchestrator.playbook import loader
from orchestrator.playbook.calls import fill
from orchestrator.playbook.expressions import (
    ExpressionError,
    UnknownError,
    evaluate,
    paths,
    sentence,
    split,
    truth,
)
from orchestrator.playbook.probes import applies_to_engine, what_probes_say
from orchestrator.playbook.schema import Hypothesis, Playbook, Step
from orchestrator.transcript.actions import Call
from orchestrator_tools import registry
from orchestrator_tools.errors import ToolError
from orchestrator_tools.measures.request import server_request

# True of the server, but it may be what its owner wants, or all that its hardware gives.
ONLY_WARNINGS = {"tool-calls-unparsed", "reasoning-unsplit", "slow-prefill", "graphs-off", "gpu-shared"}
# When one of those is a fault all the same.
BEYOND_DOUBT = {
    "slow-prefill": "prefill_tok_s < decode_tok_s and not server.speculation.active | default(false)",
    "reasoning-unsplit": "answer_is_empty",
}
NO_GAIN_FROM_DRAFTING = 1.5
OF_A_GOOD_REPLY = ("text", "tool_calls", "finish_reason", "cached_tokens", "generated_tokens")


@dataclass
class Reading:
    """One playbook, with the names that its expressions can see."""

    name: str
    playbook: Playbook
    names: dict[str, Any]
    missing: list[Call]  # facts that could be read next
    own: list[str]  # the hypotheses that the team wrote, if it is theirs
    request: Call | None = None  # the team's own measure, if it would settle one of those


def readings(seen: Seen) -> list[Reading]:
    found = []
    for name, text in seen.brief.playbooks.items():
        playbook = loader.parse(text)
        if not _is_about_starting(playbook):
            with suppress(ExpressionError, ToolError):  # a mistake shows when that playbook is run
                found.append(_read(name, playbook, seen))
    return found


def _is_about_starting(playbook: Playbook) -> bool:
    return playbook.symptom.measure.tool == "start_check"


def _is_about_speed(playbook: Playbook) -> bool:
    return playbook.symptom.metric == "tok_s"


def _read(name: str, playbook: Playbook, seen: Seen) -> Reading:
    variables = seen.brief.vars.get(name, {})
    request = _own_request(playbook, variables)
    tool = playbook.symptom.measure.tool
    measured = (
        seen.answer_to(request) if request else {} if tool == server_request.name else seen.latest(tool)
    )
    names: dict[str, Any] = {"mended": [], **(measured or {}), **variables}
    names |= {"engine": seen.server.get("engine"), "restarted": False, "confirmed": {}}
    names["only_scores"] = seen.only_scores
    # Nobody has said how fast it should be, so ask what would be to blame if it were too slow.
    assumed = {"slow": True, "reference": 1} if _is_about_speed(playbook) else {}
    if _is_about_speed(playbook) and seen.crawls:
        names.setdefault("tok_s", seen.latest("latency")["decode_tok_s"])
    own = seen.brief.teams_own.get(name, [])
    waiting, missing = _facts_for_proofs(playbook, own), []
    for _ in range(len(waiting) + 1):  # one fact's arguments may need another fact
        names |= assumed
        for let, expression in playbook.let.items():
            with suppress(UnknownError):
                names[let] = assumed[let] if let in assumed else evaluate(expression, names)
        ready = {fact: call for fact, step in waiting.items() if (call := _call(step, names, seen))}
        missing = [call for call in ready.values() if not seen.was_asked(call)]
        answered = {fact: seen.answer_to(call) for fact, call in ready.items() if seen.was_asked(call)}
        if not answered:
            break
        names |= answered
        waiting = {fact: step for fact, step in waiting.items() if fact not in answered}
    if any(truth(requirement.that, names) is False for requirement in playbook.requires):
        return Reading(name, playbook.model_copy(update={"hypotheses": []}), {}, [], [])
    theirs = (each for each in playbook.hypotheses if each.id in own)
    is_suspected = any(what_probes_say(each, names).status == "suspected" for each in theirs)
    return Reading(name, playbook, names, missing, own, request if is_suspected else None)


def _own_request(playbook: Playbook, variables: dict[str, Any]) -> Call | None:
    """Only one that is judged by what its reply holds. Any other may be known for crashing the server."""
    symptom = playbook.symptom
    is_passed_over = symptom.otherwise and not truth(symptom.measure.when or "true", variables)
    measure = symptom.otherwise if symptom.otherwise and is_passed_over else symptom.measure
    if measure.tool != server_request.name:
        return None
    try:
        call = fill(measure.call, variables)
    except UnknownError:
        return None
    reads_the_reply = any(path[0] in OF_A_GOOD_REPLY for path in paths(symptom.healthy_if))
    is_harmless = (call.args.get("expect") or reads_the_reply) and not call.args.get("may_crash")
    return call if is_harmless else None


def _facts_for_proofs(playbook: Playbook, own: list[str]) -> dict[str, Step]:
    """The facts that a proof, or its wording, reads by way of any other name."""
    provable = [each for each in playbook.hypotheses if each.proves_if or each.id in own]
    steps = playbook.facts | {name: step for each in provable for name, step in each.facts.items()}
    expressions = [requirement.that for requirement in playbook.requires]
    for each in provable:
        expressions += [
            *filter(None, [each.proves_if or each.suspect_if, each.when]),
            *_holes([each.because, each.claim]),
        ]
    read: set[str] = set()
    while expressions:
        for name in {path[0] for path in paths(expressions.pop())} - read:
            read.add(name)
            if name in playbook.let:
                expressions.append(playbook.let[name])
            if name in steps:
                expressions += [steps[name].fact.when or "true", *_holes(steps[name].call.args)]
    return {name: step for name, step in steps.items() if name in read}


def _holes(template: Any) -> list[str]:
    if isinstance(template, dict | list):
        items = template.values() if isinstance(template, dict) else template
        return [hole for item in items for hole in _holes(item)]
    return split(template)[1] if isinstance(template, str) else []


def _call(step: Step, names: dict[str, Any], seen: Seen) -> Call | None:
    """None if it cannot be asked yet, or would do more than read."""
    fact = step.fact
    if (fact.when and not truth(fact.when, names)) or (seen.by_url and fact.tool != "server_inspect"):
        return None
    try:
        call = fill(fact, names)
    except UnknownError:
        return None
    probe = registry.probe_for(call.tool, call.args)
    return call if probe and not probe.loads and not probe.needs_approval else None


def explain_low_speed(seen: Seen) -> bool:
    about_speed = (each for each in readings(seen) if _is_about_speed(each.playbook))
    return any(finding.severity == "fault" for each in about_speed for finding in findings(each))


def is_unhealthy(reading: Reading) -> bool:
    return truth(reading.playbook.symptom.healthy_if, reading.names) is False


def findings(reading: Reading) -> list[Finding]:
    found = []
    for hypothesis in reading.playbook.hypotheses:
        with suppress(ExpressionError):
            if applies_to_engine(hypothesis, reading.names) and (severity := _severity(hypothesis, reading)):
                found.append(_finding(hypothesis, severity, reading))
    # What the team only suspects is not a second fault beside one that a probe has proved.
    proved = {each.id for each in reading.playbook.hypotheses if each.proves_if}
    if any(finding.severity == "fault" and finding.id in proved for finding in found):
        found = [finding for finding in found if finding.id in proved or finding.id not in reading.own]
    has_fault = any(finding.severity == "fault" for finding in found)
    return found if has_fault else [*_bare_symptom(reading, bool(found)), *found]


def _severity(hypothesis: Hypothesis, reading: Reading) -> Severity | None:
    said = what_probes_say(hypothesis, reading.names)
    if said.status != "suspected":
        return None
    # In wrong_output a suspect of the first tier stands for a check that has failed.
    if said.proved or (reading.name == "wrong_output" and hypothesis.tier == 1):
        is_beyond_doubt = truth(BEYOND_DOUBT.get(hypothesis.id, "false"), reading.names)
        return "warning" if hypothesis.id in ONLY_WARNINGS and not is_beyond_doubt else "fault"
    if hypothesis.id not in reading.own:
        return "warning" if hypothesis.id == "requests-wait" else None
    # The team has met this cause before, so it counts unless the symptom is seen to be absent.
    if _is_about_speed(reading.playbook):
        return "warning"
    healthy = truth(reading.playbook.symptom.healthy_if, reading.names)
    return "warning" if healthy is None else None if healthy else "fault"


def _finding(hypothesis: Hypothesis, severity: Severity, reading: Reading) -> Finding:
    def words(template: str | None) -> str:
        return " ".join((sentence(template, reading.names) or "").split())

    condition = " ".join((hypothesis.proves_if or hypothesis.suspect_if or "").split())
    speed = reading.names.get("tok_s") if _is_about_speed(reading.playbook) else None
    return Finding(
        id=hypothesis.id,
        severity=severity,
        claim=words(hypothesis.claim) or hypothesis.id,
        evidence=words(hypothesis.because) or f"A probe found: {condition}",
        remedy=words(hypothesis.remedy),
        playbook=reading.name,
        vars={"baseline": round(1.25 * speed, 1)} if speed else {},  # a speed that the remedy should beat
    )


def _bare_symptom(reading: Reading, has_warning: bool) -> list[Finding]:
    """The symptom is there, and no hypothesis says why."""
    names = reading.names
    if not is_unhealthy(reading):
        return []
    if reading.name == "wrong_output" and not has_warning:
        claim, evidence = "Some replies are wrong.", names["summary"]
        return [
            Finding(
                id="wrong-replies", severity="fault", claim=claim, evidence=evidence, playbook=reading.name
            )
        ]
    speculation = (names.get("server") or {}).get("speculation", {})
    looks_up_text = speculation.get("method") in ("ngram", "suffix")  # our prompts give it nothing to find
    if reading.name == "low_accept_length" and speculation.get("active") and not looks_up_text:
        return [
            Finding(
                id="low-accept-length",
                severity="fault" if names["accept_length"] < NO_GAIN_FROM_DRAFTING else "warning",
                claim="Few of the draft's tokens are accepted.",
                evidence=f"Accept length is {names['accept_length']:.2f}, where 1 is none accepted.",
                playbook=reading.name,
            )
        ]
    return []
