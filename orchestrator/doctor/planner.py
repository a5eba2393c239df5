"""Plans a check-up: read first, then ask the server if nobody else is using it, and with --fix go on."""

from typing import Any

from orchestrator.doctor import assessment, baseline, compared, scopes
from orchestrator.doctor.report import report
from orchestrator.doctor.seen import Seen
from orchestrator.ledger.entries import Lane
from orchestrator.ledger.state import State
from orchestrator.transcript import actions as a
from orchestrator.transcript import events as e
from orchestrator_tools.context import REFERENCE
from orchestrator_tools.registry import TOOLS

QUICK_BENCHMARK = {"requests": 3, "max_tokens": 32}
SECOND_BENCHMARK = {"requests": 4, "max_tokens": 32}
COMPARE = a.Call(tool="server_compare", args={"record": True})
MOST_WAVES = 24


def next_action(state: State, lane: Lane) -> a.Action:
    seen = Seen(state, lane.id)
    steps = [event.step for event in lane.events if isinstance(event, e.Decided)]
    if refused := next((event for event in lane.events if isinstance(event, e.Refused)), None):
        return a.Conclude(words=f"The check-up cannot go on: {refused.reason}", failure="stopped")
    if seen.has_given_reference and (error := seen.error("server_compare")):
        return a.Conclude(words=error.message, failure="stopped")
    if sum(isinstance(step, a.Calls) for step in steps) < MOST_WAVES and (calls := _next_calls(seen)):
        return a.Calls(calls=calls)
    if lane.checkup is None:
        return a.Checkup(findings=assessment.findings(seen))

    faults = report(state, lane.id).faults
    if (error := seen.error("server_inspect")) and not faults:
        return a.Conclude(words=error.message, failure="stopped")
    for tool in ("answers", "proxy_check"):
        if (error := seen.error(tool)) and error.by == "user":
            return a.Conclude(words=error.message, failure="stopped")
    begun = {step.task.title for step in steps if isinstance(step, a.Spawn)}
    for fault in faults if seen.brief.fix else []:
        name = fault.playbook or ""
        if name not in begun and (text := seen.brief.text_of(name)):
            variables = seen.brief.vars.get(name, {}) | fault.vars
            to_come = [
                each for each in lane.checkup if each.severity == "fault" and each.playbook not in begun
            ]
            proved = assessment.proved_fixes(seen, to_come) if begun or len(faults) > 1 else []
            return a.Spawn(task=a.Task(title=name, playbook=text, vars=variables, proved=proved), wait_s=None)
    return a.Conclude()


def _next_calls(seen: Seen) -> list[a.Call]:
    """Each wave may depend on the answers to those before it."""
    reference = seen.of_the_reference()
    waves = (_server, _surroundings, _latency, _answers, _speed, _reference_speed, _speed_again)
    for wave in (*waves, _model, _divergence, _curve, _itself, _proxy, _facts, _own_requests, _users_check):
        new = (call for call in wave(seen) if not (seen.probe_of(call) or reference.probe_of(call)))
        if calls := {call.key: call for call in new if call.tool in TOOLS}:
            return list(calls.values())
    return []


def _server(seen: Seen) -> list[a.Call]:
    return [a.Call(tool="server_inspect")]


def _surroundings(seen: Seen) -> list[a.Call]:
    """The log is read before we add to it."""
    changes = a.Call(tool="server_changes", args={"earlier": baseline.candidates(seen)})
    if seen.by_url and seen.server:
        return [changes, COMPARE]
    if not seen.server:
        return [seen.log_call] if seen.log_call else []
    if not seen.server["running"]:
        return [a.Call(tool="crash_diagnose"), a.Call(tool="start_diagnose")]
    calls = [a.Call(tool=tool) for tool in ("crash_diagnose", "host_inspect", "gpu_inspect")]
    if seen.server["model_path"]:
        calls += [seen.model_call, a.Call(tool="speed_ceiling")]
    return [*calls, changes, COMPARE]


def _latency(seen: Seen) -> list[a.Call]:
    """Under live traffic this only watches, and so it tells whether anything may be sent."""
    if not seen.is_up:
        return []
    given = seen.brief.vars.get("high_latency", {})
    args = {name: given[name] for name in ("prompts", "rate", "concurrency") if given.get(name)}
    return [a.Call(tool="latency", args=args)]


