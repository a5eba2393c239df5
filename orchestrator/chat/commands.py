"""What a typed line means: a slash command, a shell command, a list of suspects, or words for the model."""

import json
import re
import shlex
from collections.abc import Callable
from typing import Any, NamedTuple

from pydantic import ValidationError

from orchestrator.chat import listings, suspects
from orchestrator.chat.turns import Turns
from orchestrator.chat.view import ChatView
from orchestrator.planners.functions import functions
from orchestrator.playbook import library, loader
from orchestrator.session import labs
from orchestrator.session.earlier import with_earlier
from orchestrator.session.typed_arguments import from_words
from orchestrator.views import report
from orchestrator.views.summary import left_changed
from orchestrator_tools import registry
from orchestrator_tools.contract import Args
from orchestrator_tools.errors import UserError, did_you_mean

SLASH = re.compile(r"/([\w?]*)(?:\s+(.*))?", re.DOTALL)  # a path has a second slash, and is just words
NO_MODEL = "No model is set (--model), but slash commands work: try /doctor, /run or /help."
KEYS = [
    ("!COMMAND", "run a command that only reads, on the host"),
    ("Ctrl-C", "stop the turn; the conversation goes on"),
    ("Alt-Enter", "start a new line"),
    ("paste", "suspects ranked in tiers become the ledger"),
]
MOST_AT_ONCE = 100  # hypotheses in one request


class Commands:
    def __init__(self, turns: Turns, view: ChatView) -> None:
        self._turns, self._view = turns, view
        self._session, self._state = turns.session, turns.session.state

    def take(self, line: str) -> None:
        """Raises UserError or ToolError for a line that cannot be acted on."""
        line = line.replace("\r\n", "\n").lstrip("\ufeff").rstrip()
        with self._session.journal.changed:
            if slash := SLASH.fullmatch(line.lstrip()):
                name = slash[1].lower() or "help"
                if name not in COMMANDS:
                    hint = did_you_mean(f"/{name}", [f"/{known}" for known in COMMANDS])
                    raise UserError(f"There is no command /{name}.{hint}")
                if slash[2] and not COMMANDS[name].takes:
                    raise UserError(f"/{name} takes nothing after it.")
                COMMANDS[name].act(self, slash[2] or "")
            elif line.lstrip().startswith("!"):
                self._shell(line.lstrip()[1:].strip())
            elif line:
                self._talk(line)

    def _talk(self, text: str) -> None:
        found = suspects.find(self._session.journal.redactor.redact(text))  # ids are made from its words
        items = suspects.entries(
            found, {each.id: each.claim for each in self._state.case.hypotheses.values()}
        )
        if not (items or self._state.model):
            raise UserError(NO_MODEL)
        for at in range(0, len(items), MOST_AT_ONCE):
            self._turns.request("hypotheses", {"items": items[at : at + MOST_AT_ONCE]})
        self._turns.say(text)

    def _shell(self, command: str) -> None:
        if not command:
            raise UserError("Put a command after the !, such as !nvidia-smi.")
        if registry.probe_for("ssh_exec", {"command": command}) is None:
            raise UserError(
                "That command is not known to only read, so it needs a check of its effect:\n"
                f"/tool ssh_exec command={shlex.quote(command)} verify='…' expect='…' undo='…'"
            )
        self._turns.request("ssh_exec", {"command": command})

    def doctor(self, _: str) -> None:
        self._turns.request("doctor", {})

    def run(self, rest: str) -> None:
        if not (words := [word for word in _split(rest) if word != "--var"]):
            raise UserError(f"Name a playbook, by its path or one of: {', '.join(library.available())}.")
        text, book = loader.read(words[0])
        variables = loader.bind(book, labs.offered(self._session.lab, book) | _assignments(words[1:]))
        variables = with_earlier(variables, self._session.options.transcripts, self._session.target)
        self._turns.request("run_playbook", {"name": book.name, "text": text, "vars": variables})

    def tool(self, rest: str) -> None:
        known = functions()
        if not rest:
            self._view.print(listings.table(([f.name, f.description], "") for f in known.values()))
            return
        name, *more = rest.split(maxsplit=1)
        if name not in known:
            raise UserError(f"There is no tool {name!r}.{did_you_mean(name, known)}")
        model = known[name].args
        arguments = _arguments("".join(more), model)
        try:
            model.model_validate(arguments)
        except ValidationError as error:
            raise UserError(f"Bad arguments for {name}: {registry.explain(error.errors(), model)}") from None
        self._turns.request(name, arguments)

    def hypotheses(self, _: str) -> None:
        self._view.print(listings.hypotheses(self._state))

    def tasks(self, _: str) -> None:
        self._view.print(listings.tasks(self._state))

    def changes(self, _: str) -> None:
        self._view.print(listings.changes(self._state))

    def cancel(self, task: str) -> None:
        running = [lane.id for lane in self._state.running_tasks("main")]
        if task and task not in running:
            raise UserError(f"No sub-task {task!r} is running.{did_you_mean(task, running)}")
        if not running:
            self._view.print("No sub-task is running.")
        for id in [task] if task else running:
            self._turns.request("cancel_task", {"task": id})

    def undo(self, change: str) -> None:
        left = [each.id for each in left_changed(self._state)]
        if change and change not in left:
            raise UserError(f"No change {change!r} is in force.{did_you_mean(change, left)}")
        chosen = [self._state.changes[id].preview for id in ([change] if change else left)]
        for preview in chosen:
            if not preview.undoable:
                self._view.print(f"This declared no undo, so it stays: {preview.summary}", "yellow")
        if any(preview.undoable for preview in chosen):
            self._turns.request("put_back", {"change": change or None})
        elif not chosen:
            self._view.print("Nothing is changed.")

    def report(self, _: str) -> None:
        report.show(self._view.console, listings.so_far(self._state))

    def help(self, _: str) -> None:
        rows = [(f"/{name} {command.takes}", command.does) for name, command in COMMANDS.items()]
        self._view.print(listings.table((list(row), "") for row in rows + KEYS))

    def quit(self, _: str) -> None:
        self._turns.leave()


