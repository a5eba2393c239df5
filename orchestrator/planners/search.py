"""Plans a search, for a playbook or for whoever asks for one."""

from typing import Any

from orchestrator.ledger.restart_edits import edited_names, launch_edits
from orchestrator.ledger.state import State, launch_changes
from orchestrator.method.outcome import symptom_is_gone
from orchestrator.transcript import actions as a
from orchestrator_tools.contract import Metric
from orchestrator_tools.engines.intent import owners_intent
from orchestrator_tools.errors import ToolError
from orchestrator_tools.search import never
from orchestrator_tools.search.additions import server_additions
from orchestrator_tools.search.suspects import LAUNCH, ServerSuspects, Suspect, server_suspects

FACT, ADDITIONS = a.SUSPECTS, a.ADDITIONS
MOST_SAID = 2000


def suspects_fact(measure: str, traits: Metric, likeliest: list[str], earlier: Any = None) -> a.Fact:
    """It is read with the other facts, while the launch is still the one that the search starts from."""
    args = {
        "likeliest": likeliest,
        "earlier": earlier,
        "keep_speculation": traits.needs_speculation,
        "for_start": traits.is_start,
        "for_speed": traits.is_speed,
        "for_distance": traits.kind == "distance",
        "own_check": measure in (a.COMMAND_CHECK, a.REQUEST_CHECK),
    }
    return a.Fact(tool=server_suspects.name, args={name: value for name, value in args.items() if value})


def unread_suspects(state: State) -> a.Calls | None:
    if state.goal is None:
        return None
    if FACT in state.case.facts.get(state.config(), {}):
        return unread_additions(state)
    fact = suspects_fact(state.goal.measure.tool, state.goal.traits, [])
    return a.Calls(calls=[a.Call(tool=fact.tool, args=fact.args)], facts=[FACT])


def unread_additions(state: State) -> a.Calls | None:
    """They are read last, since the errors that name them are logged only once the symptom is measured."""
    known = state.case.facts.get(state.config(), {})
    may_add = FACT in known and (known[FACT].result or {}).get("may_add")
    if not may_add or ADDITIONS in known or state.baseline is None or symptom_is_gone(state):
        return None
    result = state.baseline.result or {}
    said = "\n".join(
        text for name in ("error", "evidence", "output") if isinstance(text := result.get(name), str)
    )
    call = a.Call(tool=server_additions.name, args={"said": said[-MOST_SAID:]} if said else {})
    return a.Calls(calls=[call], facts=[ADDITIONS])


def on_request(state: State, quick: bool) -> a.Experiment:
    """Until its suspects have been read it has none, which serves to ask for the groundwork."""
    if state.goal is None:
        raise ToolError("A search needs a symptom to go by. Give it a `measure`.")
    listed = state.case.facts.get(state.config(), {}).get(FACT)
    if listed and listed.error:
        raise ToolError(f"The suspects could not be listed: {listed.error.message}")
    if state.baseline and symptom_is_gone(state):
        raise ToolError("The symptom is not there, so there is nothing to search for.")
    return experiment(state, [], quick=quick) or a.Experiment(hypothesis=a.SEARCH, design="search", arms=[])


def experiment(state: State, untested: list[a.Experiment], *, quick: bool = False) -> a.Experiment | None:
    """`untested` are plain changes that nothing speaks for or against. None if the suspects are unknown."""
    listed = state.case.facts.get(state.config(), {}).get(FACT)
    if listed is None or listed.result is None:
        return None
    arms: list[a.Arm] = []
    verdicts = [each.verdict for each in state.case.hypotheses.values() if each.verdict]
    cleared = {label for verdict in verdicts if verdict.names is None for label in verdict.cleared}
    kept = edited_names(state.subject.kept_launch + launch_changes(state.copies.proved))
    for suspect in _with_additions(state, ServerSuspects.model_validate(listed.result).items):
        call = a.Call(tool=suspect.tool, args=suspect.args)
        is_our_own_fix = bool(kept & (edited_names([call]) | set(suspect.settings)))
        is_edited_by_us = suspect.kind == "local-edit" and _holds_our_edit(state, listed.seq, suspect.label)
        if suspect.label in cleared or is_our_own_fix or is_edited_by_us:
            continue
        arms.append(
            a.Arm(
                label=suspect.label,
                changes=[call],
                detail=suspect.diff,
                stage=suspect.stage,
                settings=suspect.settings,
                flags=suspect.flags,
                is_borrowed=suspect.is_borrowed,
                names=a.Finding(id=suspect.kind, claim=suspect.claim, remedy=suspect.remedy),
            )
        )
    return a.Experiment(
        hypothesis=a.SEARCH, design="search", arms=_guesses(untested, arms) + arms, quick=quick
    )


def _with_additions(state: State, suspects: list[Suspect]) -> list[Suspect]:
    listed = state.case.facts.get(state.config(), {}).get(ADDITIONS)
    if listed is None or listed.result is None:
        return suspects
    changes = [each.args for each in suspects]
    added = [each for each in ServerSuspects.model_validate(listed.result).items if each.args not in changes]
    return sorted([*added, *suspects], key=lambda each: each.stage)  # in its stage, what an error names leads


def _guesses(untested: list[a.Experiment], suspects: list[a.Arm]) -> list[a.Arm]:
    """Those that may share a trial and its one approval. The others are tested singly afterwards."""
    taken = edited_names([call for arm in suspects if arm.stage == LAUNCH for call in arm.changes])
    arms = []
    for each in untested:
        changes = each.arms[0].changes
        would_be_overridden = bool(taken & edited_names(changes))
        if would_be_overridden or not all(map(_only_tunes_the_launch, changes)):
            continue
        taken |= edited_names(changes)
        settings = [edit.name for edit in launch_edits(changes) if edit.kind == "setting"]
        names = a.Finding(id=each.hypothesis)
        arms.append(
            a.Arm(label=each.hypothesis, changes=changes, stage=LAUNCH, settings=settings, names=names)
        )
    return arms


def _only_tunes_the_launch(call: a.Call) -> bool:
    values = {}
    for kind, name, value in launch_edits([call]):
        values[f"--{name}" if kind == "setting" else name] = value
    is_guarded = any(
        never.is_off_limits(name, each) or never.grants_access(name) for name, each in values.items()
    )
    return call.tool == a.RESTART and not is_guarded and not owners_intent(values)


def _holds_our_edit(state: State, listed_at: int, file: str) -> bool:
    """Reverting it would take a fix along. And after a clean-up, the id that was listed no longer holds."""
    later = [change for change in state.edits() if change.step > listed_at and change.kept]
    ours = [*state.mended_files(), *(path for change in later for path in change.preview.touches)]
    return any(path.endswith(f"/{file}") for path in ours)
