"""Real environments, real pip and real releases of NumPy, under the lab's server packed as a wheel."""

import os
import shlex
import subprocess
import sys
import zipfile
from contextlib import contextmanager

import pytest

from tests.support import parts
from tests.support.builds import command_on, stopping_what_runs_in
from tests.support.launching import machine
from tests.support.running import run_playbook

pytestmark = [pytest.mark.heavy, pytest.mark.timeout(1200)]

OLD_NUMPY, NEW_NUMPY = "1.26.4", "2.2.6"


def wheel(folder, source, version, numpy):
    """Every release uses `np.NINF`, which NumPy 2 has removed."""
    about = f"sglang-{version}.dist-info"
    with zipfile.ZipFile(folder / f"sglang-{version}-py3-none-any.whl", "w") as packed:
        for file in source.rglob("*.py"):
            more = "\nMASKED = np.NINF\n" if file.name == "sampler.py" else ""
            packed.writestr(f"sglang/{file.relative_to(source)}", file.read_text() + more)
        needs = f"Requires-Dist: numpy=={numpy}\nRequires-Dist: setproctitle\n"
        packed.writestr(
            f"{about}/METADATA", f"Metadata-Version: 2.1\nName: sglang\nVersion: {version}\n{needs}"
        )
        packed.writestr(f"{about}/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n")
        packed.writestr(f"{about}/RECORD", "")


def environment(folder, wheels, release):
    subprocess.run([sys.executable, "-m", "venv", folder], check=True)
    subprocess.run([folder / "bin/pip", "install", "-q", "--find-links", wheels, release], check=True)
    return folder


def files_of(folder):
    return {path: path.stat().st_mtime for path in folder.rglob("*") if path.is_file()}


@contextmanager
def upgraded(folder):
    """The options of a run on a launch whose environment has the latest release, and that environment."""
    parts.need_package_index()
    with machine("healthy") as (lab, original, _), stopping_what_runs_in(folder, lab.port):
        for version, numpy in (("0.1+lab", OLD_NUMPY), ("0.2+lab", NEW_NUMPY)):
            wheel(folder, lab.source, version, numpy)
        own = environment(folder / "own", folder, "sglang==0.2+lab")
        env = [f"{name}={value}" for name, value in original.env.items() if name != "PYTHONPATH"]
        launch = shlex.join([*env, f"{own}/bin/python", *original.argv[1:]])
        yield ["--local", "--launch", launch, "--cwd", folder, "--yes"], own, lab.port


def test_a_release_is_installed_apart_and_the_dependency_that_broke_the_start_is_pinned(tmp_path):
    with upgraded(tmp_path) as (options, own, port):
        before = files_of(own)
        links = {"PIP_FIND_LINKS": f"{tmp_path} {os.environ.get('PIP_FIND_LINKS', '')}"}
        run = ["startup_failure", *options, "--var", "builds=sglang==0.0+lab,sglang==0.1+lab"]
        result, found = run_playbook(tmp_path, *run, timeout=800, **links)
        print(result["report"])
        assert (result["outcome"], result["server"]["state"]) == ("diagnosed", "down")
        assert result["builds"]["last_good"] == "sglang==0.1+lab"
        regression = found["build-regression"]
        assert regression["status"] == "confirmed" and f"pin numpy=={OLD_NUMPY}" in regression["remedy"]
        assert "sglang==0.0+lab could not be installed" in regression["reason"]

        old = environment(tmp_path / "old", tmp_path, "sglang==0.1+lab")
        result, _ = run_playbook(
            tmp_path, "startup_failure", *options, "--var", f"builds={old}", "--keep-build"
        )
        print(result["report"])
        assert (result["outcome"], result["builds"]["last_good"]) == ("fixed", str(old))
        assert f"{own}/bin/python" in result["command"] and f"/builds/numpy-{OLD_NUMPY}-" in result["command"]
        assert command_on(port) and files_of(own) == before
