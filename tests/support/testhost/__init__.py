"""A throw-away host with a real systemd, sshd, Docker, Compose and Kubernetes. It takes root and Debian 12.

It is an overlay of / in namespaces of its own, so it changes no file of this machine and reaches no network.
Each test process has its own. To keep one up between runs, start `python -m tests.support.testhost FOLDER`,
and name the folder in $ORCHESTRATOR_TEST_HOST.
"""

import os
import shlex
import shutil
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path

from tests.support import parts
from tests.support.launching import wait_until

HERE = Path(__file__).parent
NAMESPACES = ["--mount", "--pid", "--net", "--uts", "--ipc", "--cgroup"]
TO_SSHD = "exec 3<>/dev/tcp/127.0.0.1/22; cat <&3 & cat >&3; kill $!"


class Machine:
    alias = "testhost"

    def __init__(self, folder):
        self.folder, self.ssh_config = folder, folder / "ssh_config"

    def attempt(self, script, *arguments):
        """Run a bash script there as root."""
        command = shlex.join(["bash", "--norc", "-ec", script, "bash", *map(str, arguments)])
        one_login = ["-oControlMaster=auto", "-oControlPersist=60", f"-oControlPath={self.folder}/ssh"]
        argv = ["ssh", "-F", self.ssh_config, *one_login, self.alias, command]
        return subprocess.run(argv, stdin=subprocess.DEVNULL, capture_output=True, text=True, check=False)

    def run(self, script, *arguments):
        done = self.attempt(script, *arguments)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout.strip()

    def path(self, path):
        """A file there, as this process reaches it."""
        return Path(f"/proc/{(self.folder / 'pid').read_text().strip()}/root{path}")

    def write(self, path, text, mode="644"):
        self.run('printf %s "$1" | install -D -m "$2" /dev/stdin "$3"', text, mode, path)

    def start(self, part):
        """`docker`, or after it `kubernetes`."""
        if not (started := self.folder / f"{part}.started").exists():
            script = (HERE / "common.sh").read_text() + (HERE / f"{part}.sh").read_text()
            self.run(script, parts.host_programs())
            started.touch()


@contextmanager
def machine(folder=None):
    programs = parts.host_programs()
    if kept := os.environ.get("ORCHESTRATOR_TEST_HOST"):
        yield Machine(Path(kept))
        return
    folder = Path(folder or tempfile.mkdtemp(prefix="orchestrator-testhost-"))
    for name in ("data", "layer", "root"):
        (folder / name).mkdir(parents=True)
    for key in ("host", "user"):
        subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", folder / key], check=True)
    with _cgroup(folder.name) as cgroup, (folder / "boot.log").open("w") as log:
        # It dies with this process, however that ends.
        unshare = ["setpriv", "--pdeathsig=KILL", "unshare", *NAMESPACES, "--fork", "--kill-child"]
        boot = [*unshare, "--propagation=private", "bash", HERE / "boot.sh", folder, parts.PARTS, programs]
        in_cgroup = ["sh", "-c", 'echo $$ > "$0/cgroup.procs" && exec "$@"', cgroup, *boot]
        init = subprocess.Popen(in_cgroup, stdin=subprocess.DEVNULL, stdout=log, stderr=log)
        try:
            yield _once_it_answers(Machine(folder), init)
        finally:
            init.kill()
            init.wait()
    shutil.rmtree(folder)


def _once_it_answers(host, init):
    def is_alive():
        assert init.poll() is None, (host.folder / "boot.log").read_text()
        return True

    pid_file, folder = host.folder / "pid", host.folder
    pid = wait_until(lambda: is_alive() and pid_file.exists() and pid_file.read_text().strip())
    (folder / "known_hosts").write_text(f"{host.alias} {(folder / 'host.pub').read_text()}")
    host.ssh_config.write_text(
        f"Host {host.alias}\n  User root\n  IdentityFile {folder}/user\n"
        f"  UserKnownHostsFile {folder}/known_hosts\n"
        f"  ProxyCommand nsenter -t {pid} -n bash -c {shlex.quote(TO_SSHD)}\n"
    )
    wait_until(lambda: is_alive() and host.attempt("true").returncode == 0, 180)
    return host


@contextmanager
def _cgroup(name):
    mounts = [line.split() for line in Path("/proc/mounts").read_text().splitlines()]
    root = next(fields[1] for fields in mounts if fields[2] == "cgroup2")
    own = Path("/proc/self/cgroup").read_text().rpartition("0::")[2].strip()
    cgroup = Path(f"{root}{own}/{name}")
    cgroup.mkdir()
    try:
        yield cgroup
    finally:
        remove = ["find", cgroup, "-depth", "-type", "d", "-delete"]
        wait_until(lambda: subprocess.run(remove, capture_output=True, check=False).returncode == 0)
