from typing import TYPE_CHECKING, Annotated, Any

import typer

from orchestrator.session.options import (
    BAD_INPUT,
    COULD_NOT_FINISH,
    SYMPTOM_REMAINS,
    Json,
    MethodOptions,
    RunOptions,
    TargetOptions,
    grouped,
)
from orchestrator_tools.errors import UserError

if TYPE_CHECKING:
    from orchestrator.session.session import Session


@grouped
def tool(
    target: TargetOptions,
    options: RunOptions,
    name: Annotated[str | None, typer.Argument(help="Leave it out to list the tools.")] = None,
    args: Annotated[str, typer.Option(metavar="JSON", help="The tool's arguments.")] = "{}",
    json: Json = False,
) -> None:
    """Run one tool through the graph: a change is approved, verified and can be undone."""
    if name is None:
        return _list_tools(json)
    arguments = _arguments(name, args)

    from orchestrator.session import labs, watching
    from orchestrator.session.asking import at_terminal
    from orchestrator.session.session import Session
    from orchestrator.session.target import resolve
    from orchestrator.transcript.events import Request, Requested
    from orchestrator_tools import registry

    with Session(labs.or_the_lab(resolve(target)), options) as session:
        with watching.watched(session, stderr=True) as view:
            reads = registry.probe_for(name, arguments) is not None
            session.begin("tool", "read_only" if reads else session.consent(at_terminal()), MethodOptions())
            session.journal.append(
                Requested(request=Request(id="tool", name=name, arguments=arguments, by_user=True))
            )
            watching.drive(session, view)
        watching.explain_trouble(session)
        raise typer.Exit(_show(session, json))


def _arguments(name: str, text: str) -> dict[str, Any]:
    import json

    from orchestrator_tools import registry

    try:
        arguments = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise UserError(f"""--args is not JSON: {error}. Write it like --args '{{"path": "~"}}'.""") from None
    if not isinstance(arguments, dict):
        raise UserError("""--args must be a JSON object, like --args '{"path": "~"}'.""")
    registry.parse(name, arguments)
    return arguments


def _list_tools(as_json: bool) -> None:
    from orchestrator.views import output, reference

    if as_json:
        output.print_json({"tools": reference.declarations()})
    else:
        reference.show(output.console())


def _show(session: "Session", as_json: bool) -> int:
    from orchestrator.planners.results import result_of
    from orchestrator.transcript.events import MAIN
    from orchestrator.views import output
    from orchestrator.views.results import as_text
    from orchestrator.views.server_state import status_words

    main = session.state.lanes[MAIN]
    result = result_of(main.exchanges["tool"].events)
    # A call that could neither load nor change the server has not looked at it.
    server = session.state.looked.server if session.state.looked else None
    if server:
        output.say(status_words(server))
    if as_json:
        body = {"result": result.value} if result.ok else {"error": result.error}
        body |= {"server": server.model_dump()} if server else {}
        output.print_json({"run": session.run, "ok": result.ok, **body})
    elif result.ok:
        print(as_text(result.value))
    else:
        output.fail(result.error)
    if not main.ended or (main.conclusion and main.conclusion.failure):
        return COULD_NOT_FINISH
    return 0 if result.ok else BAD_INPUT if result.needs_user else SYMPTOM_REMAINS
