"""History and completion."""

import os
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path

from prompt_toolkit.completion import CompleteEvent, Completer, Completion
from prompt_toolkit.document import Document
from prompt_toolkit.history import FileHistory

from orchestrator.chat.commands import COMMANDS
from orchestrator.planners.functions import compact_schema, functions
from orchestrator.playbook import library, loader
from orchestrator.session.session import Session
from orchestrator.transcript.redaction import Redactor
from orchestrator.views.summary import left_changed
from orchestrator.views.text import one_line, printable
from orchestrator_tools.errors import UserError


class PrivateHistory(FileHistory):
    """Owner-only, with secrets masked. A home that cannot be written to only loses the history."""

    def __init__(self, redactor: Redactor) -> None:
        state = Path(os.environ.get("XDG_STATE_HOME") or "~/.local/state").expanduser()
        self._path, self._redactor = state / "orchestrator" / "chat_history", redactor
        super().__init__(self._path)

    def load_history_strings(self) -> Iterable[str]:
        try:
            return super().load_history_strings()
        except OSError:
            return []

    def store_string(self, string: str) -> None:
        with suppress(OSError):
            self._path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            self._path.touch(mode=0o600)
            self._path.chmod(0o600)
            super().store_string(self._redactor.redact(string))


class SlashCompleter(Completer):
    def __init__(self, session: Session) -> None:
        self._session = session

    def get_completions(self, document: Document, complete_event: CompleteEvent) -> Iterator[Completion]:
        *before, word = document.text_before_cursor.split(" ")
        if document.text.startswith("/"):
            for choice, meaning in self._choices([each for each in before if each]).items():
                if choice.startswith(word) and choice != word:
                    yield Completion(choice, -len(word), display_meta=printable(one_line(meaning, 50)))

    def _choices(self, before: list[str]) -> dict[str, str]:
        match before:
            case []:
                return {f"/{name}": command.does for name, command in COMMANDS.items()}
            case ["/run"]:
                return dict.fromkeys(library.available(), "")
            case ["/run", name, *_] if name in library.available():
                with suppress(UserError):
                    return {f"{variable}=": "" for variable in _variables_of(name)}
            case ["/tool"]:
                return {name: function.description for name, function in functions().items()}
            case ["/tool", name, *rest] if name in functions() and not "".join(rest).startswith("{"):
                fields = compact_schema(functions()[name].args).get("properties", {})
                return {f"{key}=": field.get("description", "") for key, field in fields.items()}
            case ["/undo"]:
                with self._session.journal.changed:
                    return {left.id: left.summary for left in left_changed(self._session.state)}
            case ["/cancel"]:
                with self._session.journal.changed:
                    running = self._session.state.running_tasks("main")
                return {lane.id: lane.task.title for lane in running if lane.task}
        return {}


@cache  # this is asked at every keystroke
def _variables_of(playbook: str) -> list[str]:
    return list(loader.read(playbook)[1].vars)
