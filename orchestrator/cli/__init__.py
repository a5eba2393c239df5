"""The command line. Each command imports its heavy libraries only once it runs, so `--help` is quick."""

import atexit
import gc
import sys
from typing import Annotated

import typer

from orchestrator.cli import chat, check, doctor, explain, lab, learn, mcp, replay, resume, run, runs, tool
from orchestrator.cli.repeats import EachOptionOnce
from orchestrator.session.options import BAD_INPUT, COULD_NOT_FINISH
from orchestrator_tools.errors import CannotContinueError, ToolError, UserError

app = typer.Typer(
    help="Find and fix faults in SGLang, vLLM and llama-server, with every change verified and undoable.",
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)
for command in (
    doctor.doctor,
    run.run,
    explain.explain,
    chat.chat,
    mcp.mcp,
    tool.tool,
    check.check,
    learn.learn,
    replay.replay,
    runs.runs,
    resume.resume,
    resume.undo,
):
    app.command()(command)
app.add_typer(lab.app, name="lab")
for registered in (*app.registered_commands, *lab.app.registered_commands):
    registered.cls = run.WithVariablesInItsHelp if registered.callback is run.run else EachOptionOnce


def _print_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print(version("debug-orchestrator"))
        raise typer.Exit


@app.callback()
def _common(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Show the version.")
    ] = False,
) -> None:
    pass


def main() -> None:
    # Imports make over 100,000 lasting objects. Sweeping them costs about a fifth of a short command.
    gc.set_threshold(50_000)
    atexit.register(gc.freeze)
    if hasattr(sys.stdout, "reconfigure"):
        sys.stdout.reconfigure(errors="backslashreplace")  # an ASCII locale must not end a command
    try:
        app(prog_name="orchestrator")
    except (UserError, ToolError) as error:
        from orchestrator.views.output import fail

        fail(str(error), as_json="--json" in sys.argv)
        sys.exit(COULD_NOT_FINISH if isinstance(error, CannotContinueError) else BAD_INPUT)
