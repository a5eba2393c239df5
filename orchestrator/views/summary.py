"""How a run came out, as one value for `--json`, the report, the terminal and the page."""

from pathlib import Path
from typing import Any

from pydantic import BaseModel, Field, InstanceOf

from orchestrator.doctor.findings import Report
from orchestrator.ledger import facts
from orchestrator.ledger.differences import changes_left, fix_is_kept
from orchestrator.ledger.entries import Change, Hypothesis
from orchestrator.ledger.fold import as_each_case_ended
from orchestrator.ledger.state import State
from orchestrator.method import baseline
from orchestrator.method.outcome import outcome, symptom_is_gone
from orchestrator.playbook.expressions import paths, sentence, truth
from orchestrator.transcript.actions import Regression, Status
from orchestrator.transcript.events import MAIN, Ended, Outcome
from orchestrator.views import builds, claims, copies, patches
from orchestrator.views.figures import count, figure
from orchestrator.views.fixes import Fix, fixes
from orchestrator.views.measures import recall_words
from orchestrator.views.reasons import claim_of, reason_of, standing_of
from orchestrator.views.server_state import server_status
from orchestrator.views.trials import Trials, trials_of_run
from orchestrator_tools.contract import ServerStatus

SINCE_PUT_BACK = "Only with a change that has since been put back."


class HypothesisSummary(BaseModel):
    id: str
    case: int  # its place in `cases`
    claim: str
    status: Status
    evidence: list[int]
    reason: str
    remedy: str
    cause: bool  # confirmed by the judge, or diagnosed by probes alone
    guess: bool  # it is named only because nothing else remains
    unproved: bool  # its fix works, and was not put back to check
    gone_along: bool  # it went with another fix, and was never tested alone
    untested: str | None
    kept: bool
    command: str | None
    culprit: str | None
    diff: str
    cleared: list[str]
    losses: list[str]
    table: list[tuple[str, float | None]]
    was_wanted: bool = Field(False, exclude=True)  # its experiment was begun, or refused
    standing: str = Field(exclude=True)  # its status in words
    worded_claim: str = Field(exclude=True)
    since_put_back: bool = Field(exclude=True)  # it was ruled out with a change that is no longer in force
    own_reason: str = Field(exclude=True)  # without the sentence that says so


class CaseSummary(BaseModel):
    title: str
    outcome: Outcome | None
    figure_passes: bool
    too_close_to_tell: bool
    is_doubted: bool = Field(False, exclude=True)  # the figure is healthy, and other evidence says otherwise
    has_no_yardstick: bool = Field(False, exclude=True)
    metric: str | None
    unit: str
    before: float | None
    after: float | None
    behind_the_check: dict[str, list[float | None]] = Field({}, exclude=True)  # as found, and as left
    before_tok_s: float | None
    after_tok_s: float | None
    workload: str | None
    notes: list[str]


class LeftChanged(BaseModel):
    id: str
    tool: str
    summary: str
    diff: str
    why: str
    stuck: bool  # putting it back failed
    patch: InstanceOf[patches.Patch] = Field(exclude=True)  # the diff, as `git apply` takes it


class Summary(CaseSummary):
    """The fields of a case are those of the run's last one."""

    run: str
    where: str
    lab: str | None
    finished: bool
    undone: bool
    changed_anything: bool
    words: str
    quoted: bool = False  # the words are a model's or an agent's
    restarts: int  # of the subject
    copies: int = 0
    rounds: int = 0
    seconds: float
    tokens: int
    command: str | None
    server: ServerStatus | None  # None: the run was not about a server
    lasting: str  # whether the launch in force outlives a restart
    own_file_diff: str
    ran_own_commands: bool = Field(False, exclude=True)  # the target's `start` and `stop`
    cases: list[CaseSummary]
    hypotheses: list[HypothesisSummary]
    left_changed: list[LeftChanged]
    not_loaded: list[str]
    builds: Regression | None = None
    checkup: Report | None = None  # of a run of `doctor`
    fixes: list[InstanceOf[Fix]] = Field(exclude=True)
    trials: list[InstanceOf[Trials]] = Field(exclude=True)
    folder: Path | None = Field(exclude=True)  # where the run is kept, if the report may say so

    def hypotheses_of(self, case: int) -> list[HypothesisSummary]:
        return [each for each in self.hypotheses if each.case == case]

    @property
    def ended_in_order(self) -> bool:
        return self.finished and not any(left.stuck for left in self.left_changed)


