"""Which files are not as they were committed or installed."""

from dataclasses import dataclass
from typing import Literal

from orchestrator_tools.context import Context
from orchestrator_tools.host.values import FileInfo
from orchestrator_tools.source.repo import NoCheckoutError, Repo, names, on_host


@dataclass(frozen=True)
class Differing:
    path: str  # from the folder that pip installed into
    status: Literal["added", "modified", "deleted"]
    installed_digest: str | None


@dataclass(frozen=True)
class Original:
    content: bytes | None  # b"" for a new file; None if only its digest is known
    digest: str | None = None


def against_record(context: Context, info: FileInfo) -> tuple[str, list[Differing]] | None:
    """The folder that pip installed into, and what differs there. None if pip did not install it."""
    [found] = on_host(context, "/", [["installed", info.real_path]])
    return None if found is None else (found["site"], [Differing(*each) for each in found["files"]])


def originals(context: Context, info: FileInfo) -> dict[str, Original] | None:
    """The Python files that differ, by real path, each as it was. None with neither git nor a RECORD."""
    try:
        repo = Repo.at(context, info)
    except NoCheckoutError:
        if (record := against_record(context, info)) is None:
            return None
        return {
            f"{record[0]}/{each.path}": Original(
                None if each.installed_digest else b"", each.installed_digest
            )
            for each in record[1]
        }
    changed = [line[3:] for line in names(*repo.ask(repo.status())) if line.endswith(".py")]
    committed = repo.objects(f"HEAD:{path}" for path in changed)
    return {f"{repo.root}/{path}": Original(committed[f"HEAD:{path}"] or b"") for path in changed}
