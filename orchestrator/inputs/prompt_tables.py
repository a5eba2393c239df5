"""Prompts in a CSV or TSV file, as a spreadsheet saves it."""

import csv
import io
import json
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import Any

from orchestrator.inputs.prompt_records import CHAT_FIELDS, ambiguous, field_name, prompt_fields
from orchestrator_tools.errors import UserError

DELIMITERS = ",\t;|"
HEADER_WITHIN = 10  # rows: a title or notes may stand above it
LONGEST_NAME = 3  # words in a column's name


def has_header(text: str) -> bool:
    """For a file whose name does not say that it is a table: its first line is only column names."""
    first = text.lstrip().partition("\n")[0]
    for delimiter in DELIMITERS:
        cells = [cell.strip('" ') for cell in first.split(delimiter)]
        if all(len(cell.split()) <= 1 for cell in cells) and prompt_fields(map(field_name, cells)):
            return True
    return False


def table_records(text: str, path: Path) -> list[tuple[str, Any]]:
    csv.field_size_limit(max(len(text), csv.field_size_limit()))
    header = _find_header(text)
    if header is None:
        return _single_column(text, path)
    delimiter, header_line, names = header
    fields = prompt_fields(names)
    candidates = [name for name in names if name in fields]
    if len(candidates) > 1:
        raise ambiguous(f"{path}:{header_line}", candidates)
    records: list[tuple[str, Any]] = []
    for line, cells in _rows(text, delimiter, path, one_column=len(names) == 1):
        is_header = [field_name(cell) for cell in cells] == names  # joined files repeat it
        if line <= header_line or is_header:
            continue
        if len(names) == 1:
            cells = [delimiter.join(cells)]
        if any(cell.strip() for cell in cells[len(names) :]):
            raise UserError(
                f"{path}:{line}: this row has more cells than the header. "
                f"Put double quotes around a text that holds {delimiter!r}."
            )
        record = {name: _cell(name, cell) for name, cell in zip(names, cells, strict=False)}
        if record.get(fields[0]):
            records.append((f"{path}:{line}", record))
    return records


def _find_header(text: str) -> tuple[str, int, list[str]] | None:
    """Its delimiter, line and names. Of the ways to split it, the one that gives most names is right."""
    found = []
    for delimiter in DELIMITERS:
        reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True)
        for cells in islice(reader, HEADER_WITHIN):
            names = [field_name(cell) for cell in cells]
            if prompt_fields(names):
                found.append((delimiter, reader.line_num, names))
    return max(found, key=lambda header: sum(map(bool, header[2])), default=None)


def _rows(text: str, delimiter: str, path: Path, *, one_column: bool = False) -> list[tuple[int, list[str]]]:
    # Tab-separated files are often written with no quoting, so a quote in one may be plain text.
    quotings: list[Any] = [csv.QUOTE_MINIMAL, csv.QUOTE_NONE] if delimiter == "\t" else [csv.QUOTE_MINIMAL]
    lines = [line.rstrip(" ") + "\n" for line in text.split("\n")]
    for quoting in quotings:
        reader = csv.reader(
            lines, delimiter=delimiter, quoting=quoting, skipinitialspace=not one_column, strict=True
        )
        with suppress(csv.Error):
            return [(reader.line_num, cells) for cells in reader if any(map(str.strip, cells))]
    raise UserError(
        f"{path}:{reader.line_num}: a quoted cell is not closed where it ends. "
        'Inside one, write a quote twice ("").'
    )


def _cell(name: str, cell: str) -> Any:
    if name in CHAT_FIELDS and cell.lstrip().startswith("["):
        try:
            return json.loads(cell)
        except (ValueError, RecursionError):
            return [None]  # which is reported, with its line, as no prompt
    return cell.strip()


def _single_column(text: str, path: Path) -> list[tuple[str, Any]]:
    """With no header that we know, only one column of sentences is beyond doubt."""
    rows = _rows(text, "\t" if "\t" in text else ",", path)
    if not rows:
        return []
    line, first = rows[0]
    one_column = all(len(cells) == 1 for _, cells in rows) and not all(";" in cells[0] for _, cells in rows)
    is_sentence = len(first[0].split()) > LONGEST_NAME or first[0].rstrip().endswith((".", "?", "!"))
    if not (one_column and is_sentence):
        seen = ", ".join(repr(cell[:30]) for cell in first[:8])
        raise UserError(
            f"{path}:{line}: cannot tell which column holds the prompts; the first row is {seen}. "
            "Give that column the header `prompt`."
        )
    return [(f"{path}:{line}", cells[0].strip()) for line, cells in rows]
