import itertools
import os
import subprocess
from dataclasses import replace

import pytest

from orchestrator_tools.context import Site
from orchestrator_tools.host.target import Address, connect
from orchestrator_tools.toolbox import Change, context_for, run_probe

numbers = itertools.count()


class Tools:
    """One run's tools, called as the graph calls them."""

    def __init__(self, context):
        self.context = context

    def other_run(self, **site):
        return Tools(
            context_for(self.context.host, self.context.outer_host, Site(**site), f"run-{next(numbers)}")
        )

    def allowing_live(self):
        return Tools(replace(self.context, site=self.context.site.model_copy(update={"allow_live": True})))

    def probe(self, tool, /, **args):
        return run_probe(self.context, tool, plain(args))

    def prepare(self, tool, /, **args):
        change = Change(f"change-{next(numbers)}")
        change.preview = change.prepare(self.context, tool, plain(args))
        return change

    def staged(self, tool, /, **args):
        change = self.prepare(tool, **args)
        assert change.preview.needed
        change.stage(self.context)
        return change

    def change(self, tool, /, **args):
        change = self.staged(tool, **args)
        change.apply(self.context)
        change.verification = change.verify(self.context)
        assert change.verification.ok, change.verification.detail
        return change

    def undo(self, change):
        change.undo(self.context)
        verification = change.verify_undo(self.context)
        assert verification.ok, verification.detail


def plain(args):
    return {name: str(value) if isinstance(value, os.PathLike) else value for name, value in args.items()}


class Checkout:
    def __init__(self, root):
        self.root = root
        root.mkdir()
        self.git("init", "--initial-branch=main", "--template=")

    def git(self, *words):
        env = {"PATH": os.environ["PATH"], "GIT_CONFIG_NOSYSTEM": "1", "GIT_OPTIONAL_LOCKS": "0"}
        command = ["git", "-c", "user.name=A", "-c", "user.email=a@b.invalid", "-C", self.root, *words]
        done = subprocess.run(command, env=env, check=True, capture_output=True)
        return done.stdout.decode(errors="backslashreplace").rstrip()

    def write(self, files):
        for name, content in files.items():
            path = self.root / name
            if content is None:
                path.unlink()
                continue
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(content.encode() if isinstance(content, str) else content)

    def edit(self, name, old, new):
        assert old in self.read(name)
        self.write({name: self.read(name).replace(old, new)})

    def read(self, name):
        return (self.root / name).read_bytes().decode()

    def commit(self, subject, files=None):
        self.write(files or {})
        self.git("add", "--all")
        self.git("commit", "--message", subject)
        return self.git("rev-parse", "HEAD")

    def files(self, in_git=False):
        return {
            path: (
                path.lstat().st_mode,
                path.readlink() if path.is_symlink() else path.is_file() and path.read_bytes(),
            )
            for path in self.root.rglob("*")
            if (".git" in path.parts) == in_git
        }

    def state(self):
        return {
            "files": self.files(),
            "head": (self.git("rev-parse", "HEAD"), self.read(".git/HEAD")),
            "index": self.git("ls-files", "--stage", "-v"),
            "status": self.git("status", "--porcelain"),
            "refs": self.git("for-each-ref"),
            "locks": list(self.root.rglob("*.lock")),
        }


@pytest.fixture(scope="session")
def source_host(tmp_path_factory):
    host = connect(Address(state_dir=str(tmp_path_factory.mktemp("state"))))
    yield host
    host.close()


@pytest.fixture
def tools(source_host):
    # Port 1 has no server, so no test adopts one that another test started.
    return Tools(context_for(source_host, source_host, Site(port=1), f"run-{next(numbers)}"))


@pytest.fixture
def new_checkout():
    return Checkout


@pytest.fixture
def checkout(tmp_path):
    return Checkout(tmp_path / "my engine")
