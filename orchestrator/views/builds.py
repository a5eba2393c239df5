"""What is said of other builds: the two questions, the finding, and each trial's name."""

from orchestrator.ledger.restart_edits import launch_edits, other_code
from orchestrator.ledger.state import State
from orchestrator.transcript import actions as a
from orchestrator.views.text import one_line
from orchestrator_tools.contract import Preview

SENTENCES = {
    "builds_parted": "The last good build is {{ last_good }}, and the first bad one is {{ first_bad }}.",
    "builds_not_parted": "These lie between them, and could not be judged: {{ some_of(labels) }}.",
    "build_skipped": "{{ label }} was skipped. {{ detail.partition('\\n')[0] }}",
    "build_fails_otherwise": (
        "{{ label }} was skipped, since it fails in another way ({{ failure or 'no error is named' }})."
    ),
    "no_build_usable": "No other build could be judged.",
    "no_build_is_good": "The symptom is the same on {{ some_of(labels) }}.",
    "builds_not_tried": "These were not tried: {{ some_of(labels, 20) }}.",
    "upgrade_kept": "The build that runs was tried with this undone: {{ labels | join(' and ') }}.",
    "changes_cleared": "On the build that runs, it does not help to undo {{ some_of(labels, 20) }}.",
    "changes_left": "These differ too, and are not cleared: {{ some_of(labels, 20) }}.",
    "changes_unread": "What differs between them could not be read.",
    "nothing_changed": "No default in their --help differs, and no package.",
    "went_back": "{{ story }} once the server was back on the last good build.",
    "way_back_failed": "{{ story }} on the last good build this time, so the server was not left on it.",
    "build_not_kept": "The server was not left on {{ labels | join(' and ') }}: {{ detail }}",
}
NEEDS_ITS_OWN_APPROVAL = "that takes an approval of its own, at the terminal or by --keep-build."


def search_preview(state: State, cost: str) -> Preview:
    assert state.experiment is not None
    builds = [each.label for each in reversed(state.experiment.spec.arms)]
    listed = state.case.facts.get(state.config(), {}).get("server_builds")
    found = (listed and listed.result) or {}
    warnings = [
        cost,
        "Meanwhile, clients meet those builds, and then this one with some of their defaults.",
        *found.get("warnings", []),
    ]
    if found.get("takes_overlays"):
        warnings.append("Older releases of the packages that differ are installed under the state folder.")
    if newer := found.get("newer"):
        warnings.append(f"These are listed after the one that runs, and are not tried: {', '.join(newer)}.")
    warnings.append("Your installation is not changed, and this does not approve staying on another build.")
    return Preview(
        summary="Find the build that broke it: restart the server several times, on some of these",
        diff="\n".join(f"- {build}" for build in builds),
        warnings=warnings,
    )


def keep_preview(builds: list[str]) -> Preview:
    return Preview(
        summary=f"Leave the server running on {' and '.join(builds)}",
        warnings=["That is not what you deployed. It stays so after this run, until you undo it."],
    )


def with_its_finding(verdict: a.Verdict, hypothesis: str) -> a.Finding | None:
    """The hypothesis, reworded to name the builds."""
    if (found := verdict.regression) is None:
        return verdict.names
    good, bad = named(found, found.last_good), named(found, found.first_bad)
    way_back = f"If nothing else cures it, go back to {found.last_good}."
    remedy = verdict.names.remedy if verdict.names else way_back
    return a.Finding(id=hypothesis, claim=f"It works on {good}, and broke with {bad}.", remedy=remedy)


def named(found: a.Regression, build: str) -> str:
    version = found.versions.get(build)
    return f"{build} ({version})" if version and not build.endswith(f"=={version}") else build


def trial_label(calls: list[a.Call]) -> str:
    flags = [name if value is True else f"{name} {value}" for _, name, value in launch_edits(calls)]
    is_a_build = any(call.args.get("build") for call in calls)
    return one_line(f"{'on' if is_a_build else 'with'} {' '.join([*other_code(calls), *flags])}", 80)


def regression_of(state: State) -> a.Regression | None:
    """Of the last case, whether or not the judge was sure of it."""
    known = state.case.hypotheses.get(a.REGRESSION)
    return known.verdict.regression if known and known.verdict else None
