"""Gathers what a check-up needs before it begins, so that its transcript holds all of it."""

import shlex
from dataclasses import asdict
from pathlib import Path
from urllib.parse import urlsplit

from orchestrator.doctor.brief import CHECKS, Brief, with_playbooks
from orchestrator.session.earlier import VARIABLE, with_earlier
from orchestrator.session.options import TargetOptions
from orchestrator.session.target import LOOPBACK, Target
from orchestrator_tools.errors import UserError, did_you_mean

# Each of doctor's variables, with the playbook and the variable that it is read as.
VARIABLES = {
    "prompts": ("high_latency", "prompts"),
    "rate": ("high_latency", "rate"),
    "concurrency": ("high_latency", "concurrency"),
    "questions": ("wrong_output", "prompts"),
    **{name: (CHECKS, name) for name in ("request", "expect", "check", "at_least", "at_most", "timeout")},
}


def brief_for(target: Target, transcripts: Path, given: dict[str, str], wishes: Brief) -> Brief:
    for name in given.keys() - VARIABLES.keys():
        raise UserError(f"doctor has no variable {name!r}.{did_you_mean(name, VARIABLES)}")
    earlier = with_earlier({VARIABLE: None}, transcripts, target)[VARIABLE]
    typed: dict[str, dict[str, str]] = {}
    for name, text in given.items():
        playbook, variable = VARIABLES[name]
        typed.setdefault(playbook, {})[variable] = text
    return with_playbooks(wishes.model_copy(update={"earlier": earlier}, deep=True), typed)


def flags_for(options: TargetOptions, target: Target, against: str | None) -> str:
    """The flags with which `run` reaches the same server. It needs a login, which a URL only hints at."""
    if target.url:
        parts = urlsplit(target.url)
        is_here = parts.hostname in LOOPBACK
        options = TargetOptions(local=is_here, host=None if is_here else parts.hostname, port=parts.port)
    given = asdict(options) | {
        "lab": target.lab if not options.target else options.lab,
        "served_model": target.served_model,
        "allow_live": False,
        "against": against,
        "via": target.via,
    }
    words: list[str] = []
    for name, value in given.items():
        flag = f"--{name.replace('_', '-')}"
        if value is True:
            words.append(flag)
        elif value:
            words += [flag, str(value)]
    return shlex.join(words)
