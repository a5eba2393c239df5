"""What happened in the engine's checkout."""

import re
from dataclasses import replace
from itertools import pairwise

from pydantic import BaseModel, Field

from orchestrator_tools.context import Context
from orchestrator_tools.contract import Args, probe
from orchestrator_tools.source.repo import Repo, Step, git, names, shown

MOST_SHOWN = 20
MOST_STATUS = 100
REFLOG_DEPTH = 500
OUR_MOVE = "orchestrator:"  # starts the reflog lines that git_checkout writes
_MOVE = re.compile(r"(pull|checkout|merge|reset|rebase)\b")
_WITHIN_REBASE = re.compile(r"(pull|rebase)[^:]*\((?!start)\w+\):")


class HistoryArgs(Args):
    path: str


class Entry(BaseModel):
    commit: str
    date: str
    subject: str


class History(BaseModel):
    root: str
    head: str
    branch: str | None = Field(description="null if HEAD is detached")
    log: list[Entry]
    reflog: list[Entry]
    stashes: list[str]
    status: list[str]
    previous_head: str | None = Field(description="before the latest pull, checkout, merge, reset or rebase")
    capped: list[str] = Field(description="the lists that go on")


@probe()
def git_history(context: Context, args: HistoryArgs) -> History:
    """Show a checkout's log, reflog, stashes and status."""
    repo = replace(Repo.at(context, args.path), inside=".")
    branch, status, *logs = repo.ask(
        git("rev-parse", "--symbolic-full-name", "HEAD"),
        repo.status(),
        log("%H %cd %s", f"-{MOST_SHOWN + 1}", "HEAD"),
        log("%H %gd %gs", f"-{REFLOG_DEPTH}", "--walk-reflogs", "HEAD"),
        log("%H %gd %gs", f"-{MOST_SHOWN + 1}", "--walk-reflogs", "--ignore-missing", "refs/stash"),
    )
    commits, reflog, stashes = ([_entry(line) for line in names(each)] for each in logs)
    lists = {"log": commits, "reflog": reflog, "stashes": stashes}
    changes = names(status)
    return History(
        root=repo.root,
        head=commits[0].commit,
        branch=branch_name(branch),
        log=commits[:MOST_SHOWN],
        reflog=reflog[:MOST_SHOWN],
        stashes=[each.subject for each in stashes[:MOST_SHOWN]],
        status=changes[:MOST_STATUS],
        previous_head=_previous_head(reflog),
        capped=[name for name in lists if len(lists[name]) > MOST_SHOWN]
        + (["status"] if len(changes) > MOST_STATUS else []),
    )


def log(form: str, *words: str) -> Step:
    options = ("-z", "--no-show-signature", "--date=iso-strict", "--encoding=UTF-8")
    return git("log", *options, f"--format={form}", *words, "--")


def branch_name(full_name: bytes) -> str | None:
    name = shown(full_name).strip()
    return name.removeprefix("refs/heads/") if name.startswith("refs/heads/") else None


def _entry(line: str) -> Entry:
    commit, date, subject = line.split(" ", 2)
    return Entry(commit=commit, date=date.rpartition("{")[2].rstrip("}"), subject=subject[:200])


def _previous_head(reflog: list[Entry]) -> str | None:
    """A rebase counts as one move. Our own moves do not count, nor do those that went nowhere."""
    arrived = None
    for entry, earlier in pairwise(reflog):
        if _WITHIN_REBASE.match(entry.subject):
            arrived = arrived or entry.commit
        elif _MOVE.match(entry.subject) and (not arrived or "(start)" in entry.subject):
            if earlier.commit != (arrived or entry.commit):
                return earlier.commit
            arrived = None
    return None
