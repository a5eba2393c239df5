"""Real SGLang as a git checkout, in which patches can be planted."""

import os
import shutil
import subprocess
from dataclasses import dataclass
from pathlib import Path

from tests.support.cpu_engines.servers import SGLANG

LLAMA = "sglang/srt/models/llama.py"


@dataclass(frozen=True)
class Checkout:
    root: Path

    @classmethod
    def create(cls, root):
        (installed,) = SGLANG.install().glob("lib/python*/site-packages/sglang")
        shutil.copytree(installed, root / "sglang")
        (root / ".gitignore").write_text("*\n!*/\n!*.py\n")
        checkout = cls(root)
        checkout.git("init", "-q")
        checkout.git("add", ".")
        checkout.git("commit", "-qm", f"SGLang {SGLANG.version}")
        return checkout

    @property
    def env(self):
        """For `serve`."""
        return {"PYTHONPATH": os.pathsep.join([str(self.root), SGLANG.environment()["PYTHONPATH"]])}

    def commit(self, subject, file, old, new):
        """Changes the first `old` in the file. Returns the commit."""
        text = (self.root / file).read_text()
        assert old in text, f"{file} has no {old!r}"
        (self.root / file).write_text(text.replace(old, new, 1))
        self.git("commit", "-qam", subject)
        return self.git("rev-parse", "HEAD")

    def git(self, *words):
        git = ["git", "-c", "user.name=Test", "-c", "user.email=test@example.org", "-C", self.root]
        return subprocess.check_output([*git, *words], text=True).strip()
