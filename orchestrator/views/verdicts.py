"""The sentences for the method's reasons, which are codes with figures.

A step is put into words once, as it is recorded, and its event holds both. So a record always reads as its
user saw it, and one from before there were codes needs nothing more.
"""

from functools import cache
from typing import Any

from jinja2 import Environment, StrictUndefined, Template

from orchestrator.ledger.state import State
from orchestrator.transcript import actions as a
from orchestrator.views import builds, copies, refusals, search_question
from orchestrator.views.figures import count, metric_name, metric_value, problem_words, some_of
from orchestrator_tools.errors import did_you_mean

_VARIES = (
    "The check passes on one start and fails on another of the same launch, so it cannot show a cause. "
    "If it is about speed, have it print its figure, and give at_least or at_most."
)
_TALLY = "{{ count(passed, 'start') }} passed with the fix, and {{ failed }} failed without it"
_IN_TURN = "{{ story }} (without the change and with it, in turn)"

# `story` stands for the figures of the reason's `trials`, such as "Accept length 1.10 → 2.85".
SENTENCES = {
    # Nothing was learned
    "stopped": "The run was stopped during its experiment.",
    "cannot_put_back": "A change could not be put back, so nothing more is tried.",
    "step_failed": "A step failed or was declined.",
    "cannot_restart": "{{ obstacle }}",
    "restart_limit": "The limit of {{ count(most, 'restart') }} (--max-restarts) was reached.",
    "way_back": "Going back may add one.",
    "live_traffic": "The server has live traffic. Add --allow-live, or wait.",
    "not_tested": "{{ problem_words(problem, detail) }}",
    "trial_failed": "The trial failed, which clears nothing: {{ problem_words(problem, detail) }}",
    "measure_forbids": "{{ obstacle }}",
    "observed": "Observed.",
    "for_comparison": "Measured for comparison. {{ story }}.",
    # Any symptom
    "restart_cures": (
        "{{ story }} with nothing changed. The old process is gone, so this cannot be confirmed."
    ),
    "restart_is_no_cure": "{{ story }} after a restart with nothing changed.",
    "restart_did_it": "{{ story }} once put back. So the gain comes from restarting, not from the change.",
    "unproved": (
        "{{ story }}. It was not put back to check, so this is not proved: "
        "the restart alone may have done it."
    ),
    "spoiled": "Never a fix: {{ how }}.",
    "collapsed": "Never a fix: the output collapsed into repetition.",
    "disturbed": "Other traffic ran during the measurement.",
    "spans_chores": (
        "This spans a second change, which may account for part of it: {{ changes | join('; ') }}."
    ),
    "not_worth_keeping": "It is not worth keeping alone: it fails {{ condition }}.",
    "costs": "It comes at a cost: {{ losses | join('; ') }}.",
    "measure_is_blind": (
        "But this measure cannot see the {{ settings | join(' and ') | replace('_', ' ') }}, "
        "so it rules nothing out. Use one that can."
    ),
    "request_overrides": (
        "The request sets these itself, whatever the launch says, "
        "so they are not cleared: {{ some_of(names, 20) }}."
    ),
    "command_may_override": (
        "A request can set these itself, and the check's are unseen, "
        "so they are not cleared: {{ some_of(names, 20) }}."
    ),
    # A figure
    "no_gain": "{{ story }}: no gain beyond noise.",
    "small_gain": "{{ story }}: too small a gain to confirm.",
    "limit_remains": "The change did not lift the proved limit.",
    "in_one_restart": "The same restart made the fix for {{ labels | join(' and ') }}.",
    "masked": "Another fault may mask it.",
    "proved_fault_gone": (
        "{{ story }} once the fault was gone. A probe had proved it, so it was not put back to check."
    ),
    "search_repeats": "{{ story }} ({{ stayed }} starts with it, {{ went }} without).",
    "no_noise": "{{ story }}. Without the change, a fresh start gives the same as before.",
    "too_close": "{{ story }} once put back: too close to call.",
    "gains_in_turn": f"{_IN_TURN}.",
    "within_noise": f"{_IN_TURN}: the gain is within the noise.",
    # A distance
    "closes_the_gap": (
        "{{ story }}, which closes {{ share }}% of the gap. A fresh start without this change does not."
    ),
    "shares": (
        "Their shares: {% for label, share in shares %}"
        "{{ label }}, {{ share }}%{{ '.' if loop.last else '; ' }}{% endfor %}"
    ),
    "borrowed": "It was put back, since no server is left running on another's files.",
    # A check
    "passes_already": "The check passes as it is, so no change can gain.",
    "fails_too_seldom": "The check failed in only {{ failed }} of {{ runs }} runs, too seldom to judge.",
    "fails_as_before": "{{ story }}: it fails as before.",
    "fails_but_moved": "{{ story }}, but its `{{ name }}` has changed. This may be one fault of several.",
    "fails_though_mended": "{{ story }}: it fails as before, and another fault may be the reason.",
    "fails_otherwise": (
        "{{ story }}: it fails in another way ({{ failure or 'no error is named' }}), "
        "and another fault may be the reason."
    ),
    "passes_once_fault_gone": "{{ story }} once the fault that a probe had proved was gone.",
    "cache_lifted": (
        "{{ story }}. The server reused 0 tokens of a repeated prompt before, and reuses {{ reused }} now."
    ),
    "context_lifted": (
        "{{ story }}. The server refused this prompt for its context before, "
        "and takes its {{ length }} tokens now."
    ),
    "length_lifted": (
        "{{ story }}. The reply stopped at the launch's limit of {{ length }} tokens before, "
        "and goes on past it now."
    ),
    "control_failed": (
        "{{ story }}. A restart alone is not the cure, since a fresh start that lacked this fix failed too."
    ),
    "crashes_too_seldom": "{{ story }}, but it crashes too seldom to judge.",
    "some_starts_pass": "{{ story }}, but some starts pass without the change.",
    "figure_varies": "{{ story }}, but its figure varies as much between starts.",
    "cure_failed_later": _VARIES,
    "control_passed": "{{ story }}. " + _VARIES,
    "not_luck": "{{ story }}. Lucky starts do not explain it: " + _TALLY + ".",
    "may_be_luck": (
        "{{ story }} (" + _TALLY + "). Lucky starts could still explain that. Ruling them out takes "
        "{{ count(needed, 'restart') }} in all, and the limit is {{ most }} (--max-restarts)."
    ),
    # A start
    "no_generation": "The server still gives no generation.",
    "starts_with_remedy": "With the remedy the server starts and generates on its own port.",
    "starts_unexplained": (
        "With the remedy the server starts and generates on its own port, but no error named this cause."
    ),
    "starts_only_so": "The server starts and generates. With it, a fresh start fails.",
    # A sweep
    "best_of": "{% if tried == 1 %}Tried{% else %}Best of {{ tried }}:{% endif %} {{ label }}.",
    "unmeasured": "No figure was had for {{ labels | join(', ') }}, so that is not cleared.",
    # A search
    "tried_without": (
        "Tried without {{ labels | join(' and ') }}"
        "{% if others > 1 %}, and with the other {{ others }} in place{% endif %}."
    ),
    "not_alone": "It was not possible to remove it alone: those before it are out too.",
    "not_parted": "No trial could part these, so one of them may be enough: {{ some_of(labels) }}.",
    "went_without": "It went without these, so the cause may be one: {{ some_of(labels, 20) }}.",
    "list_cleared": (
        "{{ story }} with {{ suspects }} of {{ suspects }} removed. That clears them, and nothing else."
    ),
    "too_small_to_follow": "{{ story }} with all {{ suspects }} removed: too small a gain to follow.",
    "all_cleared": "No suspect is to blame: the symptom stays when they are taken away.",
    "some_cleared": "The symptom stays without the suspects that could be taken away.",
    "no_suspects": "The launch holds nothing that could be taken away, and a restart changes nothing.",
    "fails_otherwise_without": (
        "Without these the server fails in another way, so they are not cleared: {{ some_of(labels) }}."
    ),
    "unseen_not_cleared": (
        "This measure cannot see the {{ settings | join(' or ') | replace('_', ' ') }}, which is not cleared."
    ),
    "never_suspects": "A search never takes these away, so they are untested: {{ labels | join(', ') }}.",
    "named_and_left": "Its errors name these, which are yours to change: {{ labels | join(', ') }}.",
    "skipped_suspects": (
        "These could not be taken away, so they were skipped: {{ some_of(labels, 20) }}. {{ detail }}"
    ),
    **copies.SENTENCES,
    **builds.SENTENCES,
    **refusals.SENTENCES,
}
CLAIMS_OF_A_SEARCH = {
    a.SEARCH: "A flag, a variable, a local edit or a default feature causes the symptom.",
    a.STALE_STATE: "The running process had gone bad, and the same launch is fine when fresh.",
}
CLEARED_BY_A_SEARCH = "The search tried its change along with others, and the symptom stayed."

