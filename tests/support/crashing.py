"""Runs the real command line, and sends it a real signal at a chosen point. The product has no hook for it.

Each command is forked from a process that has already imported the product, which saves seconds.
"""

import hashlib
import json
import multiprocessing
import os
import signal
import sys
import tempfile
import time
from dataclasses import dataclass, replace
from http.client import HTTPConnection
from itertools import count, pairwise
from pathlib import Path

from orchestrator import cli
from orchestrator.lab import processes
from orchestrator.transcript import store
from orchestrator_tools.host import link
from orchestrator_tools.host.link import Link
from tests.support.running import causes, environment

FORKS = multiprocessing.get_context("forkserver")
SLOW_IMPORTS = ["langgraph.graph", "libcst", "paramiko", "orchestrator_tools.pysource.cleanup"]
FORKS.set_forkserver_preload(
    [*SLOW_IMPORTS, "orchestrator.session.watching", "orchestrator_tools.registry", __name__]
)
PATIENCE_S = 150
WRITES = "writes.jsonl"
IMPATIENT = {link.TIMEOUT_VARIABLE: "2"}


@dataclass(frozen=True)
class After:
    """The nth event of a type, or of any ("event"), or the nth answer to one of the agent's operations."""

    what: str
    nth: int = 1
    send: signal.Signals = signal.SIGKILL

    def __str__(self):
        return f"{self.what}-{self.nth}"


def pause(what, nth=1):
    """Holds the command still, until `Command.go_on`."""
    return After(what, nth, signal.SIGSTOP)


class Command:
    """`orchestrator WORDS --json`, with its runs in `folder`."""

    def __init__(self, folder, *words, at=(), reconnect_s=link.RECONNECT_S, **env):
        self._output = Path(tempfile.mkdtemp(prefix="output", dir=folder))
        points = [at] if isinstance(at, After) else list(at)
        words = [*map(str, words), "--json"]
        arguments = (folder, self._output, words, environment(folder, **env), points, reconnect_s)
        self.process = FORKS.Process(target=_main, args=arguments, daemon=True)
        self.process.start()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.kill()
        self.process.join()

    @property
    def stderr(self):
        return (self._output / "2").read_text()[-20_000:]

    def wait_for_pause(self):
        stat = Path(f"/proc/{self.process.pid}/stat")
        wait_until(lambda: not self.process.is_alive() or stat.read_text().rpartition(")")[2][1] == "T")
        assert self.process.is_alive(), self.stderr

    def go_on(self):
        os.kill(self.process.pid, signal.SIGCONT)

    def result(self):
        """Its JSON object if it printed one, with its exit status and stderr added."""
        self.process.join(PATIENCE_S)
        assert self.process.exitcode is not None, f"It never ended.\n{self.stderr}"
        printed = json.loads((self._output / "1").read_text() or "{}")
        return printed | {"status": self.process.exitcode, "stderr": self.stderr}


def run(folder, *words, **options):
    with Command(folder, *words, **options) as command:
        return command.result()


def crash(folder, *words, at, **options):
    killed = run(folder, *words, at=at, **options)
    assert killed["status"] == -signal.SIGKILL, f"It never reached {at}.\n{killed['stderr']}"


def wait_until(condition):
    deadline = time.monotonic() + PATIENCE_S
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def _main(folder, output, words, env, points, reconnect_s):
    link.RECONNECT_S = reconnect_s
    os.setsid()
    os.environ.clear()
    os.environ.update(env)
    for stream in (1, 2):
        os.dup2(os.open(output / str(stream), os.O_WRONLY | os.O_CREAT), stream)
    _watch(points, folder / WRITES)
    sys.argv = ["orchestrator", *words]
    cli.main()


