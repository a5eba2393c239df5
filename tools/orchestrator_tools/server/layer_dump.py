"""A dump's folder is there for as long as a launch names it: SGLang dies if it goes any sooner."""

from collections.abc import Iterable
from pathlib import Path

from orchestrator_tools.context import Context
from orchestrator_tools.engines import dumping
from orchestrator_tools.engines.settings import Settings
from orchestrator_tools.errors import ToolError
from orchestrator_tools.server.launch import run_like
from orchestrator_tools.values.launch import Launch

_MAKE = """
import os, sys
folder, name, text = sys.argv[1:]
os.makedirs(folder, 0o700, exist_ok=True)
if (os.lstat(folder).st_uid, os.lstat(folder).st_mode) != (os.geteuid(), 0o40700):
    sys.exit("others can write there")
with open(os.path.join(folder, name), "w") as file:
    file.write(text)
"""


def require_in_reach(launch: Launch, wanted: Settings) -> None:
    if wanted.layer_dump and launch.in_container:
        raise ToolError("A dump in a container could not be reached. --exec-prefix leads inside.")


def folder_of(launch: Launch) -> str | None:
    return launch.absolute(dumping.folder_of(launch.requested(), launch.env or {}))


def make_folder(context: Context, launch: Launch) -> str | None:
    """Before that launch is started. Only the server's user may read it, since it tells what was asked."""
    if not dumping.is_ours(folder := folder_of(launch) or ""):
        return None
    hook = Path(__file__).with_name("layer_hook.py").read_text()
    argv = [context.host.identity.python, "-I", "-c", _MAKE, folder, f"{dumping.HOOK_MODULE}.py", hook]
    if (done := run_like(context, launch, argv)).code != 0:
        raise ToolError(f"{folder} could not be made for the dump: {done.stderr.strip()[-200:]}")
    return folder


def remove_folders(context: Context, earlier: Iterable[Launch], running: Launch) -> None:
    for folder in {folder_of(launch) for launch in earlier} - {folder_of(running)}:
        if folder and dumping.is_ours(folder):
            context.host.remove_tree(folder)
