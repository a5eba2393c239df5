"""Where labs live on this machine, and how a run borrows or builds one."""

import os
import secrets
import tempfile
from pathlib import Path
from typing import Any

from orchestrator.lab import SCENARIOS, Lab, Scenario, random_scenario
from orchestrator.playbook import loader
from orchestrator.playbook.schema import Playbook
from orchestrator.session.target import Target
from orchestrator.views.output import say
from orchestrator_tools.errors import UserError, did_you_mean

DEFAULT = "two-faults"
PASSING = "."  # in the name of a lab that was built for one run


def labs_folder() -> Path:
    default = Path(tempfile.gettempdir()) / f"orchestrator-lab-{os.getuid()}"
    folder = Path(os.environ.get("ORCHESTRATOR_LABS") or default)
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    if folder.stat().st_uid != os.getuid():
        raise UserError(f"{folder} belongs to another user. Set ORCHESTRATOR_LABS to a folder of your own.")
    return folder


def scenario(name: str) -> Scenario:
    if name.startswith("random-") and name.removeprefix("random-").isdecimal():
        return random_scenario(int(name.removeprefix("random-")))
    if name not in SCENARIOS:
        raise UserError(f"The lab has no scenario {name!r}.{did_you_mean(name, SCENARIOS)}")
    return SCENARIOS[name]


def or_the_lab(target: Target, playbook: str | None = None) -> Target:
    """With no place given, the playbook's first scenario."""
    if not (target.host or target.local or target.lab):
        target.lab = next((name for name, each in SCENARIOS.items() if each.playbook == playbook), DEFAULT)
        say(f"No target was given, so this runs in the lab ({target.lab}). For a real server, add --host.")
    return target


def is_up(folder: Path) -> bool:
    return (folder / "lab.json").is_file()


def named() -> dict[str, Path]:
    """The labs that are up. A name is only a link, since planners see the folder's path."""
    links = (link for link in sorted(labs_folder().iterdir()) if link.is_symlink())
    return {link.name: link.resolve() for link in links if is_up(link)}


def build(name: str, start_seconds: float = 1.5) -> Lab:
    folder = labs_folder() / f"lab-{secrets.token_hex(3)}"
    lab = Lab.create(scenario(name.partition(PASSING)[0]), folder, start_seconds)
    (labs_folder() / name).unlink(missing_ok=True)
    (labs_folder() / name).symlink_to(lab.folder)
    return lab


def open_or_build(name: str) -> Lab:
    """The lab in a folder, the scenario's lab if it is up, or else a new one for this run alone."""
    if os.sep in name:
        return Lab.open(name)
    scenario(name)
    folder = named().get(name)
    return Lab.open(folder) if folder else build(f"{name}{PASSING}{secrets.token_hex(2)}")


def take_down(lab: Lab) -> None:
    link = _link_to(lab)
    lab.down()
    if link:
        (labs_folder() / link).unlink()


def _link_to(lab: Lab) -> str:
    return next((name for name, folder in named().items() if folder == lab.folder), "")


def name_of(lab: Lab) -> str:
    return _link_to(lab).partition(PASSING)[0] or lab.folder.name


def is_passing(lab: Lab) -> bool:
    return PASSING in _link_to(lab)


def offered(lab: Lab | None, book: Playbook) -> dict[str, Any]:
    """What a lab's user would know, such as its former speed, as far as this playbook asks for it."""
    return {name: value for name, value in (lab.vars if lab else {}).items() if name in book.vars}


def bound_vars(lab: Lab) -> dict[str, Any]:
    """As the shipped playbooks read them. Some name files, which a model or an agent may not."""
    bound: dict[str, Any] = {}
    for name in loader.shipped() if lab.vars else []:
        book = loader.read(name)[1]
        given = offered(lab, book)
        bound |= {key: value for key, value in loader.bind(book, given).items() if key in given}
    return bound


def pointed_at(lab: Lab, target: Target) -> Target:
    launch = (
        {"launch": lab.launch.command, "cwd": lab.launch.cwd, "log": lab.launch.log} if lab.launch else {}
    )
    return target.model_copy(
        update={"lab": str(lab.folder), "port": lab.port, "state_dir": str(lab.state_dir), **launch}
    )
