"""Options that several commands share, each declared once."""

import dataclasses
import functools
import inspect
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from orchestrator.session import completing

SYMPTOM_GONE, SYMPTOM_REMAINS, BAD_INPUT, COULD_NOT_FINISH = range(4)

Json = Annotated[bool, Option("--json", help="Print one JSON object on stdout.")]
Transcripts = Annotated[
    Path, Option(metavar="DIR", envvar="ORCHESTRATOR_TRANSCRIPTS", help="Where runs are kept.")
]
RunName = Annotated[
    str, Argument(metavar="RUN", help="A run's id, its path, or `last`.", autocompletion=completing.runs)
]
Vars = Annotated[list[str] | None, Option("--var", metavar="NAME=VALUE", help="Set a playbook's variable.")]
AllowLive = Annotated[bool, Option("--allow-live", help="Load and restart under live traffic.")]
AcceptChanged = Annotated[
    bool, Option("--accept-changed", help="Restart although files have changed since the server started.")
]
DEFAULT_TRANSCRIPTS = Path("transcripts")


def _text(metavar: str, help: str) -> Any:
    return Option(metavar=metavar, help=help, show_default=False)


@dataclass
class TargetOptions:
    host: Annotated[str | None, _text("[USER@]NAME[:PORT]", "The server's machine, over SSH.")] = None
    local: Annotated[bool, Option("--local", help="The server runs on this machine.")] = False
    lab: Annotated[str | None, _text("SCENARIO", "A practice server; see `lab list`.")] = None
    target: Annotated[Path | None, _text("FILE", "A YAML file with any of these target options.")] = None
    port: Annotated[int | None, Option(min=1, max=65535, metavar="N", help="Picks among servers.")] = None
    served_model: Annotated[str | None, _text("NAME", "Picks among the server's models.")] = None
    unit: Annotated[str | None, _text("NAME", "The server's systemd unit.")] = None
    container: Annotated[str | None, _text("NAME", "Its Docker or Compose container.")] = None
    kube: Annotated[str | None, _text("[NAMESPACE/]KIND/NAME", "Its Kubernetes workload.")] = None
    against: Annotated[str | None, _text("REF", "A good server, an earlier run, or `model`.")] = None
    reference_python: Annotated[str | None, _text("PATH", "Has Transformers, for --against model.")] = None
    via: Annotated[str | None, _text("URL", "The address that clients use, behind a proxy.")] = None
    ssh_config: Annotated[str | None, _text("FILE", "Instead of ~/.ssh/config.")] = None
    transport: Annotated[str | None, _text("paramiko|openssh", "By default paramiko, where it can.")] = None
    exec_prefix: Annotated[str | None, _text("CMD", "Such as 'docker exec -i web'.")] = None
    python: Annotated[str | None, _text("PATH", "The host's Python, 3.8 or later.")] = None
    state_dir: Annotated[str | None, _text("DIR", "Where undo data is kept on the host.")] = None
    launch: Annotated[str | None, _text("CMD", "The server's command, if it is not running.")] = None
    cwd: Annotated[str | None, _text("DIR", "The folder that --launch runs in.")] = None
    log: Annotated[str | None, _text("FILE", "The server's log, if it cannot be found.")] = None
    start_timeout: Annotated[float | None, _text("SECONDS", "A start idle this long has hung [300].")] = None
    allow_live: AllowLive = False
    accept_changed: AcceptChanged = False


@dataclass
class RunOptions:
    yes: Annotated[bool, Option("--yes", "-y", help="Make changes without asking.")] = False
    read_only: Annotated[bool, Option("--read-only", help="Change nothing.")] = False
    keep_build: Annotated[bool, Option("--keep-build", help="Allow staying on another build.")] = False
    transcripts: Transcripts = DEFAULT_TRANSCRIPTS
    verbose: Annotated[bool, Option("--verbose", help="Print diagnostics on stderr.")] = False


@dataclass
class MethodOptions:
    max_restarts: Annotated[int, Option(min=0, metavar="N", help="Putting the server back is extra.")] = 20
    strict: Annotated[bool, Option("--strict", help="Revert and repeat even a proved fix.")] = False
    quick: Annotated[bool, Option("--quick", help="Keep a cure after one restart, unproved.")] = False
    restore: Annotated[bool, Option("--restore", help="Put back everything at the end.")] = False
    copies: Annotated[
        int, Option(min=0, max=16, metavar="N", help="Make trials on up to N copies at once.")
    ] = 0
    share_card: Annotated[bool, Option("--share-card", help="Let copies use the server's own GPU.")] = False


@dataclass
class ModelOptions:
    model: Annotated[str | None, _text("NAME", "A language model that can call tools.")] = None
    base_url: Annotated[str | None, _text("URL", "Its OpenAI-compatible endpoint.")] = None
    context_tokens: Annotated[int | None, _text("N", "The model's context [32000].")] = None
    max_steps: Annotated[int | None, _text("N", "Model replies in one run or turn [200].")] = None
    max_tokens: Annotated[int | None, _text("N", "Model tokens in all [2000000].")] = None
    max_minutes: Annotated[float | None, _text("N", "For one run or turn with a model [240].")] = None
    playbooks: Annotated[bool | None, Option(help="Whether the model may run playbooks.")] = None


def grouped(command: Callable[..., None]) -> Callable[..., None]:
    """Lets a command take these dataclasses as parameters, and shows typer their fields instead.

    A field that the command declares itself is the command's, and keeps its default in the dataclass.
    """
    parameters = inspect.signature(command).parameters.values()
    groups: dict[str, Any] = {
        p.name: p.annotation for p in parameters if dataclasses.is_dataclass(p.annotation)
    }
    flat = [p for p in parameters if p.name not in groups]
    fields = {name: inspect.signature(group).parameters for name, group in groups.items()}
    own = {parameter.name for parameter in flat}
    flat += [field for each in fields.values() for field in each.values() if field.name not in own]

    @functools.wraps(command)
    def call(**given: Any) -> None:
        made = {
            name: group(**{key: given.pop(key) for key in fields[name] if key not in own})
            for name, group in groups.items()
        }
        command(**given, **made)

    keywords = [parameter.replace(kind=parameter.KEYWORD_ONLY) for parameter in flat]
    call.__signature__ = inspect.Signature(keywords)  # type: ignore[attr-defined]
    call.__annotations__ = {parameter.name: parameter.annotation for parameter in keywords}
    return call
