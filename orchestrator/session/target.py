"""What a run is pointed at, from flags and a target file."""

import dataclasses
import re
from pathlib import Path
from typing import Any, Literal
from urllib.parse import urlsplit

from pydantic import BaseModel, ConfigDict, Field, ValidationError, field_validator, model_validator

from orchestrator.inputs.document import Document
from orchestrator.inputs.text import read_text
from orchestrator.session.options import TargetOptions
from orchestrator_tools.context import KEY_VARIABLE, Site
from orchestrator_tools.engines.routes import ROUTES
from orchestrator_tools.errors import UserError
from orchestrator_tools.host.target import Address

LOOPBACK = ("localhost", "127.0.0.1", "::1")
PLACES = ("host", "local", "lab")
SUPERVISOR_KEYS = ("unit", "container", "kube")
BESIDE_A_URL = {"served_model", "against", "allow_live", "via"}


class Target(BaseModel):
    """The keys of a target file. A run stores it, so that `resume` and `undo` find the same host."""

    model_config = ConfigDict(extra="forbid", coerce_numbers_to_str=True, allow_inf_nan=False)

    host: str | None = None
    local: bool = False
    lab: str | None = None
    port: int | None = Field(None, ge=1, le=65535)
    url: str | None = None  # with no login, so only for `doctor` and for a reference
    key_variable: str | None = KEY_VARIABLE
    served_model: str | None = Field(None, min_length=1)
    against: str | None = None
    reference_python: str | None = Field(None, min_length=1)
    via: str | None = None
    unit: str | None = None
    container: str | None = None
    kube: str | None = None
    ssh_config: str | None = None
    transport: Literal["auto", "paramiko", "openssh"] = "auto"
    exec_prefix: str | None = None
    python: str = "python3"
    state_dir: str | None = None
    launch: str | None = None
    earlier_launch: str | None = None  # filled in by a run about a failed start
    cwd: str | None = None
    log: str | None = None
    start: str | None = None
    stop: str | None = None
    logs: str | None = None
    start_timeout: float = Field(300, gt=0)
    drain_timeout: float = Field(60, gt=0)
    allow_live: bool = False
    accept_changed: bool = False

    @field_validator("logs")
    @classmethod
    def _is_a_command(cls, logs: str | None) -> str | None:
        if logs and re.fullmatch(r"\S+\.(log|out|txt)", logs):
            raise ValueError("this takes a command. For a file, write `log:`")
        return logs

    @field_validator("unit", "container")
    @classmethod
    def _is_a_name(cls, name: str | None) -> str | None:
        if name is not None and not re.fullmatch(r"/?\w[\w.@:\\-]*", name):
            raise ValueError(f"{name!r} is not the name of a unit or a container")
        return name

    @field_validator("key_variable")
    @classmethod
    def _is_a_variable(cls, name: str | None) -> str | None:
        if name is not None and not re.fullmatch(r"[A-Z_][A-Z0-9_]*", name):
            raise ValueError(
                "this takes the name of a variable, in capitals and with no $, and not the key itself"
            )
        return name

    @field_validator("kube")
    @classmethod
    def _is_a_workload(cls, kube: str | None) -> str | None:
        if kube is not None and not re.fullmatch(r"(\w[\w.-]*/){1,2}\w[\w.-]*", kube):
            raise ValueError("write [NAMESPACE/]KIND/NAME, such as deployment/llm")
        return kube

    @model_validator(mode="after")
    def _is_coherent(self) -> "Target":
        if sum(bool(getattr(self, place)) for place in PLACES) > 1:
            raise ValueError("give only one of host, local and lab")
        if bool(self.start) != bool(self.stop):
            raise ValueError("`start` and `stop` go together; give both")
        given = [key for key in (*SUPERVISOR_KEYS, "launch", "start", "lab") if getattr(self, key)]
        if len(given) > 1 and given[0] in SUPERVISOR_KEYS:
            raise ValueError(f"{given[0]} says how the server is started, so leave out {given[1]}")
        return self

    @property
    def is_against_model(self) -> bool:
        return (self.against or "").strip().partition(":")[0] == "model"

    @property
    def machine(self) -> str:
        return self.host or "this machine"

    @property
    def where(self) -> str:
        if self.url:
            return self.url
        place = self.machine
        for key in SUPERVISOR_KEYS:
            if name := getattr(self, key):
                return f"{place}, {key} {name}"
        return f"{place}, port {self.port}" if self.port else place

    def is_same_server(self, stored: dict[str, Any]) -> bool:
        """As a past run's target. A lab is named by its folder, so a passing one matches no other."""
        keys = ("host", "lab", "exec_prefix", "url")
        same_place = all(stored.get(key) == getattr(self, key) for key in keys)
        named = [
            [stored.get(key) for key in SUPERVISOR_KEYS],
            [getattr(self, key) for key in SUPERVISOR_KEYS],
        ]
        if named[0] != named[1] and (all(map(any, named)) or stored.get("kube") or self.kube):
            return False
        return same_place and (not stored.get("port") or not self.port or stored["port"] == self.port)

    def address(self) -> Address:
        return Address(**self.model_dump(include=set(Address.model_fields)))

    def site(self) -> Site:
        timeouts = {"start_timeout_s": self.start_timeout, "drain_timeout_s": self.drain_timeout}
        return Site(**self.model_dump(include=set(Site.model_fields)), **timeouts)