def summarize(state: State, folder: Path | None = None) -> Summary:
    """With the `folder` in which the run is kept, its undo command works from anywhere on this machine."""
    main, earlier = state.lanes[MAIN], as_each_case_ended(state)
    last = _case(state)
    last.notes = (
        claims.caveats(state, earlier, last.outcome) + _mismatches(state) + copies.notes(state) + last.notes
    )
    ended = [event.outcome for event in main.events if isinstance(event, Ended)]
    last.outcome = ended[-1] if main.ended else None
    cases = [*map(_case, earlier), last]
    has_server = state.subject.looked is not None or not main.ended
    start = state.subject.last_start if state.subject.launch else {}
    return Summary(
        **dict(last),
        run=state.started.run,
        where=state.started.where,
        lab=state.started.lab,
        finished=main.ended,
        undone=state.undoing,
        changed_anything=state.changed_anything,
        words=main.conclusion.words if main.conclusion else "",
        quoted=bool(main.conclusion and main.conclusion.words == claims.closing_words(state)),
        restarts=state.subject.restarts,
        copies=state.copies.started,
        rounds=state.copies.rounds,
        seconds=state.now - state.started.time,
        tokens=state.tokens,
        command=state.subject.command if state.subject.launch else None,
        server=server_status(state) if has_server else None,
        lasting=start.get("lasting") or "",
        own_file_diff=start.get("own_file_diff") or "",
        ran_own_commands=bool(state.started.target.get("start") and state.subject.restarts),
        cases=cases,
        builds=builds.regression_of(state),
        checkup=_checkup(state),
        hypotheses=[
            _hypothesis(state, hypothesis, number)
            for number, case in enumerate(state.cases)
            for hypothesis in case.hypotheses.values()
        ],
        fixes=fixes(state),
        trials=trials_of_run(state),
        folder=folder,
        left_changed=left_changed(state),
        not_loaded=sorted({path for change in state.stale_edits() for path in change.preview.touches}),
    )


def _case(state: State) -> CaseSummary:
    case, first = state.case, state.case.first
    last = None if state.subject.launch is None else state.baseline  # an unknown launch has no figure
    before, after = (trial.result or {} if trial else {} for trial in (first, last))
    return CaseSummary(
        title=case.title,
        outcome=outcome(state),
        figure_passes=symptom_is_gone(state),
        too_close_to_tell=baseline.is_too_close_to_tell(state),
        is_doubted=facts.is_healthy(state, last) and facts.is_doubted(state),
        has_no_yardstick=facts.has_no_yardstick(state),
        metric=case.metric,
        unit=case.goal.traits.unit if case.goal and not case.is_check else "",
        before=first.value if first else None,
        after=last.value if last else None,
        behind_the_check=_behind_the_check(state, before, after),
        before_tok_s=first.value if first and case.metric == "tok_s" else before.get("tok_s"),
        after_tok_s=last.value if last and case.metric == "tok_s" else after.get("tok_s"),
        workload=before.get("workload"),
        notes=_how_sure(state) + _notes(state),
    )


def _behind_the_check(
    state: State, before: dict[str, Any], after: dict[str, Any]
) -> dict[str, list[float | None]]:
    """The figures that a check reads, and the length of a reply that was cut off."""
    if state.goal is None or not state.case.is_check:
        return {}
    names = [*(path[0] for path in paths(state.goal.healthy_if)), "figure"]
    has_grown = (after.get("generated_tokens") or 0) > (before.get("generated_tokens") or 0)
    names += ["generated_tokens"] if before.get("finish_reason") == "length" and has_grown else []
    pairs = {name: [before.get(name), after.get(name)] for name in names}
    found = {name: pair for name, pair in pairs.items() if all(type(each) in (int, float) for each in pair)}
    only_if_moved = ("generated_tokens", "line")
    return {name: pair for name, pair in found.items() if name not in only_if_moved or pair[0] != pair[1]}


def _how_sure(state: State) -> list[str]:
    first = state.case.first
    if first is None or state.goal is None:
        return []
    if first.passes:
        how = f" ({first.failure})" if first.failure else ""
        failed = (
            f"failed {first.passes.count(False)}" if not all(first.passes) else f"passed {len(first.passes)}"
        )
        return [f"As found, the check {failed} of {count(len(first.passes), 'run')}{how}."]
    if words := recall_words(first.result or {}):
        return [f"As found, {words}"]
    if baseline.is_too_close_to_tell(state):
        low, high = map(figure, baseline.interval(first, state.goal.metric))
        return [
            f"The true figure lies between {low} and {high}, as does the threshold. Try at a quieter time."
        ]
    last = state.baseline
    if last and last.config == first.config and last.value != first.value and not symptom_is_gone(state):
        return ["Both figures are of the server with no change. They differ by start, or by the host's load."]
    return []


