"""Starting a server that outlives the agent."""

from __future__ import annotations

import json
import os
import pwd
import signal
import subprocess
import threading
from typing import Any, Callable

from . import inheritance, processes
from .base import OperationError, changing, existing, resolve, shown
from .writing import make_private_folder, write_private


def spawn(
    argv: list[str],
    cwd: str,
    env: dict[str, str],
    log: str,
    receipt: str,
    executable: str | None,
    uid: int | None,
    cpus: list[int] | None,
    inherited: dict[str, Any] | None = None,
    first: list[str] | None = None,
) -> None:
    processes.require_proc()
    log, receipt = resolve(log), resolve(receipt)
    uid = None if uid == os.geteuid() else uid
    if uid is not None and os.geteuid() != 0:
        user = processes.user_name(uid)
        raise OperationError(
            f"Only root can start a process as {user}. Log in as {user}, "
            f"or pass --exec-prefix 'sudo -n -u {user}'."
        )
    if first:
        subprocess.run(first, stdin=subprocess.DEVNULL, capture_output=True, check=False)
    with changing:
        if os.path.exists(receipt):
            return
        make_private_folder(os.path.dirname(receipt))
        output = _open_log(log, uid)
        try:
            offset = os.fstat(output).st_size
            server = subprocess.Popen(
                argv,
                executable=executable and os.path.expanduser(executable),
                cwd=existing(cwd),
                env=env,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                start_new_session=True,
                preexec_fn=preparation(uid, cpus, inherited),
            )
        except subprocess.SubprocessError:
            raise OperationError(f"The host refused to start {argv[0]} as uid {uid}, CPUs {cpus}.") from None
        finally:
            os.close(output)
        _write_receipt(server, receipt, log, offset)


def unreadable(paths: list[str], uid: int | None, inherited: dict[str, Any] | None) -> list[str]:
    """Those that are there, and that a server started by `spawn` could not read."""
    script = 'for path; do test -r "$path" || printf "%s\\0" "$path"; done'
    with _rehearsal(script, [path for path in paths if os.path.exists(path)], uid, inherited) as shell:
        return [shown(os.fsdecode(path)) for path in shell.communicate()[0].split(b"\0")[:-1]]


def not_passed_on(pid: int, uid: int | None, inherited: dict[str, Any] | None) -> dict[str, list[str]]:
    """What that process has and a successor would have, wherever they differ. Found out by trying."""
    with _rehearsal("read line", [], uid, inherited) as shell:
        old, new = (
            {**inheritance.described(each), **processes.group_limits(each)} for each in (pid, shell.pid)
        )
    return {name: [old[name], new[name]] for name in old if name in new and old[name] != new[name]}


def _rehearsal(
    script: str, arguments: list[str], uid: int | None, inherited: dict[str, Any] | None
) -> subprocess.Popen[bytes]:
    """A shell that is started as the server would be."""
    prepare = preparation(None if uid == os.geteuid() else uid, None, inherited)
    argv, pipe = ["/bin/sh", "-c", script, "sh", *arguments], subprocess.PIPE
    try:
        return subprocess.Popen(argv, stdin=pipe, stdout=pipe, preexec_fn=prepare)
    except subprocess.SubprocessError:
        raise OperationError(f"The host refuses to start a process as uid {uid}.") from None


def _write_receipt(server: subprocess.Popen[bytes], receipt: str, log: str, offset: int) -> None:
    record = {"pid": server.pid, "started": processes.start_time(server.pid), "log": log}
    try:
        write_private(receipt, json.dumps({**record, "log_offset": offset}).encode())
    except OSError:
        os.killpg(server.pid, signal.SIGKILL)  # nobody could find a server that has no receipt
        raise
    finally:
        threading.Thread(target=server.wait, daemon=True).start()


def _open_log(path: str, uid: int | None) -> int:
    make_private_folder(os.path.dirname(path))
    flags = os.O_WRONLY | os.O_APPEND | os.O_NOCTTY | os.O_NONBLOCK
    try:
        descriptor = os.open(path, flags | os.O_CREAT | os.O_EXCL, 0o600)
        if uid is not None:
            os.fchown(descriptor, uid, -1)
    except FileExistsError:
        descriptor = os.open(path, flags)
    os.set_blocking(descriptor, True)
    return descriptor


def preparation(
    uid: int | None, cpus: list[int] | None, inherited: dict[str, Any] | None
) -> Callable[[], None]:
    """What runs between fork and exec. It makes system calls only: look-ups could take a lock."""
    groups = [] if uid is None else _groups(uid)

    def prepare() -> None:
        if cpus:
            os.sched_setaffinity(0, cpus)
        if uid is not None:
            os.setgroups(groups)
            os.setgid(groups[0])
        if inherited:
            inheritance.take_on(inherited)
        if uid is not None:
            os.setuid(uid)

    return prepare


def _groups(uid: int) -> list[int]:
    """The user's own group first."""
    try:
        user = pwd.getpwuid(uid)
    except KeyError:  # a container's bare number
        return [uid]
    others = set(os.getgrouplist(user.pw_name, user.pw_gid)) - {user.pw_gid}
    return [user.pw_gid, *others]
