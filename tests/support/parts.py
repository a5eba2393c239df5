"""The real programs, models and sources that the tests run against.

Under pytest, a test that lacks one is left out and nothing is installed, except by `scripts/test full`.
`python -m tests.support.parts` installs them all, and with `--no-root` those that only go into the cache:
$ORCHESTRATOR_PARTS, or else ~/.cache/orchestrator-parts, where every clone finds them.
"""

import fcntl
import os
import re
import shutil
import subprocess
import sys
import tempfile
import unittest
import zipfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

from tests.support import bare_path

PARTS = Path(os.environ.get("ORCHESTRATOR_PARTS") or Path.home() / ".cache/orchestrator-parts").absolute()
LLAMA_BUILD = "9222"
OLLAMA_VERSION = "0.24.0"
WHEELS = [("sglang", "0.5.9"), ("sglang", "1.0.1"), ("vllm", "0.35.0")]
DEBIAN_PACKAGES = {
    "chromium": "chromium",
    "curl": "curl",
    "dbus-daemon": "dbus",
    "fish": "fish",
    "ip": "iproute2",
    "nginx": "nginx-light",
    "openssl": "openssl",
    "ssh": "openssh-client",
    "ssh-keygen": "openssh-client",
    "sshd": "openssh-server",
    "sudo": "sudo",
    "supervisord": "supervisor",
    "systemctl": "systemd",
    "tcsh": "tcsh",
    "tmux": "tmux",
}
# Unpacked for the test host alone, so that nothing installs or starts them on this machine.
HOST_PACKAGES = (
    "docker.io containerd runc tini iptables libip4tc2 libip6tc2 libnfnetlink0 libnetfilter-conntrack3 "
    "libnftnl11 containernetworking-plugins"
)
HOST_CONDA_PACKAGES = ["kubernetes-server=1.34", "kubernetes-client=1.34", "etcd=3.4", "docker-compose=5"]


class MissingPartError(unittest.SkipTest):
    """pytest leaves out a test that raises this. A full run then fails, in `left_out.py`."""


def may_install():
    return os.environ.get("ORCHESTRATOR_TESTS") != "here"


def need_root():
    """For what makes users, mounts or namespaces, or writes outside the test's own folder."""
    if not may_install() or os.geteuid() != 0:
        raise MissingPartError("need root, to run sshd or to make users, mounts or namespaces")
    bare_path.offer_everything()


def need_package_index():
    """For what installs from PyPI or its mirror. A full run takes the index for granted."""
    if may_install():
        return
    try:
        _run(sys.executable, "-m", "pip", "index", "versions", "--retries=0", "--timeout=10", "hatchling")
    except MissingPartError:
        raise MissingPartError("need a package index that pip can reach") from None


def llama_server(build=LLAMA_BUILD):
    """The path of a real llama-server."""

    def install(prefix):
        _conda_create(prefix, f"llama.cpp={build}=cpu*")

    return _part(f"llama-b{build}", install) / "bin/llama-server"


def ollama():
    """The path of a real Ollama."""

    def install(prefix):
        _conda_create(prefix, f"ollama={OLLAMA_VERSION}=cpu*")

    return _part(f"ollama-{OLLAMA_VERSION}", install) / "bin/ollama"


def gguf_model(size):
    """The path of SmolLM2-Instruct as a Q8_0 GGUF file. `size` is 135M, 360M or 1.7B."""
    name = f"SmolLM2-{size}-Instruct"

    def install(folder):
        folder.mkdir()
        converter = Path(__file__).with_name("smollm_to_gguf.py")
        _run(sys.executable, converter, f"HuggingFaceTB/{name}", folder / f"{name}.gguf")

    return _part(name, install) / f"{name}.gguf"


def wheel_source(package, version):
    """A folder with the Python files of a published wheel: `wheel_source("vllm", "0.35.0") / "vllm"`."""

    def install(folder):
        with tempfile.TemporaryDirectory(dir=PARTS) as downloads:
            wanted = ["--no-deps", "--only-binary=:all:", f"{package}=={version}"]
            _run(sys.executable, "-m", "pip", "download", "--dest", downloads, *wanted)
            with zipfile.ZipFile(next(Path(downloads).glob("*.whl"))) as wheel:
                wheel.extractall(folder, [name for name in wheel.namelist() if name.endswith(".py")])

    return _part(f"{package}-{version}-source", install)


def host_programs():
    """A folder with Docker, Compose, Kubernetes and the files of an image, for `testhost`."""

    need_root()

    def install(folder):
        _install_programs(["systemctl", "dbus-daemon", "sshd", "ssh", "ip", "sudo"])
        (folder / "debian").mkdir(parents=True)
        with _locked("apt"), tempfile.TemporaryDirectory(dir=PARTS) as downloads:
            _run("apt-get", "-o", "DPkg::Lock::Timeout=300", "update")
            _run("env", "-C", downloads, "apt-get", "download", *HOST_PACKAGES.split())
            for package in Path(downloads).glob("*.deb"):
                _run("dpkg", "-x", package, folder / "debian")
        _conda_create(folder / "conda", *HOST_CONDA_PACKAGES)
        shell = [f"/usr/bin/{name}" for name in ("sh", "bash", "env", "sleep", "cat", "ls", "tail", "uname")]
        libraries = ("libpthread.so.0", "libm.so.6", "libdl.so.2", "librt.so.1", "libresolv.so.2")
        base = [*shell, *(next(Path("/usr/lib").glob(f"*-linux-gnu/{name}")) for name in libraries)]
        _image(folder / "base", base)

    return _part("test-host", install)


