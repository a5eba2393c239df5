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
    context: typer.Context,
    target: TargetOptions,
    options: RunOptions,
    name: Annotated[str | None, typer.Argument(help="Leave it out to list the tools.")] = None,
    words: Annotated[
        list[str] | None, typer.Argument(metavar="KEY=VALUE", help="The tool's arguments.")
    ] = None,
    args: Annotated[str, typer.Option(metavar="JSON", help="The same, as one object.")] = "{}",
    json: Json = False,
    help: Annotated[
        bool, typer.Option("-h", "--help", help="Show this, or after a NAME that tool's arguments.")
    ] = False,
) -> None:
    """Run one tool through the graph: a change is approved, verified and can be undone."""
    if help:
        return print(context.get_help() if name is None else _help(name))
    if name is None:
        return _list_tools(json)
    arguments = _arguments(name, args, words or [])

    from orchestrator.session import labs, watching
    from orchestrator.session.asking import at_terminal
    from orchestrator.session.session import Session
    from orchestrator.session.target import resolve
    from orchestrator.transcript.events import Request, Requested
    from orchestrator_tools import registry

    with Session(labs.or_the_lab(resolve(target)), options) as session:
        with watching.watched(session, stderr=True) as view:
            reads = registry.probe_for(name, arguments) and not registry.approval_for(name, arguments)
            session.begin("tool", "read_only" if reads else session.consent(at_terminal()), MethodOptions())
            session.journal.append(
                Requested(request=Request(id="tool", name=name, arguments=arguments, by_user=True))
            )
            watching.drive(session, view)
        watching.explain_trouble(session)
        raise typer.Exit(_show(session, json))


def _arguments(name: str, text: str, words: list[str]) -> dict[str, Any]:
    import json

    from orchestrator.session.typed_arguments import from_words
    from orchestrator_tools import registry

    try:
        arguments = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise UserError(f"""--args is not JSON: {error}. Write it like --args '{{"path": "~"}}'.""") from None
    if not isinstance(arguments, dict):
        raise UserError("""--args must be a JSON object, like --args '{"path": "~"}'.""")
    typed = from_words(words, registry.find(name).args)
    for key in typed.keys() & arguments.keys():
        raise UserError(f"{key} is given twice: as {key}=..., and in --args.")
    registry.parse(name, arguments | typed)
    return arguments | typed


def _help(name: str) -> str:
    from orchestrator.planners.functions import compact_schema
    from orchestrator_tools import registry
    from orchestrator_tools.contract import Probe

    found = registry.find(name)
    rows = _argument_rows(compact_schema(found.args), found.args.model_json_schema()["properties"])
    fields = found.result.model_fields if isinstance(found, Probe) else {}
    results = [(key, field.description or "") for key, field in fields.items()]
    return "\n".join(
        [
            f"Usage: orchestrator tool {name} [KEY=VALUE]... [OPTIONS]\n",
            f"  {found.description}\n",
            *(["Arguments:", *_aligned(rows)] if rows else ["It takes no arguments."]),
            *(["\nResult:", *_aligned(results)] if results else []),
            "\nAll but text is JSON. Repeat a list's key for each item, and write KEY.NAME=VALUE for one",
            "key of an object. `orchestrator tool -h` shows the options, such as --host.",
        ]
    )


def _aligned(rows: list[tuple[str, str]]) -> list[str]:
    width = max(len(name) for name, _ in rows)
    return [f"  {name:{width}}  {words}".rstrip() for name, words in rows]


def _argument_rows(
    schema: dict[str, Any], in_full: dict[str, Any], prefix: str = ""
) -> list[tuple[str, str]]:
    kinds = {"string": "TEXT", "integer": "N", "number": "NUMBER", "boolean": "true|false", "array": "LIST"}
    rows = []
    for key, field in schema.get("properties", {}).items():
        words = [field.get("description", "")]
        if key in schema.get("required", []):
            words.append("[required]")
        elif default := in_full.get(key, {}).get("default"):
            words += [] if isinstance(default, dict) else [f"[default: {default}]"]
        kind = kinds.get(field.get("type"), "JSON" if field.get("type") else "VALUE")
        rows.append((f"{prefix}{key}={kind}", " ".join(filter(None, words))))
        rows += _argument_rows(field, {}, f"{prefix}{key}.")
    return rows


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
    server = session.state.subject.looked.server if session.state.subject.looked else None
    if server:
        output.say(status_words(server))
    if as_json:
        body: dict[str, Any] = {"result": result.value} if result.ok else {"error": result.error}
        body |= {"server": server.model_dump()} if server else {}
        output.print_json({"run": session.run, "ok": result.ok, **body})
    elif result.ok:
        print(as_text(result.value))
    else:
        output.fail(result.error)
    if not main.ended or (main.conclusion and main.conclusion.failure):
        return COULD_NOT_FINISH
    return 0 if result.ok else BAD_INPUT if result.needs_user else SYMPTOM_REMAINS
