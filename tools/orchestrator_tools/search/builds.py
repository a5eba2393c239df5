"""Lists the builds that a search may go back to, and what has changed between two of them."""

import json
import posixpath
import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Annotated

from pydantic import BaseModel, Field, StringConstraints
from pydantic.json_schema import SkipJsonSchema

from orchestrator_tools.comparing.probes import both_descriptions, compare
from orchestrator_tools.comparing.reference import is_the_model
from orchestrator_tools.context import Context
from orchestrator_tools.contract import Args, probe
from orchestrator_tools.engines import changed_defaults
from orchestrator_tools.errors import InterruptedStepError, ToolError, UserError
from orchestrator_tools.search import never
from orchestrator_tools.search.suspects import ADDED, LAUNCH, Suspect, as_typed
from orchestrator_tools.server import way_back
from orchestrator_tools.server.launch import interpreter, run_like
from orchestrator_tools.server.launch_edit import installed_help
from orchestrator_tools.supervisors import lingering
from orchestrator_tools.supervisors.builds.other import on_build, was_started
from orchestrator_tools.supervisors.restart import record_of
from orchestrator_tools.values.launch import Launch
from orchestrator_tools.values.release import normalized, package_of

_INSTALLERS = ("pip", "setuptools", "wheel", "uv")
_LIST_PACKAGES = """
import importlib.metadata as metadata, json
print(json.dumps([[each.metadata["Name"], each.version] for each in metadata.distributions()]))
"""


class BuildsArgs(Args):
    builds: list[str] = Field(description="oldest first, each as server_restart's `build`")
    if_there: SkipJsonSchema[bool] = False
    """The user named none. So take the first of the reference's and these that is there, and is another."""


class Builds(BaseModel):
    older: list[str] = Field(description="than the one that runs, oldest first")
    newer: list[str] = Field(description="those listed after the one that runs")
    running: str
    warnings: list[str] = Field(description="of what trying them would install, or wait for")
    takes_overlays: bool = Field(description="whether other releases of its packages can be tried")


@probe()
def server_builds(context: Context, args: BuildsArgs) -> Builds:
    """Check that the server's launch could be moved to these builds. It runs none of them."""
    launch = context.server().launch
    wanted = _another_that_is_there(context, launch, args.builds) if args.if_there else args.builds
    try:
        others = {build: on_build(context, launch, build, []) for build in wanted}
    except InterruptedStepError:
        raise
    except ToolError as error:
        raise UserError(f"{error} Check --var builds.") from None
    own = _identity(context, launch)
    names = list(others)
    same = [
        name for name, each in others.items() if not each.installs and _identity(context, each.launch) == own
    ]
    at = names.index(same[0]) if same else len(names)
    if at == 0 and not args.if_there:
        raise UserError(
            f"No build in --var builds is older than the one that runs, {launch.build_name}. "
            "List them oldest first."
        )
    installs = [install.words for name in names[:at] for install in others[name].installs]
    return Builds(
        older=names[:at],
        newer=[name for name in names[at:] if name not in same],
        running=same[0] if same else launch.build_name,
        warnings=installs + lingering.warnings(launch),
        takes_overlays=launch.adapter.is_python and not launch.in_container,
    )


def _another_that_is_there(context: Context, launch: Launch, earlier: list[str]) -> list[str]:
    for build in filter(None, [_of_the_reference(context), *earlier]):
        with suppress(ToolError):
            if _identity(context, on_build(context, launch, build, []).launch) != _identity(context, launch):
                return [build]
    return []


def _of_the_reference(context: Context) -> str | None:
    """On another machine, its path may be that of any program here."""
    if context.reference is None or is_the_model(context):
        return None
    with suppress(ToolError, UserError):
        theirs, ours = both_descriptions(context)
        return theirs.build if compare(theirs, ours).same_machine and theirs.engine == ours.engine else None
    return None


def _identity(context: Context, launch: Launch) -> str | None:
    """Each environment's Python is a link to the same file, so there the folder tells them apart."""
    if launch.in_container:
        return launch.place.image if launch.place else None
    path = posixpath.join(launch.cwd or "/", way_back.program_of(context, launch) or launch.entry[0])
    info = context.host.stat(posixpath.dirname(path) if launch.adapter.is_python else path)
    return info.real_path if info else path


class ChangesArgs(Args):
    good: str = Field(description="a build that this run has started")
    bad: str | None = Field(None, description="another; by default the launch's own")
    base: SkipJsonSchema[Annotated[str, StringConstraints(pattern=r"^c\d+$")] | None] = None
    """A restart of this run. The launch that it began from is meant, and not the one now running."""


class BuildChanges(BaseModel):
    good_version: str | None
    bad_version: str | None
    version: str | None = Field(description="of the launch's own build")
    items: list[Suspect] = Field(description="each undoes one change, on the launch's own build")
    left: list[str] = Field(description="the changes that a search cannot or may not undo")


