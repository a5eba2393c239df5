"""A pytest plugin: a test sees only Python, git and a minimal Debian's programs, until it asks for more.

So a test that takes a program for granted fails on every machine, and not only on one that lacks it.
`parts.program` adds one program. `parts.need_root` gives the whole PATH, since a plain run leaves such a
test out. What a fixture asks for holds for every test that uses the fixture.
"""

import os
import shutil
import sys
import tempfile
from pathlib import Path

import pytest

WHOLE_PATH = os.environ.get("PATH", os.defpath)
# From Debian's required packages. Add any other of theirs that a test comes to need.
BASE = """
    arch awk base64 basename bash cat chgrp chmod chown chrt cksum cmp comm cp cut dash date dd df diff dir
    dirname dmesg du echo egrep env expand expr false fgrep find findmnt flock fmt fold getconf getent getopt
    grep groups gunzip gzip head hostname id install ionice join ldd link ln locale logname ls lsblk lscpu
    md5sum mkdir mkfifo mktemp more mount mv nice nl nohup nproc nsenter numfmt od paste perl printenv printf
    prlimit pwd readlink realpath rev rm rmdir script sed seq setarch setpriv setsid sh sha1sum sha256sum
    sha512sum shuf sleep sort split stat stdbuf stty sum sync tac tail tar taskset tee test timeout touch tput
    tr true truncate tty uname uniq unlink unshare wc which whoami xargs yes zcat zgrep
"""
GIT = "git git-upload-pack"

_links = None  # the folder of this process's links, or None outside pytest
_asked = []  # the folders that the current test has added to the PATH
_asked_by_fixture = {}


def offer(program):
    """Puts one program on the PATH, for the rest of this test."""
    if _links:
        _add(_folder_of(program.name, {program.name: program}))


def offer_everything():
    if _links:
        _add(WHOLE_PATH)


def _add(folders):
    _asked.append(folders)
    if not os.environ["PATH"].startswith(f"{folders}:"):
        os.environ["PATH"] = f"{folders}:{os.environ['PATH']}"


def _folder_of(name, programs):
    folder = _links / name
    if not folder.exists():
        folder.mkdir()
        for link, program in programs.items():
            (folder / link).symlink_to(program)
    return str(folder)


def _base_programs():
    found = {name: shutil.which(name, path=WHOLE_PATH) for name in f"{BASE} {GIT}".split()}
    found["python3"] = os.path.realpath(sys.executable)
    return {name: path for name, path in found.items() if path}


def pytest_configure(config):
    global _links
    folder = tempfile.TemporaryDirectory(prefix="path.")
    config.add_cleanup(folder.cleanup)
    _links = Path(folder.name)
    _links.chmod(0o755)  # a shared host keeps this PATH, also where root works as another user
    _folder_of("base", _base_programs())


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_setup(item):
    _asked.clear()
    os.environ["PATH"] = str(_links / "base")
    for name in item.fixturenames:
        for folders in _asked_by_fixture.get(name, []):
            _add(folders)


@pytest.hookimpl(wrapper=True)
def pytest_fixture_setup(fixturedef):
    before = len(_asked)
    try:
        return (yield)
    finally:
        _asked_by_fixture[fixturedef.argname] = _asked[before:]


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_teardown():
    """A shared fixture ends with the last test of its file, which may not have used it."""
    os.environ["PATH"] = WHOLE_PATH
