"""Gathers what a check-up needs before it begins, so that its transcript holds all of it."""

import shlex
from dataclasses import asdict
from pathlib import Path
from urllib.parse import urlsplit

from orchestrator.doctor.brief import Brief, with_playbooks
from orchestrator.session.earlier import VARIABLE, with_earlier
from orchestrator.session.options import TargetOptions
from orchestrator.session.target import Target
from orchestrator_tools.engines.routes import ROUTES
from orchestrator_tools.errors import UserError, did_you_mean
from orchestrator_tools.server.by_url import KEY_VARIABLE

# Each of doctor's variables, with the playbook and the variable that it is read as.
VARIABLES = {
    "prompts": ("high_latency", "prompts"),
    "rate": ("high_latency", "rate"),
    "concurrency": ("high_latency", "concurrency"),
    "questions": ("wrong_output", "prompts"),
}


def brief_for(
    target: Target, transcripts: Path, given: dict[str, str], flags: str, fix: bool, accept_speed: bool
) -> Brief:
    for name in given.keys() - VARIABLES.keys():
        raise UserError(f"doctor has no variable {name!r}.{did_you_mean(name, VARIABLES)}")
    earlier = with_earlier({VARIABLE: None}, transcripts, target)[VARIABLE]
    typed: dict[str, dict[str, str]] = {}
    for name, text in given.items():
        playbook, variable = VARIABLES[name]
        typed.setdefault(playbook, {})[variable] = text
    return with_playbooks(
        Brief(target_flags=flags, earlier=earlier, fix=fix, accept_speed=accept_speed), typed
    )


def target_at(url: str, allow_live: bool) -> Target:
    """The URL may be given as a client has it, with /v1 or a route at its end."""
    try:
        parts = urlsplit(url.strip() if "://" in url else f"http://{url.strip()}")
        is_sound = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        is_sound = False
    if not is_sound:
        raise UserError("--url takes an address such as http://localhost:8000.")
    if parts.username or parts.query:
        raise UserError(f"Leave credentials and a query out of --url. A key goes in {KEY_VARIABLE}.")
    path = parts.path.rstrip("/")
    ending = max(
        (route for route in (*ROUTES, "/v1", "/v1/models") if path.endswith(route)), key=len, default=""
    )
    return Target(
        local=True, url=f"{parts.scheme}://{parts.netloc}{path.removesuffix(ending)}", allow_live=allow_live
    )


def flags_for(options: TargetOptions, target: Target) -> str:
    """The flags with which `run` reaches the same server. It needs a login, which a URL only hints at."""
    if target.url:
        parts = urlsplit(target.url)
        is_here = parts.hostname in ("localhost", "127.0.0.1", "::1")
        options = TargetOptions(local=is_here, host=None if is_here else parts.hostname, port=parts.port)
    given = asdict(options) | {"lab": target.lab if not options.target else options.lab, "allow_live": False}
    words: list[str] = []
    for name, value in given.items():
        flag = f"--{name.replace('_', '-')}"
        if value is True:
            words.append(flag)
        elif value:
            words += [flag, str(value)]
    return shlex.join(words)
