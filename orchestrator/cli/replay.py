from pathlib import Path
from typing import Annotated

import typer
from typer import Option

from orchestrator.session.options import DEFAULT_TRANSCRIPTS, Json, RunName, Transcripts, Vars
from orchestrator_tools.errors import UserError

NARROWING = {"--hypothesis", "--changes", "--task"}
GOES_WITH: dict[str, set[str]] = {
    "--check": {"--playbook", "--var", "--json"},
    "--html": {"--json"},
    "--bug-report": set(),
    "--json": {"--check", "--playbook", "--var", "--html"},
    "--step": NARROWING,
    "--speed": NARROWING,
    "--follow": NARROWING,
}


def replay(
    run: RunName = "last",
    speed: Annotated[float | None, Option(metavar="N", help="Play it N times as fast as it ran.")] = None,
    step: Annotated[bool, Option("--step", help="Show one step for each key pressed.")] = False,
    follow: Annotated[bool, Option("--follow", help="Watch a run that is still going.")] = False,
    hypothesis: Annotated[str | None, Option(metavar="ID", help="Only its evidence and tests.")] = None,
    changes: Annotated[bool, Option("--changes", help="Only changes to the host, with diffs.")] = False,
    task: Annotated[str | None, Option(metavar="ID", help="Only this sub-task, or `main`.")] = None,
    html: Annotated[Path | None, Option(metavar="FILE", help="Write it as one web page.")] = None,
    bug_report: Annotated[
        Path | None, Option(metavar="FILE", help="Write Markdown for the engine's maintainers.")
    ] = None,
    check: Annotated[bool, Option("--check", help="Decide every step again, offline, and compare.")] = False,
    playbook: Annotated[str | None, Option(metavar="FILE", help="With --check: try this playbook.")] = None,
    var: Vars = None,
    transcripts: Transcripts = DEFAULT_TRANSCRIPTS,
    json: Json = False,
) -> None:
    """Review a run. It needs no host, model or network."""
    values: dict[str, object] = {"--check": check, "--playbook": playbook, "--var": var or None}
    values |= {"--html": html, "--json": json, "--step": step, "--speed": speed}
    values |= {"--follow": follow, "--hypothesis": hypothesis, "--changes": changes, "--task": task}
    values |= {"--bug-report": bug_report}
    _refuse_conflicts({name for name, value in values.items() if value is not None and value is not False})
    if speed is not None and not speed > 0:
        raise UserError(f"--speed must be above 0, not {speed:g}. For the run's own pace, use --speed 1.")

    from orchestrator.transcript.store import find_run

    folder = find_run(run, transcripts)
    if check:
        from orchestrator.session.recheck import check_run

        raise typer.Exit(check_run(folder, playbook, var or [], json))

    from orchestrator.views import player
    from orchestrator.views.retelling import Focus

    if bug_report:
        player.write_bug_report(folder, bug_report)
    elif html or json:
        player.export(folder, html, json)
    else:
        player.play(folder, Focus(hypothesis, task, changes), speed=speed, step=step, follow=follow)


def _refuse_conflicts(given: set[str]) -> None:
    if "--check" not in given and (stray := given & {"--playbook", "--var"}):
        raise UserError(f"{min(stray)} tries something else against the record, so it needs --check.")
    for name, allowed in GOES_WITH.items():
        if name in given and (others := given - allowed - {name}):
            raise UserError(f"{name} cannot be combined with {min(others)}. Leave one of them out.")