def _may_send(seen: Seen) -> bool:
    if not seen.is_up or seen.only_watched:
        return False
    return not (seen.crawls and assessment.explains_low_speed(seen))


def _answers(seen: Seen) -> list[a.Call]:
    if not _may_send(seen):
        return []
    args: dict[str, Any] = {"must_judge": False}  # the report says so, beside the checks that were made
    if questions := seen.brief.vars.get("wrong_output", {}).get("prompts"):
        args["questions"] = questions
    return [a.Call(tool="answers", args=args)]


def _speed(seen: Seen) -> list[a.Call]:
    latency = seen.latest("latency")
    can_be_timed = _may_send(seen) and latency and not latency["sent_gently"]
    return [a.Call(tool="benchmark", args=QUICK_BENCHMARK)] if can_be_timed else []


def _reference_speed(seen: Seen) -> list[a.Call]:
    """As on the subject, `latency` tells whether anything may be sent. The user's own load is not."""
    if not (seen.against and seen.against.is_given and _speed(seen)) or seen.is_against_model:
        return []
    latency = seen.of_the_reference().latest("latency")
    can_be_timed = (latency and not (latency["from_log"] or latency["sent_gently"])) or seen.against.past
    benchmark = [a.Call(tool="benchmark", args=QUICK_BENCHMARK, server=REFERENCE)] if can_be_timed else []
    return [a.Call(tool="latency", server=REFERENCE), *benchmark]


def _model(seen: Seen) -> list[a.Call]:
    model = seen.latest("server_compare").get("of_the_model")
    if not (model and _divergence(seen)) or model["is_scored"]:
        return []
    return [
        a.Call(tool="model_score", args={name: model["cost"][name] for name in ("memory_gib", "minutes")})
    ]


def _divergence(seen: Seen) -> list[a.Call]:
    can_be_scored = _may_send(seen) and not seen.only_scores and seen.latest("server_compare")
    return [a.Call(tool="divergence", args={"record": True})] if can_be_scored else []


def _itself(seen: Seen) -> list[a.Call]:
    """Garbage differs from other garbage, so the replies must have passed first."""
    answers = seen.latest("answers")
    can_be_asked = _may_send(seen) and answers and "right" not in answers["failed"]
    return [a.Call(tool="self_check", args={"must_judge": False})] if can_be_asked else []


def _proxy(seen: Seen) -> list[a.Call]:
    return [a.Call(tool="proxy_check")] if seen.via and _may_send(seen) else []


def _speed_again(seen: Seen) -> list[a.Call]:
    """Three short requests can clear a server, but are too few to accuse it."""
    if not _speed(seen):
        return []
    healthy = {each.name: each.is_healthy for each in scopes.of_every_playbook(seen)}
    if healthy.get("low_accept_length") is False:
        return [a.Call(tool="benchmark")]
    if compared.is_behind(seen):
        return [a.Call(tool="benchmark", args=QUICK_BENCHMARK | {"steady": True})]
    if not baseline.is_slower(seen):
        return [a.Call(tool="benchmark", args=SECOND_BENCHMARK)] if baseline.is_far_from_ceiling(seen) else []
    as_then = {name: baseline.reference(seen)["workload"].get(name) for name in QUICK_BENCHMARK}
    size = as_then if all(as_then.values()) and as_then != QUICK_BENCHMARK else SECOND_BENCHMARK
    return [a.Call(tool="benchmark", args=size)]


def _curve(seen: Seen) -> list[a.Call]:
    """Only where the ceiling is known, since on a CPU it would take minutes."""
    can_be_timed = _speed(seen) and baseline.speed(seen) and baseline.has_ceiling(seen)
    return [a.Call(tool="speed_curve")] if can_be_timed else []


def _facts(seen: Seen) -> list[a.Call]:
    if not seen.is_up:
        return []
    return [call for each in scopes.of_every_playbook(seen) for call in each.missing]


def _own_requests(seen: Seen) -> list[a.Call]:
    can_send = _speed(seen) and not seen.by_url
    return [each.request for each in scopes.of_every_playbook(seen) if each.request] if can_send else []


def _users_check(seen: Seen) -> list[a.Call]:
    """It comes last, since it may be what brings the server down."""
    check = seen.brief.own_check
    return [check] if check and seen.is_up and not seen.only_watched else []
