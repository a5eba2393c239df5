"""One lab: a folder, and the processes that run from it."""

import hashlib
import json
import os
import shlex
import shutil
import subprocess
import sys
import time
from dataclasses import asdict, dataclass
from pathlib import Path

from orchestrator.lab import processes
from orchestrator.lab.checkout import PACKAGE, git
from orchestrator.lab.plan import Plan
from orchestrator.lab.scenarios import Scenario
from orchestrator.lab.traffic import post
from orchestrator_tools.errors import CannotContinueError, UserError

RECORD = "lab.json"
READY_LINE = "The server is fired up and ready to roll!"
START_MARGIN_S = 60
EARLIER_TRAFFIC = {
    "messages": [{"role": "user", "content": "Summarise yesterday's support tickets."}],
    "max_tokens": 160,
    "temperature": 0,
}


@dataclass(frozen=True)
class Launch:
    """How the user tried to start a server that did not start."""

    command: str  # a shell command line, with VAR=value prefixes
    cwd: str
    log: str


@dataclass(frozen=True)
class Snapshot:
    """The lab as the machine has it. `pid`, `argv` and `env` are the server's, or None if none runs."""

    files: dict[str, str]  # digests of the checkout, the models and the config file, by path in the lab
    head: str
    branch: str  # HEAD if detached
    status: str
    staged: str
    stashes: str
    bystanders: list[int]  # processes of the scenario that are not the server's
    pid: int | None
    argv: list[str] | None
    env: dict[str, str] | None


@dataclass(frozen=True)
class Lab:
    folder: Path
    port: int
    checkout: Path
    models: Path  # holds the target and the draft
    target: Path
    draft: Path
    log: Path
    vars: dict[str, str]  # what the scenario's user would pass as --var
    launch: Launch | None  # only where the server failed to start

    @property
    def state_dir(self) -> Path:
        """For the orchestrator's undo data."""
        return self.folder / "state"

    @property
    def source(self) -> Path:
        """The `sglang` package that the server imports."""
        return self.checkout / PACKAGE

    @classmethod
    def create(cls, scenario: Scenario, folder: Path | str, start_seconds: float = 1.5) -> "Lab":
        """Build the scenario in an empty folder, and wait until its server is ready or has failed."""
        require_linux()
        folder = claim(Path(folder))
        try:
            return cls._build_and_start(scenario.plan(), folder, start_seconds)
        except BaseException:
            remove(folder)
            raise

    @classmethod
    def _build_and_start(cls, plan: Plan, folder: Path, start_seconds: float) -> "Lab":
        from orchestrator.lab.build import build  # loads numpy

        port, checkout, log = processes.free_port(), folder / plan.checkout, folder / plan.log
        built = build(plan, folder, port, start_seconds)
        prefixes = [f"{name}={shlex.quote(value)}" for name, value in built.env.items()]
        command = " ".join([*prefixes, shlex.join(built.argv)])
        launch = None if plan.starts else Launch(command, str(checkout), str(log))
        lab = cls(
            folder, port, checkout, built.target.parent, built.target, built.draft, log, built.vars, launch
        )
        lab.state_dir.mkdir(mode=0o700)
        (folder / RECORD).write_text(json.dumps(asdict(lab), default=str, indent=2))
        if plan.port_taken:
            lab._start_dashboard(built.env)
        server = processes.start(built.argv, built.env, checkout, log)
        if wait_for_line(server, log, READY_LINE, start_seconds + START_MARGIN_S) != plan.starts:
            raise CannotContinueError(f"The lab's server did not start as planned. Try again.\n{tail(log)}")
        if plan.starts:
            lab._use_server(plan)
        return lab

    def _start_dashboard(self, env: dict[str, str]) -> None:
        script = shutil.copy(Path(__file__).with_name("dashboard.py"), self.folder)
        log = self.folder / "dashboard.log"
        marker = {"LAB_DEVICE": env["LAB_DEVICE"]}
        dashboard = processes.start([sys.executable, str(script), str(self.port)], marker, self.folder, log)
        if not wait_for_line(dashboard, log, "listening", START_MARGIN_S):
            raise CannotContinueError(f"The lab could not hold port {self.port}. Try again.\n{tail(log)}")

    def _use_server(self, plan: Plan) -> None:
        """Give the server a past, so that its log has figures for real traffic."""
        key = str(plan.flags.get("--api-key", ""))
        if plan.bad_weight_update:
            blank = [[0] * 3 * plan.hidden_size] * plan.hidden_size
            post(self.port, key, "/update_weights_from_tensor", {"draft_tensors": {"fc.weight": blank}})
        # The query keeps it out of the access log, or a run would first wait to see whether more follow.
        post(self.port, key, "/v1/chat/completions?long-ago", EARLIER_TRAFFIC)
        if plan.update_hangs_a_rank:
            post(self.port, key, "/update_weights_from_tensor", {"draft_tensors": {}})

    @classmethod
    def open(cls, folder: Path | str) -> "Lab":
        """Attach to a lab that another process created."""
        require_linux()
        folder = Path(folder).expanduser().resolve()
        try:
            record = json.loads((folder / RECORD).read_text())
            paths = ("folder", "checkout", "models", "target", "draft", "log")
            record |= {name: Path(record[name]) for name in paths}
            lab = cls(**record | {"launch": record["launch"] and Launch(**record["launch"])})
        except (OSError, ValueError, KeyError, TypeError):
            raise UserError(f"There is no lab in {folder}. Start one with `orchestrator lab up`.") from None
        if lab.folder != folder:
            raise UserError(f"{folder} is a copy of the lab in {lab.folder}. Name that folder instead.")
        return lab

    def snapshot(self) -> Snapshot:
        found = processes.find(self.folder)
        servers = [
            p for p in found if p.argv[1:3] == ["-m", "sglang.launch_server"] and "--help" not in p.argv
        ]
        server = servers[0] if servers else None
        paths = [*self.checkout.rglob("*"), *self.models.rglob("*"), *self.folder.glob("server.yaml")]
        names = {str(path.relative_to(self.folder)): path for path in sorted(paths)}
        return Snapshot(
            files={name: digest(path) for name, path in names.items() if is_content(name, path)},
            head=git(self.checkout, "rev-parse", "HEAD"),
            branch=git(self.checkout, "rev-parse", "--abbrev-ref", "HEAD"),
            status=git(self.checkout, "status", "--porcelain"),
            staged=git(self.checkout, "diff", "--cached"),
            stashes=git(self.checkout, "stash", "list"),
            bystanders=[p.pid for p in found if str(self.folder / "dashboard.py") in p.argv],
            pid=server.pid if server else None,
            argv=server.argv if server else None,
            env=server.env if server else None,
        )

    def down(self) -> None:
        """Stop every process of this lab, relaunched servers too, and remove its folder."""
        remove(self.folder)


