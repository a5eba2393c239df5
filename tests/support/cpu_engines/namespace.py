"""A network namespace that has only loopback. Making one needs root."""

import os
import signal
import subprocess
import time
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from tests.support import parts


@dataclass(frozen=True)
class Namespace:
    holder: int  # the process that keeps the namespace alive

    @property
    def exec_prefix(self):
        return ["nsenter", "-t", str(self.holder), "-n"]

    def pids(self):
        """Every live process inside, whoever started it, except the holder."""
        ours = os.readlink(f"/proc/{self.holder}/ns/net")
        found = []
        for process in Path("/proc").glob("[0-9]*"):
            with suppress(OSError):  # gone, or a zombie
                if os.readlink(process / "ns/net") == ours and int(process.name) != self.holder:
                    found.append(int(process.name))
        return sorted(found)


@contextmanager
def loopback_namespace():
    """On exit, every process inside is killed, and the namespace goes with the last of them."""
    hold = ["unshare", "--net", "sh", "-c", '"$0" link set lo up && echo up && exec cat', parts.program("ip")]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    with subprocess.Popen(hold, text=True, start_new_session=True, **pipes) as holder:
        if (answer := holder.stdout.readline().strip()) != "up":
            raise parts.MissingPartError(f"No network namespace ({answer}). Run this test as root.")
        namespace = Namespace(holder.pid)
        try:
            yield namespace
        finally:
            while pids := namespace.pids():
                for pid in pids:
                    with suppress(ProcessLookupError):
                        os.kill(pid, signal.SIGKILL)
                time.sleep(0.05)
