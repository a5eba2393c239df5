from pathlib import Path
from typing import Annotated

import typer

from orchestrator.session.options import DEFAULT_TRANSCRIPTS, Json, RunName, Transcripts
from orchestrator_tools.errors import UserError

NOTHING_TO_LEARN = 1


def learn(
    run: RunName,
    output: Annotated[
        Path | None,
        typer.Option("--output", "-o", metavar="FILE", help="Write it here, such as playbooks/NAME.yaml."),
    ] = None,
    transcripts: Transcripts = DEFAULT_TRANSCRIPTS,
    json: Json = False,
) -> None:
    """Turn a run's confirmed causes into a playbook. It needs no host and no model."""
    from orchestrator.learning import causes, hypotheses, writing
    from orchestrator.transcript import store
    from orchestrator.views.output import fail, print_json, say
    from orchestrator.views.text import printable

    reader = store.Reader(store.find_run(run, transcripts))
    record = reader.read()
    if reader.damage:
        raise UserError(f"{reader.damage[0]} Only a whole run can be learned from.")
    found = causes.read(record)
    left_out = [f"{id} is left out: --quick kept it without proof." for id in found.quick]
    for symptom in found.symptoms:
        reasons = {cause.hypothesis.id: hypotheses.why_not(cause) for cause in symptom.causes}
        left_out += [f"{id} is left out: {why}." for id, why in reasons.items() if why]
        symptom.causes = [cause for cause in symptom.causes if not reasons[cause.hypothesis.id]]
    symptoms = [symptom for symptom in found.symptoms if symptom.causes]
    if not symptoms:
        fail(" ".join(["That run has no confirmed cause to learn from.", *left_out]), as_json=json)
        raise typer.Exit(NOTHING_TO_LEARN)
    if len(symptoms) > 1 and output is None and not json:
        raise UserError(f"That run mended {len(symptoms)} symptoms, and each needs a file. Add -o FILE.")

    files = _files(output, len(symptoms))
    books = [
        writing.playbook(symptom, found.state, file.stem if file else None)
        for symptom, file in zip(symptoms, files, strict=True)
    ]
    for book, file in zip(books, files, strict=True):
        if file:
            _write(file, book.text)
            say(f"Wrote {file}, with {', '.join(book.hypotheses)}. Run it with `orchestrator run {file}`.")
        elif not json:
            print(printable(book.text), end="", flush=True)
        for notice in book.notices:
            say(notice)
    for words in left_out:
        say(words)
    if json:
        listed = [vars(book) | {"file": file and str(file)} for book, file in zip(books, files, strict=True)]
        print_json({"ok": True, "playbooks": listed, "left_out": left_out})


def _files(first: Path | None, count: int) -> list[Path | None]:
    """A playbook has one symptom, so further ones get numbered files."""
    if first is None:
        return [None] * count
    if first.is_dir():
        raise UserError(f"{first} is a folder. Name a file in it, such as {first / 'ours.yaml'}.")
    files = [first, *(first.with_stem(f"{first.stem}_{number}") for number in range(2, count + 1))]
    for file in files:
        if file.exists() and file.stat().st_size:
            raise UserError(f"{file} already exists. Name another file, or remove that one.")
    return list(files)


def _write(file: Path, text: str) -> None:
    try:
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(text, encoding="utf-8")
    except OSError as error:
        raise UserError(f"Cannot write {file}: {error.strerror}. Name another file.") from None
