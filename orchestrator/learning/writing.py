"""Puts a learned playbook together, and checks it."""

import re
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from orchestrator.learning import hypotheses, portable, symptoms
from orchestrator.learning.causes import Cause, Symptom
from orchestrator.ledger.state import State
from orchestrator.playbook import loader
from orchestrator.transcript.redaction import Redactor
from orchestrator_tools.errors import UserError

_WORDS_OF_THE_USER = {
    "prompts": "your prompts",
    "request": "your request, with its prompt",
    "check": "your command",
}
_RUNS_COMMANDS = ("ssh_exec", "command_check")


@dataclass(frozen=True)
class Learned:
    name: str
    text: str
    hypotheses: list[str]
    notices: list[str]  # what to know before it is shared or run


def playbook(symptom: Symptom, state: State, name: str | None) -> Learned:
    values = portable.Values()
    head = symptoms.head(symptom, values)
    taken = {each.id for each in loader.read(head.parent)[1].hypotheses} if head.parent else set()
    entries = []
    for cause in symptom.causes:
        id = _new_id(cause, taken)
        entries.append(hypotheses.entry(cause, id, values, state))
    ids = [entry["id"] for entry in entries]
    name = name or ids[0].replace("-", "_")

    variables, notices = _variables(head.vars)
    notices += [f"Give --var {each}=VALUE. {about['help']}" for each, about in values.variables.items()]
    data = {
        "name": name,
        "description": f"Learned from run {portable.prose(state.started.run)}. {entries[0]['claim']}",
        "extends": head.parent,
        "vars": variables | values.variables,
        **head.sections,
        "hypotheses": entries,
    }
    notices += _literal_words(head.sections, entries)
    text = loader.as_yaml({key: value for key, value in data.items() if value})
    _check(text, name)
    return Learned(name, text, ids, notices)


def _new_id(cause: Cause, taken: set[str]) -> str:
    """Never that of an inherited hypothesis, which it would replace, or one that the search gives out."""
    name = re.split("[ =]", cause.culprits[0])[0] if cause.culprits else cause.hypothesis.id
    base = "learned-" + re.sub(r"[\W_]+", "-", portable.prose(name).lower()).strip("-").removeprefix(
        "learned-"
    )
    id = next(
        each for each in [base, *(f"{base}-{n}" for n in range(2, len(taken) + 3))] if each not in taken
    )
    taken.add(id)
    return id


def _variables(given: dict[str, Any]) -> tuple[dict[str, Any], list[str]]:
    variables: dict[str, Any] = {}
    notices = []
    for name, value in given.items():
        if isinstance(value, dict) and isinstance(value.get("body"), dict):  # each server names its own model
            value = value | {"body": {key: item for key, item in value["body"].items() if key != "model"}}
        if why := portable.obstacle(value):
            variables[name] = {"help": f"Not stored, since it held {why}."}
            notices.append(f"`{name}` held {why}, so it is not stored. Give it with --var {name}=...")
            continue
        variables[name] = {"default": value} if isinstance(value, dict) else value
        if isinstance(value, str):
            variables[name] = {"default": value, "type": "text"}
        if value is not None and name in _WORDS_OF_THE_USER:
            notices.append(
                f"It stores {_WORDS_OF_THE_USER[name]}, under `vars.{name}`. Read that before you share it."
            )
    return variables, notices


def _literal_words(sections: dict[str, Any], entries: list[dict[str, Any]]) -> list[str]:
    measure = sections.get("symptom", {}).get("measure", {})
    steps = {"the measure": [measure]} | {entry["id"]: entry["experiment"] for entry in entries}
    notices = []
    for where, listed in steps.items():
        for step in listed:
            written_out = {
                key for key, value in step.items() if not re.fullmatch(r"\{\{[^{]*\}\}", str(value))
            }
            if step.get("tool") in _RUNS_COMMANDS and "command" in written_out:
                notices.append(f"It stores a command, in {where}. Read that before you share it.")
            if written_out & {"body", "others", "prompts"}:
                notices.append(f"It stores a prompt, in {where}. Read that before you share it.")
    return notices


def _check(text: str, name: str) -> None:
    if Redactor().redact(text) != text:
        raise UserError("The playbook would hold something that looks like a secret, so it was not written.")
    with TemporaryDirectory() as folder:
        path = Path(folder, "learned.yaml")
        path.write_text(text, encoding="utf-8")
        try:
            loader.check(str(path))
        except UserError as error:
            problem = str(error).replace(str(path), name)
            raise UserError(f"This run cannot be turned into a valid playbook: {problem}") from None