class Command(NamedTuple):
    act: Callable[[Commands, str], None]
    takes: str
    does: str


COMMANDS = {
    "doctor": Command(Commands.doctor, "", "check the server, against what `chat --against` named"),
    "run": Command(Commands.run, "PLAYBOOK [NAME=VALUE]", "investigate by a playbook"),
    "tool": Command(Commands.tool, "[NAME [ARG=VALUE]]", "call a tool, or list them"),
    "hypotheses": Command(Commands.hypotheses, "", "show the ledger"),
    "tasks": Command(Commands.tasks, "", "show the sub-tasks"),
    "cancel": Command(Commands.cancel, "[TASK]", "stop one sub-task, or all"),
    "changes": Command(Commands.changes, "", "show what is changed on the host"),
    "undo": Command(Commands.undo, "[CHANGE]", "put back one change, or all"),
    "report": Command(Commands.report, "", "show the report so far"),
    "help": Command(Commands.help, "", "show the commands and keys"),
    "quit": Command(Commands.quit, "", "put experiments back and leave (Ctrl-D)"),
}


def _split(text: str) -> list[str]:
    words = shlex.shlex(text, posix=True)
    words.whitespace_split, words.commenters = True, ""
    words.escape = ""  # a backslash belongs to the pattern that it is in
    try:
        return list(words)
    except ValueError:
        raise UserError("A quotation mark is not closed.") from None


def _assignments(words: list[str]) -> dict[str, str]:
    for word in words:
        if "=" not in word:
            raise UserError(f"Write NAME=VALUE, in quotes if it has spaces: {word!r} has no `=`.")
    return loader.split_assignments(words)


def _arguments(text: str, model: type[Args]) -> Any:
    """One JSON object, or NAME=VALUE words."""
    if not text.startswith("{"):
        return from_words(_split(text), model)
    try:
        return json.loads(text)
    except (ValueError, RecursionError) as error:
        raise UserError(f"The arguments are not JSON: {error}.") from None