TEMPLATES = Environment(undefined=StrictUndefined)
TEMPLATES.globals.update(count=count, some_of=some_of, problem_words=problem_words, did_you_mean=did_you_mean)


def in_words(state: State, step: a.Step) -> a.Step:
    """A step of the method's, with its sentences."""
    match step:
        case a.Judge(verdict=verdict):
            return a.Judge(verdict=_verdict_in_words(state, verdict))
        case a.Conclude(why=a.Reason() as why):
            return step.model_copy(update={"words": sentence(state, why)})
        case a.Ask(about=a.Call(tool=a.COPIES)):
            return step.model_copy(update={"preview": copies.approval(state)})
        case a.Ask(about=a.Call(tool=a.KEEP_BUILD, args=args)):
            return step.model_copy(update={"preview": builds.keep_preview(args["builds"])})
        case a.Ask():
            return step.model_copy(update={"preview": search_question.preview(state, step)})
    return step


def sentence(state: State, reason: a.Reason) -> str:
    names = dict(reason.figures)
    if "trials" in names:
        assert state.goal is not None
        names["story"] = _story(state.goal, names["trials"])
    return _template(reason.code).render(names).strip()


@cache
def _template(code: str) -> Template:
    return TEMPLATES.from_string(SENTENCES[code])


def _verdict_in_words(state: State, verdict: a.Verdict) -> a.Verdict:
    assert state.experiment is not None
    design, worded = state.experiment.spec.design, verdict.model_copy(deep=True)
    worded.reason = " ".join(sentence(state, each) for each in verdict.why)
    worded.culprit = " and ".join(verdict.culprits) or None
    if verdict.tried:
        worded.table = [("as found", verdict.before)]
        worded.table += [(_trial_label(design, labels), value) for labels, value in verdict.tried]
    if design == "search" and worded.names and worded.names.claim is None:
        worded.names.claim = CLAIMS_OF_A_SEARCH.get(worded.names.id)
    worded.names = builds.with_its_finding(worded, state.experiment.spec.hypothesis)
    for finding in worded.also:
        finding.reason = CLEARED_BY_A_SEARCH
    return worded


def _trial_label(design: str, labels: list[str]) -> str:
    if design == "sweep":
        return labels[0]
    return f"without {some_of(labels, 3)}" if labels else "restarted as it was"


def _story(goal: a.Goal, trials: list[dict[str, Any]]) -> str:
    if trials[0]["runs"]:
        shares = [f"{each['passed']} of {count(each['runs'], 'run')}" for each in trials]
        return f"The check passed {', then '.join(shares)}"
    traits, name = goal.traits, metric_name(goal.metric)
    values = " → ".join(metric_value(goal.metric, each["value"]) for each in trials)
    if traits.is_speed and traits.higher_is_better:
        return f"Speed in {name} {values}"
    if traits.kind == "yes_no":
        return f"{name.capitalize()}: {values}"
    return f"{name.capitalize()} {values} {traits.unit}".rstrip()
