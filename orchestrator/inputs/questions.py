"""A file of the user's own prompts, each with a text that its reply must hold."""

import re
from pathlib import Path
from typing import Any

from orchestrator.inputs.prompt_records import field_name, prompt_of
from orchestrator.inputs.prompts import records_in
from orchestrator_tools.errors import UserError
from orchestrator_tools.measures.own_prompts import drawn

MOST_QUESTIONS = 24
ANSWER_FIELDS = ("expect", "expected", "expected_answer", "expected_output", "answer", "contains", "target")
_BETWEEN = re.compile(r"\s*(?:=>|->|\t)\s*")


def read_questions(path: Path) -> list[dict[str, Any]]:
    """In any layout of a prompt file, or as lines of `prompt => answer`."""
    questions = [_question(record, where) for where, record in records_in(path)]
    if not questions:
        raise UserError(f"{path} holds no prompts. Write `prompt => answer` on each line.")
    return drawn(questions, MOST_QUESTIONS)


def _question(record: Any, where: str) -> dict[str, Any]:
    if isinstance(record, str) and (marks := list(_BETWEEN.finditer(record))):
        record = {"prompt": record[: marks[-1].start()], "expect": record[marks[-1].end() :]}
    fields = {field_name(name): value for name, value in record.items()} if isinstance(record, dict) else {}
    answer = next((fields[name] for name in ANSWER_FIELDS if fields.get(name) not in (None, "")), None)
    if not isinstance(answer, str | int | float) or not (prompt := prompt_of(record, where)):
        raise UserError(
            f"{where}: this needs a prompt and one expected answer. Give it a field or column `expect`, "
            "or write `prompt => answer`."
        )
    return {"prompt": prompt, "expect": str(answer).strip()}
