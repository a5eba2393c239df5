"""Works in a checkout or an installed package. It runs on the host as a process of its own, on Python 3.8.

It imports nothing of ours. Contents travel as base64, and a stray byte in a name as `\\xff`.
"""

from __future__ import annotations

import csv
import glob
import hashlib
import json
import os
import re
import stat
import subprocess
import sys
import tempfile
from base64 import b64decode, b64encode, urlsafe_b64decode
from contextlib import ExitStack, suppress
from typing import IO, Any

LINK = 0o120000
PART = ".orchestrator-part"  # a fixed name, so that the next attempt clears what a killed one left
GIT_SETTINGS = ("core.fsmonitor=", "core.hooksPath=/dev/null", "core.quotePath=true", "protocol.allow=never")
GIT_ENVIRONMENT = {"GIT_OPTIONAL_LOCKS": "0", "GIT_LITERAL_PATHSPECS": "1", "LC_ALL": "C"}


def raw(name: str) -> str:
    return re.sub(r"\\x([89a-f][0-9a-f])", lambda found: chr(0xDC00 + int(found[1], 16)), name)


def shown(name: str) -> str:
    return os.fsencode(name).decode("utf-8", "backslashreplace")


def git(words: list[str], stdin: str, files: list[str], most: int | None) -> list[Any]:
    """`files` are contents, handed to git as nameless files after its other arguments."""
    env = {name: value for name, value in os.environ.items() if not name.startswith("GIT_")}
    settings = [word for setting in GIT_SETTINGS for word in ("-c", setting)]
    with ExitStack() as stack:
        given, *others = (_holding(stack, each) for each in (stdin, *files))
        done = subprocess.run(
            ["git", "--no-pager", *settings, *map(raw, words), *(f"/dev/fd/{f.fileno()}" for f in others)],
            env={**env, **GIT_ENVIRONMENT},
            stdin=given,
            capture_output=True,
            pass_fds=[each.fileno() for each in others],
            # If we are killed, a git that holds a lock finishes, and so leaves none behind.
            start_new_session=words[0] in ("update-index", "update-ref", "symbolic-ref", "hash-object"),
        )
    return [done.returncode, b64encode(done.stdout[:most]).decode(), done.stderr.decode(errors="replace")]


def _holding(stack: ExitStack, content: str) -> IO[bytes]:
    file = stack.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
    file.write(b64decode(content))
    file.seek(0)
    return file


def read(path: str, most: int) -> list[Any] | None:
    """A file's or link's mode and content, cut after `most` bytes. None if neither is there."""
    path = raw(path)
    if _in_the_way_above(path) or not os.path.lexists(path):
        return None
    mode = os.lstat(path).st_mode
    if stat.S_ISLNK(mode):
        return [LINK, b64encode(os.fsencode(os.readlink(path))).decode()]
    if not stat.S_ISREG(mode):
        return None
    with open(path, "rb") as file:
        return [mode, b64encode(file.read(most)).decode()]


def obstacles(path: str) -> list[str]:
    """Files that must go before a file can be made at `path`: in a folder there, or in place of a parent."""
    path = raw(path)
    above = _in_the_way_above(path)
    return [shown(each) for each in ([above] if above else [] if os.path.islink(path) else _files_in(path))]


def _in_the_way_above(path: str) -> str | None:
    parts = path.split("/")
    parents = ("/".join(parts[:count]) for count in range(1, len(parts)))
    return next((each for each in parents if os.path.islink(each) or os.path.isfile(each)), None)


def _files_in(folder: str) -> list[str]:
    return [os.path.join(parent, name) for parent, _, names in os.walk(folder) for name in names]


def write(path: str, mode: int | None, content: str, expect: str | None) -> None:
    """Atomically replace, or with no mode delete, a file whose digest is `expect`."""
    found = read(path, -1)
    if (found and hashlib.sha256(b64decode(found[1])).hexdigest()) != expect:
        raise OSError(0, "it has changed since it was read, so it was left alone", path)
    if mode is None:
        os.unlink(raw(path))
        return tidy(path)
    path = raw(path)
    part = os.path.join(os.path.dirname(path), PART)
    with suppress(OSError):
        os.unlink(part)
    with suppress(OSError):
        os.rmdir(path)
    os.makedirs(os.path.dirname(path) or ".", exist_ok=True)
    if mode == LINK:
        os.symlink(b64decode(content), part)
    else:
        with open(part, "xb") as file:
            os.fchmod(file.fileno(), stat.S_IMODE(mode))
            file.write(b64decode(content))
            file.flush()
            os.fsync(file.fileno())
    return os.rename(part, path)


def tidy(path: str) -> None:
    """Remove a half-written file beside `path`, and the folders above it that are empty."""
    folder = os.path.dirname(raw(path))
    with suppress(OSError):
        os.unlink(os.path.join(folder, PART))
    with suppress(OSError):
        os.removedirs(folder)


