"""What a run compares its server with: what `--against` names, or else the server's own baseline."""

import re
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from urllib.parse import urlsplit

from orchestrator.doctor import past
from orchestrator.ledger.fold import fold_all
from orchestrator.ledger.state import State
from orchestrator.session.target import LOOPBACK, Target, at_url, read_target
from orchestrator.transcript import store
from orchestrator.transcript.events import Against, Started
from orchestrator_tools.errors import UserError

OF_THE_HOST = {"host", "ssh_config", "transport", "exec_prefix", "python", "state_dir"}
TAKES = "--against takes a port on the same host, a URL, a target file, an earlier run, or `model`."


@dataclass(frozen=True)
class Named:
    against: Against
    typed: str  # names the same again, which `last` would not
    live: Target | None = None


def named(text: str, subject: Target, transcripts: Path) -> Named:
    text = text.strip()
    if subject.is_against_model:
        return _the_model(text, subject)
    if live := _live(text, subject):
        live.allow_live |= subject.allow_live
        require_another(live, live.port, subject, subject.port)
        return Named(Against(name=live.where.removeprefix(f"{subject.machine}, ")), text, live)
    try:
        folder = store.find_run(text, transcripts)
    except UserError as error:
        raise UserError(f"{TAKES} {text!r} is none of these. {error}") from None
    if (record := past.of_run(_state(folder))) is None:
        raise UserError(
            f"Run {folder.name} does not show its server as it left it. Give a run of `orchestrator doctor`."
        )
    if text == "last" and record.get("is_spoiled"):  # or a gate that has failed would pass at its next try
        raise UserError(
            f"The last run, {folder.name}, found a fault in the answers, so it is no reference. "
            "Name a good run."
        )
    typed = folder.name if folder.parent == transcripts else str(folder)
    return Named(Against(name=f"run {record['run']} of {record['date']}", past=record), typed)


def _the_model(text: str, subject: Target) -> Named:
    _, colon, folder = text.partition(":")
    if colon and (not folder or folder.isdigit()):
        raise UserError(
            "Write `model`, or `model:FOLDER` with a folder on the host. A URL begins with http://."
        )
    if subject.url:
        raise UserError("--against model runs on the server's host, so it needs a login: --host or --local.")
    return Named(Against(name="the model's own code", model=folder), text)


def _live(text: str, subject: Target) -> Target | None:
    """The subject's key is never the reference's."""
    if not text:
        raise UserError(TAKES)
    if re.fullmatch(r":?[0-9]+", text):
        return _beside(subject, int(text.lstrip(":")))
    path = Path(text).expanduser()
    if path.is_file() and path.name != store.TRANSCRIPT:
        target = read_target(path)
        if target.lab or not (target.host or target.local):
            raise UserError(f"{path} does not say where the reference is. Give it `host`, `local` or `url`.")
        has_own_key = "key_variable" in target.model_fields_set
        return target.model_copy(update={"against": None} | ({} if has_own_key else {"key_variable": None}))
    if re.match(r"\w+://|[^/]+:[0-9]+(/|$)", text):
        return at_url(text, "--against").model_copy(update={"key_variable": None})
    return None


def _beside(subject: Target, port: int) -> Target:
    if not 1 <= port <= 65535:
        raise UserError(f"{port} is no port. {TAKES}")
    if subject.kube:
        raise UserError("A pod has no neighbour on another port. Give --against a URL or a target file.")
    if subject.url:
        parts = urlsplit(subject.url)
        host = f"[{parts.hostname}]" if ":" in (parts.hostname or "") else parts.hostname
        return Target(local=True, url=f"{parts.scheme}://{host}:{port}", key_variable=None)
    return Target(local=not subject.host, port=port, **subject.model_dump(include=OF_THE_HOST))


def require_another(reference: Target, its_port: int | None, subject: Target, port: int | None) -> None:
    """A server agrees with itself, whatever is wrong with it. A port may be known only once it is reached."""
    theirs, ours = _address(reference, its_port), _address(subject, port)
    models = {reference.served_model, subject.served_model}
    are_two_models = len(models) == 2 and None not in models
    if theirs == ours and theirs[1] is not None and not are_two_models:
        raise UserError(
            f"The reference, {reference.where}, is the server that is examined. "
            "Name another, or an earlier run."
        )


def _address(target: Target, port: int | None) -> tuple[str | None, int | None, str]:
    parts = urlsplit(target.url or f"//{target.host or 'localhost'}")
    machine = None if parts.hostname in LOOPBACK else parts.hostname
    if target.url:
        return machine, parts.port or {"http": 80, "https": 443}[parts.scheme], parts.path
    return machine, port, target.kube or target.exec_prefix or ""


def own_baseline(
    transcripts: Path, subject: Target, port: int | None, model: str | None = None
) -> Against | None:
    """The first check-up of this server, or of this `model` of its, until the user accepts another.

    Each run that is given it stores it, so it outlives the run that took it.
    """
    begun = ((store.first_event(folder), folder) for folder in store.list_runs(transcripts))
    here = [(first, folder) for first, folder in begun if first and subject.is_same_server(first.target)]
    checkups = sorted((run for run in here if run[0].mode in past.MODES), key=lambda run: run[0].time)

    if model is None:
        checkups = [run for run in checkups if not run[0].target.get("served_model")]

    def is_ours(record: past.Record | None) -> bool:
        if record is None or port not in (None, record["description"].get("port")):
            return False
        return model is None or record["description"].get("model_name") == PurePosixPath(model).name

    holding = (folder for first, folder in reversed(checkups) if _may_hold_one(first))
    for folders in (holding, (folder for _, folder in checkups)):
        records = (past.baseline_after(_state(folder)) for folder in folders)
        if record := next(filter(is_ours, records), None):
            return Against(name=f"its baseline of {record['date']}", past=record, is_given=False)
    return None


def _may_hold_one(started: Started) -> bool:
    return bool(started.vars.get("accept_quality")) or bool(started.against and not started.against.is_given)


def _state(folder: Path) -> State:
    return fold_all(store.Reader(folder).read())
