"""What the shell offers at Tab."""

from pathlib import Path

import typer


def playbooks(incomplete: str) -> list[str]:
    from orchestrator.playbook import library

    return [name for name in library.available() if name.startswith(incomplete)]


def runs(ctx: typer.Context, incomplete: str) -> list[str]:
    from orchestrator.transcript import store

    names = [folder.name for folder in store.list_runs(Path(ctx.params["transcripts"]))]
    return [name for name in ("last", *reversed(names)) if name.startswith(incomplete)]
