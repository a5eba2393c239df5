"""All that can be read of a server without making it work. None is unknown."""

import base64
import csv
import posixpath
from collections.abc import Callable
from hashlib import sha256
from typing import Any, TypeVar

from orchestrator_tools.comparing import bearing
from orchestrator_tools.context import Context, together
from orchestrator_tools.diagnostics import drift, gpu
from orchestrator_tools.diagnostics.machine import packages
from orchestrator_tools.engines import ENGINES
from orchestrator_tools.engines.base import Running
from orchestrator_tools.engines.http import dig, json_body
from orchestrator_tools.errors import InterruptedStepError, ToolError
from orchestrator_tools.measures.identity import identify, is_newer_than_its_start
from orchestrator_tools.models.files import files_of
from orchestrator_tools.models.sketch import Sketch, sketch
from orchestrator_tools.server.api import Api
from orchestrator_tools.server.flags import in_parts, requested_flags
from orchestrator_tools.server.package import source_root
from orchestrator_tools.server.way_back import lasting_build_name
from orchestrator_tools.shell.secrecy import secrets_among
from orchestrator_tools.source.repo import Repo
from orchestrator_tools.source.suspects import SuspectsArgs, git_suspects
from orchestrator_tools.supervisors.inside import with_the_servers_files

T = TypeVar("T")
Values = dict[str, Any]
FILE_BYTES = 1 << 20  # of a file that a flag names


class Description(drift.Record):
    engine: str
    build: str | None = None
    model_name: str | None = None
    model_flag: str | None = None  # names the model in its launch
    settings: Values = {}  # in force
    files: dict[str, str] = {}  # a digest of each file that a flag names, such as a template
    edits: dict[str, str] | None = None  # to the engine's source: a digest of each file
    sampling: Values | None = None
    adapters: list[str] | None = None
    card: Values = {}  # what the server itself tells of its model
    model: Sketch | None = None
    why_no_model: str = ""
    model_is_replaced: bool = False  # on disk, since the server started
    is_the_model: bool = False  # its own code, and no server


def describe(context: Context) -> Description:
    api = Api.of_running_server(context)
    launch, serving = api.server.launch, api.serving
    in_force = api.engine.settings(Running(launch.command, launch.config, serving)).given()
    in_force |= {name: each for name, each in serving.effective.items() if bearing.of(f"--{name}") == "yes"}
    cards = dig(json_body(api.get("/v1/models")), "data")
    adapters = api.engine.adapters(api.get, api.requested)
    found = Description(
        engine=launch.engine,
        version=serving.version,
        port=launch.port,
        identity=identify(api),
        model_name=posixpath.basename((serving.model_name or serving.model_path or "").rstrip("/")) or None,
        settings=_telling(in_force),
        sampling=api.engine.sampling_defaults(api.get),
        adapters=None if adapters is None else [each.words for each in adapters],
        card=dig(cards[0], "meta") or {} if isinstance(cards, list) and cards else {},
    )
    if not context.site.url:
        found = found.model_copy(update=describe_launch(api).model_dump(exclude_unset=True))
        _add_what_a_login_shows(api, found)
    return found


def describe_launch(api: Api) -> Description:
    """This much is known of a server that is down too."""
    launch, requested = api.server.launch, requested_flags(api.context, api)
    flags = {name: part for flag, value in requested.items() for name, part in in_parts(flag, value).items()}
    variables = {k: v for k, v in launch.serving_env().items() if not api.engine.flag_of_variable(k)}
    files = _named_files(api, _telling(flags))
    flags |= {flag: posixpath.join(launch.cwd or "/", flags[flag]) for flag in files}
    return Description(
        engine=launch.engine,
        build=lasting_build_name(launch),
        model_path=launch.absolute(api.serving.model_path),
        model_flag=next((flag for flag in ("--model", "--model-path") if flag in requested), None),
        arguments=_telling(flags),
        environment=None if launch.env is None else _telling(variables),
        files=files,
    )


