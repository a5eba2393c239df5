"""`replay --check`. It decides by today's method, whichever version made the record."""

from pathlib import Path

from orchestrator.graph import rerun
from orchestrator.planners import dispatch
from orchestrator.playbook import library, loader
from orchestrator.session.release import made_by_another, this_version
from orchestrator.transcript import actions as a
from orchestrator.transcript import events as e
from orchestrator.transcript import store
from orchestrator.views import output
from orchestrator.views.summary import summarize
from orchestrator.views.text import printable
from orchestrator_tools.errors import UserError


def check_run(folder: Path, playbook: str | None, var: list[str], as_json: bool) -> int:
    reader = store.Reader(folder)
    record = reader.read()
    if reader.damage or not record or not isinstance(started := record[0], e.Started):
        raise UserError(
            f"{next(iter(reader.damage), f'{folder} has no beginning.')} Only a whole run can be checked."
        )
    if playbook is None and not var:
        with library.as_recorded(_playbooks_of(record)):
            result = rerun.same_run(record, dispatch.plan)
    else:
        result = rerun.with_playbook(record, _edited(started, playbook, var), dispatch.plan)
    problems = [words for words in (result.difference, result.unanswered) if words]
    summary = summarize(result.state)
    another = made_by_another(record)
    if as_json:
        found = {"difference": result.difference, "unanswered": result.unanswered, "outcome": summary.outcome}
        versions = {
            "recorded_by": started.version,
            "checked_by": this_version(),
            "another_version": bool(another),
        }
        output.print_json({"run": started.run, "ok": not problems, **found, **versions})
    elif problems:
        lines = [*problems, f"It would end {summary.outcome}."] if summary.finished else list(problems)
        if another:
            lines.append(
                f"{another}, and the check uses today's method. "
                "So a difference may come from a change in the method, with nothing wrong in the record."
            )
        print(printable("\n".join(lines)))
    else:
        decisions = sum(isinstance(event, e.Decided) for event in result.state.events.values())
        print(printable(f"Run {started.run} decides the same at each of its {decisions} decisions."))
        if another:
            print(printable(f"{another}, and the check uses today's method."))
    return 1 if problems else 0


def _playbooks_of(record: list[e.Event]) -> dict[str, str]:
    steps = [event.step for event in record if isinstance(event, e.Decided)]
    tasks = [step.task for step in steps if isinstance(step, a.Spawn)]
    return {task.title[:200]: task.playbook for task in tasks if task.playbook}


def _edited(started: e.Started, playbook: str | None, var: list[str]) -> e.Started:
    if started.playbook is None:
        raise UserError(
            "That run followed no playbook, so there is none to edit. Leave out --playbook and --var."
        )
    text, book = loader.read(playbook) if playbook else (started.playbook, loader.parse(started.playbook))
    defaults = loader.bind(loader.parse(started.playbook), {})
    given_then = {k: v for k, v in started.vars.items() if k in book.vars and v != defaults.get(k)}
    given_now = loader.split_assignments(var)
    bound = loader.bind(book, given_now)
    variables = bound | given_then | {name: bound[name] for name in given_now}
    return started.model_copy(update={"playbook": text, "vars": variables, "model": None})