def attributes(paths: list[str]) -> dict[str, Any]:
    """What git does not keep, of these files and the folders above them: mode, group and ACLs."""
    parents = {"/".join(path.split("/")[:count]) for path in paths for count in range(1, path.count("/") + 1)}
    found = {}
    for path in sorted({*paths, *parents}):
        with suppress(OSError):
            status = os.lstat(raw(path))
            if not stat.S_ISLNK(status.st_mode):
                acls = {name: b64encode(os.getxattr(raw(path), name)).decode() for name in _acls(raw(path))}
                found[path] = {"mode": status.st_mode, "gid": status.st_gid, "acls": acls}
    return found


def restore_attributes(saved: dict[str, Any], with_empty_folders: bool) -> None:
    """Give them back to whatever of the same kind is there now. A file keeps the mode it was written with."""
    for name, was in sorted(saved.items()):
        path, is_folder = raw(name), stat.S_ISDIR(was["mode"])
        if _in_the_way_above(path):
            continue
        if is_folder and with_empty_folders and not os.path.lexists(path):
            os.mkdir(path)
        now = attributes([name]).get(name)
        if now is None or now == was or stat.S_IFMT(now["mode"]) != stat.S_IFMT(was["mode"]):
            continue
        with suppress(PermissionError):  # we are not in that group
            os.chown(path, -1, was["gid"])
        for acl in now["acls"].keys() - was["acls"].keys():
            os.removexattr(path, acl)
        for acl, value in was["acls"].items():
            os.setxattr(path, acl, b64decode(value))
        os.chmod(path, stat.S_IMODE((was if is_folder else now)["mode"]))


def _acls(path: str) -> list[str]:
    try:
        return [name for name in os.listxattr(path) if name.startswith("system.posix_acl_")]
    except (OSError, AttributeError):  # this file system, or this Python, knows of none
        return []


def installed(path: str) -> dict[str, Any] | None:
    """How the files at `path` differ from the RECORD of the wheel that installed them."""
    path = site = raw(path)
    while site != "/":
        site, top = os.path.split(site)
        recorded = _recorded(site, top)
        if recorded:
            return {"site": shown(site), "files": _differing(site, path, recorded)}
    return None


def _recorded(site: str, top: str) -> dict[str, str]:
    recorded = {}
    for record in glob.glob(f"{glob.escape(site)}/*.dist-info/RECORD"):
        with open(record, encoding="utf-8-sig", errors="surrogateescape", newline="") as file:
            rows = csv.reader(line for line in file if top in line)
            recorded.update({row[0]: row[1] for row in rows if row[1:] and row[0].split("/")[0] == top})
    return recorded


def _differing(site: str, path: str, recorded: dict[str, str]) -> list[list[str | None]]:
    """Each file's name, its status, and its SHA-256 as installed."""
    inside = os.path.relpath(path, site)
    present = {os.path.relpath(each, site) for each in _files_in(path) or [path]}
    found: list[list[str | None]] = []
    for name in sorted(present | {each for each in recorded if f"{each}/".startswith(f"{inside}/")}):
        kind, _, encoded = recorded.get(name, "").partition("=")
        if "__pycache__" in name.split("/") or (name in recorded and kind != "sha256"):
            continue
        wanted = urlsafe_b64decode(encoded + "==").hex()
        if name not in recorded or name not in present:
            found.append([shown(name), "deleted" if wanted else "added", wanted or None])
        elif _digest(os.path.join(site, name)) != wanted:
            found.append([shown(name), "modified", wanted])
    return found


def _digest(path: str) -> str:
    total = hashlib.sha256()
    with open(path, "rb") as file:
        for block in iter(lambda: file.read(1 << 20), b""):
            total.update(block)
    return total.hexdigest()


def become_owner() -> None:
    """Root works as the checkout's owner: git trusts no one else, and new files must be the owner's."""
    folder = os.getcwd()
    while folder != "/" and not os.path.lexists(f"{folder}/.git"):
        folder = os.path.dirname(folder)
    owner = os.stat(folder)
    if os.geteuid() == 0 and owner.st_uid != 0:
        import pwd

        os.environ.update(HOME="/nonexistent", XDG_CONFIG_HOME="")
        os.setgroups([])
        with suppress(KeyError):  # a container may not know the user
            user = pwd.getpwuid(owner.st_uid)
            os.environ["HOME"] = user.pw_dir
            os.initgroups(user.pw_name, user.pw_gid)
        os.setgid(owner.st_gid)
        os.setuid(owner.st_uid)


def main() -> None:
    steps = json.load(sys.stdin)
    operations: dict[str, Any] = {
        each.__name__: each
        for each in (git, read, obstacles, write, tidy, attributes, restore_attributes, installed)
    }
    try:
        if any(name != "installed" for name, *_ in steps):
            become_owner()
        json.dump([operations[name](*arguments) for name, *arguments in steps], sys.stdout)
    except OSError as error:
        sys.exit(f"{shown(str(error.filename))}: {error.strerror}.")


if __name__ == "__main__":
    main()