def resolve(options: TargetOptions, *, takes_url: bool = False) -> Target:
    """Flags win over the file."""
    flags = dataclasses.asdict(options) | {"target": None}
    given = {name: value for name, value in flags.items() if value is not None and value is not False}
    filed = read_target(options.target).model_dump(exclude_unset=True) if options.target else {}
    if filed.get("url") and not takes_url:
        raise UserError(
            f"{options.target} has a `url`, and this needs a login. A URL will do for `doctor` and --against."
        )
    if filed.get("url") and given.keys() - BESIDE_A_URL:
        raise UserError(
            f"The `url` in {options.target} is the whole target. Leave out the other target options."
        )
    if given.keys() & set(PLACES):
        filed = {key: value for key, value in filed.items() if key not in PLACES}
    if given.keys() & set(SUPERVISOR_KEYS):
        filed = {key: value for key, value in filed.items() if key not in SUPERVISOR_KEYS}
    try:
        target = Target.model_validate(filed | given)
    except ValidationError as error:
        problem = error.errors()[0]
        flag = f"--{str(problem['loc'][0]).replace('_', '-')}: " if problem["loc"] else ""
        raise UserError(f"{flag}{problem['msg'].removeprefix('Value error, ')}.") from None
    if (filed or given.keys() - {"against"}) and not any(getattr(target, place) for place in PLACES):
        raise UserError("Say where the server is: --host NAME, --local, or --lab SCENARIO.")
    if options.reference_python and not target.is_against_model:
        raise UserError("--reference-python runs the model's own code, so it goes with --against model.")
    if target.via:
        target.via = at_url(target.via, "--via").url
    if target.ssh_config:
        target.ssh_config = str(Path(target.ssh_config).expanduser().absolute())
    return target


def read_target(path: Path) -> Target:
    document = Document.parse(read_text(path), str(path))
    if isinstance(document.data, dict):  # a key may be written like its flag
        spelled = {key: key.strip().lstrip("-").replace("-", "_").lower() for key in document.data}
        for key, name in spelled.items():
            if key != name and list(spelled.values()).count(name) > 1:
                document.fail((key,), f"{name!r} is given twice. Keep one.")
            document.lines[(name,)] = document.lines.get((key,), 1)
        document.data = {spelled[key]: value for key, value in document.data.items() if value is not None}
    target = document.validated(Target)
    if target.url:
        if beside := sorted(target.model_fields_set - {"url", "key_variable", *BESIDE_A_URL}):
            document.fail(("url",), f"a URL is the whole target, so leave out `{beside[0]}`, or else `url`.")
        target.url, target.local = at_url(target.url, f"`url` in {path}").url, True
    beside_the_file = path.parent / Path(target.against or "").expanduser()
    if target.against and not target.is_against_model and beside_the_file.exists():
        target.against = str(beside_the_file)
    if target.ssh_config:
        target.ssh_config = str(path.parent / Path(target.ssh_config).expanduser())
    return target


def at_url(url: str, option: str) -> Target:
    """The URL may be given as a client has it, with /v1 or a route at its end."""
    try:
        parts = urlsplit(url.strip() if "://" in url else f"http://{url.strip()}")
        is_sound = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        is_sound = False
    if not is_sound:
        raise UserError(f"{option} takes an address such as http://localhost:8000.")
    if parts.username or parts.query:
        raise UserError(
            f"Leave credentials and a query out of {option}. A key goes in {KEY_VARIABLE}, "
            "or in the variable that a target file names as `key_variable`."
        )
    path = parts.path.rstrip("/")
    ending = max(
        (route for route in (*ROUTES, "/v1", "/v1/models") if path.endswith(route)), key=len, default=""
    )
    return Target(local=True, url=f"{parts.scheme}://{parts.netloc}{path.removesuffix(ending)}")