def _watch(points, writes):
    append, call, counters = store.Writer.append, Link.call, {point.what: count(1) for point in points}

    def passed(what):
        nth = next(counters[what]) if what in counters else None
        for point in points:
            if (point.what, point.nth) == (what, nth):
                # A terminal signals the whole process group.
                (os.killpg if point.send in (signal.SIGINT, signal.SIGHUP) else os.kill)(
                    os.getpid(), point.send
                )

    def appending(writer, event, **options):
        append(writer, event, **options)
        passed("event")
        passed(event.type)

    def calling(self, operation, arguments, *more):
        answer = call(self, operation, arguments, *more)
        if operation == "writing.replace":
            with writes.open("a") as file:
                content = hashlib.sha256(str(arguments["data"]).encode()).hexdigest()
                print(json.dumps([arguments["path"], content]), file=file)
        passed(operation)
        return answer

    store.Writer.append, Link.call = appending, calling


def quick_playbook(folder, *hypotheses):
    """The shipped low_accept_length, with a smaller benchmark and no regard for a busy machine's tok/s."""
    playbook = {
        "extends": "low_accept_length",
        "vars": {"max_slowdown": 1.0},
        "symptom": {"measure": {"tool": "benchmark", "requests": 3, "max_tokens": 48}},
        "hypotheses": hypotheses,
    }
    path = folder / "quick.yaml"
    path.write_text(json.dumps(playbook))
    return path


def over_ssh(folder, lab, sshd, proxy):
    """The words of the default lab run, with the lab as a real host behind `proxy`."""
    config = sshd.write_config(folder / "ssh_config", Port=proxy.port)
    where = ["--host", sshd.alias, "--ssh-config", config, "--port", lab.port, "--state-dir", lab.state_dir]
    return ["run", quick_playbook(folder), *where, "--yes"]


def last_events(folder):
    return store.Reader(store.find_run("last", folder / "runs")).read()


def starts(lab):
    """How often the server has been started, by its own log."""
    return lab.log.read_text().count("server_args=")


def assert_as_found(lab, found):
    """The same bytes, modes and git state, and a server that answers with the same launch."""
    assert replace(lab.snapshot(), pid=None) == replace(found, pid=None)
    assert health(lab) == 200


def health(lab):
    connection = HTTPConnection("127.0.0.1", lab.port, timeout=30)
    try:
        connection.request("GET", "/health_generate")
        return connection.getresponse().status
    finally:
        connection.close()


def assert_undoes(folder, lab, found, **env):
    undone = run(folder, "undo", "last", **env)
    assert (undone["status"], undone.get("left_changed")) == (0, []), undone["stderr"]
    assert_as_found(lab, found)


def assert_two_faults_fixed(result, lab):
    """What a run that nothing disturbed leaves behind."""
    assert (result["status"], result.get("outcome")) == (0, "fixed"), result["stderr"]
    assert causes(result) == {"eagle3-run-as-eagle", "draft-capped"}, result["stderr"]
    assert sorted(left["why"] for left in result["left_changed"]) == ["a clean-up", *["part of the fix"] * 2]
    launch = " ".join(lab.snapshot().argv)
    assert "--speculative-algorithm EAGLE3" in launch
    assert "--speculative-num-steps 3" in launch


def assert_nothing_written_twice(folder):
    """A file gets the same bytes again only after it was put back."""
    writes = [json.loads(line) for line in (folder / WRITES).read_text().splitlines()]
    for path in {path for path, _ in writes}:
        contents = [content for written, content in writes if written == path]
        assert all(one != other for one, other in pairwise(contents)), f"{path} was written twice."


def kill_and_resume(folder, lab, point):
    """For a kill between two steps, so that the two restarts of an undisturbed run are all that it takes."""
    before = starts(lab)
    crash(folder, "run", quick_playbook(folder), "--lab", lab.folder, at=point)
    resumed = run(folder, "resume", "last")
    assert_two_faults_fixed(resumed, lab)
    assert starts(lab) - before == resumed["restarts"] == 2, resumed["stderr"]
    assert_nothing_written_twice(folder)


def kill_and_undo(folder, lab, point):
    found = lab.snapshot()
    crash(folder, "run", quick_playbook(folder), "--lab", lab.folder, at=point)
    assert_undoes(folder, lab, found)


def stop_server(lab):
    processes.stop_all(lab.folder)