def _mismatches(state: State) -> list[str]:
    """Edits that are not, or not only, where the user would think."""
    lingering = state.subject.loaded - {change.call.key for change in state.read_at_start()}
    notes = []
    for change in state.changes.values():
        if change.status == "lost" and change.kept:
            notes.append(f"A restart lost this change, so it is not in force: {change.preview.summary}")
        elif change.status == "undone" and lingering and change.call.key in lingering:
            notes.append(f"Put back on disk, but loaded until the next start: {change.preview.summary}")
    return notes


def _notes(state: State) -> list[str]:
    case = state.case
    if case.goal is None or case.first is None:
        return []
    statuses = {hypothesis.id: hypothesis.status for hypothesis in case.hypotheses.values()}
    unsettled = [each for each in case.hypotheses.values() if each.status in ("suspected", "inconclusive")]
    closing: dict[str, Any] = {
        "now": facts.scope(state),
        "trials_as_found": [
            each.result for each in case.trials if each.result and each.config == case.first.config
        ],
        "compared": case.compared,
        "status": statuses,
        "unsettled": [each.id for each in unsettled if not each.gone_along],
        "outcome": outcome(state),
        "too_close_to_tell": baseline.is_too_close_to_tell(state),
    }
    names = facts.scope(state, case.first) | closing
    wanted = [note for note in case.goal.notes if note.when is None or truth(note.when, names)]
    return [words for note in wanted if (words := sentence(note.say, names))]


def _hypothesis(state: State, hypothesis: Hypothesis, case: int) -> HypothesisSummary:
    verdict, reason = hypothesis.verdict, reason_of(hypothesis)
    since_put_back = hypothesis.status == "ruled_out" and not set(hypothesis.config) <= set(state.config())
    return HypothesisSummary(
        id=hypothesis.id,
        case=case,
        claim=hypothesis.claim,
        status=hypothesis.status,
        evidence=hypothesis.evidence,
        reason=f"{SINCE_PUT_BACK} {reason}".strip() if since_put_back else reason,
        remedy=hypothesis.remedy,
        cause=hypothesis.is_cause,
        guess=hypothesis.diagnosed and hypothesis.by_elimination,
        unproved=bool(verdict and verdict.unproved),
        gone_along=hypothesis.gone_along,
        untested=hypothesis.untested,
        kept=fix_is_kept(state, hypothesis),
        command=hypothesis.command,
        culprit=verdict.culprit if verdict else None,
        diff=verdict.diff if verdict else "",
        cleared=verdict.cleared if verdict else [],
        losses=verdict.losses if verdict else [],
        table=verdict.table if verdict else [],
        was_wanted=bool(hypothesis.tested or hypothesis.untested),
        standing=standing_of(hypothesis),
        worded_claim=claim_of(hypothesis),
        since_put_back=since_put_back,
        own_reason=reason,
    )


def left_changed(state: State) -> list[LeftChanged]:
    left = changes_left(state)
    roots = patches.source_roots(state) if left else []
    return [
        LeftChanged(
            id=change.id,
            tool=change.call.tool,
            summary=change.preview.summary,
            diff=change.preview.diff,
            why=_why_left(state, change),
            stuck=change.status == "stuck" and change.preview.undoable,
            patch=patches.relative(change.preview.diff, roots),
        )
        for change in left
    ]


def _why_left(state: State, change: Change) -> str:
    if not change.preview.undoable:
        return "a shell command that declared no undo"
    if change.status == "stuck":
        return f"NOT PUT BACK: {change.check.detail if change.check else ''}"
    if change.status in ("applying", "failed", "undoing"):
        return "cut short, so its state is unknown"
    launch_is_kept = change.launch_after == state.subject.kept_launch[: len(change.launch_after)]
    is_kept = launch_is_kept if change.is_restart else change.kept
    is_provisional = change.trial is not None and state.provisional is not None
    if not is_kept or is_provisional:
        return "an experiment, not put back yet"
    if change.chore:
        return "a clean-up"
    return "asked for" if change.trial is None else "part of the fix"


def _checkup(state: State) -> Report | None:
    if state.started.mode != "doctor":
        return None
    from orchestrator.doctor.report import report  # it loads every tool, which no other replay needs

    return report(state)