def require_linux() -> None:
    if sys.platform != "linux":
        raise UserError(
            "The lab runs only on Linux, because it is inspected through /proc. "
            "Run it in a Linux container, or name a real server with --host."
        )


def claim(folder: Path) -> Path:
    """Make sure that the folder is empty, because it will be removed with the lab."""
    folder = folder.expanduser().resolve()
    if os.pathsep in str(folder):
        raise UserError(
            f"PYTHONPATH cannot name {folder}. Choose a folder with no '{os.pathsep}' in its path."
        )
    try:
        folder.mkdir(parents=True, exist_ok=True)
        if any(folder.iterdir()):
            raise UserError(f"{folder} is not empty. Take down the lab in it, or choose another folder.")
    except OSError as error:
        raise UserError(f"Cannot make a lab in {folder}: {error.strerror}. Choose another folder.") from None
    return folder


def remove(folder: Path) -> None:
    processes.stop_all(folder)
    if folder.exists():
        shutil.rmtree(folder)


def wait_for_line(process: subprocess.Popen[bytes], log: Path, line: str, seconds: float) -> bool:
    """False if the process exits first."""
    deadline = time.monotonic() + seconds
    while line not in log.read_text(errors="replace"):
        if process.returncode is not None:
            return False
        if time.monotonic() > deadline:
            raise CannotContinueError(f"The lab did not start in {seconds:.0f} s. Try again.\n{tail(log)}")
        time.sleep(processes.POLL_S)
    return True


def tail(log: Path) -> str:
    return "\n".join(log.read_text(errors="replace").splitlines()[-10:])


def is_content(name: str, path: Path) -> bool:
    return (path.is_symlink() or path.is_file()) and not {".git", "__pycache__"} & set(name.split("/"))


def digest(path: Path) -> str:
    if path.is_symlink():
        return f"link to {path.readlink()}"
    return f"{hashlib.sha256(path.read_bytes()).hexdigest()} {path.stat().st_mode & 0o777:o}"
