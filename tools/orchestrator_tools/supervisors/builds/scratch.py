"""Releases that we install under `state_dir`. The user's own installation is never written to."""

import hashlib
import re
from dataclasses import replace
from typing import Literal

from pydantic import BaseModel

from orchestrator_tools.context import Context
from orchestrator_tools.errors import ToolError
from orchestrator_tools.server.launch import run_like
from orchestrator_tools.values.launch import Launch

INSTALL_WITHIN_S = 3600
_WHOLE = ".whole"  # written last, so an installation that was cut short is made anew

# An environment that uv has made has no pip, and Debian's Python cannot make one that has.
_INSTALL = """
set -e
kind=$1 python=$2 folder=$3 release=$4
trap 'rm -rf "$folder.pip"; test -e "$folder/.whole" || rm -rf "$folder"' EXIT
rm -rf "$folder"
mkdir -p "$(dirname "$folder")"
if [ "$kind" = environment ]; then
    if "$python" -m venv "$folder" || ! command -v uv; then
        "$folder/bin/python" -m pip install "$release"
    else
        rm -rf "$folder"
        uv venv --python "$python" "$folder"
        uv pip install --python "$folder/bin/python" "$release"
    fi
elif "$python" -m pip --version; then
    "$python" -m pip install --no-deps --target "$folder" "$release"
elif command -v uv; then
    uv pip install --python "$python" --no-deps --target "$folder" "$release"
else
    "$python" -m venv "$folder.pip"
    "$folder.pip/bin/python" -m pip install --no-deps --target "$folder" "$release"
fi
touch "$folder/.whole"
"""


class Install(BaseModel):
    """An `environment` holds a release with all that it needs. An `overlay` holds one package alone."""

    kind: Literal["environment", "overlay"]
    release: str
    python: str  # the one that it is made for
    folder: str

    @property
    def words(self) -> str:
        return f"{self.release} is installed in {self.folder}, and stays there until you delete it."


def planned(
    context: Context, launch: Launch, kind: Literal["environment", "overlay"], release: str, python: str
) -> Install:
    identity = context.host.identity
    if launch.in_container:
        raise ToolError(
            f"{release} cannot be installed for a server in a container. Name an image that has it."
        )
    if launch.uid not in (None, identity.uid):
        raise ToolError(
            f"{release} would be installed in {identity.state_dir}, which is closed to the server's user. "
            "Log in as that user, or install it yourself and name the environment."
        )
    name = re.sub(r"[^\w.+]+", "-", release)
    for_python = hashlib.sha256(f"{kind} {python}".encode()).hexdigest()[:8]
    folder = f"{identity.state_dir}/builds/{name}-{for_python}"
    return Install(kind=kind, release=release, python=python, folder=folder)


def install(context: Context, launch: Launch, wanted: Install) -> None:
    """With the login's own settings for pip, since a service's variables seldom name an index."""
    host = context.host.watching(context.stop)
    if host.stat(f"{wanted.folder}/{_WHOLE}"):
        return
    context.progress(f"installing {wanted.release}")
    found = run_like(
        replace(context, host=host), launch, ["/bin/sh", "-c", 'command -v "$0"', wanted.python]
    ).stdout.strip()
    words = [wanted.kind, found or wanted.python, wanted.folder, wanted.release]
    done = host.run(["/bin/sh", "-c", _INSTALL, "sh", *words], cwd=launch.cwd, timeout_s=INSTALL_WITHIN_S)
    if host.stat(f"{wanted.folder}/{_WHOLE}") is None:
        said = (done.stderr.strip() or done.stdout.strip()).rpartition("\n")[2]
        raise ToolError(f"{wanted.release} could not be installed: {said[:300]}")
