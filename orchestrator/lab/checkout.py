"""The git checkout that the practice server runs from, with the history that a plan asks for."""

import os
import shutil
import subprocess
from collections.abc import Iterable
from pathlib import Path

from orchestrator.lab.plan import Edit, Patch, Plan
from orchestrator_tools.errors import UserError

PACKAGE = "python/sglang"
IDENTITY = ["-c", "user.name=Lab User", "-c", "user.email=user@lab.invalid"]


def git(repository: Path, *words: str) -> str:
    # The user's hooks, signing and GIT_DIR have no business in the lab.
    env = {"PATH": os.environ.get("PATH", os.defpath), "GIT_CONFIG_NOSYSTEM": "1", "GIT_OPTIONAL_LOCKS": "0"}
    command = ["git", *IDENTITY, "-c", "maintenance.auto=false", "-C", str(repository), *words]
    try:
        return subprocess.run(command, env=env, check=True, capture_output=True, text=True).stdout.rstrip()
    except FileNotFoundError:
        raise UserError("The lab needs git, which is not on the PATH. Install git and try again.") from None


def source_path(edit: Edit) -> str:
    return f"{PACKAGE}/srt/{edit.path}"


def apply(repository: Path, edits: Iterable[Edit]) -> None:
    for edit in edits:
        path = repository / source_path(edit)
        text = path.read_text() if path.exists() else ""
        if edit.old and text.count(edit.old) != 1:
            raise ValueError(f"{edit.path} does not hold exactly one {edit.old!r}")
        path.write_text(text.replace(edit.old, edit.new) if edit.old else text + edit.new)


def commit(repository: Path, patches: Iterable[Patch]) -> None:
    for patch in patches:
        apply(repository, [patch.edit])
        git(repository, "commit", "--all", "--message", patch.subject)


def write_checkout(plan: Plan, root: Path) -> dict[str, str]:
    """Clone an origin, pull, commit and edit. Returns each commit by its subject, oldest first."""
    origin, checkout = root / "origin", root / plan.checkout
    caches = shutil.ignore_patterns("__pycache__")
    shutil.copytree(Path(__file__).with_name("sglang"), origin / PACKAGE, ignore=caches)
    (origin / ".gitignore").write_text("__pycache__/\n")
    apply(origin, plan.upstream)
    git(origin, "init", "--initial-branch=main", "--template=")
    git(origin, "add", "--all")
    git(origin, "commit", "--message", "Release 1.0.1")
    git(root, "clone", "--template=", *IDENTITY, str(origin), str(checkout))
    if plan.pulled:
        commit(origin, plan.pulled)
        git(checkout, "pull", "--ff-only")
    commit(checkout, plan.committed)
    apply(checkout, plan.uncommitted)
    log = git(checkout, "log", "--reverse", "--format=%H %s")
    return {subject: sha for sha, subject in (line.split(" ", 1) for line in log.splitlines())}