@probe()
def build_changes(context: Context, args: ChangesArgs) -> BuildChanges:
    """List the defaults and packages that differ between two builds."""
    launch = record_of(context, args.base).before if args.base else context.server().launch
    for build in filter(None, (args.good, args.bad)):
        if not was_started(context, build):
            raise ToolError(f"Reading {build} would run it, and no start of it was approved in this run.")
    own_image = launch.place.image if launch.place else None  # its container may be stopped by now
    current = _Build(context, on_build(context, launch, own_image, []).launch)
    good = _Build(context, on_build(context, launch, args.good, []).launch)
    bad = _Build(context, on_build(context, launch, args.bad, []).launch) if args.bad else current
    changes = _Changes(launch, good, bad, current)
    items = [*changes.defaults(), *changes.packages()]
    return BuildChanges(
        good_version=good.version,
        bad_version=bad.version,
        version=current.version,
        items=items,
        left=changes.left,
    )


class _Build:
    def __init__(self, context: Context, launch: Launch) -> None:
        self.context, self.launch = context, launch
        self.help_text = installed_help(context, launch)
        self.options = launch.adapter.described_flags(self.help_text or "")
        self.packages = self._packages()
        self.version = self._version()

    def _packages(self) -> dict[str, str]:
        found = interpreter(self.context, self.launch) if self.launch.adapter.is_python else None
        if found is None:
            return {}
        printed = run_like(self.context, self.launch, [*found[0], "-c", _LIST_PACKAGES]).stdout
        with suppress(ValueError):  # of two copies, the one that is listed first is imported
            return {normalized(name): version for name, version in reversed(json.loads(printed)) if name}
        return {}

    def _version(self) -> str | None:
        launch = self.launch
        if launch.adapter.package:
            return self.packages.get(launch.adapter.package)
        done = run_like(self.context, launch, [*launch.entry, "--version"])
        found = re.search(r"(?m)^version: (.+)", done.stdout + done.stderr)
        return ", ".join(filter(None, [self._conda_version(), found and found[1]])) or None

    def _conda_version(self) -> str | None:
        """conda-forge's llama-server counts the commits of its recipe, and not llama.cpp's."""
        program = way_back.program_of(self.context, self.launch) or ""
        records = f"{posixpath.dirname(posixpath.dirname(program))}/conda-meta"
        if self.launch.in_container or self.context.host.stat(records) is None:
            return None
        found = self.context.host.walk(records, "llama.cpp-*.json", depth=1)[0]
        return f"conda package {posixpath.basename(found[0].path).split('-')[1]}" if found else None


class _Changes:
    def __init__(self, launch: Launch, good: _Build, bad: _Build, current: _Build) -> None:
        self.launch, self.good, self.bad, self.current = launch, good, bad, current
        self.left: list[str] = []

    def defaults(self) -> Iterator[Suspect]:
        launch = self.launch
        if not all(each.options for each in (self.good, self.bad, self.current)):
            self.left.append("any default, since a build's --help could not be read")
            return
        requested = launch.adapter.requested(launch.command, launch.config, self.current.help_text)
        for each in changed_defaults.between(self.good.options, self.bad.options, self.current.options):
            if any(option.main in requested for option in each.flags):
                continue  # the launch overrules the default
            label = f"the default of {each.name} ({each.old} → {each.new})"
            if each.way_back is None or not never.may_add(
                each.way_back[0].main, each.way_back[0].description
            ):
                self.left.append(label)
                continue
            flag, value = each.way_back[0].main, each.way_back[1]
            yield Suspect(
                label=label,
                kind="new-default",
                stage=ADDED,
                claim=f"The default of {each.name} went from {each.old} to {each.new}.",
                remedy=f"Stay on this build, and launch with {as_typed(flag, value)}.",
                args={"set": {flag: value}},
            )

    def packages(self) -> Iterator[Suspect]:
        good, bad, current = self.good.packages, self.bad.packages, self.current.packages
        for name in sorted((good.keys() | bad.keys()) - {self.launch.adapter.package, *_INSTALLERS}):
            old, new = good.get(name), bad.get(name)
            if old in (new, current.get(name)):
                continue
            label = (
                f"the change of {name} ({old or changed_defaults.ABSENT} → {new or changed_defaults.ABSENT})"
            )
            pin = f"{name}=={old}"
            if old is None or package_of(pin) is None or self.launch.in_container:
                self.left.append(label)
                continue
            yield Suspect(
                label=label,
                kind="new-package",
                stage=LAUNCH,
                claim=f"{name} went from {old} to {new or 'not being installed'}.",
                remedy=f"Stay on this build, and pin {pin} in its environment.",
                args={"packages": [pin]},
            )
