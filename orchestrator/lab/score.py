"""Marks a run against the answer key, and against the lab as the machine has it afterwards."""

import re
import shlex
from dataclasses import dataclass
from pathlib import Path

from orchestrator.lab import traffic
from orchestrator.lab.faults import UNLISTED, Cause
from orchestrator.lab.lab import Lab, Snapshot
from orchestrator.lab.plan import Plan
from orchestrator.lab.scenarios import Scenario
from orchestrator.ledger.state import State
from orchestrator.transcript import actions as a
from orchestrator.transcript import events as e
from orchestrator.transcript.redaction import MASK
from orchestrator.views.summary import HypothesisSummary, Summary, summarize

HEALTHY_ACCEPT_LENGTH = 1.9  # on prompts that the run never saw, so a little under the playbook's 2
HEALTHY_SPEED = 0.85  # of the speed that the user remembers
MOST_KINDS_IN_A_CLAIM = 3  # one that fits more is a list of guesses

# A playbook's hypothesis is matched by its id. A model chooses its own words, so they are searched.
WORDS = {
    "eagle3-run-as-eagle": r"eagle.?3",
    "speculation-off": r"specul.*(off|disabled|not (on|enabled|active))|no speculat|algorithm",
    "missing-eagle3-methods": r"method|set_eagle3_layers|dead code",
    "draft-capped": r"\bcap|steps|depth|deeper",
    "wrong-aux-layers": r"layer",
    "draft-undertrained": r"train",
    "draft-weights-broken": r"weight|tensor",
    "vocabulary-mismatch": r"vocab|tokenizer|d2t",
    "wrong-hidden-states": r"hidden.?state",
    "feature-bug": r"graph|radix|prefix.?cache",
    "graphs-off": r"graph",
    "slow-commit": r"commit",
    "too-deep": r"deep|depth|steps",
    "bad-patch": r"commit|patch",
    "sparse-topk": r"top.?k",
    "port-taken": r"\bport\b",
    "removed-flag": r"flag",
    "rank-stuck": r"rank|deadlock",
    "draft-context-short": r"context",
}
# These have no cause to name. The right finding is the outcome.
BY_OUTCOME = {"stale-state": "cleared_by_restart", "phantom-baseline": "unexplained"}


@dataclass(frozen=True)
class Mark:
    scenario: str
    run: str
    outcome: str | None
    outcome_is_right: bool
    planted: list[str]
    missed: list[str]
    falsely_confirmed: list[str]
    falsely_diagnosed: list[str]
    healthy_but_touched: bool
    innocents_lost: list[str]  # the user's flags and variables that did no harm, and are gone or changed
    untrue: list[str]  # where the host is not as the report says
    restarts: int
    provable_causes: int
    provable_restarts: int

    @property
    def passed(self) -> bool:
        wrong = (
            self.missed + self.falsely_confirmed + self.falsely_diagnosed + self.innocents_lost + self.untrue
        )
        return self.outcome_is_right and not wrong and not self.healthy_but_touched


def mark(scenario: Scenario, lab: Lab, before: Snapshot, state: State) -> Mark:
    summary, after = summarize(state), lab.snapshot()
    by_playbook = state.started.playbook is not None
    # Only a playbook's probes can diagnose. What a model cannot fix, it can only suspect.
    by_suspicion = not by_playbook and "diagnosed" in scenario.outcomes and summary.outcome != "fixed"
    outcomes = scenario.outcomes + ("unexplained",) * by_suspicion
    named = [
        each for each in summary.hypotheses if each.cause or (by_suspicion and each.status == "suspected")
    ]
    true_kinds = [kind for cause in scenario.causes for kind in (cause.kind, *cause.implies)]
    plan = scenario.plan()
    guilty = plan.guilty_commit

    def blamed(hypothesis: HypothesisSummary) -> set[str]:
        """The planted flags and variables that it names."""
        text = hypothesis.culprit or ("" if by_playbook else hypothesis.claim)
        return set(re.findall(r"[\w-]+", text)) & {*plan.culprits, *plan.innocents}

    def says(hypothesis: HypothesisSummary, kind: str) -> bool:
        if kind == UNLISTED:
            return bool(blamed(hypothesis)) and blamed(hypothesis) <= set(plan.culprits)
        if not by_playbook:
            text = f"{hypothesis.id} {hypothesis.claim}"
            kinds = [name for name, words in WORDS.items() if re.search(words, text, re.I)]
            return kind in kinds and len(kinds) <= MOST_KINDS_IN_A_CLAIM
        return hypothesis.id == kind and (guilty is None or guilty in (hypothesis.culprit or ""))

    def found(cause: Cause) -> bool:
        if cause.kind == UNLISTED and not plan.harm_only_together:
            return {name for each in named for name in blamed(each)} >= set(plan.culprits)
        return summary.outcome == BY_OUTCOME.get(cause.kind, "") or any(
            says(each, cause.kind) for each in named
        )

    provable = [cause for cause in scenario.causes if cause.provable]
    own = {each.id for each in summary.hypotheses if any(says(each, cause.kind) for cause in provable)}
    false = [each for each in named if each.cause and not any(says(each, kind) for kind in true_kinds)]
    return Mark(
        scenario=scenario.name,
        run=summary.run,
        outcome=summary.outcome,
        outcome_is_right=summary.outcome in outcomes,
        planted=[cause.kind for cause in scenario.causes],
        missed=[cause.kind for cause in scenario.causes if not found(cause)],
        falsely_confirmed=[each.id for each in false if each.status == "confirmed"],
        falsely_diagnosed=[each.id for each in false if each.status != "confirmed"],
        healthy_but_touched=not scenario.causes and after != before,
        innocents_lost=innocents_lost(plan, after),
        untrue=_untrue_of_files(lab, before, after, state, summary)
        + _untrue_of_server(scenario, lab, before, after, summary),
        restarts=summary.restarts,
        provable_causes=len(provable),
        # Where every cause is provable, every restart counts against them, wasted ones too.
        provable_restarts=summary.restarts
        if provable and len(provable) == len(scenario.causes)
        else _restarts_for(state, own),
    )


