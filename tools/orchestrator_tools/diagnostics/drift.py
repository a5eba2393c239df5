"""What differs between the server now and an earlier run's record of it."""

from typing import Any

from pydantic import BaseModel, Field

from orchestrator_tools.context import Context, together
from orchestrator_tools.contract import Args, probe
from orchestrator_tools.diagnostics import gpu
from orchestrator_tools.diagnostics.inspect import server_inspect
from orchestrator_tools.diagnostics.machine import packages
from orchestrator_tools.errors import ToolError
from orchestrator_tools.measures.identity import Identity, identify
from orchestrator_tools.server.api import Api
from orchestrator_tools.source.history import HistoryArgs, git_history

STEADY_GPU_FIELDS = ("name", "driver", "max_clock_mhz", "max_pcie_gen", "max_pcie_width", "power_limit")

Values = dict[str, Any]


class Record(BaseModel):
    """None is unknown, for a whole part and for one value in it, such as a secret."""

    port: int | None = None
    identity: Identity | None = None
    model_path: str | None = None
    version: str | None = None
    arguments: Values | None = None
    environment: Values | None = None
    packages: Values | None = None
    commit: str | None = None
    gpus: list[Values] | None = None


class ChangesArgs(Args):
    earlier: dict[str, Any] | None = Field(
        None, description="any of arguments, environment, packages, commit, gpus"
    )
    concurrency: int | None = Field(None, description="take only a baseline that was measured at this load")


class Changes(BaseModel):
    same_server: bool = Field(description="neither the port, the machine nor the model is known to differ")
    identity: Identity | None = Field(None, description="of the machine and the model now")
    baseline: Values | None = Field(None, description="the record that is known to be of both")
    launch: list[str] | None
    software: list[str] | None
    commit: list[str] | None
    gpus: list[str] | None
    text: str
    set: Values = Field(description="with unset and env, the way back to the earlier launch")
    unset: list[str]
    env: dict[str, str | None]


@probe()
def server_changes(context: Context, args: ChangesArgs) -> Changes:
    """Compare the server with an earlier record."""
    return against_baseline(args.earlier, _now(context), args.concurrency)


def against_baseline(earlier: Values | None, now: Record, concurrency: int | None = None) -> Changes:
    given = listed_in(earlier)
    try:
        records = [Record.model_validate(each) for each in given]
    except ValueError as error:
        raise ToolError(f"`earlier` is not a record of a server: {error}") from None
    same_server = bool(records) and _may_be_same(records[0], now)
    then, baseline = records[0] if same_server else Record(), None
    for values, record in zip(given, records, strict=True):
        load = values.get("workload", {}).get("concurrency", 1)
        if _is_baseline_of(record, now) and concurrency in (None, load):
            then, baseline = record, values
            break
    found = {"same_server": same_server, "identity": now.identity, "baseline": baseline}
    return compare(then, now).model_copy(update=found)


def listed_in(earlier: Values | None) -> list[Values]:
    """A record may bring others along, of other machines, models or workloads behind the same address."""
    if not earlier:
        return []
    first = {name: value for name, value in earlier.items() if name != "others"}
    return [first, *earlier.get("others", [])]


def _is_baseline_of(then: Record, now: Record) -> bool:
    if then.identity is None or now.identity is None:
        return False
    return then.port in (None, now.port) and then.identity.is_same(now.identity)


def _now(context: Context) -> Record:
    api = Api(context, context.server())
    launch = api.server.launch
    if context.site.url:
        return Record(port=launch.port, identity=identify(api))
    server, versions, gpus = together(
        lambda: server_inspect.run(context, Args()),
        lambda: packages(context, launch),
        lambda: [] if context.site.kube else gpu.sample(context),
    )
    return Record(
        port=server.port,
        identity=identify(api),
        model_path=server.model_path,
        version=server.version,
        arguments=server.requested,
        environment=server.env,
        packages=versions,
        commit=head(context, server.source_root),
        gpus=[each.model_dump() for each in gpus] or None,
    )


def head(context: Context, path: str | None) -> str | None:
    try:
        return git_history.run(context, HistoryArgs(path=path)).head if path else None
    except ToolError:
        return None


def compare(then: Record, now: Record) -> Changes:
    flags, variables = (
        _differing(then.arguments, now.arguments),
        _differing(then.environment, now.environment),
    )
    cards = {gpu.get("index") for gpu in then.gpus or []}
    parts = {
        "arguments": flags,
        "environment": variables,
        "version": _differing(*(each.version and {"engine": each.version} for each in (then, now))),
        "packages": _differing(then.packages, now.packages),
        "commit": _differing(*(each.commit and {"HEAD": each.commit[:12]} for each in (then, now))),
        "GPU state": _differing(*(_steady(each.gpus, cards) for each in (then, now))),
    }
    lines = {part: _lines(found) for part, found in parts.items()}

    def joined(*names: str) -> list[str] | None:
        known = [found for name in names if (found := lines[name]) is not None]
        return [line for found in known for line in found] if known else None

    return Changes(
        same_server=_may_be_same(then, now),
        launch=joined("arguments", "environment"),
        software=joined("version", "packages"),
        commit=lines["commit"],
        gpus=lines["GPU state"],
        text="\n".join(
            f"{part:<12} {line}"
            for part, found in lines.items()
            for line in (["not known"] if found is None else found or ["the same"])
        ),
        set={flag: old for flag, (old, _) in (flags or {}).items() if old is not None},
        unset=[flag for flag, (old, _) in (flags or {}).items() if old is None],
        env={name: old for name, (old, _) in (variables or {}).items()},
    )


def _may_be_same(then: Record, now: Record) -> bool:
    if then.identity and now.identity:
        return _is_baseline_of(then, now)
    names = [(then.port, now.port), (then.model_path, now.model_path)]
    return all(None in pair or pair[0] == pair[1] for pair in names)


def _differing(then: Any, now: Any) -> dict[str, tuple[Any, Any]] | None:
    if not isinstance(then, dict) or not isinstance(now, dict):
        return None
    unknown = {name for side in (then, now) for name, value in side.items() if value is None}
    names = sorted((then.keys() | now.keys()) - unknown)
    return {name: (then.get(name), now.get(name)) for name in names if then.get(name) != now.get(name)}


def _steady(gpus: list[Values] | None, cards: set[Any]) -> Values | None:
    """What does not move with the load."""
    ours = [each for each in gpus or [] if each.get("index") in cards]
    return {f"GPU {g.get('index')} {name}": g.get(name) for g in ours for name in STEADY_GPU_FIELDS} or None


def _lines(differences: dict[str, tuple[Any, Any]] | None) -> list[str] | None:
    if differences is None:
        return None
    return [f"{name}: {_shown(old)} → {_shown(new)}" for name, (old, new) in differences.items()]


def _shown(value: Any) -> str:
    return "absent" if value is None else "given" if value is True else str(value)
