"""What the `build` and `packages` of a restart make of a launch, and what must be ready before the stop."""

import posixpath
from dataclasses import dataclass, field
from hashlib import sha256

from orchestrator_tools.context import Context
from orchestrator_tools.contract import Verification
from orchestrator_tools.errors import InterruptedStepError, ToolError
from orchestrator_tools.server import package
from orchestrator_tools.server.launch import interpreter, run_like
from orchestrator_tools.server.launch_edit import installed_help
from orchestrator_tools.supervisors.base import saved_records
from orchestrator_tools.supervisors.builds import images, programs, scratch
from orchestrator_tools.supervisors.builds.scratch import Install
from orchestrator_tools.supervisors.definition.change import flag_of
from orchestrator_tools.values.launch import Launch
from orchestrator_tools.values.release import package_of


@dataclass(frozen=True)
class OnBuild:
    launch: Launch
    installs: list[Install] = field(default_factory=list)


def on_build(context: Context, launch: Launch, build: str | None, packages: list[str]) -> OnBuild:
    """A release of any package but the engine's own is laid over the launch's build."""
    other = OnBuild(launch)
    if build and package_of(build) not in (None, launch.adapter.package):
        packages = [build, *packages]
    elif build:
        other = _instead(context, _on_its_port(launch), build)
    return _with_overlays(context, other, packages) if packages else other


def _on_its_port(launch: Launch) -> Launch:
    if not launch.port_depends_on_build:
        return launch
    return launch.model_copy(update={"argv": [*launch.argv, "--port", str(launch.own_port)]})


def _instead(context: Context, launch: Launch, build: str) -> OnBuild:
    if package_of(build) is None:
        find = images.on_image if launch.in_container else programs.on_path
        return OnBuild(find(context, launch, build))
    install = scratch.planned(context, launch, "environment", build, _python_of(context, launch, build))
    _require_not_shadowed(context, launch, build)
    entry = programs.python_entry(launch, f"{install.folder}/bin/python")
    return OnBuild(programs.with_entry(context, launch, entry), [install])


def _with_overlays(context: Context, other: OnBuild, packages: list[str]) -> OnBuild:
    launch = other.launch
    if other.installs:
        python = f"{other.installs[0].folder}/bin/python"
    else:
        python = _python_of(context, launch, packages[0])
    overlays = [scratch.planned(context, launch, "overlay", release, python) for release in packages]
    folders = [*(each.folder for each in overlays), (launch.env or {}).get("PYTHONPATH")]
    laid_over = programs.with_variable(launch, "PYTHONPATH", ":".join(filter(None, folders)))
    return OnBuild(laid_over, other.installs + overlays)


def _python_of(context: Context, launch: Launch, release: str) -> str:
    found = interpreter(context, launch) if launch.adapter.is_python else None
    if found is None:
        raise ToolError(
            f"{release} would be installed with pip, and no Python runs this server. "
            "Install that build yourself, and name its program."
        )
    words = found[0][1:] if posixpath.basename(found[0][0]) == "env" else found[0]
    if {"-I", "-E"} & set(words):
        raise ToolError(f"The server's Python is started with -I or -E, so it would not see {release}.")
    return words[0]


def _require_not_shadowed(context: Context, launch: Launch, release: str) -> None:
    root = package.source_root(context, launch)
    first = [*(launch.env or {}).get("PYTHONPATH", "").split(":"), "." if "-m" in launch.entry else ""]
    folders = [posixpath.normpath(posixpath.join(launch.cwd or "/", each)) for each in first if each]
    if root and posixpath.dirname(posixpath.normpath(root)) in folders:
        raise ToolError(
            f"The server imports its engine from {root}, by its folder or PYTHONPATH, "
            f"so it would not run {release}."
        )


def make_ready(context: Context, origin: Launch, after: Launch, installs: list[Install]) -> None:
    """The reason why it failed is kept for `not_ready`."""
    try:
        require_ready(context, origin, after, installs)
    except InterruptedStepError:
        raise
    except ToolError as error:
        context.outer_host.save(_why_not_ready(context), str(error).encode())
        raise


def require_ready(context: Context, origin: Launch, after: Launch, installs: list[Install]) -> None:
    """A build that plainly cannot start costs no restart."""
    for install in installs:
        scratch.install(context, origin, install)
    if after.build != origin.build:
        _require_its_flags(context, origin, after)


def note_as_started(context: Context, build: str | None) -> None:
    """On a copy, which leaves no record on the host."""
    context.outer_host.save(_mark_of(context, build), b"")


def was_started(context: Context, build: str) -> bool:
    by_restart = any(each.get("build") == build for each in saved_records(context, "server_restart"))
    return by_restart or context.outer_host.stat(_mark_of(context, build)) is not None


def _mark_of(context: Context, build: str | None) -> str:
    return context.saved(f"build.{sha256(repr(build).encode()).hexdigest()[:16]}")


def _require_its_flags(context: Context, origin: Launch, after: Launch) -> None:
    engine, help_text = after.adapter, installed_help(context, after)
    if help_text is None:
        done = run_like(context, after, [*after.entry, engine.help_flag])
        if done.code:
            said = done.stderr.strip().rpartition("\n")[2][:300]
            raise ToolError(f"It does not run: {said or f'exit status {done.code}'}")
        return
    ours, theirs = engine.known_flags(installed_help(context, origin) or ""), engine.known_flags(help_text)
    flags = [flag_of(word) or "" for word in after.argv[len(after.entry) :]]
    if lacking := [flag for flag in flags if flag in ours and flag not in theirs]:
        raise ToolError(f"It has no {' or '.join(lacking)}, which the launch uses.")


def not_ready(context: Context) -> Verification | None:
    host, path = context.outer_host, _why_not_ready(context)
    if host.stat(path) is None:
        return None
    return Verification(ok=False, detail=host.read(path).decode(errors="replace"), untouched=True)


def _why_not_ready(context: Context) -> str:
    return context.saved(f"not-ready.{context.step}")