def program(name):
    """The path of one of the programs in DEBIAN_PACKAGES. From here on, the test has it on its PATH."""
    if _find(name) is None:
        if not may_install():
            raise MissingPartError(f"need {name}, from the package {DEBIAN_PACKAGES[name]}")
        _install_programs([name])
    path = Path(_find(name))
    bare_path.offer(path)
    return path


def install_all(as_root):
    with ThreadPoolExecutor() as pool:
        jobs = [
            pool.submit(llama_server),
            pool.submit(llama_server, "6191"),
            pool.submit(ollama),
            *(pool.submit(gguf_model, size) for size in ("135M", "360M")),
            *(pool.submit(wheel_source, *wheel) for wheel in WHEELS),
        ]
        if as_root:
            jobs += [pool.submit(_install_programs, DEBIAN_PACKAGES), pool.submit(host_programs)]
    for job in jobs:
        job.result()


def _conda_create(prefix, *packages):
    conda = next(filter(None, map(_find, ("micromamba", "mamba", "conda"))), None)
    if conda is None:
        raise MissingPartError(
            f"{packages[0]} comes from conda-forge, and none of micromamba, mamba and conda is on PATH. "
            "Install micromamba (one static binary; see 'Micromamba Installation' in Mamba's manual) "
            "and run this again."
        )
    with _locked("conda"):
        _run(conda, "create", "-y", "-p", prefix, "--override-channels", "-c", "conda-forge", *packages)


def _image(root, programs):
    """A container's files: these programs, with the libraries that they load."""
    for folder in ("usr/bin", "usr/lib", "usr/lib64", "root", "etc", "tmp"):
        (root / folder).mkdir(parents=True)
    (root / "tmp").chmod(0o1777)
    for folder in ("bin", "lib", "lib64"):
        (root / folder).symlink_to(f"usr/{folder}")
    (root / "etc/passwd").write_text("root:x:0:0::/root:/bin/sh\n")
    loaded = subprocess.run(["ldd", *programs], capture_output=True, text=True, check=False).stdout
    for path in {*map(str, programs), *re.findall(r"(?m)(?:=> |^\t)(/\S+)", loaded)}:
        copy = root / "usr" / path.removeprefix("/usr").lstrip("/")
        copy.parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(path, copy)


def _find(name):
    return shutil.which(name, path=f"{bare_path.WHOLE_PATH}:/usr/sbin:/sbin")


def _install_programs(names):
    with _locked("apt"):
        packages = [DEBIAN_PACKAGES[name] for name in names if _find(name) is None]
        if not packages:
            return
        if _find("apt-get") is None:
            raise MissingPartError(f"Install these with your package manager: {' '.join(packages)}")
        print(f"Installing {' '.join(packages)}", file=sys.stderr)
        apt = ["env", "DEBIAN_FRONTEND=noninteractive", "apt-get", "-o", "DPkg::Lock::Timeout=300"]
        _run(*apt, "update")
        _run(*apt, "install", "-y", "--no-install-recommends", *packages)


def _part(name, install):
    # Built in place, because a conda environment cannot be moved; the marker says that it is whole.
    folder, marker = PARTS / name, PARTS / f"{name}.done"
    if marker.exists() and folder.exists():
        return folder
    if not may_install():
        raise MissingPartError(f"need {name}, which is not in the cache")
    with _locked(name):
        if not (marker.exists() and folder.exists()):
            print(f"Installing {folder}", file=sys.stderr)
            marker.unlink(missing_ok=True)
            shutil.rmtree(folder, ignore_errors=True)
            install(folder)
            marker.touch()
    return folder


@contextmanager
def _locked(name):
    PARTS.mkdir(parents=True, exist_ok=True)
    with (PARTS / f"{name}.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield


def _run(*words):
    argv = [str(word) for word in words]
    env = os.environ | {"PATH": bare_path.WHOLE_PATH}
    try:
        subprocess.run(argv, env=env, check=True, text=True, stdout=subprocess.PIPE, stderr=subprocess.STDOUT)
    except FileNotFoundError:
        raise MissingPartError(f"Install {argv[0]}, or run this yourself: {' '.join(argv)}") from None
    except subprocess.CalledProcessError as error:
        raise MissingPartError(f"`{' '.join(argv)}` failed:\n{error.output[-2000:]}") from None


if __name__ == "__main__":
    everything = "--no-root" not in sys.argv
    if everything and os.geteuid() != 0:
        sys.exit(
            "The full set of tests takes root. Without it, run `scripts/test`, which lists what is left out."
        )
    try:
        install_all(as_root=everything)
    except MissingPartError as error:
        sys.exit(str(error))
