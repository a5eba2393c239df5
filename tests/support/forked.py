"""The command in a process of its own, forked from one that has made its imports, which take a second."""

import multiprocessing
import os
import subprocess
import sys
import tempfile
from pathlib import Path

FORKS = multiprocessing.get_context("forkserver")
FORKS.set_forkserver_preload(
    [
        *("langgraph.graph", "libcst", "paramiko", "orchestrator_tools.pysource.cleanup"),
        *("orchestrator.session.watching", "orchestrator_tools.registry", "tests.support.crashing"),
    ]
)


def run(words, env, timeout):
    """As `subprocess.run` would, with no input, and its output as text."""
    with tempfile.TemporaryDirectory() as folder:
        outputs = [Path(folder, name) for name in ("stdout", "stderr")]
        process = FORKS.Process(target=_main, args=(words, env, outputs))
        process.start()
        try:
            process.join(timeout)
            if process.exitcode is None:
                raise subprocess.TimeoutExpired(words, timeout)
        finally:
            process.kill()
            process.join()
        return subprocess.CompletedProcess(words, process.exitcode, *(each.read_text() for each in outputs))


def _main(words, env, outputs):
    from orchestrator.cli import main

    for number, path in enumerate([os.devnull, *outputs]):
        opened = os.open(path, os.O_RDWR | os.O_CREAT | os.O_APPEND)
        os.dup2(opened, number)
        os.close(opened)
    os.environ.clear()
    os.environ.update(env)
    sys.argv, tempfile.tempdir = ["orchestrator", *words], None
    main()