def from_inspection(server: Values) -> Description:
    """What `server_inspect` has shown, which any run has asked."""
    flags = {
        name: part
        for flag, value in server["requested"].items()
        for name, part in in_parts(flag, value).items()
    }
    engine, variables = ENGINES[server["engine"]], server.get("env")
    return Description(
        **{name: server.get(name) for name in ("engine", "build", "version", "port", "model_path")},
        arguments=_telling(flags),
        environment=variables
        and _telling({k: v for k, v in variables.items() if not engine.flag_of_variable(k)}),
        settings=_telling(server.get("settings") or {}),
        why_no_model="that run did not read them",
    )


def _add_what_a_login_shows(api: Api, found: Description) -> None:
    context, launch = api.context, api.server.launch
    root = source_root(context, launch)
    found.packages, found.commit, found.edits, gpus, _ = together(
        lambda: packages(context, launch),
        lambda: drift.head(context, root),
        lambda: _or_unknown(lambda: _edits(api, root)) if root else None,
        lambda: [] if context.site.kube else gpu.cards_of(context, api.server),
        lambda: _add_model(api, found),
    )
    found.gpus = [card.model_dump(include={"name", "driver"}) for card in gpus] or None
    if found.sampling is None and found.model:
        found.sampling = found.model.sampling


def _telling(values: Values) -> Values:
    """Without addresses, names, logs and keys, in which any two servers differ."""
    kept = {name: value for name, value in values.items() if bearing.of(name) is not None}
    return {name: value for name, value in kept.items() if not secrets_among({name: value})}


def _add_model(api: Api, found: Description) -> None:
    if not found.model_path:
        found.why_no_model = "it does not say which they are"
        return
    context = with_the_servers_files(api.context)
    try:
        files = files_of(context, found.model_path)[1]
        read_at_start = [
            each for name, each in files.items() if name.endswith((".gguf", ".safetensors", ".json"))
        ]
        if is_newer_than_its_start(api.server, read_at_start or list(files.values())):
            found.why_no_model, found.model_is_replaced = "they were changed after its start", True
        else:
            found.model = sketch(context, found.model_path)
    except InterruptedStepError:
        raise
    except ToolError as error:
        found.why_no_model = str(error)


def _named_files(api: Api, flags: Values) -> dict[str, str]:
    launch, digests = api.server.launch, {}
    host = launch.files(api.context.host)
    for flag, value in flags.items():
        if bearing.may_name_a_file(flag, value):
            path = posixpath.join(launch.cwd or "/", value)
            if content := _or_unknown(lambda: host.read(path, 0, FILE_BYTES)):  # noqa: B023
                digests[flag] = sha256(content).hexdigest()[:8]
    return digests


def _edits(api: Api, root: str) -> dict[str, str] | None:
    """Against what pip installed, or else against the checkout's last commit."""
    host, folder = api.context.host, posixpath.dirname(root)
    records, _ = host.walk(folder, f"{posixpath.basename(root)}-*.dist-info", depth=1)
    if records:
        paths = _unlike_the_record(api.context, folder, f"{records[0].path}/RECORD")
    else:
        changed = git_suspects.run(api.context, SuspectsArgs(path=root)).items
        checkout = Repo.at(api.context, root).root
        paths = [f"{checkout}/{each.label}" for each in changed]
    if is_newer_than_its_start(api.server, list(filter(None, map(host.stat, paths)))):
        return None
    digests = host.digests(paths)
    return {
        posixpath.relpath(path, folder): (digest or "deleted")[:8]
        for path, digest in zip(paths, digests, strict=True)
    }


def _unlike_the_record(context: Context, folder: str, record: str) -> list[str]:
    rows = csv.reader(context.host.read(record).decode(errors="replace").splitlines())
    installed = {
        f"{folder}/{row[0]}": base64.urlsafe_b64decode(row[1].removeprefix("sha256=") + "==").hex()
        for row in rows
        if len(row) == 3 and row[0].endswith(".py") and row[1].startswith("sha256=")
    }
    now = zip(installed.items(), context.host.digests(list(installed)), strict=True)
    return [path for (path, was), digest in now if digest not in (None, was)]


def _or_unknown(read: Callable[[], T]) -> T | None:
    try:
        return read()
    except InterruptedStepError:
        raise
    except ToolError:
        return None