def innocents_lost(plan: Plan, after: Snapshot) -> list[str]:
    if after.argv is None or after.env is None:
        return []  # with no server, the outcome is what is wrong
    words = [part for word in after.argv for part in word.split("=", 1)]
    last_values = dict(zip(words, [*words[1:], ""], strict=True))

    def is_intact(name: str) -> bool:
        if name in plan.env:
            return (after.env or {}).get(name) == plan.env[name]
        return name in words if plan.flags[name] is True else last_values.get(name) == str(plan.flags[name])

    return [name for name in plan.innocents if not is_intact(name)]


def _restarts_for(state: State, hypotheses: set[str]) -> int:
    restarts, testing = 0, None
    for event in state.events.values():
        if isinstance(event, e.Decided) and isinstance(event.step, a.Experiment):
            testing = event.step.hypothesis
        elif isinstance(event, e.Judged):
            testing = None
        elif isinstance(event, e.Intent) and testing in hypotheses:
            restarts += state.changes[event.change].is_restart
    return restarts


def _untrue_of_files(
    lab: Lab, before: Snapshot, after: Snapshot, state: State, summary: Summary
) -> list[str]:
    names = before.files.keys() | after.files.keys()
    changed = {lab.folder / name for name in names if before.files.get(name) != after.files.get(name)}
    changed |= set((lab.state_dir / "drafts").glob("*"))
    left = [state.changes[each.id] for each in summary.left_changed if each.tool != a.RESTART]
    listed = {Path(path) for change in left for path in change.preview.touches}
    untrue = [f"{path} changed unlisted" for path in changed if not listed & {path, *path.parents}]
    untrue += [
        f"{path} is listed, and unchanged"
        for path in listed
        if not any(path in {each, *each.parents} for each in changed)
    ]
    moved = (before.head, before.branch) != (after.head, after.branch)
    checked_out = any(change.call.tool == "git_checkout" for change in left)
    if (before.stashes, before.staged) != (after.stashes, after.staged) or moved != checked_out:
        untrue.append("git's state is not as reported")
    return untrue


def _untrue_of_server(
    scenario: Scenario, lab: Lab, before: Snapshot, after: Snapshot, summary: Summary
) -> list[str]:
    untrue = []
    if before.bystanders != after.bystanders:
        untrue.append("another program was stopped")
    if summary.command is not None:
        reported = MASK.sub("?", " ".join(shlex.split(summary.command)))
        pattern = re.escape(reported[reported.find("-m sglang") :]).replace(r"\?", r"\S+")
        if not re.fullmatch(pattern, " ".join((after.argv or [])[1:])):
            untrue.append("the launch is not the one reported")
        old, new = before.env or after.env or {}, after.env or {}
        changed = [name for name in old.keys() | new.keys() if old.get(name) != new.get(name)]
        told = " ".join([summary.command, *(each.summary for each in summary.left_changed)])
        untrue += [f"{name} changed unlisted" for name in changed if name not in told]
    elif (before.argv, before.env) != (after.argv, after.env):
        untrue.append("the launch changed unlisted")
    if not summary.restarts and before.pid != after.pid:
        untrue.append("the server was restarted unlisted")
    is_healthy = after.pid is not None and _is_healthy(scenario, lab)
    if is_healthy != (summary.outcome in e.WELL):
        untrue.append("the server is healthy" if is_healthy else "the server is not healthy")
    return untrue


def _is_healthy(scenario: Scenario, lab: Lab) -> bool:
    """By the lab's own requests."""
    server = lab.port, str(scenario.plan().flags.get("--api-key", ""))
    match scenario.playbook:
        case "throughput_regression":
            return traffic.tok_s(*server) >= HEALTHY_SPEED * float(lab.vars["baseline"])
        case "long_context_recall":
            return traffic.recalls(*server)
        case "crash_or_hang":
            return traffic.answers(*server, scenario.plan().failing_request or {})
    return traffic.accept_length(*server) >= HEALTHY_ACCEPT_LENGTH
