"""A run's fix as steps to paste, whether it was left in force or put back."""

import json
import shlex
from dataclasses import dataclass, field
from typing import NamedTuple

from orchestrator.ledger.differences import fix_is_kept
from orchestrator.ledger.entries import Change, Hypothesis
from orchestrator.ledger.restart_edits import launch_edits, other_code
from orchestrator.ledger.state import State
from orchestrator.transcript.actions import REGRESSION
from orchestrator.views import launches, patches
from orchestrator.views.measures import measured_words
from orchestrator.views.trials import calls_of
from orchestrator_tools.values.typed_launch import TypedLaunch

# model_copy's diff is against the config in this layout, whatever the original's.
REFORMAT = "python3 -c 'import json, sys; print(json.dumps(json.load(sys.stdin), indent=2))'"


class Edit(NamedTuple):
    change: str
    title: str
    language: str
    text: str


@dataclass
class Fix:
    in_force: bool
    causes: list[str]
    edits: list[Edit]
    launch: TypedLaunch | None  # None: the launch stays as it is
    launch_before: TypedLaunch | None
    flags: list[launches.Difference]
    unset: list[str]  # the variables that it takes away
    result: str  # the figure that was measured with it, where it is not in force
    other_code: list[str] = field(default_factory=list)  # the builds and releases that it runs


def fixes(state: State) -> list[Fix]:
    """The one in force comes first. Each is whole: it holds the earlier fixes that it was tested on."""
    mended = [
        each
        for case in state.cases
        for each in case.hypotheses.values()
        if any(call.args for call in each.fix)
    ]
    kept = [each for each in mended if fix_is_kept(state, each)]
    put_back = [each for each in mended if each not in kept and each.fix_works]
    if any(each.verdict and each.verdict.cures for each in mended):  # then no older build is needed
        put_back = [each for each in put_back if not _is_an_older_build(each)]
    as_found = launches.launch_as_found(state)
    running = launches.launch_started(state, state.subject.command) if state.subject.launch else None

    found = []
    edits = _edits(state, {call.key for each in kept for call in each.fix})
    if running or edits:
        flags, unset = _launch_changes(state, as_found, running, set(state.config_in_force()))
        found.append(Fix(True, [each.id for each in kept], edits, running, as_found, flags, unset, ""))
    for last in put_back:
        if any(_keys(last) < _keys(other) for other in put_back):
            continue
        causes = [each.id for each in put_back if {call.key for call in each.fix if call.args} <= _keys(last)]
        lacking = _keys(last) - set(state.config_in_force())
        before, launch = running or as_found, launches.launch_started(state, last.command)
        if as_found is None or launch == before:
            launch = None
        flags, unset = _launch_changes(state, before, launch, lacking)
        edits = _edits(state, lacking)
        found.append(
            Fix(
                False, causes, edits, launch, before, flags, unset, _result(state, last), other_code(last.fix)
            )
        )
    return found


def _is_an_older_build(hypothesis: Hypothesis) -> bool:
    return hypothesis.id == REGRESSION and any(call.args.get("build") for call in hypothesis.fix)


def _launch_changes(
    state: State, before: TypedLaunch | None, after: TypedLaunch | None, keys: set[str]
) -> tuple[list[launches.Difference], list[str]]:
    if not (before and after):
        return [], []
    unlisted = launches.unlisted_variables(state)
    edits = launch_edits(calls_of(state, keys))
    removed = [edit.name for edit in edits if edit.kind == "variable" and edit.value is None]
    unset = [name for name in removed if not launches.has_variable(after, name)]
    flags = [
        each
        for each in launches.differences(before, after)
        if each.before or each.after not in unlisted.values()
    ]
    flags += [launches.Difference(name, unlisted[name], None) for name in unset if name in unlisted]
    return list(dict.fromkeys(flags)), unset


def _result(state: State, hypothesis: Hypothesis) -> str:
    case = next(case for case in reversed(state.cases) if case.hypotheses.get(hypothesis.id) is hypothesis)
    after = hypothesis.verdict.after if hypothesis.verdict else None
    if after is None or not case.metric:
        return ""
    return measured_words({case.metric: after}, case.metric)


def _keys(hypothesis: Hypothesis) -> set[str]:
    """All that was in force when its fix was tested."""
    return {*hypothesis.config, *(call.key for call in hypothesis.fix if call.args)}


def _edits(state: State, keys: set[str]) -> list[Edit]:
    made = [
        change
        for change in [*state.copies.changes, *state.changes.values()]
        if change.step and not change.is_restart
    ]
    wanted = list({change.call.key: change for change in made if change.call.key in keys}.values())
    # A diff of a file that had been cleaned up applies only after that clean-up.
    for chore in (change for change in made if change.chore and change.status == "undone"):
        later = [change for change in made[made.index(chore) :] if change in wanted]
        if any(set(change.preview.touches) & set(chore.preview.touches) for change in later):
            wanted.append(chore)
    roots = patches.source_roots(state) if wanted else []
    return [_edit(state, change, roots) for change in made if change in wanted]


def _edit(state: State, change: Change, roots: list[str]) -> Edit:
    call, preview = change.call, change.preview
    patch = patches.relative(preview.diff, [] if call.tool == "model_copy" else roots)
    if call.tool == "ssh_exec":
        return Edit(change.id, preview.summary, "sh", str(call.args.get("command")))
    if patch.root is None or preview.diff_is_cut:
        return Edit(change.id, preview.summary, "sh", _by_tool(state, change))
    lead = _linked_copy(change) if call.tool == "model_copy" else ""
    return Edit(change.id, preview.summary, "diff", lead + patch.command)


def _linked_copy(change: Change) -> str:
    """Each step waits for the last, so that nothing is ever written through a link to the original."""
    source, to = shlex.quote(change.preview.copied_from), shlex.quote(str(change.call.args.get("to")))
    steps = [
        f"mkdir -p {to}",
        f"ln -sf {source}/* {to}",
        f"rm {to}/config.json",
        f"{REFORMAT} < {source}/config.json > {to}/config.json",
    ]
    return "".join(f"{step} &&\n" for step in steps)


def _by_tool(state: State, change: Change) -> str:
    """For a change that no diff can carry, such as a checkout or a copy of a GGUF file."""
    target = state.started.target
    words = ["orchestrator", "tool", change.call.tool, "--args", json.dumps(change.call.args)]
    if target.get("lab"):
        return shlex.join([*words, "--lab", str(target["lab"])])
    for name in ("host", "port", "ssh_config", "exec_prefix", "python", "unit", "container", "kube"):
        if target.get(name):
            words += [f"--{name.replace('_', '-')}", str(target[name])]
    return shlex.join(words if target.get("host") else [*words, "--local"])
