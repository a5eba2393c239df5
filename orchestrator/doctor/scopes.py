"""What each playbook's expressions can see during a check-up, and which probes they still need."""

from dataclasses import dataclass, field
from typing import Any

from orchestrator.doctor import baseline
from orchestrator.doctor.brief import CHECKS, EARLIER, doctors_own
from orchestrator.doctor.seen import Seen
from orchestrator.playbook.calls import fill, ready_calls
from orchestrator.playbook.expressions import ExpressionError, UnknownError, paths, split, truth
from orchestrator.playbook.names import events_behind, with_let
from orchestrator.playbook.probes import what_probes_say
from orchestrator.playbook.schema import Playbook
from orchestrator.transcript.actions import Call, Fact
from orchestrator.transcript.events import Probed
from orchestrator_tools import registry
from orchestrator_tools.errors import ToolError
from orchestrator_tools.logs import read_error
from orchestrator_tools.measures.answers.layers import turn_end
from orchestrator_tools.measures.answers.overrides import harmful_defaults
from orchestrator_tools.measures.request import server_request

OF_A_GOOD_REPLY = ("text", "tool_calls", "finish_reason", "cached_tokens", "generated_tokens")
# Nobody has said how fast it should be, so a playbook about speed is asked what would be to blame.
IF_IT_WERE_SLOW = {"slow": "true", "reference": "1"}


@dataclass
class Applied:
    """One playbook, applied to what the check-up has seen."""

    name: str | None  # as `run` takes it; None for doctor's own
    playbook: Playbook
    let: dict[str, str]
    names: dict[str, Any] = field(default_factory=dict)
    sources: dict[str, list[int]] = field(default_factory=dict)
    missing: list[Call] = field(default_factory=list)  # facts that could be read next
    teams_own: list[str] = field(default_factory=list)  # the hypotheses that the team wrote
    request: Call | None = None  # the team's own measure, if it would settle one of those
    is_healthy: bool | None = None
    mistake: str | None = None  # why it could not be applied

    def learn(self, name: str, value: Any, *probes: Probed | None) -> None:
        self.names[name] = value
        self.sources[name] = [probe.seq for probe in probes if probe]

    def events_behind(self, expression: str | None) -> list[int]:
        return events_behind(expression, self.let, self.sources)

    @property
    def is_about_speed(self) -> bool:
        return self.playbook.symptom.metric == "tok_s"


def of_every_playbook(seen: Seen) -> list[Applied]:
    """Those whose requirements are not known to fail."""
    applied = []
    for name, playbook in seen.brief.every_playbook().items():
        if playbook.symptom.measure.tool in (
            "start_check",
            "divergence",
        ):  # doctor's own playbooks speak of these
            continue
        try:
            each = _apply(name, playbook, seen)
            if all(truth(requirement.that, each.names) is not False for requirement in playbook.requires):
                applied.append(each)
        except (ExpressionError, ToolError) as error:
            applied.append(Applied(name, playbook, {}, mistake=str(error)))
    if check := seen.brief.own_check:
        applied.append(_of_the_users_check(check, seen))
    return applied


def _of_the_users_check(check: Call, seen: Seen) -> Applied:
    applied = Applied(CHECKS, doctors_own("given"), {})
    applied.names = {"what": "request" if check.tool == server_request.name else "check"}
    if probe := seen.probe_of(check):
        for name, value in (probe.result or {}).items():
            applied.learn(name, value, probe)
    return applied


def _apply(name: str, playbook: Playbook, seen: Seen) -> Applied:
    applied = Applied(name, playbook, dict(playbook.let), teams_own=seen.brief.teams_own.get(name, []))
    variables = seen.brief.vars.get(name, {})
    if seen.has_given_reference and EARLIER in variables:  # which takes the baseline's place
        variables = variables | {EARLIER: None}
    request = own_request(playbook, variables)
    applied.names = {"mended": [], "tried": [], "restarted": False, "confirmed": {}}
    if measured := _measurement(playbook, request, seen):
        for field_name, value in (measured.result or {}).items():
            applied.learn(field_name, value, measured)
    applied.names |= variables | {"engine": seen.server.get("engine"), "only_scores": seen.only_scores}
    if applied.is_about_speed:
        applied.let |= IF_IT_WERE_SLOW
        if seen.crawls and "tok_s" not in applied.names:
            applied.learn("tok_s", seen.latest("latency")["decode_tok_s"], seen.latest_probe("latency"))
    _read_facts(applied, seen)
    applied.is_healthy = truth(playbook.symptom.healthy_if, applied.names)

    theirs = [each for each in playbook.hypotheses if each.id in applied.teams_own]
    if any(what_probes_say(each, applied.names).status == "suspected" for each in theirs):
        applied.request = request
    return applied


