"""A real llama-server on a free loopback port, for the length of a `with` block."""

import os
import signal
import subprocess
import time
import urllib.request
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from orchestrator.lab.processes import free_port
from tests.support import parts

LISTENING = "0A"  # the state column of /proc/net/tcp
direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))


@dataclass(frozen=True)
class LlamaServer:
    argv: list[str]
    port: int
    log: Path
    pid: int  # of the first start; `listeners(port)` finds a successor

    @property
    def url(self):
        return f"http://127.0.0.1:{self.port}"


def model_flags(target="135M", draft=None, threads=1):
    """Flags for a small, quick server, with a draft model if one is named."""
    flags = ["-m", parts.gguf_model(target), "-t", threads, "-c", 2048, "-np", 1]
    if draft:
        flags += ["-md", parts.gguf_model(draft), "--spec-type", "draft-simple"]
    return [str(word) for word in flags]


@contextmanager
def llama_server(folder, *flags, env=None, program=None):
    """Run llama-server in `folder`, logging to a file there. Stops it and any relaunched successor."""
    port, log = free_port(), Path(folder) / "llama-server.log"
    argv = [
        str(word) for word in (program or parts.llama_server(), *flags, "--host", "127.0.0.1", "--port", port)
    ]
    with log.open("ab") as output:
        process = subprocess.Popen(
            argv,
            cwd=folder,
            env=os.environ | (env or {}),
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=subprocess.STDOUT,
            start_new_session=True,
        )
    server = LlamaServer(argv, port, log, process.pid)
    try:
        _wait_until_ready(server, process)
        yield server
    finally:
        process.kill()
        process.wait()
        _stop_successors(server)


def listeners(port):
    """The ids of the processes that listen on a TCP port."""
    rows = [line.split() for line in Path("/proc/net/tcp").read_text().splitlines()[1:]]
    sockets = {f"socket:[{r[9]}]" for r in rows if r[3] == LISTENING and r[1].endswith(f":{port:04X}")}
    pids = set()
    for process in Path("/proc").glob("[0-9]*") if sockets else ():
        with suppress(OSError):  # processes and their files come and go
            for descriptor in (process / "fd").iterdir():
                with suppress(OSError):
                    if os.readlink(descriptor) in sockets:
                        pids.add(int(process.name))
    return pids


def _wait_until_ready(server, process, timeout_s=120):
    deadline = time.monotonic() + timeout_s
    while process.poll() is None and time.monotonic() < deadline:
        with suppress(OSError), direct.open(f"{server.url}/health", timeout=5):
            return
        time.sleep(0.1)
    raise RuntimeError(f"llama-server did not start:\n{server.log.read_text(errors='replace')[-2000:]}")


def _stop_successors(server):
    """Only our own binary is signalled: by now something else may have taken the port."""
    binary = Path(server.argv[0]).resolve()
    while pids := [pid for pid in listeners(server.port) if _executable(pid) == binary]:
        for pid in pids:
            with suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)
        time.sleep(0.05)


def _executable(pid):
    with suppress(OSError):
        return Path(f"/proc/{pid}/exe").readlink()
    return None
