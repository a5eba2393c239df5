"""Installed outside the checkout, from a wheel and from a git URL, it works in any folder."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support import parts
from tests.support.running import environment

pytestmark = [pytest.mark.slow, pytest.mark.timeout(900)]

ROOT = Path(__file__).parents[2]
UV = Path(sys.executable).with_name("uv")


@pytest.fixture(autouse=True)
def as_a_user_installs(monkeypatch):
    parts.need_package_index()
    monkeypatch.delenv("GIT_CONFIG_GLOBAL")  # it may be what lets git read this checkout


def sh(*argv, **options):
    done = subprocess.run(list(map(str, argv)), capture_output=True, text=True, check=False, **options)
    assert done.returncode == 0, done.stderr
    return done.stdout


def solves_the_default_lab(program, folder):
    (elsewhere := folder / "any folder").mkdir()
    env = {name: value for name, value in environment(folder).items() if name != "ORCHESTRATOR_TRANSCRIPTS"}
    words = ["run", "low_accept_length", "--var", "max_slowdown=1", "--json"]
    result = json.loads(sh(program, *words, cwd=elsewhere, env=env, stdin=subprocess.DEVNULL))
    assert (result["outcome"], result["restarts"]) == ("fixed", 2)
    assert f"{ROOT}/" not in result["command"]
    sh(program, "replay", "last", "--html", "run.html", cwd=elsewhere, env=env)


def test_uv_tool_installs_it_from_a_git_url(tmp_path):
    env = os.environ | {"UV_TOOL_DIR": str(tmp_path / "tools"), "UV_TOOL_BIN_DIR": str(tmp_path / "bin")}
    sh(UV, "tool", "install", "--python", sys.executable, f"git+{ROOT.as_uri()}", env=env)
    solves_the_default_lab(tmp_path / "bin/orchestrator", tmp_path)


def test_pip_installs_it_from_a_wheel_built_from_the_source_distribution(tmp_path):
    sh(UV, "build", "--out-dir", tmp_path / "dist", ROOT)
    sh(sys.executable, "-m", "venv", tmp_path / "venv")
    sh(tmp_path / "venv/bin/pip", "install", "--no-compile", *(tmp_path / "dist").glob("*.whl"))
    solves_the_default_lab(tmp_path / "venv/bin/orchestrator", tmp_path)