def _measurement(playbook: Playbook, request: Call | None, seen: Seen) -> Probed | None:
    """The check-up's own use of a tool stands in for the playbook's."""
    if request:
        return seen.probe_of(request)
    tool = playbook.symptom.measure.tool
    return None if tool == server_request.name else seen.latest_probe(tool)


def _read_facts(applied: Applied, seen: Seen) -> None:
    """In rounds, since one fact's arguments may need another fact."""
    waiting = _facts_for_findings(applied)
    while True:
        applied.names = with_let(applied.names, applied.let)
        ready = ready_calls(waiting, applied.names)
        answered = {name: probe for name, call in ready.items() if (probe := seen.probe_of(call))}
        if not answered:
            applied.missing = [call for call in ready.values() if _only_reads(call) and not seen.by_url]
            return
        for name, probe in answered.items():
            applied.learn(name, probe.result, probe)
            del waiting[name]


def _only_reads(call: Call) -> bool:
    probe = registry.probe_for(call.tool, call.args)
    return probe is not None and not probe.loads and not probe.needs_approval


def own_request(playbook: Playbook, variables: dict[str, Any]) -> Call | None:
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


def _facts_for_findings(applied: Applied) -> dict[str, Fact]:
    """The facts that a finding, or its wording, reads by way of any other name."""
    playbook = applied.playbook
    steps = dict(playbook.facts)
    expressions: list[str | None] = [requirement.that for requirement in playbook.requires]
    for each in playbook.hypotheses:
        marks = each.doctor
        if each.proves_if or marks.suspected or each.id in applied.teams_own:
            steps |= each.facts
            expressions += [each.when, each.proves_if or each.suspect_if, marks.fine_if]
            expressions += _holes([each.because, each.claim, marks.proved, marks.suspected])
    read: set[str] = set()
    while expressions:
        for name in {path[0] for path in paths(expressions.pop() or "true")} - read:
            read.add(name)
            expressions.append(playbook.let.get(name))
            if name in steps:
                expressions += [steps[name].fact.when, *_holes(steps[name].call.args)]
    return {name: step.fact for name, step in steps.items() if name in read}


def _holes(template: Any) -> list[str]:
    if isinstance(template, dict | list):
        items = template.values() if isinstance(template, dict) else template
        return [hole for item in items for hole in _holes(item)]
    return split(template)[1] if isinstance(template, str) else []


def of_our_own(playbook: Playbook, seen: Seen, outcomes: dict[str, Any]) -> Applied:
    """Doctor's own playbooks ask for nothing. Their facts are the check-up's latest use of each tool."""
    applied = Applied(None, playbook, playbook.let)
    applied.names = {"by_url": seen.by_url, "accept_speed": seen.brief.accept_speed, **outcomes}
    applied.names["only_scores"] = seen.only_scores
    model = seen.probe_of(seen.model_call)  # the latest may be of a draft
    for name, step in playbook.facts.items():
        probe = model if step.tool == seen.model_call.tool else seen.latest_probe(step.tool)
        applied.learn(name, probe.result if probe else None, probe)

    server, benchmarks = seen.latest_probe("server_inspect"), seen.probes("benchmark")
    applied.learn("speed", baseline.speed(seen), *benchmarks)
    applied.learn("is_slower", baseline.is_slower(seen), *benchmarks, seen.latest_probe("server_changes"))
    applied.learn("turn_end", turn_end(seen.model.get("chat_template")), model)
    applied.learn("harmful_defaults", _harmful_defaults(seen), server, model)
    applied.learn("overrides", _overrides(seen), server)
    if log := seen.last_log:
        error = read_error(log.result["stdout"] if log.result else "")
        applied.learn("last_error", error.model_dump() if error else None, log)
    applied.names = with_let(applied.names, playbook.let)
    return applied


def _harmful_defaults(seen: Seen) -> str | None:
    launched = {flag.lstrip("-"): value for flag, value in seen.server.get("requested", {}).items()}
    return harmful_defaults(launched) or harmful_defaults(seen.model.get("generation_config", {}))


def _overrides(seen: Seen) -> list[str]:
    asked, in_force = seen.server.get("requested", {}), seen.server.get("overridden") or {}
    return [f"{flag} {asked.get(flag, '')} runs as {value}" for flag, value in in_force.items()]
