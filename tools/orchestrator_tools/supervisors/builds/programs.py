"""A launch on another program or Python environment of the host. Nothing is run to work it out."""

import posixpath

from orchestrator_tools.context import Context
from orchestrator_tools.errors import ToolError
from orchestrator_tools.server import way_back
from orchestrator_tools.values.launch import Launch

_LIBRARY_PATH = "LD_LIBRARY_PATH"


def on_path(context: Context, launch: Launch, build: str) -> Launch:
    """`build` is a program, or a folder that holds one in itself or in its `bin`."""
    home = context.host.identity.home
    path = home + build[1:] if build.startswith("~/") else posixpath.join(launch.cwd or home, build)
    path = posixpath.normpath(path)
    info = context.host.stat(path)
    if info is None:
        raise ToolError(f"The build {build} is not on the host: there is no {path}.")
    is_folder = info.kind == "directory"
    folders = [f"{path}/bin", f"{path}/build/bin", path] if is_folder else [posixpath.dirname(path)]

    if launch.adapter.is_python:
        is_python = not is_folder and posixpath.basename(path).startswith("python")
        pythons = [f"{folder}/{name}" for folder in folders for name in ("python", "python3")]
        entries = [python_entry(launch, python) for python in ([path] if is_python else pythons)]
    else:
        names = dict.fromkeys([posixpath.basename(launch.entry[0]), "llama-server"])
        programs = [f"{folder}/{name}" for folder in folders for name in names] if is_folder else [path]
        entries = [[program, *rest] for program in programs for rest in ([], launch.entry[1:], ["serve"])]
    for entry in entries:
        files = [word for word in entry if word.startswith("/")]
        is_a_server = launch.adapter.entry_length(entry) == len(entry)
        if is_a_server and all(way_back.exists(context, each) for each in files):
            return with_entry(context, launch, entry)
    raise ToolError(
        f"{path} is no build of this server: it has nothing to run in place of `{' '.join(launch.entry)}`."
    )


def python_entry(launch: Launch, python: str) -> list[str]:
    """The launch's own way in, by module or by console script, in the environment of `python`."""
    entry = list(launch.entry)
    if "-m" not in entry:
        entry[-2] = f"{posixpath.dirname(python)}/{posixpath.basename(entry[-2])}"
    if "python" in posixpath.basename(launch.entry[0]):
        entry[0] = python
    return entry


def with_entry(context: Context, launch: Launch, entry: list[str]) -> Launch:
    moved = launch.model_copy(update={"argv": entry + launch.argv[len(launch.entry) :], "executable": None})
    folders = (launch.env or {}).get(_LIBRARY_PATH, "").split(":")
    if folders == [""]:
        return moved
    old = launch.entry[0] if launch.entry[0].startswith("/") else launch.executable or ""
    own = [_counterpart(context, folder, old, entry[0]) for folder in folders]
    return moved if own == folders else with_variable(moved, _LIBRARY_PATH, ":".join(own))


def with_variable(launch: Launch, name: str, value: str) -> Launch:
    update = {"env": (launch.env or {}) | {name: value}, "changed_env": launch.changed_env | {name: value}}
    return launch.model_copy(update=update)


def _counterpart(context: Context, folder: str, old: str, new: str) -> str:
    """Or the other build's program would load this build's libraries."""
    old_bin, new_bin = posixpath.dirname(old), posixpath.dirname(new)
    if posixpath.normpath(folder) == old_bin:
        return new_bin
    old_prefix, new_prefix = posixpath.dirname(old_bin), posixpath.dirname(new_bin)
    if old_prefix and folder.startswith(f"{old_prefix}/"):
        theirs = new_prefix + folder.removeprefix(old_prefix)
        return theirs if context.host.stat(theirs) else folder
    return folder
